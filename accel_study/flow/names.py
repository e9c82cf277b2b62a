"""Naming branches, and the groups that named vessels are compared in."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from accel_study.flow.tree import VesselTree
from recon.plumbing.errors import InputError

Names: TypeAlias = Mapping[str, ArrayLike]
"""For each name: a branch number, a world point (x, y, z) in mm, or (n, 3) points along it."""

POINT_TOLERANCE_MM = 2.0

LARGE_ARTERIES, SMALL_ARTERIES, SINUSES, OTHER = GROUPS = (
    "large arteries",
    "small arteries",
    "sinuses",
    "other",
)
_WORDS = {
    SINUSES: "sss|ts|str|ss|sinus",
    LARGE_ARTERIES: "ica|ba|va|carotid|basilar|vertebral",
    SMALL_ARTERIES: "mca|aca|pca|acom|pcom|cerebral|communicating",
}


def vessel_group(name: str) -> str:
    """The group of a name such as `LICA`, `mca_left` or `Straight sinus`."""
    for group, words in _WORDS.items():
        if re.search(rf"(?<![a-z])(l|r|left|right)?({words})[lr]?(?![a-z])", name.lower()):
            return group
    return OTHER


def name_branches(tree: VesselTree, names: Names) -> VesselTree:
    """Add `names` to the tree. A name whose points lie in no branch is left out."""
    found = {name: _branch_at(tree, name, np.asarray(place)) for name, place in names.items()}
    return replace(tree, names={**tree.names, **{name: n for name, n in found.items() if n}})


def _branch_at(tree: VesselTree, name: str, place: np.ndarray) -> int:
    """The number of the branch that most of `place` lies in, or 0."""
    if place.ndim == 0:
        if place.item() not in tree.branches:
            raise InputError(f"{name}: no branch {place}; they run from 1 to {len(tree.branches)}")
        return int(place)
    if place.shape[-1] != 3 or not np.isfinite(place).all():
        raise InputError(f"{name}: give a branch number, or a point as x, y, z in mm")
    lines = tree.branches.values()
    number = np.repeat(list(tree.branches), [len(line.points_mm) for line in lines])
    radius = np.concatenate([line.radius_mm for line in lines])
    points = np.concatenate([line.points_mm for line in lines])
    distance, nearest = KDTree(points).query(place.reshape(-1, 3))
    votes = number[nearest[distance <= radius[nearest] + POINT_TOLERANCE_MM]]
    return int(np.bincount(votes, minlength=1).argmax())
