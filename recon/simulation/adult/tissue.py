"""An adult's static tissue and background phase, in a field of view that may hold only a part."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from recon.plumbing.arrays import phasor
from recon.plumbing.threads import in_threads, split
from recon.simulation import fields
from recon.simulation.adult.anatomy import CIRCLE, Adult, excitation
from recon.simulation.adult.blood import Cells
from recon.simulation.head import SUSCEPTIBILITY_PPM, Head, Tissue, ellipsoid, layers, random_field
from recon.simulation.magnetisation import fine_axis_mm, tissue_signal
from recon.simulation.protocol import Protocol

# Ellipsoids on the right side, mirrored to the left: tissue, centre and semi-axes.
_ORGANS = (
    (Tissue.GREY, (0.22, 0.08, -0.08), (0.15, 0.22, 0.16)),  # deep nuclei
    (Tissue.CSF, (0.13, 0.0, 0.16), (0.08, 0.34, 0.1)),  # lateral ventricle
    (Tissue.CSF, (0.08, 0.1, -0.4), (0.17, 0.14, 0.09)),  # basal cistern
    (Tissue.FAT, (0.36, 0.64, -0.52), (0.2, 0.22, 0.2)),  # orbit
    (Tissue.CSF, (0.38, 0.74, -0.52), (0.14, 0.115, 0.15)),  # eye
    (Tissue.AIR, (0.12, 0.88, -0.15), (0.14, 0.045, 0.15)),  # frontal sinus
    (Tissue.AIR, (0.07, 0.27, -0.66), (0.11, 0.14, 0.13)),  # sphenoid sinus
    (Tissue.AIR, (0.08, 0.58, -0.68), (0.09, 0.22, 0.2)),  # ethmoid cells and nose
    (Tissue.AIR, (0.32, 0.56, -0.98), (0.15, 0.15, 0.18)),  # maxillary sinus
    (Tissue.AIR, (0.07, 0.26, -1.2), (0.12, 0.09, 0.25)),  # pharynx
    (Tissue.AIR, (0.42, 0.02, -0.72), (0.09, 0.05, 0.06)),  # petrous apex
    (Tissue.AIR, (0.72, -0.06, -0.75), (0.15, 0.1, 0.13)),  # mastoid and ear canal
)
_COARSE_AXIS_MM = 4.0 * (np.arange(80) - 39.5)
_WALL_MM = 1.5
_BELOW_CIRCLE = 0.7
_SHIM_RADIUS_MM = 110


class _Tissues:
    """A head's tissues, which are the same on every grid."""

    def __init__(self, rng: np.random.Generator, adult: Adult) -> None:
        self._lumps, self._folds = (rng.standard_normal((n,) * 3, np.float32) for n in (9, 56))
        self._skull, self._sulci = rng.uniform(0.055, 0.08), rng.uniform(0.08, 0.3)
        self._sizes = rng.uniform(0.75, 1.25, (len(_ORGANS), 2, 3))
        self._centre_mm = adult.head.centre_mm
        self._axes = KDTree(np.vstack([vessel.points_mm for vessel in adult.vessels]))
        self._reach_mm = np.concatenate([*(vessel.reach_mm for vessel in adult.vessels), [0]])

    def labels(self, head: Head, axis_mm: np.ndarray) -> np.ndarray:
        """Return the (z, y, x) uint8 `Tissue` on a cubic grid in which the head lies as `head`."""
        x, y, z = (axis_mm - head.centre_mm[:, None]).astype(np.float32)
        lumps, folds = (_smooth_noise(knots, (z, y, x)) for knots in (self._lumps, self._folds))
        inverse = np.linalg.inv(head.axes_mm).astype(np.float32)
        labels = np.empty(folds.shape, np.uint8)

        def label(slab: slice) -> None:
            right, front, up = (
                a * x + b * y[:, None] + c * z[slab, None, None] for a, b, c in inverse
            )
            up -= (1 - _BELOW_CIRCLE) * np.minimum(up - float(CIRCLE[2]), 0)
            place = [right, front, up]
            labels[slab] = layers(place, lumps[slab], folds[slab], self._skull, self._sulci)

        in_threads(label, split(len(labels), 4))
        for (tissue, centre, semi_axes), sizes in zip(_ORGANS, self._sizes, strict=True):
            for sign, size in zip((1, -1), sizes, strict=True):
                middle = head.to_world(np.multiply(centre, (sign, 1, 1)))
                box, radius = ellipsoid(Head(head.axes_mm * size * semi_axes, middle), axis_mm)
                inside = radius + 0.07 * folds[box] < 1
                if tissue == Tissue.AIR:  # a vessel that passes through keeps a wall
                    index = np.argwhere(inside) + [part.start for part in box]
                    points = axis_mm[index[:, ::-1]] - head.centre_mm + self._centre_mm
                    distance, nearest = self._axes.query(points, distance_upper_bound=7)
                    inside[inside] = distance > self._reach_mm[nearest] + _WALL_MM
                labels[box][inside] = tissue
        return labels


def static_signal(
    rng: np.random.Generator, adult: Adult, blood: Cells, protocol: Protocol
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fine grid's (z, y, x) complex64 tissue, and the (cell,) phasors of its blood."""
    tissues, signal = _Tissues(rng, adult), tissue_signal(rng, protocol)
    signal /= protocol.blood_contrast * np.abs(signal[Tissue.GREY :]).mean()
    axis_mm = fine_axis_mm(protocol).astype(np.float32)
    labels = tissues.labels(adult.head, axis_mm)

    def window(plane: int) -> np.ndarray:
        depth = excitation(adult.head, protocol.fov_mm, axis_mm, axis_mm[:, None], axis_mm[plane])
        return np.sin(np.pi / 2 * np.clip(depth, 0, 1)) ** 2

    # The whole head on a coarse grid gives the far field, and the fine grid what that leaves out.
    blood_ppm = rng.uniform(0.3, 0.5) * blood.venous
    coarse_ppm, coarse_phase = _whole_head(rng, tissues, adult.head, protocol)
    detail = SUSCEPTIBILITY_PPM[labels]
    detail.reshape(-1)[blood.index] *= 1 - blood.blood
    detail.reshape(-1)[blood.index] += blood_ppm
    offsets = axis_mm - adult.head.centre_mm[::-1, None]
    detail -= _interpolated(coarse_ppm, offsets)
    for number, plane in enumerate(detail):
        plane *= window(number)
    phase = fields.dipole_field(detail)
    del detail
    phase *= protocol.susceptibility_scale * fields.radians_per_ppm(protocol)
    phase += _interpolated(coarse_phase, offsets)

    static = signal[labels]
    static *= 1 + 0.05 * random_field(rng, len(labels), cells=len(labels) / 5)
    static.reshape(-1)[blood.index] *= 1 - blood.blood
    for number, plane in enumerate(static):
        plane *= phasor(phase[number]) * window(number)
    return static, phasor(phase.reshape(-1)[blood.index])


def _whole_head(
    rng: np.random.Generator, tissues: _Tissues, head: Head, protocol: Protocol
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coarse grid's susceptibility in ppm, and its shimmed phase with the RF field's."""
    labels = tissues.labels(replace(head, centre_mm=np.zeros(3)), _COARSE_AXIS_MM)
    susceptibility, axis = SUSCEPTIBILITY_PPM[labels], _COARSE_AXIS_MM / _SHIM_RADIUS_MM
    field = fields.dipole_field(susceptibility - SUSCEPTIBILITY_PPM[Tissue.AIR])
    field *= protocol.susceptibility_scale
    phase = fields.shimmed_phase(rng, field, labels >= Tissue.GREY, axis, protocol)
    return gaussian_filter(susceptibility, fields.BLUR_VOXELS), phase


def _interpolated(coarse: np.ndarray, offsets_mm: np.ndarray) -> np.ndarray:
    """Return a coarse map at the (3, n) offsets along z, y and x from the head's centre."""
    for offsets in offsets_mm:
        weights = _bells(offsets, _COARSE_AXIS_MM)
        coarse = np.tensordot(coarse, weights / weights.sum(axis=1, keepdims=True), (0, 1))
    return coarse


def _smooth_noise(knots: np.ndarray, offsets_mm: tuple[np.ndarray, ...]) -> np.ndarray:
    """Return float32 noise of SD 1 from white `knots` that span the coarse grid."""
    places = np.linspace(_COARSE_AXIS_MM[0], _COARSE_AXIS_MM[-1], len(knots))
    for offsets in offsets_mm:
        weights = _bells(offsets, places)
        knots = np.tensordot(
            knots, weights / np.linalg.norm(weights, axis=1, keepdims=True), (0, 1)
        )
    return knots


def _bells(offsets: np.ndarray, places: np.ndarray) -> np.ndarray:
    distance = (np.clip(offsets, places[0], places[-1])[:, None] - places) / (places[1] - places[0])
    return (np.exp(-(distance**2)) * (np.abs(distance) < 4)).astype(np.float32)
