"""Learns how to combine the coils, from the centre of k-space."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.coils.dead import dead_coils
from recon.coils.maps import espirit_maps, lowres_maps, merge_encodes, with_smoother_phase
from recon.coils.mixing import compression_matrix, mix, mixed_scan, whitening_matrix
from recon.geometry import Shape
from recon.nufft import Nufft
from recon.plumbing.arrays import Array, namespace
from recon.plumbing.errors import InputError
from recon.plumbing.threads import in_threads, split
from recon.sampling.selection import Selection, take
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

CACHED_VALUES = 1 << 17

ESPIRIT_GRID = 48
"""ESPIRiT solves a coil × coil problem for each voxel, which limits its grid."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The coils of a scan.

    Attributes:
        scan: the scan to grid, compressed if that was asked for.
        maps: (coil, z, y, x) at low resolution: the whitened coils' sensitivities, of unit norm.
        combination: like `maps`, but for the coils of `scan`. With the whitening folded in here,
            the samples need none, and can be gridded a few coils at a time.
        unmixing: (coil of `scan`, whitened coil).
        dead_coils: how many of the original coils show no echo.
    """

    scan: RawScan
    maps: Array
    combination: Array
    unmixing: np.ndarray
    dead_coils: int

    @cached_property
    def sensitivities(self) -> Array:
        """Those of the coils of `scan`, which turn an image into its samples."""
        return mix(self.unmixing, self.maps)


@dataclass(frozen=True, eq=False)
class _Centre:
    """One encode's central samples.

    Attributes:
        k: (spoke, column, 3).
        weights: (spoke, column), zero beyond the maps' reach.
        samples: (coil, spoke, column).
        peak: their largest real or imaginary part.
    """

    k: Array
    weights: Array
    samples: Array
    peak: float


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
    centres = in_threads(lambda e: _centre(selections[e], surveys[e], radius), selections)
    if not any(centre.peak for centre in centres):
        raise InputError("there is no signal at the centre of k-space")
    xp, first = namespace(centres[0].samples), next(iter(selections))
    dead = len(dead_coils(surveys[first].probed_k, surveys[first].probes))
    if scan.coil_count == 1:
        uniform = xp.ones((1, 1, 1, 1), np.complex64)
        return Calibration(scan, uniform, uniform, np.eye(1, dtype=np.complex64), dead)

    matrix = whitening_matrix(scan.noise, scan.coil_count)
    compress = settings.virtual_coils is not None and settings.virtual_coils < scan.coil_count
    if settings.virtual_coils and compress:
        signals = xp.concatenate([c.samples * xp.sqrt(abs(c.weights)) for c in centres], axis=1)
        signals /= xp.abs(signals).max()
        matrix = compression_matrix(mix(matrix, signals), settings.virtual_coils) @ matrix

    grid = np.ceil(MAP_VOXELS_PER_CYCLE * radius[::-1]).astype(int)
    if settings.maps == "espirit":
        grid = np.minimum(grid, np.maximum(ESPIRIT_GRID, grid // 2))
    maps = _coil_images(centres, matrix, tuple(grid), radius)
    phase_radius = np.array(scan.parameters.geometry.shape[::-1], "f") / VOXELS_PER_RESOLUTION
    if (phase_radius < radius).any():
        blurred = _coil_images(centres, matrix, tuple(grid), np.maximum(phase_radius, 2))
        maps = with_smoother_phase(maps, blurred)
    if settings.maps == "espirit":
        # Its calibration cube lies inside the sphere of samples, and is not tapered.
        width = min(16, int(2 * radius.min() / np.sqrt(3)) + 1)
        maps = espirit_maps(_coil_images(centres, matrix, tuple(grid), None), width, maps)
    if compress:
        unchanged = np.eye(len(matrix), dtype=np.complex64)
        return Calibration(mixed_scan(scan, matrix), maps, maps, unchanged, dead)
    return Calibration(scan, maps, mix(matrix.conj().T, maps), np.linalg.pinv(matrix), dead)


def _centre(selection: Selection, survey: Survey, radius: np.ndarray) -> _Centre:
    """Take the samples within the ellipsoid of `radius` (x, y, z)."""
    xp, k = namespace(selection.k), selection.k[:, survey.columns]
    inside = xp.square(k) @ xp.asarray(radius**-2) < 1
    samples = xp.ascontiguousarray(take(survey.centre, selection.spokes, axis=1))
    parts = samples.view(np.float32)
    peak = max(float(parts.max()), -float(parts.min())) if inside.any() else 0
    return _Centre(k, selection.weights[:, survey.columns] * inside, samples, peak)


def _coil_images(
    centres: list[_Centre], matrix: np.ndarray, grid: Shape, taper_radius: np.ndarray | None
) -> Array:
    """(new coil, z, y, x): maps, after a Hann taper out to `taper_radius`, or else plain images."""
    xp, scale = namespace(centres[0].k), 1 / max(centre.peak for centre in centres)
    nufft, images = Nufft(centres[0].k[:0], grid), []
    for centre in centres:
        weights = centre.weights * scale
        if taper_radius is not None:
            reach = xp.sqrt(xp.square(centre.k) @ xp.asarray(taper_radius**-2.0, np.float32))
            weights = weights * xp.cos(np.pi / 2 * xp.minimum(reach, 1)) ** 2
        images.append(nufft.with_trajectory(centre.k).coil_images(centre.samples, weights))
    merged = xp.empty((len(matrix), *grid), np.complex64)

    def merge(planes: slice) -> None:
        part = merge_encodes([mix(matrix, image[:, planes]) for image in images])
        merged[:, planes] = part if taper_radius is None else lowres_maps(part)

    at_once = 1 + CACHED_VALUES // images[0][:, 0].size if xp is np else grid[0]
    in_threads(merge, split(grid[0], at_once))
    return merged
