"""Tells a body of static tissue from bare tubing, whose flow a background fit would take away."""

import numpy as np
from scipy import ndimage

from recon.plumbing.arrays import phasor
from recon.velocity.static_tissue import smooth

DISC_WIDTH, DISC_FILL = 0.3, 0.85
"""Tissue must fill this much of some flat disc with this share of the FOV. A slab does, however
thin or oblique, and a tube of up to 0.22 FOV does not."""

BULK = 0.2
"""Of the grid. So much tissue is a body even if lungs or bone leave no room for the disc."""

WIDEST_TUBE = 0.5
"""Of the FOV. Up to here an object is a tube if its phase is that of flow along its wall."""

LEAST_FLOW_RAD = 0.1


def is_body(tissue: np.ndarray, phases: np.ndarray) -> bool:
    """Judge a (z, y, x) mask, given the (map, z, y, x) phase differences in it."""
    solid = smooth(tissue.astype(np.float32)) > 0.5
    if solid.all() or not solid.any():
        return bool(solid.any())
    side = sorted(solid.shape)[1]
    depth = ndimage.distance_transform_edt(solid)
    if 2 * depth.max() > WIDEST_TUBE * side + 2:
        return True
    is_wide = solid.mean() > BULK or _best_fill(solid, depth, DISC_WIDTH * side) >= DISC_FILL
    return bool(is_wide) and not _is_still_at_the_wall(phases, depth)


def _best_fill(solid: np.ndarray, depth: np.ndarray, width: float) -> float:
    """Return the largest share of a disc, in any place and orientation, that the mask fills."""
    deep = np.argwhere(depth >= np.median(depth[solid]))
    centres = deep[np.random.default_rng(0).permutation(len(deep))[:200]]
    height, turn = _sunflower(60)
    normals = np.stack([height, *(np.sqrt(1 - height**2) * [turn.real, turn.imag])], axis=-1)
    in_plane = np.linalg.svd(np.vstack([np.eye(3), normals])[:, None])[2][:, 1:]
    area, turn = _sunflower(60)
    discs = (width / 2 * np.sqrt(area) * [turn.real, turn.imag]).T @ in_plane
    points = np.moveaxis(centres[:, None, None] + np.rint(discs).astype(int), -1, 0)
    padded = np.pad(solid, 1)
    filled = padded.ravel()[np.ravel_multi_index(tuple(points + 1), padded.shape, mode="clip")]
    return float(filled.mean(axis=-1).max())


def _sunflower(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return even steps from 0 to 1, and unit phasors a golden angle apart."""
    steps = np.arange(count)
    return (steps + 0.5) / count, np.exp(1j * np.pi * (3 - np.sqrt(5)) * steps)


def _is_still_at_the_wall(phases: np.ndarray, depth: np.ndarray) -> bool:
    """Tell whether the phase is alike all over the surface and different inside, as flow's is."""
    wall = (depth > 0) & (depth <= 1)
    inside = (depth > 1) & (depth <= max(3, depth.max() / 2))
    if not inside.any():
        return False
    signal = phasor(phases) * (depth > 0)
    at_wall = signal[:, wall].mean(axis=1, keepdims=True)
    step = np.linalg.norm(np.angle(signal[:, inside].mean(axis=1, keepdims=True) * at_wall.conj()))
    spread = np.angle(smooth(signal * wall)[:, wall] * at_wall.conj()).std(axis=1)
    return bool(step > max(LEAST_FLOW_RAD, float(np.linalg.norm(spread))))
