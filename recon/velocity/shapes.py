"""How wide an object is in two directions, whichever they are."""

import numpy as np

CENTRES, ORIENTATIONS, POINTS = 200, 60, 60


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
