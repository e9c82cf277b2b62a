"""How far measured flow is from being conserved, under any linear reading of the phases.

Blood neither crosses a wall nor piles up, so its flux has no divergence, even when it is blurred.
Velocity is a matrix times the phase differences, so the divergence is linear in that matrix. The
products of the phases' gradients are summed once, and then each matrix costs almost nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from recon.geometry import Geometry, Shape
from recon.velocity.phase_fit import wrap
from recon.velocity.static_tissue import Thinned, find_tissue

Sampler: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From flat indices to (difference, voxel) phases within ±π, and (voxel,) magnitudes."""

REACH, BLUR = 2, 1.1
"""In voxels: the half width of a patch, and the SD of the Gaussian whose gradient it gives."""

CANDIDATES, PATCHES, PROBES = 10_000, 2500, 500

ABOVE_NOISE = 3.0
"""A patch holds a vessel if its flux is this many times the median in tissue."""

WRAP_STEP = 1.3 * np.pi

CELL = 5
"""Patches in one cube of this many voxels share their noise, and count as one witness."""


@dataclass(frozen=True, eq=False)
class FluxGradients:
    """The gradients of the flux in vessels, gathered in small cells.

    Attributes:
        products: (cell, axis, difference, axis, difference), sums of products of two gradients
            along x, y and z.
    """

    products: np.ndarray

    @classmethod
    def of(cls, sample: Sampler, geometry: Geometry) -> Self:
        """Look at a few thousand patches, whatever the size of the image."""
        shape = geometry.shape
        centres = _vessel_voxels(sample, shape)
        phases, magnitude = _patches(sample, centres, shape, REACH)
        wrapped = _has_wrap(phases, magnitude)
        phases[:, wrapped] = _unwrapped(phases[:, wrapped], magnitude[wrapped])
        is_smooth = ~_has_wrap(phases, magnitude)
        flux = (phases * magnitude)[:, is_smooth]
        gradients = np.einsum("dpzyx,azyx->pad", flux, _kernels(geometry), optimize=True)
        position = np.array(np.unravel_index(centres[is_smooth], shape)) // CELL
        cells, cell = np.unique(np.ravel_multi_index(tuple(position), shape), return_inverse=True)
        products = np.zeros((len(cells), 3, len(phases), 3, len(phases)))
        np.add.at(products, cell, np.einsum("pad,pbe->padbe", gradients, gradients))
        return cls(products[np.einsum("cadad->c", products) > 0])

    def misfits(self, matrices: np.ndarray) -> np.ndarray:
        """Return the squared divergence over the squared gradient, as (matrix, cell).

        It is 0 for conserved flow, sin²θ / 2 for flow at an angle θ to its tube, and 1/3 for noise.

        Args:
            matrices: (matrix, 3, difference), each from phases to velocity on any scale.
        """
        divergence = np.einsum(
            "mad,mbe,cadbe->mc", matrices, matrices, self.products, optimize=True
        )
        squares = np.einsum("cadae->cde", self.products)
        return divergence / np.einsum("mde,cde->mc", matrices.mT @ matrices, squares)

    @property
    def weights(self) -> np.ndarray:
        """(cell,) with a sum of 1. Faint cells count for little, and no strong one rules."""
        strength = np.einsum("cadad->c", self.products)
        weights = strength / (strength + np.median(strength))
        return weights / weights.sum()


def _vessel_voxels(sample: Sampler, shape: Shape) -> np.ndarray:
    """Return flat indices in vessels, evenly spread and away from the image's edges."""
    grid = Thinned.of(shape)
    voxels = grid.voxels(shape)
    phases, magnitude = sample(voxels.ravel())
    position = np.array(np.unravel_index(voxels.ravel(), shape)).T
    is_inner = ((position >= REACH) & (position < np.array(shape) - REACH)).all(axis=1)
    tissue = np.flatnonzero(find_tissue(magnitude.reshape(grid.shape))[0].ravel() & is_inner)
    if not len(tissue):
        return tissue
    strength = (np.linalg.norm(phases, axis=0) * magnitude)[tissue]
    strongest = voxels.ravel()[np.sort(tissue[np.argsort(strength)[-CANDIDATES:]])]
    noise = np.median(_mean_flux(sample, _spread(voxels.ravel()[tissue], PROBES), shape))
    flux = _mean_flux(sample, strongest, shape)
    # Without static tissue the median is itself flow, and without noise it is next to nothing.
    top = np.quantile(flux, 0.999)
    return _spread(strongest[flux > np.clip(ABOVE_NOISE * noise, top / 10, top / 2)], PATCHES)


def _spread(voxels: np.ndarray, most: int) -> np.ndarray:
    return voxels[np.linspace(0, len(voxels) - 1, min(most, len(voxels))).astype(int)]


def _mean_flux(sample: Sampler, centres: np.ndarray, shape: Shape) -> np.ndarray:
    phases, magnitude = _patches(sample, centres, shape, 1)
    return np.linalg.norm((phases * magnitude).mean(axis=(2, 3, 4)), axis=0)


def _patches(
    sample: Sampler, centres: np.ndarray, shape: Shape, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return (difference, patch, z, y, x) phases and (patch, z, y, x) magnitudes."""
    z, y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1, -reach : reach + 1]
    voxels = np.add.outer(centres, (z * shape[1] + y) * shape[2] + x)
    phases, magnitude = sample(voxels.ravel())
    return phases.reshape(len(phases), *voxels.shape), magnitude.reshape(voxels.shape)


def _has_wrap(phases: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
    """Mark the patches in which the phase jumps between two bright neighbours."""
    is_bright = magnitude > magnitude[:, REACH, REACH, REACH, None, None, None] / 2
    bright = np.where(is_bright, phases, np.nan)
    jumps = (np.abs(np.diff(bright, axis=axis)) > WRAP_STEP for axis in (2, 3, 4))
    return np.any([jump.any(axis=(0, 2, 3, 4)) for jump in jumps], axis=0)


def _unwrapped(phases: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
    """Give each patch of each difference the range of 2π in which its flux is smoothest."""
    middles = np.pi * np.array([0, 0.4, -0.4, 0.8, -0.8], np.float32).reshape(-1, 1, 1, 1, 1, 1)
    options = wrap(phases - middles) + middles
    flux = options * magnitude
    roughness = sum(np.square(np.diff(flux, axis=axis)).sum(axis=(3, 4, 5)) for axis in (3, 4, 5))
    smoothest = np.argmin(roughness, axis=0)[None, ..., None, None, None]
    return np.take_along_axis(options, smoothest, axis=0)[0]


def _kernels(geometry: Geometry) -> np.ndarray:
    """Return (3, z, y, x) weights that give a patch's gradient along x, y and z."""
    offsets = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1, -REACH : REACH + 1]
    gaussian = np.exp(-(offsets**2).sum(axis=0) / (2 * BLUR**2))
    return (offsets * gaussian / geometry.voxel_size_mm[:, None, None, None])[::-1]
