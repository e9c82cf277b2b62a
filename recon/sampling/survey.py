"""The one pass over the samples that comes before gridding.

It gathers all that the corrections, the gating and the coil maps learn from.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numba
import numpy as np

from recon.plumbing.arrays import Array, namespace, to_host
from recon.plumbing.threads import in_threads, split
from recon.sampling.selection import stream_samples
from recon.scan import RawScan

PROBED_SPOKES = 200
CACHED_SAMPLES = 1 << 17
MARGIN = 3
"""Samples beyond the radius that is asked for. Gradient delays may move them inside it."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What one encode's samples show. Rows are all the scan's spokes: read only the used ones.

    Attributes:
        columns: the samples of a spoke that are in `centre`.
        centre: (coil, spoke, column) on the working device.
        power: (spoke, sample) float32 as they were read, summed over the coils.
        probed: the indices of a few used spokes.
        probed_k: (probed spoke, sample, 3), their trajectory as it was read.
        probes: (coil, probed spoke, sample), those spokes whole.
    """

    columns: slice
    centre: Array
    power: np.ndarray
    probed: np.ndarray
    probed_k: np.ndarray
    probes: np.ndarray


def survey(scan: RawScan, radii: Mapping[int, float]) -> dict[int, Survey]:
    """Read some encodes once, and keep each one's samples within its radius, in cycles per FOV."""
    batches = scan.coil_batches()
    reader = stream_samples(
        scan, [(encode, coils) for encode in radii for coils in batches], each=True
    )
    surveys = {}
    for encode, radius in radii.items():
        spokes = scan.spokes[encode]
        probed = spokes.used[:: 1 + len(spokes.used) // PROBED_SPOKES]
        k = spokes.k[probed]
        columns = _central_columns(k, radius)
        probes: list[np.ndarray] = []
        for coils in batches:
            samples = next(reader)
            if not probes:
                xp, shape = namespace(samples), samples[0][:, columns].shape
                centre = xp.empty((scan.coil_count, *shape), np.complex64)
                power = xp.zeros(samples[0].shape, np.float32)
            probes.append(to_host(xp.stack([coil[probed] for coil in samples])))
            _gather(samples, columns, centre[coils], power)
            del samples
        surveys[encode] = Survey(columns, centre, to_host(power), probed, k, np.concatenate(probes))
    return surveys


def _central_columns(k: np.ndarray, radius: float) -> slice:
    distance = np.linalg.norm(k, axis=-1).min(axis=0)
    inside = np.flatnonzero(distance <= max(radius, distance.min()))
    return slice(max(int(inside[0]) - MARGIN, 0), int(inside[-1]) + 1 + MARGIN)


def _gather(samples: Array, columns: slice, centre: Array, power: Array) -> None:
    """Copy some columns of (coil, spoke, sample) to `centre`, and add to `power`."""
    if (xp := namespace(samples)) is not np:
        centre[:] = samples[:, :, columns]
        power += xp.square(xp.abs(samples)).sum(axis=0)
        return
    coils = [np.ascontiguousarray(coil, np.complex64).view(np.float32) for coil in samples]
    first, central = 2 * columns.start, centre.view(np.float32)

    def gather(rows: slice) -> None:
        for coil, part in zip(coils, central, strict=True):
            _gather_coil(coil[rows], first, part[rows], power[rows])

    in_threads(gather, split(len(power), max(CACHED_SAMPLES // power.shape[1], 1)))


@numba.njit(cache=True, nogil=True, _nrt=False)
def _gather_coil(parts: np.ndarray, first: int, centre: np.ndarray, power: np.ndarray) -> None:
    for spoke in range(len(parts)):
        row, total, central = parts[spoke], power[spoke], centre[spoke]
        for n in range(len(total)):
            total[n] += row[2 * n] * row[2 * n] + row[2 * n + 1] * row[2 * n + 1]
        row = row[first:]
        for n in range(len(central)):
            central[n] = row[n]
