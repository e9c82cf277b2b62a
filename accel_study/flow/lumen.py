"""Which voxels carry each vessel's flow."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from accel_study.flow.blood import MARGIN_VOXELS, Blood
from accel_study.flow.skeleton import spread
from accel_study.flow.tree import VesselTree
from accel_study.flow.voxels import FACES

PEAK_REACH_VOXELS = 2
# Shares of signal × speed: that of the next voxel inwards, and the highest within reach.
MIN_SHARE_OF_INNER = 0.4
MIN_SHARE_OF_PEAK = 0.2
MAX_SHARE_OF_PEAK = 0.95


@dataclass(frozen=True, eq=False)
class BranchVoxels:
    """The vessel that each voxel of a `Blood` belongs to.

    Attributes:
        owner: (voxel,) the nearest centreline point by way of the lumen, counting through
            `VesselTree.centrelines`; −1 for none.
        inside: (voxel,) true for the mask. The other owned voxels carry the flow at its edge.
    """

    owner: np.ndarray
    inside: np.ndarray


def find_lumen(blood: Blood, tree: VesselTree) -> BranchVoxels:
    """Share the mask out among the centrelines, and widen it to where their flow ends.

    Each pass adds a layer of wall voxels wherever the lumen's edge still flows, and those that
    flow briskly become lumen. So a mask a voxel or two too tight gives the flow of an exact one.
    The area stays the mask's, since noise would widen it.
    """
    owner, inside = np.full(len(blood.voxels), -1), np.zeros(len(blood.voxels), bool)
    masked = blood.voxels.find(blood.mask.zyx)
    owner[masked], inside[masked] = _share_out(blood, tree), True
    in_mask = inside.copy()
    flux = blood.mean_velocity * blood.magnitude[:, None]
    strength = np.linalg.norm(flux, axis=1)
    faces = blood.voxels.neighbours(FACES)
    peak = np.where(inside, strength, 0)
    for _ in range(PEAK_REACH_VOXELS):
        peak[masked] = np.maximum(peak[masked], peak[faces[masked]].max(axis=1))
    for layer in range(1, MARGIN_VOXELS + 1):
        feeds = (faces >= 0) & (inside & (strength > MIN_SHARE_OF_PEAK * peak))[faces]
        wall = np.flatnonzero(~inside & feeds.any(axis=1))
        inner = faces[wall, np.where(feeds[wall], strength[faces[wall]], -1).argmax(axis=1)]
        along = np.sum(flux[wall] * flux[inner], axis=1) / strength[inner]
        peak[wall] = peak[inner]
        # Flow that does not slow down beyond the mask is not at this vessel's wall.
        owner[wall] = np.where(along <= MAX_SHARE_OF_PEAK * peak[wall], owner[inner], -1)
        least = np.maximum(MIN_SHARE_OF_INNER * strength[inner], MIN_SHARE_OF_PEAK * peak[wall])
        if layer < MARGIN_VOXELS:
            inside[wall] = (owner[wall] >= 0) & (least < along) & (along < strength[inner])
    return BranchVoxels(owner, in_mask)


def _share_out(blood: Blood, tree: VesselTree) -> np.ndarray:
    """The centreline point that owns each voxel of the mask, which need not be the tree's own."""
    points = np.concatenate([line.points_mm for line in tree.centrelines])
    radius = np.concatenate([line.radius_mm for line in tree.centrelines])
    distance, voxel = KDTree(blood.mask.mm).query(points)
    (near,) = np.nonzero(distance <= radius)
    point_at = np.full(len(blood.mask) + 1, -1)
    if not near.size:
        return point_at[:-1]
    # Of the points in one voxel the nearest wins, whichever way their centreline runs.
    near = near[np.argsort(distance[near], kind="stable")]
    sources, first = np.unique(voxel[near], return_index=True)
    point_at[sources] = near[first]
    return point_at[np.maximum(spread(blood.mask.costs, sources)[2], -1)]
