"""What a reconstruction needs to know of a 3D radial flow sequence."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from recon.formats.limits import MAX_SPOKE_LENGTH, check_size
from recon.formats.parameters.units import FOV
from recon.formats.raw.pulseq.encodes import find_encodes
from recon.plumbing.errors import InputError
from recon.velocity.encoding import venc_of
from recon.velocity.maxwell import GAMMA_RAD_S_T, gradient_products

if TYPE_CHECKING:
    from recon.formats.raw.pulseq.timeline import Timeline

_MAXWELL_SPOKES = 256
"""The Maxwell terms are the mean over this many of an encode's spokes."""


@dataclass(frozen=True, eq=False)
class FlowSequence:
    """A sequence, in its own gradient axes (x, y, z). Only readouts of the spokes' length count.

    Attributes:
        readout_count: all of those, whether they image or not.
        encodes: for each, the rising indices of its imaging readouts.
        noise: the indices of the readouts before the first pulse.
        k: per encode (spoke, sample, 3) float32 in 1/m. Equal ones share an array.
        time_s: per encode (spoke,) from the sequence's start.
        moments_s_m: (encode, 3). Velocity v turns the phase by −2π · moment · v.
        products: (encode, 3, 3), from excitation to echo; see `gradient_products`.
        fov_mm: along (z, y, x), if the sequence defines a plausible one.
    """

    readout_count: int
    encodes: list[np.ndarray]
    noise: np.ndarray
    k: list[np.ndarray]
    time_s: list[np.ndarray]
    moments_s_m: np.ndarray
    products: np.ndarray
    fov_mm: tuple[float, ...] | None

    @property
    def length(self) -> int:
        return self.k[0].shape[1]

    @property
    def spoke_count(self) -> int:
        return sum(map(len, self.encodes))

    @property
    def venc_cm_s(self) -> float | None:
        return None if len(self.k) == 1 else float(f"{50 * venc_of(self.moments_s_m):.4g}")

    @property
    def notes(self) -> tuple[str, ...]:
        others = self.readout_count - self.spoke_count
        return (f"left out {others:,} dummy, pre-scan and other readouts",) if others else ()

    def places(self, count: int) -> list[np.ndarray] | None:
        """Find each encode among `count` readouts: all that were played, or the imaging ones."""
        if count == self.readout_count:
            return self.encodes
        order = np.sort(np.concatenate(self.encodes))
        return [np.searchsorted(order, e) for e in self.encodes] if count == len(order) else None

    def mismatch(self, count: int) -> str:
        played = f"{self.readout_count:,} readouts of {self.length} samples"
        imaging = f"{self.spoke_count:,} of them in {len(self.k)} encodes"
        return f"the sequence has {played}, {imaging}, but the scan has {count:,}"


def read_sequence(path: Path) -> FlowSequence:
    from recon.formats.raw.pulseq.timeline import Timeline  # SciPy's interpolation loads slowly

    timeline = Timeline.read(path)
    lengths, counts = np.unique(timeline.lengths, return_counts=True)
    if not 4 <= (length := int(lengths[counts.argmax()])) <= MAX_SPOKE_LENGTH:
        raise InputError(f"has readouts of {length} samples, not 4 to {MAX_SPOKE_LENGTH:,}")
    check_size(1, 1, length * int(counts.max()))
    readouts = _Readouts(timeline, np.flatnonzero(timeline.lengths == length))
    # Later echoes of one excitation have other first moments, and are left out.
    spokes = np.flatnonzero(np.diff(np.nan_to_num(readouts.excited_s, nan=-1), prepend=-1) > 0)
    first, last = readouts.k(spokes, np.array([0, length - 1])).swapaxes(0, 1)
    travel = np.linalg.norm(last - first, axis=1)
    if not travel.any():
        raise InputError("has no readout under a gradient")
    moves = travel > 0.1 * np.median(travel[travel > 0])
    spokes, first, last = spokes[moves], first[moves], last[moves]
    echoes_s = readouts.echoes_s(spokes)
    groups, moments = find_encodes(readouts.first_moments(spokes, echoes_s), last - first)
    encodes = [spokes[group] for group in groups]
    # Every encode's mean must be over the same directions.
    probes = [
        g[np.linspace(0, len(g) - 1, min(len(g), _MAXWELL_SPOKES), dtype=int)] for g in groups
    ]
    return FlowSequence(
        len(readouts.first_s),
        encodes,
        np.flatnonzero(np.isnan(readouts.excited_s)),
        _trajectories(readouts, encodes),
        [readouts.first_s[own] for own in encodes],
        moments,
        np.array([readouts.mean_products(spokes[own], echoes_s[own]) for own in probes]),
        _fov_mm(timeline.fov_m),
    )


class _Readouts:
    """Readouts of one length, and the gradients' moments since the excitation of each."""

    def __init__(self, timeline: "Timeline", which: np.ndarray) -> None:
        self.gradients = timeline.gradients
        self.areas = [gradient.antiderivative() for gradient in timeline.gradients]
        self.first_s, self.dwell_s = timeline.first_s[which], timeline.dwell_s[which]
        self.excited_s = timeline.excited_s[which]
        self.samples = np.arange(timeline.lengths[which[0]])

    def k(self, spokes: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Return (spoke, sample, 3) float32 in 1/m."""
        times = self.first_s[spokes, None] + self.dwell_s[spokes, None] * samples
        k = np.empty((*times.shape, 3), np.float32)
        for axis, area in enumerate(self.areas):
            k[..., axis] = area(times) - area(self.excited_s[spokes, None])
        return k

    def echoes_s(self, spokes: np.ndarray) -> np.ndarray:
        """Return when each spoke passes k = 0, or starts if it is centre-out."""
        probes = spokes[:: len(spokes) // 64 + 1]
        nearest = np.linalg.norm(self.k(probes, self.samples), axis=-1).argmin(axis=1)
        samples = np.full(len(spokes), np.median(nearest))
        if np.ptp(nearest) > 1:
            samples = np.linalg.norm(self.k(spokes, self.samples), axis=-1).argmin(axis=1)
        return self.first_s[spokes] + self.dwell_s[spokes] * samples

    def first_moments(self, spokes: np.ndarray, echoes_s: np.ndarray) -> np.ndarray:
        """Return (spoke, 3) ∫ G · (t − echo) dt in s/m, which by parts is −∫ k dt."""
        start = self.excited_s[spokes]
        pairs = zip(self.areas, self._sums, strict=True)
        return np.transpose(
            [a(start) * (echoes_s - start) - s(echoes_s) + s(start) for a, s in pairs]
        )

    @cached_property
    def _sums(self) -> list:
        return [area.antiderivative() for area in self.areas]

    def mean_products(self, spokes: np.ndarray, echoes_s: np.ndarray) -> np.ndarray:
        products = []
        for start, echo in zip(self.excited_s[spokes], echoes_s, strict=True):
            corners = [g.x[slice(*np.searchsorted(g.x, [start, echo]))] for g in self.gradients]
            times = np.unique(np.concatenate([[start, echo], *corners]))
            hz_m = np.transpose([gradient(times) for gradient in self.gradients])
            products.append(gradient_products(hz_m * (2e3 * np.pi / GAMMA_RAD_S_T), times))
        return np.mean(products, axis=0)


def _trajectories(readouts: _Readouts, encodes: list[np.ndarray]) -> list[np.ndarray]:
    """Encodes whose spokes differ only by the file's rounding share the first one's."""
    first = readouts.k(encodes[0], readouts.samples)
    probes = readouts.samples[:: len(readouts.samples) // 4]
    tolerance = 0.02 * np.linalg.norm(np.diff(first[0], axis=0), axis=-1).max()

    def is_same(own: np.ndarray) -> bool:
        k = readouts.k(own, probes)
        return len(k) == len(first) and np.abs(k - first[:, probes]).max() < tolerance

    return [first if is_same(own) else readouts.k(own, readouts.samples) for own in encodes]


def _fov_mm(defined: np.ndarray | None) -> tuple[float, ...] | None:
    """The definition is in metres, or in mm in old files. Some give a slice's thickness for z."""
    if defined is None:
        return None
    fov = defined[::-1] * (1000 if defined.max() < 2 else 1)
    if not FOV.possible[0] * 10 <= fov[2] <= FOV.possible[1]:
        return None
    return tuple(np.where((fov > fov[2] / 8) & (fov < 8 * fov[2]), fov, fov[2]).round(6).tolist())
