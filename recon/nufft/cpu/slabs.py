"""The k-space half of the transform: between sorted samples and slabs that are images in y and x.

A slab is as many z planes of the grid as share a pack. It is built in bands of `PATCH` rows along
y, so a row is spread, transformed and cropped while it is still in the cache.
"""

from typing import Any

import numpy as np
from numba.core import types

from recon.nufft.cpu.fft import INPUTS, LENGTH, ZERO, fold, transform, unfold
from recon.nufft.cpu.pack import PACK_BYTES, address, compiled, load, splat, store, subroutine
from recon.nufft.cpu.patches import INTERPOLATE, SPREAD, WEIGHT_PACKS, visit_patch
from recon.nufft.cpu.samples import BAND, MARGIN, PATCH
from recon.nufft.cpu.tracing import inlined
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
    period, width = along_x[LENGTH], plane.shape[1]
    low, high = max(0, slab * planes - MARGIN), min((slab + 1) * planes, starts.shape[2] - 1)
    is_reached = False
    for x_patch in range(len(starts)):
        was_reached, is_reached = is_reached, _has_samples(starts, x_patch, low, high)
        filled = PATCH if is_reached else MARGIN if was_reached else 0
        for y_patch in range(starts.shape[1] - 1 if filled else 0):
            # Cells are made ready just before a patch needs them, so they stay in the L1 cache.
            end = (y_patch + 1) * PATCH + MARGIN
            for y in range(end - PATCH if y_patch else 0, end):
                _move_margin(address(band, y * BAND), was_reached)
                _clear_rest(address(band, y * BAND))
            first, stop = starts[x_patch, y_patch, low], starts[x_patch, y_patch, high]
            run = first, stop, starts[x_patch, y_patch + 1, low]
            visit_patch(SPREAD, run, slab, planes, offsets, packs, band, line)
        for row in range(min(PATCH, period + WIDTH - x_patch * PATCH)):
            x, cells = x_patch * PATCH + row, address(band, row)
            if row < filled:
                fold(along_y, cells, BAND)
                transform(along_y, cells, address(plane, x), address(plane, x + 1), line)
            if WIDTH <= x < period:
                along_x[INPUTS + x] = PACK_BYTES * x if row < filled else along_x[ZERO]
            elif row >= filled:  # folding reads these
                for y in range(len(hybrid)):
                    store(plane, y * width + x, splat(0.0))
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
    step = hybrid.shape[1] * hybrid.shape[2]
    for y in range(len(hybrid)):
        cells = address(plane, y * plane.shape[1])
        voxels = address(hybrid, y * step + slab * hybrid.shape[2])
        transform(along_x, voxels, cells, address(voxels, step), line)
        unfold(along_x, cells, 1)
    low, high = max(0, slab * planes - MARGIN), min((slab + 1) * planes, starts.shape[2] - 1)
    is_reached = False
    for x_patch in range(len(starts)):
        was_reached, is_reached = is_reached, _has_samples(starts, x_patch, low, high)
        if not is_reached:
            continue
        for y in range(len(band)):
            _move_margin(address(band, y * BAND), was_reached)
        rows = min(PATCH + MARGIN, along_x[LENGTH] + WIDTH - x_patch * PATCH)
        for row in range(MARGIN * was_reached, rows):
            cells, column = address(band, row), address(plane, x_patch * PATCH + row)
            transform(along_y, column, cells, address(column, 1), line)
            unfold(along_y, cells, BAND)
        for y_patch in range(starts.shape[1] - 1):
            first, stop = starts[x_patch, y_patch, low], starts[x_patch, y_patch, high]
            run = first, stop, starts[x_patch, y_patch + 1, low]
            visit_patch(INTERPOLATE, run, slab, planes, offsets, packs, band, line)


@subroutine
def _has_samples(starts: np.ndarray, x_patch: int, low: int, high: int) -> bool:
    for y_patch in range(starts.shape[1]):
        if starts[x_patch, y_patch, low] < starts[x_patch, y_patch, high]:
            return True
    return False


@inlined(types.void)
def _move_margin(cells: Any, is_filled: Any) -> None:
    """At one y, the last band's margin becomes this one's first cells."""
    for row in range(MARGIN):
        store(
            cells, row, is_filled.compare("!=", 0).choose(load(cells, PATCH + row), cells.zeros())
        )


@inlined(types.void)
def _clear_rest(cells: Any) -> None:
    for row in range(MARGIN, PATCH + MARGIN):
        store(cells, row, cells.zeros())
