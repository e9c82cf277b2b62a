"""The transverse magnetisation at the echo, on a grid 1.5 times finer than the image."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recon.plumbing.arrays import phasor
from recon.simulation import fields
from recon.simulation.head import (
    BLOOD_T1_S,
    DENSITY,
    FAT_FRACTION,
    SUSCEPTIBILITY_PPM,
    T1_S,
    Head,
    Tissue,
    label_tissues,
    random_field,
    saturation,
)
from recon.simulation.lumen import POINTS_PER_VOXEL, SLAB_EDGE, Lumen, lattice_position_mm
from recon.simulation.protocol import Protocol

POINTS_PER_FINE_VOXEL = 2


@dataclass(frozen=True, eq=False)
class Magnetisation:
    """Static tissue and moving blood, in units of fresh blood.

    Attributes:
        static: (z, y, x) complex64, with room left for the blood.
        offset_mm: world coordinate, along every axis, of the grid's central voxel.
        blood_voxels: (voxel,) flat indices of the voxels with blood.
        blood_signal: (voxel, lumen point), gives their signal from each point's flow phasor.
    """

    static: np.ndarray
    offset_mm: float
    blood_voxels: np.ndarray
    blood_signal: sparse.csr_array

    def with_blood(self, phasors: np.ndarray) -> np.ndarray:
        """Return the whole (z, y, x) image, given the (lumen point,) phase factors of flow."""
        image = self.static.copy()
        image.reshape(-1)[self.blood_voxels] += self.blood_signal @ phasors
        return image


def fine_axis_mm(protocol: Protocol) -> np.ndarray:
    """Return the world coordinates of the fine grid's voxels, the same along every axis."""
    corners = np.arange(0, POINTS_PER_VOXEL * protocol.matrix, POINTS_PER_FINE_VOXEL)
    return lattice_position_mm(corners + (POINTS_PER_FINE_VOXEL - 1) / 2, protocol)


def magnetise(
    rng: np.random.Generator, head: Head, lumen: Lumen, protocol: Protocol
) -> Magnetisation:
    """Give a head its contrast, and the background phase that all encodes share."""
    axis_mm = fine_axis_mm(protocol)
    labels = label_tissues(rng, head, axis_mm)
    voxels, averaging = lumen.averaging(POINTS_PER_FINE_VOXEL)
    blood_fraction = averaging.sum(axis=1)

    susceptibility = (SUSCEPTIBILITY_PPM - SUSCEPTIBILITY_PPM[Tissue.AIR])[labels]
    blood_ppm = rng.uniform(0.3, 0.5) * lumen.venous - SUSCEPTIBILITY_PPM[Tissue.AIR]
    susceptibility.reshape(-1)[voxels] *= 1 - blood_fraction
    susceptibility.reshape(-1)[voxels] += averaging @ blood_ppm
    field = fields.dipole_field(susceptibility)
    del susceptibility
    axis = axis_mm / (protocol.fov_mm / 2)
    phase = fields.shimmed_phase(rng, field, labels >= Tissue.GREY, axis, protocol)

    static = tissue_signal(rng, protocol)[labels]
    static *= 1 + 0.05 * random_field(rng, len(labels), cells=len(labels) / 5)
    static.reshape(-1)[voxels] *= 1 - blood_fraction
    above_edge = (axis_mm - SLAB_EDGE * protocol.fov_mm) / (0.03 * protocol.fov_mm)
    for plane, angle, height in zip(static, phase, np.clip(above_edge, 0, 1), strict=True):
        plane *= phasor(angle) * np.float32(np.sin(np.pi / 2 * height) ** 2)

    saturated = float(saturation(BLOOD_T1_S))
    brightness = saturated + (1 - saturated) * lumen.freshness
    blood_signal = averaging * brightness * phasor(phase.reshape(-1)[voxels])[:, None]
    return Magnetisation(static, axis_mm[len(axis_mm) // 2], voxels, blood_signal.tocsr())


def tissue_signal(rng: np.random.Generator, protocol: Protocol) -> np.ndarray:
    """Return the complex64 signal of each `Tissue`, whose fat precesses against its water."""
    fat = np.exp(1j * fields.FAT_SHIFT_PPM * fields.radians_per_ppm(protocol))
    signal = DENSITY * saturation(T1_S * rng.uniform(0.85, 1.15, len(Tissue)))
    return (signal * (1 - FAT_FRACTION + FAT_FRACTION * fat)).astype(np.complex64)
