"""Which labels of a mask are different vessels, though they touch."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from accel_study.flow.voxels import FACES, Voxels

MIN_PASSING_SHARE = 0.25
"""Of the slower label's mean speed, for the mean velocity through a contact."""
MIN_WRAPPED_SHARE = 0.35
"""Of either label's surface."""


def with_walls(mask: Voxels, labels: np.ndarray, velocity: np.ndarray) -> Voxels:
    """Put a wall between every two labels, unless they are parts of one stream.

    They are where blood passes from one to the other, as with a label for each artery, and where
    one is a coat on the other and flows with it, as a correction in another colour is.

    Args:
        mask: the voxels.
        labels: (voxel,) from 1 to 255.
        velocity: (voxel, 3), the time mean along the world's axes.
    """
    count = int(labels.max()) + 1
    beside = mask.neighbours(FACES)
    other = np.where(beside < 0, 0, labels[beside])
    near, face = np.nonzero(other > labels[:, None])
    far = beside[near, face]
    pair = labels[near].astype(int) * count + labels[far]

    def by_pair(pairs: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(pairs, values, count**2).reshape(count, count)

    # Blood that enters a label at one contact and leaves it at another must not cancel.
    touching = np.union1d(near, far)
    patch = connected_components(mask.lengths[touching][:, touching])[1]
    contacts, contact = np.unique(
        patch[np.searchsorted(touching, near)].astype(int) * count**2 + pair, return_inverse=True
    )
    normals = FACES[face, ::-1] @ mask.geometry.axes.T
    through = np.sum((velocity[near] + velocity[far]) / 2 * normals, axis=1)
    passing = by_pair(contacts % count**2, np.abs(np.bincount(contact, through)))

    speed = np.bincount(labels, np.linalg.norm(velocity, axis=1)) / np.bincount(labels).clip(1)
    surface = np.bincount(labels, np.sum(other != labels[:, None], axis=1))
    faces = by_pair(pair)
    is_passage = passing > MIN_PASSING_SHARE * faces * np.minimum.outer(speed, speed)
    is_coat = faces > MIN_WRAPPED_SHARE * np.minimum.outer(surface, surface)
    is_coat &= by_pair(pair, np.sum(velocity[near] * velocity[far], axis=1)) >= 0
    joined = is_passage | is_coat | np.eye(count, dtype=bool)
    return replace(mask, labels=labels, walls=~(joined | joined.T))
