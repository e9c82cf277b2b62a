"""The signal of a few voxels that differ at every spoke, by the projection-slice theorem.

A spoke is the 1D Fourier transform of the object's projection on its direction. Blood fills under
1% of a head, so projecting it once per spoke costs less than a few 3D transforms, and each spoke
sees its own instant: nothing is assumed of how few patterns the cycle has.
"""

import math

import numpy as np
from scipy import fft

from recon.nufft.cpu.pack import (
    LANES,
    Pack,
    compiled,
    empty_packs,
    load,
    load_repeated,
    splat,
    store,
    times,
)
from recon.plumbing.arrays import phasor

BINS_PER_SAMPLE = 4
"""Linear binning then errs by 2% at the ends of a spoke, and with the square of k within."""

_BYTES_AT_ONCE = 2**16


class Projector:
    """Samples weighted points along spokes that cross the centre of k-space in equal steps.

    Args:
        index: (point, 3) integer (x, y, z) on a cubic grid. Neighbours should follow each other.
        axis: the grid's coordinates in FOVs. Points lie within half a period of the readout.
        maps: (point, coil) complex64 sensitivities.
    """

    def __init__(self, index: np.ndarray, axis: np.ndarray, maps: np.ndarray) -> None:
        self._index, self._axis = np.ascontiguousarray(index, np.int32), axis
        self._places = axis[self._index].astype(np.float32)
        self._coils = maps.shape[1]
        self._maps = empty_packs(len(index), math.ceil(self._coils / LANES))
        self._maps.fill(0)
        self._maps.reshape(len(index), LANES * self._maps.shape[1])[:, : self._coils] = maps

    def forward(self, weights: np.ndarray, k: np.ndarray) -> np.ndarray:
        """Return (coil, spoke, sample) for (point,) complex64 and `k` (spoke, sample, 3)."""
        spokes, samples, _ = k.shape
        bins, packs = BINS_PER_SAMPLE * samples, self._maps.shape[1]
        steps = (k[:, -1] - k[:, 0]) * np.float32(bins / (samples - 1))
        # Gradient delays move a spoke off the centre, which is a phase ramp over the object.
        misses = k[:, samples // 2]
        ramps = phasor(-2 * np.pi * misses[..., None] * self._axis[: None if misses.any() else 0])
        projections = empty_packs(spokes, bins, packs)
        projections.fill(0)
        tile = empty_packs(max(1, _BYTES_AT_ONCE // (8 * LANES * packs)), packs)
        _project(self._places, self._index, self._maps, weights, steps, ramps, tile, projections)
        lines = projections.reshape(spokes, bins, -1)[..., : self._coils]
        frequencies = np.arange(samples) - samples // 2
        spectrum = fft.fft(lines, axis=1, overwrite_x=True)[:, frequencies]
        correction = (-1.0) ** frequencies / np.sinc(frequencies / bins) ** 2
        return spectrum.transpose(2, 0, 1) * correction.astype(np.float32)


@compiled
def _project(
    places: np.ndarray,
    index: np.ndarray,
    maps: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
    ramps: np.ndarray,
    tile: np.ndarray,
    projections: np.ndarray,
) -> None:
    """Share each point between its two nearest bins on every spoke, a cached tile at a time."""
    spokes, bins, packs, _ = projections.shape
    middle = np.float32(bins // 2)
    for start in range(0, len(places), len(tile)):
        count = min(len(tile), len(places) - start)
        for point in range(count):
            weight = load_repeated(weights, start + point)
            for pack in range(packs):
                value = times(load(maps, (start + point) * packs + pack), weight)
                store(tile, point * packs + pack, value)
        for spoke in range(spokes):
            dx, dy, dz = steps[spoke, 0], steps[spoke, 1], steps[spoke, 2]
            for point in range(count):
                at = np.uint64(start + point)
                place = middle + places[at, 0] * dx + places[at, 1] * dy + places[at, 2] * dz
                below = int(place)
                upper = splat(place - np.float32(below))
                lower = splat(1.0) - upper
                first = (spoke * bins + below) * packs
                if ramps.shape[2]:
                    ramp = splat(0.0)
                    for axis in range(3):
                        factor = load_repeated(
                            ramps, (3 * spoke + axis) * ramps.shape[2] + index[at, axis]
                        )
                        ramp = times(ramp, factor) if axis else factor
                    for pack in range(packs):
                        value = times(load(tile, point * packs + pack), ramp)
                        _share(projections, first + pack, packs, value * lower, value * upper)
                else:
                    for pack in range(packs):
                        value = load(tile, point * packs + pack)
                        _share(projections, first + pack, packs, value * lower, value * upper)


@compiled
def _share(projections: np.ndarray, at: int, stride: int, lower: Pack, upper: Pack) -> None:
    store(projections, at, load(projections, at) + lower)
    store(projections, at + stride, load(projections, at + stride) + upper)
