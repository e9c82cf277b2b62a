"""Learns how to combine the coils, from the centre of k-space."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recon.coils.dead import dead_coils
from recon.coils.maps import espirit_maps, lowres_maps, merge_encodes, with_smoother_phase
from recon.coils.mixing import compression_matrix, mix, mixed_scan, whitening_matrix
from recon.geometry import Shape
from recon.nufft import Nufft
from recon.plumbing.arrays import Array, namespace
from recon.plumbing.errors import InputError
from recon.sampling.selection import Selection
from recon.sampling.survey import Survey
from recon.scan import RawScan
from recon.settings import Settings

VOXELS_PER_RESOLUTION = 16
LEAST_RADIUS = 8
"""Maps are 16 voxels sharp, but use k-space out to at least 8 cycles per FOV.

The phase that all coils share is 16 voxels sharp on every grid.
"""

MAP_VOXELS_PER_CYCLE = 4
"""Maps are interpolated linearly, so they are sampled twice as finely as Nyquist asks."""

ESPIRIT_GRID = 48
"""ESPIRiT holds a coil × coil matrix for each voxel, which limits its grid."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The coils of a scan.

    Attributes:
        scan: the scan to grid, compressed if that was asked for.
        maps: (coil, z, y, x) at low resolution: the whitened coils' sensitivities, of unit norm.
        combination: like `maps`, but for the coils of `scan`. With the whitening folded in here,
            the samples need none, and can be gridded a few coils at a time.
        sensitivities: those of the coils of `scan`, which turn an image into its samples.
        dead_coils: how many of the original coils show no echo.
    """

    scan: RawScan
    maps: Array
    combination: Array
    sensitivities: Array
    dead_coils: int


@dataclass(frozen=True, eq=False)
class _Centre:
    """One encode's central samples: k (sample, 3), weights (sample,) and (coil, sample) values."""

    k: Array
    weights: Array
    samples: Array


def calibration_radius(shape: Shape) -> np.ndarray:
    """How far the maps reach in k-space along (x, y, z), in cycles per FOV."""
    return np.maximum(np.array(shape[::-1]) / VOXELS_PER_RESOLUTION, LEAST_RADIUS).astype("f")


def calibrate(
    scan: RawScan,
    selections: Mapping[int, Selection],
    surveys: Mapping[int, Survey],
    settings: Settings,
) -> Calibration:
    """Estimate whitening, compression and maps from these encodes' selected spokes alone."""
    radius = calibration_radius(scan.parameters.geometry.shape)
    centres = [_centre(own, surveys[encode], radius) for encode, own in selections.items()]
    if not any(centre.samples.any() for centre in centres):
        raise InputError("there is no signal at the centre of k-space")
    xp, first = namespace(centres[0].samples), next(iter(selections))
    dead = len(dead_coils(surveys[first].probed_k, surveys[first].probes))
    if scan.coil_count == 1:
        uniform = xp.ones((1, 1, 1, 1), np.complex64)
        return Calibration(scan, uniform, uniform, uniform, dead)

    matrix = whitening_matrix(scan.noise, scan.coil_count)
    compress = settings.virtual_coils is not None and settings.virtual_coils < scan.coil_count
    if settings.virtual_coils and compress:
        signals = xp.concatenate([c.samples * xp.sqrt(abs(c.weights)) for c in centres], axis=1)
        signals /= xp.abs(signals).max()
        matrix = compression_matrix(mix(matrix, signals), settings.virtual_coils) @ matrix

    grid = np.ceil(MAP_VOXELS_PER_CYCLE * radius[::-1]).astype(int)
    if settings.maps == "espirit":
        grid = np.minimum(grid, np.maximum(ESPIRIT_GRID, grid // 2))
    maps = lowres_maps(_coil_images(centres, matrix, tuple(grid), radius))
    phase_radius = np.array(scan.parameters.geometry.shape[::-1], "f") / VOXELS_PER_RESOLUTION
    if (phase_radius < radius).any():
        blurred = _coil_images(centres, matrix, tuple(grid), np.maximum(phase_radius, 2))
        maps = with_smoother_phase(maps, lowres_maps(blurred))
    if settings.maps == "espirit":
        # Its calibration cube lies inside the sphere of samples, and is not tapered.
        width = min(16, int(2 * radius.min() / np.sqrt(3)) + 1)
        maps = espirit_maps(_coil_images(centres, matrix, tuple(grid), None), width, maps)
    if compress:
        return Calibration(mixed_scan(scan, matrix), maps, maps, maps, dead)
    combination, sensitivities = mix(matrix.conj().T, maps), mix(np.linalg.pinv(matrix), maps)
    return Calibration(scan, maps, combination, sensitivities, dead)


def _centre(selection: Selection, survey: Survey, radius: np.ndarray) -> _Centre:
    """Take the samples within the ellipsoid of `radius` (x, y, z)."""
    xp, k = namespace(selection.k), selection.k[:, survey.columns]
    inside = xp.square(k) @ xp.asarray(radius**-2) < 1
    spokes, columns = xp.nonzero(inside)
    flat = xp.asarray(selection.spokes)[spokes] * inside.shape[1] + columns
    samples = survey.centre.reshape(len(survey.centre), -1).take(flat, 1)
    return _Centre(k[inside], selection.weights[:, survey.columns][inside], samples)


def _coil_images(
    centres: list[_Centre], matrix: np.ndarray, grid: Shape, taper_radius: np.ndarray | None
) -> Array:
    """(new coil, z, y, x) images on any scale, with a Hann taper out to `taper_radius`."""
    xp = namespace(centres[0].k)
    scale = 1 / max(float(xp.abs(centre.samples).max()) for centre in centres)
    nufft, images = Nufft(centres[0].k[:0], grid), []
    for centre in centres:
        weights = centre.weights * scale
        if taper_radius is not None:
            reach = xp.linalg.norm(centre.k / xp.asarray(taper_radius), axis=1)
            weights = weights * xp.cos(np.pi / 2 * xp.minimum(reach, 1)) ** 2
        samples = mix(matrix, centre.samples)
        images.append(nufft.with_trajectory(centre.k).coil_images(samples, weights))
    return merge_encodes(images)
