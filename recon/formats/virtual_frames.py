"""HDF5 virtual datasets that show `SparseFrames` as whole frames, to any program."""

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from recon.geometry import Shape

TILE = 4
"""Voxels along each axis. Smaller tiles store less, but make the dataset slower to open."""


def whole_tiles(voxels: np.ndarray, shape: Shape) -> np.ndarray:
    """Return the sorted flat indices of every voxel that shares a tile with one of `voxels`."""
    mask = _tiles(voxels, shape)
    for axis, size in enumerate(shape):
        mask = mask.take(np.arange(size) // TILE, axis)
    return np.flatnonzero(mask)


def create_frames(name: str, still: h5py.Dataset, voxels: np.ndarray, values: h5py.Dataset) -> None:
    """Add the dataset `name` to their file. See `SparseFrames`; `voxels` must be whole tiles.

    HDF5 leaves overlapping mappings undefined, so the still part is mapped round the tiles.
    """
    shape = (len(values), *still.shape[1:])
    layout, area = h5p.create(h5p.DATASET_CREATE), shape[-2] * shape[-1]
    layout.set_layout(h5d.VIRTUAL)
    for layer, tiles in enumerate(_tiles(voxels, shape[-3:])):
        first, stop = np.searchsorted(voxels, np.array([layer, layer + 1]) * TILE * area).tolist()
        if tiles.any():
            source = values.id.get_space()
            _select(source, {-1: (first, stop)}, h5s.SELECT_SET)
            layout.set_virtual(_space(shape, layer, tiles), b".", values.name.encode(), source)
        if not tiles.all():
            source, around = _space(still.shape, layer, ~tiles), _space(shape, layer, ~tiles)
            for frame in range(len(values)):
                _select(target := around.copy(), {0: (frame, frame + 1)}, h5s.SELECT_AND)
                layout.set_virtual(target, b".", still.name.encode(), source)
    kind = h5t.py_create(still.dtype, logical=True)
    h5d.create(still.file.id, name.encode(), kind, h5s.create_simple(shape), dcpl=layout).close()


def _tiles(voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    tiles = np.zeros([-(-size // TILE) for size in shape], bool)
    tiles[tuple(index // TILE for index in np.unravel_index(voxels, shape))] = True
    return tiles


def _space(shape: tuple[int, ...], layer: int, tiles: np.ndarray) -> h5s.SpaceID:
    """A dataspace with the (y, x) `tiles` of one layer selected, in every frame and component."""
    space = h5s.create_simple(shape)
    space.select_none()
    rows, edges = np.nonzero(np.diff(tiles, prepend=False, append=False))
    for row, (start, stop) in zip(rows[::2].tolist(), edges.reshape(-1, 2).tolist(), strict=True):
        spans = {-3: (layer, layer + 1), -2: (row, row + 1), -1: (start, stop)}
        _select(
            space, {axis: (TILE * a, TILE * b) for axis, (a, b) in spans.items()}, h5s.SELECT_OR
        )
    return space


def _select(space: h5s.SpaceID, spans: dict[int, tuple[int, int]], operation: int) -> None:
    """Combine a box into the selection. It is whole along the axes that `spans` leaves out."""
    block = list(space.shape)
    starts = [0] * len(block)
    for axis, (start, stop) in spans.items():
        starts[axis], block[axis] = start, min(stop, block[axis]) - start
    space.select_hyperslab(tuple(starts), (1,) * len(block), block=tuple(block), op=operation)
