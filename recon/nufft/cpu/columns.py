"""The image half of the transform: the FFT along z, fused with deapodisation and the coil maps.

The work goes by tiles of eight voxels in x (see `tiles`). Coil maps are expanded from their own
resolution one tile at a time, so full-size maps never exist.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numba.core import types

from recon.nufft.cpu.fft import fold, transform, unfold
from recon.nufft.cpu.pack import (
    LANES,
    address,
    compiled,
    load,
    load_float,
    load_index,
    load_lanes,
    load_repeated,
    pack_of,
    prefetch,
    splat,
    store,
    times,
    times_conjugate,
)
from recon.nufft.cpu.tiles import lines_to_tile, repeat_for_coils, sum_coils, tile_to_lines
from recon.nufft.cpu.tracing import inlined
from recon.nufft.grid import GridAxis

VOXEL = np.dtype([("below", np.int64), ("scale", np.complex64), ("share", np.float32, 2)])
"""Along one axis: the map's voxel below, the deapodisation, and the share of the one above."""

VOXEL_BYTES = VOXEL.itemsize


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


@compiled
def transform_columns(
    is_adjoint: bool,
    y: int,
    hybrid: np.ndarray,
    along_z: np.ndarray,
    maps: Maps,
    lines: np.ndarray,
    map_row: np.ndarray,
    sheet: np.ndarray,
    line: np.ndarray,
    image: np.ndarray,
) -> None:
    """Add one y of `hybrid` (y, slab, x) to `image`, or make it from `image`.

    Work space, in packs: `lines` (2, coil, z cell) has a tile of the grid and of the maps,
    `map_row` (map x + 1, map slab) the maps at this y, and `sheet` (z, tile) the image at this y.
    """
    _, coils, pitch, _ = lines.shape
    grid, map_lines = address(lines, 0), address(lines, coils * pitch)
    slabs, step, map_slabs = hybrid.shape[1], hybrid.shape[2], len(maps.lanes)
    depth, height, width = image.shape
    below = maps.y[3 * y]
    for slab in range(map_slabs):
        lanes = address(maps.lanes, slab)
        for x in range(maps.width + 1):
            at = min(x, maps.width - 1)
            low = load_lanes(lanes, below * maps.width + at)
            high = load_lanes(lanes, min(below + 1, maps.height - 1) * maps.width + at)
            store(map_row, x * map_slabs + slab, low + (high - low) * load_float(maps.y, 6 * y + 4))
    for z in range(0 if is_adjoint else depth):
        row = address(image, 0) + 8 * (z * height + y) * width
        for tile in range(width // LANES):
            prefetch(row + 8 * height * width, tile)
            store(sheet, z * sheet.shape[1] + tile, load(row, tile))
        store(sheet, z * sheet.shape[1] + width // LANES, splat(0.0))
        for x in range(width - width % LANES, width):
            sheet[z, x // LANES, x % LANES] = image[z, y, x]
    for x in range(0, width, LANES):
        tiles = address(hybrid, y * slabs * step + x)
        along_x = address(maps.x, 0) + VOXEL_BYTES * x
        for slab in range(map_slabs):
            _expand_maps(map_row, map_slabs, along_x, slab, coils, map_lines, pitch)
        scale = times(_scales(along_x), load_repeated(maps.y, 3 * y + 1))
        if is_adjoint:
            for slab in range(slabs):
                _slab_to_lines(address(tiles, slab * step), slab, coils, grid, pitch)
            for coil in range(coils):
                cells, ahead = address(grid, coil * pitch), coil * slabs // coils * step + LANES
                fold(along_z, cells, 1)
                transform(along_z, cells, cells, address(tiles, ahead), line)
        for z in range(depth):
            voxels = address(sheet, z * sheet.shape[1] + x // LANES)
            prefetch(voxels, 1)
            along = address(maps.z, 0) + VOXEL_BYTES * z
            _apply_maps(is_adjoint, coils, address(grid, z), map_lines, pitch, along, scale, voxels)
        if not is_adjoint:
            for coil in range(coils):
                cells = address(grid, coil * pitch)
                transform(along_z, cells, cells, cells, line)
                unfold(along_z, cells, 1)
            for slab in range(slabs):
                _lines_to_slab(grid, pitch, slab, coils, address(tiles, slab * step))
    for z in range(depth if is_adjoint else 0):
        row = address(image, 0) + 8 * (z * height + y) * width
        for tile in range(width // LANES):
            prefetch(row + 8 * height * width, tile)
            store(row, tile, load(row, tile) + load(sheet, z * sheet.shape[1] + tile))
        for x in range(width - width % LANES, width):
            image[z, y, x] += sheet[z, x // LANES, x % LANES]


def _each_count(coils: Any) -> Iterator[int]:
    """Trace a loop's body for each number of coils, to be run only for the right one."""
    for count in (8, 4, 2, 1):
        with coils.compare("==", count).only_if():
            yield count


@inlined()
def _scales(along_x: Any) -> Any:
    return pack_of([load_index(along_x, 3 * x + 1) for x in range(LANES)])


@inlined(types.void)
def _expand_maps(
    map_row: Any, map_slabs: Any, along_x: Any, slab: Any, coils: Any, lines: Any, pitch: Any
) -> None:
    def interpolated(x: int) -> Any:
        at = load_index(along_x, 3 * x) * map_slabs + slab
        low, high = load(map_row, at), load(map_row, at + map_slabs)
        return low + (high - low) * load_float(along_x, 6 * x + 4)

    tile = [interpolated(x) for x in range(LANES)]
    for count in _each_count(coils):
        tile_to_lines(tile, slab, count, lines, pitch)


@inlined(types.void)
def _slab_to_lines(source: Any, slab: Any, coils: Any, lines: Any, pitch: Any) -> None:
    for count in _each_count(coils):
        tile_to_lines([load(source, x) for x in range(LANES)], slab, count, lines, pitch)


@inlined(types.void)
def _lines_to_slab(lines: Any, pitch: Any, slab: Any, coils: Any, target: Any) -> None:
    for count in _each_count(coils):
        lines_to_tile(lines, pitch, slab, count, target)


@inlined(types.void)
def _apply_maps(
    is_adjoint: Any,
    coils: Any,
    grid: Any,
    map_lines: Any,
    pitch: Any,
    along_z: Any,
    scale: Any,
    voxels: Any,
) -> None:
    """At one z of a tile: voxels = scale · Σ grid · conj(map), or the adjoint of that."""
    scale, share = times(scale, load_repeated(along_z, 1)), load_float(along_z, 4)
    below = address(map_lines, load_index(along_z, 0))

    def sensitivity(line: int) -> Any:
        low, high = load(below, pitch * line), load(below, pitch * line + 1)
        return low + (high - low) * share

    for count in _each_count(coils):
        with is_adjoint.compare("!=", 0).only_if():
            packs = [times_conjugate(load(grid, pitch * n), sensitivity(n)) for n in range(count)]
            store(voxels, 0, times(sum_coils(packs), scale))
        with is_adjoint.compare("==", 0).only_if():
            scaled = times_conjugate(load(voxels, 0), scale)
            for line, repeated in enumerate(repeat_for_coils(scaled, count)):
                store(grid, pitch * line, times(repeated, sensitivity(line)))
