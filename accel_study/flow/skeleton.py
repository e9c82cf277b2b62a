"""A mask's skeleton, grown outwards from its longest vessel by cheapest paths.

Each round finds the pieces of the mask that no path accounts for yet, and lays a path along each.
Unlike thinning, this gives touching vessels a path each and ignores a rough or flattened wall.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress, pairwise
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from accel_study.flow.contacts import crosses_neck
from accel_study.flow.voxels import AROUND, Voxels

Skeleton: TypeAlias = dict[int, set[int]]
"""Each skeleton voxel's neighbours along the skeleton."""

MAX_ROUNDS = 40
MIN_PATH_VOXELS = 3
FLATNESS = 3
"""A lumen may be this many times wider than it is thick, and still be one vessel."""


def find_skeleton(mask: Voxels, velocity: np.ndarray) -> Skeleton:
    """Lay paths along every vessel of `mask`, whose time-mean velocity is (voxel, 3)."""
    skeleton: Skeleton = defaultdict(set)
    free = np.arange(len(mask))
    cost, way_back = np.zeros(len(mask)), np.full(len(mask), -1)
    for _ in range(MAX_ROUNDS):
        paths, free = _paths_along_pieces(mask, free, cost[free] if skeleton else None)
        if not paths:
            break
        is_free = np.zeros(len(mask), bool)
        is_free[free] = True
        for path in paths:
            joined = _follow(way_back, path[0])[:0:-1] + path
            joined += _close_loop(mask, joined, is_free, way_back)
            for a, b in compress(pairwise(joined), ~crosses_neck(mask, joined, velocity)):
                skeleton[a].add(b)
                skeleton[b].add(a)
        cost, way_back, axis = spread(mask.costs, np.array(list(skeleton)))
        free = free[~_is_explained(mask, free, axis[free])]
    return dict(skeleton)


def spread(graph: sparse.csr_array, sources: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each node: its cost from the nearest source, its next node that way, and that source."""
    return dijkstra(graph, indices=sources, min_only=True, return_predecessors=True)


def chains(skeleton: Skeleton) -> Iterator[list[int]]:
    """Yield the runs of voxels between ends and forks, and then any plain rings."""
    left = {voxel: set(neighbours) for voxel, neighbours in skeleton.items()}
    for start in sorted(skeleton, key=lambda voxel: (len(skeleton[voxel]) == 2, voxel)):
        while left[start]:
            chain = [start]
            while len(chain) == 1 or (len(skeleton[chain[-1]]) == 2 and left[chain[-1]]):
                chain.append(left[chain[-1]].pop())
                left[chain[-1]].remove(chain[-2])
            yield chain


def _paths_along_pieces(
    mask: Voxels, free: np.ndarray, cost: np.ndarray | None
) -> tuple[list[list[int]], np.ndarray]:
    """A path along each connected piece of `free`, and the voxels of the pieces that have one.

    A path starts where the `cost` from the skeleton is least, or with no skeleton at a far end.
    """
    if not free.size:
        return [], free
    lengths = mask.lengths[free][:, free]
    piece = connected_components(lengths, connection="strong")[1]
    if cost is None:
        cost = -spread(lengths, _least_in_each(piece, -mask.depth_mm[free]))[0]
    starts = _least_in_each(piece, cost)
    distance = spread(lengths, starts)[0]
    ends = _least_in_each(piece, -distance)
    is_long = distance[ends] >= MIN_PATH_VOXELS * mask.size_mm
    way_back = spread(mask.costs[free][:, free], starts)[1]
    paths = [free[_follow(way_back, end)][::-1].tolist() for end in ends[is_long]]
    return paths, free[is_long[piece]]


def _least_in_each(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.lexsort((values, group))
    return order[np.unique(group[order], return_index=True)[1]]


def _follow(way_back: np.ndarray, start: int) -> list[int]:
    path = [start]
    while way_back[path[-1]] >= 0:
        path.append(int(way_back[path[-1]]))
    return path


def _close_loop(
    mask: Voxels, path: list[int], is_free: np.ndarray, way_back: np.ndarray
) -> list[int]:
    """The way on to the skeleton from a path that ends against another vessel, if it does."""
    around = mask.neighbours(AROUND, path[-1:])[0]
    around = around[(around >= 0) & ~is_free[around]]
    if not around.size:
        return []
    way = _follow(way_back, int(around[mask.depth_mm[around].argmax()]))
    # A loop that comes back to where it left only goes round a flaw in the mask.
    span = np.linalg.norm(mask.mm[way[-1]] - mask.mm[path[0]])
    return [] if is_free[way].any() or span <= _reach_mm(mask, way[-1]) else way


def _reach_mm(mask: Voxels, axis: np.ndarray | int) -> np.ndarray:
    """How far a lumen can extend from a voxel on its axis."""
    return FLATNESS * mask.depth_mm[axis] + mask.size_mm


def _is_explained(mask: Voxels, voxels: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Whether each voxel belongs to the vessel through its `axis` voxel.

    It does if it is near, and the mask does not deepen again on the way, as it would past a neck.
    """
    distance = np.linalg.norm(mask.mm[voxels] - mask.mm[axis], axis=1)
    is_near = distance <= _reach_mm(mask, axis)
    unsure = np.flatnonzero(is_near & (distance > mask.depth_mm[axis]))
    on_the_way = mask.find(np.linspace(mask.zyx[axis[unsure]], mask.zyx[voxels[unsure]], 10))
    depth = np.where(on_the_way < 0, 0, mask.depth_mm[on_the_way])
    is_near[unsure] = (depth - np.minimum.accumulate(depth)).max(axis=0) <= mask.size_mm / 2
    return is_near
