"""The k-space half of the transform: between sorted samples and slabs that are images in y and x.

A slab is as many z planes of the grid as share a pack. It is built in bands of `PATCH` rows along
y, so a row is spread, transformed and cropped while it is still in the cache.
"""

import numpy as np

from recon.nufft.cpu.fft import INPUTS, fold, transform, unfold
from recon.nufft.cpu.pack import PACK_BYTES, address, compiled, load, splat, store
from recon.nufft.cpu.patches import WEIGHT_PACKS, visit_patch
from recon.nufft.cpu.samples import BAND, MARGIN, PATCH
from recon.nufft.grid import WIDTH, GridAxis


def scratch_shapes(y: GridAxis, x: GridAxis) -> tuple[tuple[int, ...], ...]:
    """In packs: a `band`, the `plane` (y, x cell) between the FFTs, and a `line` for any use."""
    line = max(y.period, x.period, WEIGHT_PACKS)
    return (y.cells + PATCH + MARGIN, BAND), (y.voxels + 1, plane_pitch(x)), (line,)


def plane_pitch(x: GridAxis) -> int:
    """An odd row length keeps a column of the plane out of any one cache set."""
    return x.cells | 1


@compiled
def samples_to_slab(
    slab: int,
    planes: int,
    starts: np.ndarray,
    offsets: np.ndarray,
    packs: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
    band: np.ndarray,
    plane: np.ndarray,
    line: np.ndarray,
    hybrid: np.ndarray,
) -> None:
    """Spread the samples that reach a slab, and transform it into `hybrid` (y, slab, x).

    The corners of a radial scan's grid stay empty. `along_x` is changed to skip them.
    """
    width, period, zero = plane.shape[1], along_x[1], splat(0.0)
    low, high = max(0, slab * planes - MARGIN), min((slab + 1) * planes, starts.shape[2] - 1)
    count = 0
    for x_patch in range(len(starts)):
        kept, count = MARGIN if count else 0, 0
        for y_patch in range(starts.shape[1]):
            count += starts[x_patch, y_patch, high] - starts[x_patch, y_patch, low]
        filled = PATCH if count else kept
        for y_patch in range(starts.shape[1] - 1 if filled else 0):
            # The last band's margin moves to the top, just before the patch needs these cells.
            for y in range(
                y_patch * PATCH + MARGIN if y_patch else 0, (y_patch + 1) * PATCH + MARGIN
            ):
                for row in range(MARGIN):
                    store(
                        band, y * BAND + row, load(band, y * BAND + PATCH + row) if kept else zero
                    )
                for row in range(MARGIN, PATCH + MARGIN):
                    store(band, y * BAND + row, zero)
            first, stop = starts[x_patch, y_patch, low], starts[x_patch, y_patch, high]
            visit_patch(
                planes > 0, first, stop, starts[x_patch, y_patch + 1, low], slab * planes, planes,
                offsets, address(packs, 0), address(band, 0), address(line, 0),
            )  # fmt: skip
        for x in range(x_patch * PATCH, min((x_patch + 1) * PATCH, period + WIDTH)):
            row = x - x_patch * PATCH
            if WIDTH <= x < period:
                along_x[INPUTS + x] = PACK_BYTES * (x if row < filled else period)
            if row < filled:
                cells = address(band, row)
                fold(along_y, cells, BAND)
                transform(along_y, cells, address(plane, x), address(plane, x + 1), line)
            elif not WIDTH <= x < period:
                for y in range(len(hybrid)):
                    store(plane, y * width + x, zero)
    for y in range(len(hybrid)):
        cells, voxels = address(plane, y * width), (y * hybrid.shape[1] + slab) * hybrid.shape[2]
        fold(along_x, cells, 1)
        transform(along_x, cells, address(hybrid, voxels), address(cells, width), cells)


@compiled
def slab_to_samples(
    slab: int,
    planes: int,
    starts: np.ndarray,
    offsets: np.ndarray,
    packs: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
    band: np.ndarray,
    plane: np.ndarray,
    line: np.ndarray,
    hybrid: np.ndarray,
) -> None:
    """Transform a slab of `hybrid` to k-space, and add its share to each sample it reaches."""
    width, period = plane.shape[1], along_x[1]
    low, high = max(0, slab * planes - MARGIN), min((slab + 1) * planes, starts.shape[2] - 1)
    step = hybrid.shape[1] * hybrid.shape[2]
    for y in range(len(hybrid)):
        cells, voxels = (
            address(plane, y * width),
            address(hybrid, y * step + slab * hybrid.shape[2]),
        )
        transform(along_x, voxels, cells, address(voxels, step), line)
        unfold(along_x, cells, 1)
    count = 0
    for x_patch in range(len(starts)):
        kept, count = MARGIN if count else 0, 0
        for y_patch in range(starts.shape[1]):
            count += starts[x_patch, y_patch, high] - starts[x_patch, y_patch, low]
        if not count:
            continue
        for y in range(len(band) if kept else 0):
            for row in range(MARGIN):
                store(band, y * BAND + row, load(band, y * BAND + PATCH + row))
        for row in range(kept, min(PATCH + MARGIN, period + WIDTH - x_patch * PATCH)):
            cells, column = address(band, row), address(plane, x_patch * PATCH + row)
            transform(along_y, column, cells, address(column, 1), line)
            unfold(along_y, cells, BAND)
        for y_patch in range(starts.shape[1] - 1):
            first, stop = starts[x_patch, y_patch, low], starts[x_patch, y_patch, high]
            visit_patch(
                planes < 0, first, stop, starts[x_patch, y_patch + 1, low], slab * planes, planes,
                offsets, address(packs, 0), address(band, 0), address(line, 0),
            )  # fmt: skip
