"""Naming branches, and the groups that named vessels are compared in."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from accel_study.flow.tree import PLANE_SPACING_MM, VesselTree
from accel_study.naming import VesselGraph, name_vessels
from recon.plumbing.errors import InputError

Names: TypeAlias = Mapping[str, ArrayLike | None]
"""For each name: a branch number, a world point (x, y, z) in mm, (n, 3) points along it, or None
to say that the scan has no such vessel."""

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
    SMALL_ARTERIES: "mca|aca|pca|[amp][12]|acom|pcom|cerebral|communicating",
}


def vessel_group(name: str) -> str:
    """The group of a name such as `LICA`, `mca_left` or `Straight sinus`."""
    for group, words in _WORDS.items():
        if re.search(rf"(?<![a-z])(l|r|left|right)?({words})[lr]?(?![a-z])", name.lower()):
            return group
    return OTHER


def name_branches(
    tree: VesselTree, names: Names, flows_ml_s: Mapping[int, float] | None = None
) -> VesselTree:
    """Name a head's vessels, and then add `names`, which win over a name and over a branch.

    Args:
        tree: may have names already.
        names: one whose points lie in no branch is left out, and so is its automatic namesake.
        flows_ml_s: each branch's net flow along its centreline. Without them, no name is found.
    """
    if flows_ml_s is not None:
        tree = _with_automatic_names(tree, flows_ml_s)
    found = {name: _branch_at(tree, name, place) for name, place in names.items()}
    given = {name: number for name, number in found.items() if number}
    taken = {name.upper() for name in names}
    kept = {
        name: number
        for name, number in tree.names.items()
        if name.upper() not in taken and number not in given.values()
    }
    named = kept | given
    return replace(
        tree,
        names=named,
        confidence={
            name: 1.0 if name in given else tree.confidence.get(name, 1.0) for name in named
        },
        courses={name: way for name, way in tree.courses.items() if named.get(name) in way},
    )


def vessel_graph(tree: VesselTree, flows_ml_s: Mapping[int, float]) -> VesselGraph:
    """An edge for each branch in turn, and a node for each junction and each free end."""
    lines = list(tree.branches.values())
    junctions = np.ravel([line.junctions for line in lines])
    tips = np.concatenate([line.points_mm[[0, -1]] for line in lines])
    keys = np.where(junctions, junctions, -1 - np.arange(len(junctions)))
    _, first, ends = np.unique(keys, return_index=True, return_inverse=True)
    nodes = np.array([tree.junctions_mm.get(junctions[end], tips[end]) for end in first])
    middles = np.array([line.points_mm.mean(axis=0) for line in lines])
    return VesselGraph(
        nodes_mm=nodes,
        ends=ends.reshape(-1, 2),
        length_mm=np.array([len(line.points_mm) * PLANE_SPACING_MM for line in lines]),
        radius_mm=np.array([line.radius_mm[line.planes].mean() for line in lines]),
        flow_ml_s=np.array([flows_ml_s[number] for number in tree.branches]),
        bend_mm=middles - nodes[ends].reshape(-1, 2, 3).mean(axis=1),
    )


def _with_automatic_names(tree: VesselTree, flows_ml_s: Mapping[int, float]) -> VesselTree:
    vessels, number = name_vessels(vessel_graph(tree, flows_ml_s)).items(), list(tree.branches)
    return replace(
        tree,
        names={name: number[vessel.edge] for name, vessel in vessels},
        confidence={name: vessel.confidence for name, vessel in vessels},
        courses={name: tuple(number[edge] for edge in vessel.course) for name, vessel in vessels},
    )


def _branch_at(tree: VesselTree, name: str, place: ArrayLike | None) -> int:
    """The number of the branch that most of `place` lies in, or 0."""
    if place is None:
        return 0
    place = np.asarray(place)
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
