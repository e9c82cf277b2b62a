"""A head's shape and its static tissues.

Head coordinates are (right, front, up), scaled so that the scalp above the ears has radius 1.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from recon.simulation.protocol import REPETITION_TIME_S

FLIP_ANGLE_RAD = np.deg2rad(8)
BLOOD_T1_S = 1.65
BRAIN_RADIUS = 0.86
_PLANES_AT_ONCE = 4


class Tissue(IntEnum):
    """From the outside in: where layers overlap, the later one wins."""

    AIR, MUSCLE, FAT, BONE, MARROW, CSF, GREY, WHITE = range(8)


# Proton density relative to blood, T1 in s, susceptibility in ppm relative to water, fat fraction.
_PROPERTIES = {
    Tissue.AIR: (0.0, 1.0, 9.4, 0.0),
    Tissue.MUSCLE: (0.85, 1.4, 0.0, 0.05),
    Tissue.FAT: (1.0, 0.38, 0.6, 0.9),
    Tissue.BONE: (0.03, 0.3, -2.0, 0.0),
    Tissue.MARROW: (0.4, 0.55, -0.9, 0.7),
    Tissue.CSF: (1.15, 4.0, 0.0, 0.0),
    Tissue.GREY: (0.95, 1.35, 0.02, 0.0),
    Tissue.WHITE: (0.82, 0.85, -0.03, 0.0),
}
DENSITY, T1_S, SUSCEPTIBILITY_PPM, FAT_FRACTION = np.array(list(_PROPERTIES.values()), "f4").T

# Ellipsoids on the right side, mirrored to the left: tissue, centre and semi-axes.
_ORGANS = (
    (Tissue.GREY, (0.2, 0.02, 0.08), (0.13, 0.22, 0.13)),  # deep nuclei
    (Tissue.CSF, (0.12, -0.04, 0.24), (0.08, 0.34, 0.09)),  # lateral ventricle
    (Tissue.CSF, (0.08, 0.06, -0.2), (0.2, 0.2, 0.09)),  # basal cistern
    (Tissue.FAT, (0.36, 0.64, -0.36), (0.19, 0.2, 0.17)),  # orbit
    (Tissue.CSF, (0.36, 0.69, -0.36), (0.13, 0.13, 0.13)),  # eye
    (Tissue.AIR, (0.1, 0.86, 0.04), (0.13, 0.045, 0.13)),  # frontal sinus
    (Tissue.AIR, (0.03, 0.3, -0.55), (0.09, 0.13, 0.1)),  # sphenoid sinus
    (Tissue.AIR, (0.05, 0.64, -0.58), (0.07, 0.2, 0.2)),  # nasal cavity
    (Tissue.AIR, (0.33, 0.57, -0.72), (0.13, 0.13, 0.12)),  # maxillary sinus
    (Tissue.AIR, (0.73, 0.0, -0.55), (0.13, 0.09, 0.08)),  # mastoid and ear canal
)


@dataclass(frozen=True, eq=False)
class Head:
    """A head's size and pose.

    Attributes:
        axes_mm: (3, 3), whose columns are the head's semi-axes in the world.
        centre_mm: (3,) world (x, y, z).
    """

    axes_mm: np.ndarray
    centre_mm: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, fov_mm: float) -> Self:
        """Pick a head that nearly fills the field of view."""
        semi_axes = fov_mm * rng.uniform((0.36, 0.41, 0.38), (0.41, 0.455, 0.42))
        pose = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * (10, 5, 8), degrees=True)
        return cls(pose.as_matrix() * semi_axes, fov_mm * rng.uniform(-0.012, 0.012, 3))

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return points @ self.axes_mm.T + self.centre_mm

    def from_world(self, points_mm: np.ndarray) -> np.ndarray:
        return (points_mm - self.centre_mm) @ np.linalg.inv(self.axes_mm).T


def saturation(t1_s: np.ndarray | float) -> np.ndarray:
    """Return the steady state of a spoiled gradient echo, as a share of the fresh signal."""
    recovery = np.exp(-REPETITION_TIME_S / t1_s)
    return (1 - recovery) / (1 - recovery * np.cos(FLIP_ANGLE_RAD))


def random_field(rng: np.random.Generator, side: int, cells: float) -> np.ndarray:
    """Return smooth (side,)³ float32 noise of SD 1, with about `cells` features along an axis."""
    knots = np.arange(-1, cells + 2)
    blend = np.exp(-((np.linspace(0, cells, side)[:, None] - knots) ** 2), dtype=np.float32)
    blend /= np.linalg.norm(blend, axis=1, keepdims=True)
    field = rng.standard_normal((len(knots),) * 3, np.float32)
    for _ in range(3):
        field = np.tensordot(field, blend, (0, 1))
    return field


def label_tissues(rng: np.random.Generator, head: Head, axis_mm: np.ndarray) -> np.ndarray:
    """Return the (z, y, x) uint8 `Tissue` of a cubic grid whose coordinates are `axis_mm`."""
    side = len(axis_mm)
    lumps = random_field(rng, side, cells=5)
    folds = random_field(rng, side, cells=min(side / 4, np.ptp(axis_mm) ** 0.5 * 2.6))
    skull, sulci = rng.uniform(0.055, 0.08), rng.uniform(0.08, 0.3)
    inverse = np.linalg.inv(head.axes_mm).astype(np.float32)
    x, y, z = (axis_mm - head.centre_mm[:, None]).astype(np.float32)

    labels = np.empty((side,) * 3, np.uint8)
    for start in range(0, side, _PLANES_AT_ONCE):
        slab = slice(start, start + _PLANES_AT_ONCE)
        place = [a * x + b * y[:, None] + c * z[slab, None, None] for a, b, c in inverse]
        labels[slab] = layers(place, lumps[slab], folds[slab], skull, sulci)
    for tissue, centre, semi_axes in _ORGANS:
        for mirror in ((1, 1, 1), (-1, 1, 1)):
            size = np.array(semi_axes) * rng.uniform(0.75, 1.2, 3)
            organ = Head(head.axes_mm * size, head.to_world(np.multiply(centre, mirror)))
            box, radius = ellipsoid(organ, axis_mm)
            labels[box][radius + 0.07 * folds[box] < 1] = tissue
    return labels


def layers(
    place: list[np.ndarray], lumps: np.ndarray, folds: np.ndarray, skull: float, sulci: float
) -> np.ndarray:
    """Label scalp, skull and brain at head coordinates `place`, from the outside in."""
    right, front, up = place
    across = right**2 + front**2
    outer = np.sqrt(across + np.maximum(up, -0.45 * up) ** 2) + 0.012 * lumps
    # The skull's base is high above the eyes and low under the cerebellum.
    floor = -0.58 + 0.22 * np.tanh(4 * front - 0.6) + 0.2 * across + 0.04 * lumps
    # A smooth minimum of the depths under the vault and above the base rounds their corner.
    vault, base = BRAIN_RADIUS - outer, 0.6 * (up - floor)
    depth = np.minimum(vault, base) - 2 * np.maximum(0.12 - np.abs(vault - base), 0) ** 2
    fold = np.minimum(np.abs(folds), 18 * np.abs(right) + 4 * np.maximum(0.3 - up, 0))
    tissues = (
        (Tissue.MUSCLE, outer < 1),
        (Tissue.FAT, (outer < 0.985) & ((outer > 0.94) | (folds > 0.9))),
        (Tissue.BONE, depth > -skull),
        (Tissue.MARROW, np.abs(depth + skull / 2) < skull * (0.2 + 0.08 * folds)),
        (Tissue.CSF, depth > 0),
        (Tissue.GREY, (depth > 0.02) & (fold > sulci * (1 - depth / 0.25))),
        (Tissue.WHITE, (depth > 0.06) & (fold > 1.1 * (1 - depth / 0.4))),
    )
    return np.max([inside * np.uint8(tissue) for tissue, inside in tissues], axis=0)


def ellipsoid(shape: Head, axis_mm: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray]:
    """Return a box of the grid round an ellipsoid, and the radius there: 1 on its surface."""
    reach = 1.3 * np.linalg.norm(shape.axes_mm, axis=1)
    edges = np.searchsorted(axis_mm, [shape.centre_mm - reach, shape.centre_mm + reach])
    box = tuple(slice(low, high) for low, high in edges.T[::-1])
    z, y, x = np.meshgrid(*(axis_mm[part] for part in box), indexing="ij")
    return box, np.linalg.norm(shape.from_world(np.stack([x, y, z], axis=-1)), axis=-1)
