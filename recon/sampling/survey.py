"""The one pass over the samples that comes before gridding.

It gathers all that the corrections, the gating and the coil maps learn from.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from recon.plumbing.arrays import Array, namespace, to_host
from recon.plumbing.threads import in_threads, split
from recon.sampling.selection import stream_samples
from recon.scan import RawScan

PROBED_SPOKES = 200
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
    reader = stream_samples(scan, [(encode, coils) for encode in radii for coils in batches])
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
                xp, shape = namespace(samples), samples[0, :, columns].shape
                centre = xp.empty((scan.coil_count, *shape), np.complex64)
                squares = xp.zeros(2 * samples[0].size, np.float32)
            centre[coils] = samples[:, :, columns]
            probes.append(to_host(samples[:, probed]))
            _add_squares(samples, squares)
            del samples
        power = to_host(squares[::2] + squares[1::2]).reshape(spokes.k.shape[:2])
        surveys[encode] = Survey(columns, centre, power, probed, k, np.concatenate(probes))
    return surveys


def _central_columns(k: np.ndarray, radius: float) -> slice:
    distance = np.linalg.norm(k, axis=-1).min(axis=0)
    inside = np.flatnonzero(distance <= max(radius, distance.min()))
    return slice(max(int(inside[0]) - MARGIN, 0), int(inside[-1]) + 1 + MARGIN)


def _add_squares(samples: Array, squares: Array) -> None:
    """Add the squares of the real and the imaginary parts, summed over the coils."""
    xp = namespace(samples)
    parts = xp.ascontiguousarray(samples, np.complex64).reshape(len(samples), -1).view(np.float32)
    # CuPy's einsum would make a tiny matrix product of each sample.
    total = partial(np.einsum, "ci,ci->i") if xp is np else lambda a, b: (a * b).sum(axis=0)

    def add(piece: slice) -> None:
        squares[piece] += total(parts[:, piece], parts[:, piece])

    in_threads(add, split(len(squares)) if xp is np else [slice(None)])
