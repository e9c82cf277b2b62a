"""Recognises tubes with nothing static round them, by their shape and by their phase."""

import numpy as np
from scipy import ndimage

from recon.plumbing.arrays import phasor
from recon.velocity.phase_fit import wrap
from recon.velocity.polar import angle
from recon.velocity.static_tissue import smooth

DISC_FILL = 0.85
"""So much of a disc counts as all of it."""

LEAST_FLOW_RAD, LEAST_PLUG_RAD = 0.12, 0.3

MOST_CROSSING = 0.1
"""Of the squared phase at a wall, the share that is normal to it. An offset has a third."""

LEAST_LENGTH = 2.0
"""A tube holds this many of the largest ball that fits in it."""

MOST_OBJECTS, CENTRES, ORIENTATIONS, POINTS = 8, 200, 60, 60


def bare_tubes(depth: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Mark the narrow objects whose phase is that of flow: nil at the wall, or along it.

    Args:
        depth: (z, y, x), each voxel's distance from the outside.
        signal: (map, z, y, x) phasors of the phase differences.
    """
    labels, _ = ndimage.label(depth > 0)
    boxes, tubes = ndimage.find_objects(labels), np.zeros(depth.shape, bool)
    for index in np.argsort(np.bincount(labels.ravel())[1:])[::-1][:MOST_OBJECTS]:
        box = boxes[index]
        part = depth[box] * (labels[box] == index + 1)
        radius = part.max()
        if np.count_nonzero(part) < LEAST_LENGTH * 4 / 3 * np.pi * radius**3:
            continue
        rise = _inward_gradient(part, signal[:, *box]) * radius / 2  # a parabola's peak
        is_flow = rise > LEAST_FLOW_RAD and _stops_at_the_wall(part, signal[:, *box], rise)
        if not is_flow and _runs_along_the_wall(depth, labels == index + 1, signal):
            is_flow = disc_fill(part, 5 * radius) < DISC_FILL  # a slab's offset may do so too
        tubes[box] |= is_flow & (part > 0)
    return tubes


def _stops_at_the_wall(depth: np.ndarray, signal: np.ndarray, rise: float) -> bool:
    """Tell flow from Maxwell terms, whose phase grows outwards and varies along the surface."""
    wall, core = (
        angle(smooth(signal * part)[:, part])
        for part in ((depth > 0) & (depth < 1.5), depth > depth.max() / 2)
    )
    along = wrap(wall - angle(phasor(wall).sum(axis=1, keepdims=True)))
    at_wall, in_core, scatter = (np.median(np.linalg.norm(p, axis=0)) for p in (wall, core, along))
    return bool(at_wall < in_core or scatter < rise / 3)


def _inward_gradient(depth: np.ndarray, signal: np.ndarray) -> float:
    """Return the radians per voxel by which phase rises under a surface, or 0 if that is in doubt.

    Eddy-current fields have no Laplacian, so they fall inwards as much as they rise.
    """
    near = (depth > 0) & (depth <= 3)
    phases = np.angle(signal * signal[:, near].sum(axis=1).conj()[:, None, None, None])
    wall = np.angle(phasor(phases[:, near & (depth < 1.5)]).sum(axis=1))[:, None, None, None]
    # The components show slow flow in noise, and the speed shows flow that turns.
    values = np.concatenate([phases, np.linalg.norm(wrap(phases - wall), axis=0)[None]])
    gradients = []
    for axis in range(3):
        inward, both = (
            np.diff(depth, axis=axis),
            np.delete(near, 0, axis) & np.delete(near, -1, axis),
        )
        pairs = both & (np.abs(inward) > 0.5)
        gradients.append(wrap(np.diff(values, axis=axis + 1)[:, pairs]) / inward[pairs])
    if not (found := np.concatenate(gradients, axis=1)).size:
        return 0.0
    medians = np.median(found, axis=1)
    gradient = max(np.linalg.norm(medians[:-1]), medians[-1])
    return float(gradient * (gradient > 4 * found.std() / np.sqrt(found.shape[1])))


def _runs_along_the_wall(depth: np.ndarray, part: np.ndarray, signal: np.ndarray) -> bool:
    """Tell whether three phases, read as velocity along x, y and z, are large and tangential."""
    wall = part & (depth <= 2)
    if len(signal) != 3 or min(depth.shape) < 2 or not wall.any():
        return False
    phases = np.angle(signal[:, wall])
    if np.median(np.linalg.norm(phases, axis=0)) < LEAST_PLUG_RAD:
        return False
    normals = np.stack([slope[wall] for slope in np.gradient(smooth(depth))[::-1]])
    crossing = np.square((normals * phases).sum(axis=0)).sum()
    return bool(crossing < MOST_CROSSING * (normals**2).sum(axis=0) @ (phases**2).sum(axis=0))


def disc_fill(depth: np.ndarray, width: float) -> float:
    """Return the largest share of a flat disc, in any place and orientation, that an object fills.

    Args:
        depth: (z, y, x), each voxel's distance from the outside.
        width: of the disc, in voxels.
    """
    solid = depth > 0
    if not solid.any():
        return 0.0
    deep = np.argwhere(depth >= np.median(depth[solid]))
    centres = deep[np.random.default_rng(0).permutation(len(deep))[:CENTRES]]
    height, turn = _sunflower(ORIENTATIONS)
    normals = np.column_stack([height, np.sqrt(1 - height**2)[:, None] * turn])
    in_plane = np.linalg.svd(np.vstack([np.eye(3), normals])[:, None])[2][:, 1:]
    area, turn = _sunflower(POINTS)
    discs = (width / 2 * np.sqrt(area)[:, None] * turn) @ in_plane
    points = np.moveaxis(centres[:, None, None] + np.rint(discs).astype(int), -1, 0)
    padded = np.pad(solid, 1)
    filled = padded.ravel()[np.ravel_multi_index(tuple(points + 1), padded.shape, mode="clip")]
    return float(filled.mean(axis=-1).max())


def _sunflower(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return even steps from 0 to 1, and (count, 2) unit vectors a golden angle apart."""
    angle = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    return (np.arange(count) + 0.5) / count, np.column_stack([np.cos(angle), np.sin(angle)])
