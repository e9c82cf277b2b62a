"""Spreading and interpolation in one patch of a band, which is (y, `BAND`) packs of a slab."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numba.core import types

from recon.nufft.cpu.pack import (
    LANES,
    PAIR_BYTES,
    Pack,
    address,
    evens,
    load,
    load_float,
    odds,
    positive_part,
    prefetch,
    splat,
    store,
    subroutine,
)
from recon.nufft.cpu.samples import BAND
from recon.nufft.cpu.tracing import FLOATS, inlined
from recon.nufft.grid import FIRST_CELL_DISTANCE, KERNEL, WIDTH

CHUNK = 32
"""Samples whose weights are worked out together, eight to a pack."""

SPREAD, INTERPOLATE = np.True_, np.False_
"""Numba would compile `visit_patch` once for each plain boolean."""

WEIGHT_PACKS = (WIDTH + 1) * CHUNK // LANES
_ROW = 2 * CHUNK
"""Floats in a row of weights: a pair for each sample."""

# Row p gives each lane's plane in a slab of p planes. Lanes are ordered (coil, plane).
_LANE_PLANES = (np.arange(FLOATS) // 2 % np.arange(LANES + 1).clip(1)[:, None]).astype(np.float32)


@subroutine
def visit_patch(
    is_spreading: bool,
    run: tuple[int, int, int],
    slab: int,
    planes: int,
    offsets: np.ndarray,
    packs: np.ndarray,
    band: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Spread a run of sorted samples into `band`, or add its values to them.

    `run` is the first place, the end, and the first place of the run that follows.
    """
    (first, stop, following), weights = run, address(spare, 0)
    plane = splat(slab * planes + FIRST_CELL_DISTANCE)
    lane_planes = load(_LANE_PLANES, planes) + plane
    lead = min(stop - first, 2 * CHUNK)
    for start in range(first, stop, CHUNK):
        count = min(CHUNK, stop - start)
        for index in range(0, count, LANES):
            some = address(offsets, 0) + offsets.strides[0] * (start + index)
            _weigh(some, plane, weights + PAIR_BYTES * index)
        next_cell = int(offsets[start, 3])
        for index in range(count):
            ahead = start + index + lead
            ahead += following - stop if ahead >= stop else 0
            prefetch(packs, ahead)
            prefetch(offsets, ahead >> 2)
            place, own = np.uint64(start + index), weights + PAIR_BYTES * index
            if planes == 1:
                across = load_float(own, WIDTH * _ROW)
            else:
                across = _kernel(lane_planes - splat(offsets[place, 2]))
            # Loading it a sample early keeps the load from waiting for this sample's stores.
            corner, next_cell = address(band, next_cell), int(offsets[place + np.uint64(1), 3])
            if is_spreading:
                _spread(load(packs, place) * across, corner, own)
            else:
                store(packs, place, load(packs, place) + _interpolate(corner, own) * across)


@inlined()
def _kernel(distance: Pack) -> Pack:
    u = positive_part(distance * distance * (-4 / WIDTH**2) + 1)
    return reduce(lambda weight, coefficient: weight * u + coefficient, KERNEL) * u


@inlined(types.void)
def _weigh(offsets: Any, plane: Pack, weights: Any) -> None:
    """For eight samples: a row of (x, y) weights for each cell, then a row with the z weights."""
    first, second = load(offsets, 0), load(offsets, 1)
    fractions = evens(first, second)
    distances = [fractions - (cell + FIRST_CELL_DISTANCE) for cell in range(WIDTH)]
    for row, distance in enumerate([*distances, odds(first, second) - plane]):
        store(weights, row * CHUNK // LANES, _kernel(distance))


@inlined(types.void)
def _spread(value: Pack, corner: Any, weights: Any) -> None:
    along_x = [load_float(weights, dx * _ROW) for dx in range(WIDTH)]
    for dy in range(WIDTH):
        share = value * load_float(weights, dy * _ROW + 1)
        for at, weight in enumerate(along_x, dy * BAND):
            store(corner, at, load(corner, at) + share * weight)


@inlined()
def _interpolate(corner: Any, weights: Any) -> Pack:
    along_x = [load_float(weights, dx * _ROW) for dx in range(WIDTH)]

    def share(dy: int) -> Pack:
        terms = (load(corner, at) * weight for at, weight in enumerate(along_x, dy * BAND))
        return reduce(add, terms) * load_float(weights, dy * _ROW + 1)

    return reduce(add, map(share, range(WIDTH)))
