"""How the GPU's grid and samples lie in memory, and how much of it they take."""

import math
from typing import NamedTuple

import numpy as np

from recon.nufft.grid import WIDTH, GridAxis
from recon.plumbing.arrays import Array, namespace

CENTRE_SHARE = 8
"""The centre is a box of one in this many cells along each axis."""

CENTRE_PARTS = 32
"""The threads that share each of its cells."""


class SortedSamples(NamedTuple):
    """A trajectory sorted by the first cell that each sample reaches, the centre's samples last.

    Attributes:
        order: (place,) uint32, the sample at each place.
        positions: (3, place) float32 along (z, y, x), in cells.
        starts: int32, the first place of each cell of the grid, then of the centre, then the end.
    """

    order: Array
    positions: Array
    starts: Array


class Layout:
    """The grid of one matrix size, and the box around k = 0 whose samples are gathered apart.

    Attributes:
        periods: the grid's shape.
        centre_corner: the box's first cell.
        centre_shape: with room for all that its samples reach.
    """

    def __init__(self, axes: tuple[GridAxis, ...]) -> None:
        self._axes = axes
        self.periods = tuple(axis.period for axis in axes)
        self.centre_shape = tuple(period // CENTRE_SHARE + WIDTH for period in self.periods)
        pairs = zip(axes, self.centre_shape, strict=True)
        self.centre_corner = tuple(axis.centre - size // 2 for axis, size in pairs)

    @property
    def centre_box(self) -> tuple[slice, ...]:
        pairs = zip(self.centre_corner, self.centre_shape, strict=True)
        return tuple(slice(start, start + size) for start, size in pairs)

    def work_bytes(self, coils: int) -> int:
        """For a transform of so many coils: a grid each, as much for their samples, and cuFFT's."""
        centre = (CENTRE_PARTS + 1) * math.prod(self.centre_shape)
        return 8 * (coils * centre + (2 * coils + 1) * math.prod(self.periods))

    def plan_bytes(self, samples: int) -> int:
        """The size of `SortedSamples`."""
        return 16 * samples + 4 * (math.prod(self.periods) + math.prod(self.centre_shape) + 1)

    def sort(self, k: Array) -> SortedSamples:
        """Sort (sample, 3) k, in cycles per FOV, on its own device."""
        xp = namespace(k)
        if not len(k):  # a bare work space, which needs no table of its cells
            return SortedSamples(*(xp.zeros(0, kind) for kind in (np.uint32, np.float32, np.int32)))
        positions = xp.stack(
            [axis.position(k[:, 2 - i]) % axis.period for i, axis in enumerate(self._axes)]
        )
        cells = positions.astype(np.int32)
        within = cells - xp.asarray(self.centre_corner, np.int32)[:, None]
        last = xp.asarray(self.centre_shape, np.int32)[:, None] - WIDTH
        is_central = ((within >= 0) & (within <= last)).all(axis=0)
        count = math.prod(self.periods)
        central = count + _flat(within, self.centre_shape)
        keys = xp.where(is_central, central, _flat(cells, self.periods))
        order = xp.argsort(keys)
        every = xp.arange(count + math.prod(self.centre_shape) + 1, dtype=np.int32)
        starts = xp.searchsorted(keys.take(order), every).astype(np.int32)
        return SortedSamples(order.astype(np.uint32), positions.take(order, axis=1), starts)


def _flat(cells: Array, shape: tuple[int, ...]) -> Array:
    return (cells[0] * shape[1] + cells[1]) * shape[2] + cells[2]
