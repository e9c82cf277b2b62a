"""The image half of the transform: the FFT along z, fused with deapodisation and the coil maps.

The work goes by tiles of eight voxels in x (see `tiles`).
"""

import numpy as np

from recon.nufft.cpu.fft import fold, transform, unfold
from recon.nufft.cpu.maps import (
    BELOW,
    FIELDS,
    Maps,
    apply_maps,
    between,
    expand_maps,
    scales,
    voxel,
)
from recon.nufft.cpu.pack import (
    LANES,
    PAIR_BYTES,
    address,
    compiled,
    load,
    load_lanes,
    prefetch,
    splat,
    store,
    subroutine,
)
from recon.nufft.cpu.tiles import lines_to_slab, slab_to_lines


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

    An `image` with no planes leaves each coil's image in `hybrid`, not yet deapodised.

    Work space, in packs: `lines` (2, coil, z cell) has a tile of the grid and of the maps,
    `map_row` (map x + 1, map slab) the maps at this y, and `sheet` (z, tile) the image at this y.
    """
    _, coils, pitch, _ = lines.shape
    grid, map_lines = address(lines, 0), address(lines, coils * pitch)
    slabs, step, map_slabs = hybrid.shape[1], hybrid.shape[2], len(maps.lanes)
    at_y = voxel(maps.y, y)
    below = maps.y[FIELDS * y + BELOW]
    above = min(below + 1, maps.height - 1)
    for slab in range(map_slabs):
        for x in range(maps.width + 1):
            lanes, column = address(maps.lanes, slab), min(x, maps.width - 1)
            low = load_lanes(lanes, below * maps.width + column)
            high = load_lanes(lanes, above * maps.width + column)
            store(map_row, x * map_slabs + slab, between(low, high, at_y))
    if not is_adjoint:
        _exchange(is_adjoint, sheet, image, y)
    for x in range(0, image.shape[2], LANES):
        tiles, at_x = address(hybrid, y * slabs * step + x), voxel(maps.x, x)
        for slab in range(map_slabs):
            expand_maps(map_row, map_slabs, at_x, slab, coils, map_lines, pitch)
        if is_adjoint:
            for slab in range(slabs):
                slab_to_lines(address(tiles, slab * step), slab, coils, grid, pitch)
            for coil in range(coils):
                cells = address(grid, coil * pitch)
                next_tiles = address(tiles, coil * slabs // coils * step + LANES)
                fold(along_z, cells, 1)
                transform(along_z, cells, cells, next_tiles, line)
        scale = scales(at_x, at_y)
        for z in range(len(image)):
            voxels, at_z = address(sheet, z * sheet.shape[1] + x // LANES), voxel(maps.z, z)
            prefetch(voxels, 1)
            apply_maps(is_adjoint, coils, address(grid, z), map_lines, pitch, at_z, scale, voxels)
        if not is_adjoint:
            for coil in range(coils):
                cells = address(grid, coil * pitch)
                transform(along_z, cells, cells, cells, line)
                unfold(along_z, cells, 1)
        if not (is_adjoint and len(image)):
            for slab in range(slabs):
                lines_to_slab(grid, pitch, slab, coils, address(tiles, slab * step))
    if is_adjoint:
        _exchange(is_adjoint, sheet, image, y)


@subroutine
def _exchange(is_adjoint: bool, sheet: np.ndarray, image: np.ndarray, y: int) -> None:
    """Add `sheet` to one y of `image`, or copy that into it. Whole rows are the quickest."""
    depth, height, width = image.shape
    for z in range(depth):
        row = address(image, 0) + PAIR_BYTES * (z * height + y) * width
        own = address(sheet, z * sheet.shape[1])
        for tile in range(width // LANES):
            prefetch(row + PAIR_BYTES * height * width, tile)
            if is_adjoint:
                store(row, tile, load(row, tile) + load(own, tile))
            else:
                store(own, tile, load(row, tile))
        if not is_adjoint:
            store(own, width // LANES, splat(0.0))
        for x in range(width - width % LANES, width):
            if is_adjoint:
                image[z, y, x] += sheet[z, x // LANES, x % LANES]
            else:
                sheet[z, x // LANES, x % LANES] = image[z, y, x]
