"""Coil maps and deapodisation, applied a tile at a time, so that full-size maps never exist."""

from typing import Any, NamedTuple, Self

import numpy as np
from numba.core import types

from recon.nufft.cpu.pack import (
    LANES,
    address,
    load,
    load_index,
    load_repeated,
    pack_of,
    store,
    times,
    times_conjugate,
)
from recon.nufft.cpu.tiles import each_count, repeat_for_coils, sum_coils, tile_to_lines
from recon.nufft.cpu.tracing import inlined
from recon.nufft.grid import GridAxis

VOXEL = np.dtype([("below", np.int64), ("scale", np.complex64), ("share", np.float32, 2)])
"""Along one axis: the map's voxel below, the deapodisation, and the share of the one above."""

FIELDS, BELOW, _SCALE, _SHARE = 3, 0, 1, 2
"""Kernels see each field as one int64."""


class Maps(NamedTuple):
    """A group's coil maps, which the caller keeps alive.

    Attributes:
        lanes: (map slab, lane) the address of each lane's plane.
        height, width: the maps' voxels along y and x.
        z, y, x: (voxel,) `VOXEL`, viewed as int64. Along x it fills whole tiles.
    """

    lanes: np.ndarray
    height: int
    width: int
    z: np.ndarray
    y: np.ndarray
    x: np.ndarray

    @classmethod
    def of(cls, maps: np.ndarray, axes: tuple[GridAxis, ...]) -> Self:
        coils, depth, height, width = maps.shape
        slabs = np.arange(depth * coils // LANES + 1)[:, None]
        coil, plane = np.divmod(np.arange(LANES), LANES // coils)
        planes = coil * depth + np.minimum(slabs * (LANES // coils) + plane, depth - 1)
        tables = map(_voxel_table, axes, maps.shape[1:])
        return cls(maps.ctypes.data + planes * maps[0, 0].nbytes, height, width, *tables)


def _voxel_table(axis: GridAxis, map_voxels: int) -> np.ndarray:
    table = np.zeros(axis.voxels + LANES, VOXEL)
    share, below = np.modf(axis.map_positions(map_voxels))
    used = table[: axis.voxels]
    used["below"], used["scale"], used["share"] = below, axis.deapodisation, share[:, None]
    return table.view(np.int64)


@inlined(types.int64)
def voxel(table: Any, index: Any) -> Any:
    return table + index * VOXEL.itemsize


@inlined()
def between(low: Any, high: Any, voxel: Any) -> Any:
    return low + (high - low) * load_repeated(voxel, _SHARE)


@inlined()
def scales(at_x: Any, at_y: Any) -> Any:
    along_x = pack_of([load_index(voxel(at_x, x), _SCALE) for x in range(LANES)])
    return times(along_x, load_repeated(at_y, _SCALE))


@inlined(types.void)
def expand_maps(
    map_row: Any, map_slabs: Any, at_x: Any, slab: Any, coils: Any, lines: Any, pitch: Any
) -> None:
    def interpolated(x: int) -> Any:
        at = load_index(voxel(at_x, x), BELOW) * map_slabs + slab
        return between(load(map_row, at), load(map_row, at + map_slabs), voxel(at_x, x))

    tile = [interpolated(x) for x in range(LANES)]
    for count in each_count(coils):
        tile_to_lines(tile, slab, count, lines, pitch)


@inlined(types.void)
def apply_maps(
    is_adjoint: Any,
    coils: Any,
    grid: Any,
    map_lines: Any,
    pitch: Any,
    at_z: Any,
    scale: Any,
    voxels: Any,
) -> None:
    """At one z of a tile: voxels = scale · Σ grid · conj(map), or the adjoint of that."""
    scale = times(scale, load_repeated(at_z, _SCALE))
    below = address(map_lines, load_index(at_z, BELOW))

    def sensitivity(line: int) -> Any:
        return between(load(below, pitch * line), load(below, pitch * line + 1), at_z)

    for count in each_count(coils):
        with is_adjoint.compare("!=", 0).only_if():
            packs = [times_conjugate(load(grid, pitch * n), sensitivity(n)) for n in range(count)]
            store(voxels, 0, times(sum_coils(packs), scale))
        with is_adjoint.compare("==", 0).only_if():
            scaled = times_conjugate(load(voxels, 0), scale)
            for line, repeated in enumerate(repeat_for_coils(scaled, count)):
                store(grid, pitch * line, times(repeated, sensitivity(line)))
