"""Retrospective cardiac gating: which spokes make each frame, and with what weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.plumbing.errors import InputError
from recon.sampling.density import density_weights
from recon.sampling.heartbeats import Heartbeats, find_heartbeats
from recon.scan import Spokes

MIN_SPOKES = 4
INTERLEAVED = 0.1
"""Of a cycle. Encodes whose spokes lie closer in cardiac time than this were acquired in turn."""


@dataclass(frozen=True, eq=False)
class Gating:
    """Spokes sorted into frames. Frame f holds the cardiac phases from f to f + 1 over `frames`.

    Attributes:
        spokes: one entry per encode.
        accepted: per encode, the sorted indices of the kept spokes in regular beats.
        phases: per encode, each accepted spoke's place in its beat, from 0 to just under 1.
            Interleaved encodes have equal ones.
        frames: how many there are.
        cycle_s: the median R-R interval.
        rejected_beats: missed triggers and other irregular beats.
    """

    spokes: Sequence[Spokes]
    accepted: Sequence[np.ndarray]
    phases: Sequence[np.ndarray]
    frames: int
    cycle_s: float
    rejected_beats: int

    @cached_property
    def bins(self) -> Sequence[np.ndarray]:
        """Per encode, the frame of each accepted spoke."""
        return [(phase * self.frames).astype(int) for phase in self.phases]

    def frame(
        self, encode: int, frame: int, view_sharing: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a frame's sorted spoke indices and their (spoke, sample) density weights.

        The centre of k-space, which holds the contrast and the large vessels, is the frame's own.
        Further out, up to `view_sharing` frames on each side join in, the nearest first.
        """
        spokes = self.spokes[encode]
        reach = min(view_sharing, self.frames // 2)
        distance = (self.bins[encode] - frame) % self.frames
        distance = np.minimum(distance, self.frames - distance)
        indices, distance = self.accepted[encode][distance <= reach], distance[distance <= reach]
        if reach == 0:
            return indices, density_weights(spokes, indices)
        radius = np.linalg.norm(spokes.k[indices], axis=-1)
        # The window's half-width in frames: it reaches `reach` halfway out.
        window = np.clip(radius * (2 * (reach + 1) / radius.max()) - 1, 0, reach)
        weights = np.zeros_like(radius)
        for width in range(reach + 1):
            within = distance <= width
            share = np.maximum(1 - np.abs(window[within] - width), 0)
            weights[within] += share * density_weights(spokes, indices[within])
        return indices, weights


def gate(
    spokes: Sequence[Spokes], kept: Sequence[np.ndarray], frames: int, leader: int | None = None
) -> Gating:
    """Sort each encode's kept spokes into cardiac frames, reading nothing of the dropped ones.

    Interleaved encodes all follow the leader's ECG. Each frame then has the same spokes in every
    encode, so the streaks of static tissue cancel in the phase differences.

    Args:
        spokes: one entry per encode.
        kept: per encode, sorted indices.
        frames: how many to make.
        leader: an encode, by default the middle one. No frame of another depends on encode 0.
    """
    leader = len(spokes) // 2 if leader is None else leader
    rhythms = [_heartbeats(*pair) for pair in zip(spokes, kept, strict=True)]
    lead = rhythms[leader]
    accepted, phases = [], []
    for encode, rhythm in enumerate(rhythms):
        if rhythm is None or lead is None:
            raise InputError(
                "cardiac frames need an ECG, and this scan has no usable one: its times since "
                "the trigger (`ecg_s` in arrays) must show a heartbeat of 0.05 to 5 s"
            )
        follows = np.array_equal(kept[encode], kept[leader]) and _are_interleaved(rhythm, lead)
        phase = (lead if follows else rhythm).phase
        accepted.append(kept[encode][~np.isnan(phase)])
        phases.append(phase[~np.isnan(phase)])
        fewest = np.bincount((phases[-1] * frames).astype(int), minlength=frames).min()
        if fewest < MIN_SPOKES:
            raise InputError(
                f"frames: with {frames}, one frame has only {fewest} spokes; use fewer"
            )
    assert lead is not None
    return Gating(spokes, accepted, phases, frames, lead.cycle_s, lead.rejected)


def cardiac_cycle_s(spokes: Spokes, kept: np.ndarray) -> float | None:
    """Return the median R-R interval that one encode's kept spokes saw, or None without an ECG."""
    rhythm = _heartbeats(spokes, kept)
    return None if rhythm is None else rhythm.cycle_s


def _heartbeats(spokes: Spokes, kept: np.ndarray) -> Heartbeats | None:
    if spokes.ecg_s is None:
        return None
    return find_heartbeats(
        spokes.ecg_s[kept], None if spokes.time_s is None else spokes.time_s[kept]
    )


def _are_interleaved(one: Heartbeats, other: Heartbeats) -> bool:
    apart = np.abs((one.phase - other.phase + 0.5) % 1 - 0.5)
    return bool(np.mean(apart < INTERLEAVED) > 0.8 * np.mean(~np.isnan(other.phase)))
