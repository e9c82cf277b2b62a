"""Running a network over a volume of any size, a piece at a time."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from accel_study.networks.memory import reusing_memory
from recon.geometry import Shape

Window: TypeAlias = tuple[slice, ...]
"""Slices along (z, y, x)."""

STRIDE = 4
"""Tiles start and end on multiples of this, so that all of them pool on the same grid."""


class Tile(NamedTuple):
    """A piece of a volume, with a margin of context. Its sides are multiples of `STRIDE`.

    Attributes:
        core: the piece. Like `window` it may end beyond the volume: cut it out with `crop`.
        window: the piece and its margin.
    """

    core: Window
    window: Window

    @property
    def inner(self) -> Window:
        """Where the core lies in the window."""
        pairs = zip(self.core, self.window, strict=True)
        return tuple(slice(core.start - wide.start, core.stop - wide.start) for core, wide in pairs)


def cover(wanted: np.ndarray, tile: int, margin: int) -> Iterator[Tile]:
    """Yield tiles that do not overlap, each shrunk to its wanted part.

    Args:
        wanted: bool, one entry per `STRIDE`³ voxels.
        tile: the most voxels along a side, before the margins.
        margin: in voxels, a multiple of `STRIDE`.
    """
    for box in _wanted_boxes(wanted, tile // STRIDE):
        core = tuple(slice(side.start * STRIDE, side.stop * STRIDE) for side in box)
        window = tuple(
            slice(max(side.start - margin, 0), min(side.stop + margin, cells * STRIDE))
            for side, cells in zip(core, wanted.shape, strict=True)
        )
        yield Tile(core, window)


@reusing_memory()
def predict_tiled(
    predict: Callable[[Window], Tensor], out: np.ndarray, tiles: Iterable[Tile]
) -> None:
    """Fill the tiles' cores in `out`, (channel, z, y, x), with what `predict` gives for windows."""
    for tile in tiles:
        target = out[:, *tile.core]
        piece = predict(tile.window)[:, *tile.inner]
        torch.from_numpy(target).copy_(piece[:, *map(slice, target.shape[1:])])


def _wanted_boxes(wanted: np.ndarray, longest: int) -> Iterator[Window]:
    """Cover the true cells with boxes: an even grid over their bounds, each box shrunk to fit."""
    if not wanted.any():
        return
    cuts = []
    for side in _bounds(wanted):
        count = math.ceil((side.stop - side.start) / longest)
        edges = np.linspace(side.start, side.stop, count + 1).round().astype(int).tolist()
        cuts.append([slice(*pair) for pair in itertools.pairwise(edges)])
    for box in itertools.product(*cuts):
        if wanted[box].any():
            yield tuple(
                slice(side.start + part.start, side.start + part.stop)
                for side, part in zip(box, _bounds(wanted[box]), strict=True)
            )


def _bounds(mask: np.ndarray) -> Window:
    return tuple(slice(int(index.min()), int(index.max()) + 1) for index in mask.nonzero())


def crop(volume: Tensor, window: Window) -> Tensor:
    """Cut a window out of (..., z, y, x), with zeros where it ends beyond the volume."""
    z, y, x = window
    return pad_to(volume[..., z, y, x], tuple(side.stop - side.start for side in window))


def pad_to(volume: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Append zeros to (..., z, y, x) until it has `shape`."""
    missing = [wanted - size for wanted, size in zip(shape, volume.shape[-3:], strict=True)]
    if not any(missing):
        return volume
    return torch.nn.functional.pad(volume, [n for gap in missing[::-1] for n in (0, gap)])


@reusing_memory()
def predict_two_tilings(
    predict: Callable[[Tensor], Tensor], volume: Tensor, out: np.ndarray, block: int
) -> None:
    """Fill `out` with the mean of two tilings, the second shifted circularly by half a block.

    This is the tiling of doi 10.1002/mrm.29469, section 2.4. A volume that is not a whole number
    of blocks is padded with zeros first.

    Args:
        predict: from one block (channel, z, y, x) of `volume` to that block of `out`.
        volume: (channel, z, y, x).
        out: (channel, z, y, x) float32.
        block: voxels along each side.
    """
    padded = pad_to(volume, tuple(math.ceil(size / block) * block for size in volume.shape[1:]))
    total = torch.zeros(len(out), *padded.shape[1:])
    for shift in (0, block // 2):
        sides = [torch.arange(size).roll(shift).split(block) for size in padded.shape[1:]]
        for z, y, x in itertools.product(*sides):
            index = (slice(None), z[:, None, None], y[:, None], x)
            total[index] += predict(padded[index]).cpu()
    torch.div(total[:, *map(slice, out.shape[1:])], 2, out=torch.from_numpy(out))


def block_around(centre: np.ndarray, shape: Shape, block: int) -> Window:
    """The block nearest to the voxel `centre` (z, y, x) that lies in the volume, if one fits."""
    last_start = np.maximum(np.array(shape) - block, 0)
    starts = np.clip(centre - block // 2, 0, last_start)
    return tuple(slice(int(start), int(start) + block) for start in starts)
