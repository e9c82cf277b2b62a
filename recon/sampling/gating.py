"""Retrospective cardiac gating: which spokes make each frame, and with what weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.plumbing.errors import InputError
from recon.sampling.density import density_weights
from recon.sampling.heartbeats import Heartbeats, heartbeats_of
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
        rhythm: the leading encode's.
        lags: per encode, the share of a cycle by which its spokes really trail their `phases`.
    """

    spokes: Sequence[Spokes]
    accepted: Sequence[np.ndarray]
    phases: Sequence[np.ndarray]
    frames: int
    rhythm: Heartbeats
    lags: Sequence[float]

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
    spokes: Sequence[Spokes],
    kept: Sequence[np.ndarray],
    frames: int,
    leader: int | None = None,
    repair: bool = True,
    pulse: np.ndarray | None = None,
) -> Gating:
    """Sort each encode's kept spokes into cardiac frames, reading nothing of the dropped ones.

    Interleaved encodes all follow the leader's ECG. Each frame then has the same spokes in every
    encode, so the streaks of static tissue cancel in the phase differences.

    Args:
        spokes: one entry per encode.
        kept: per encode, sorted indices.
        frames: how many to make.
        leader: an encode, by default the middle one. No frame of another depends on encode 0.
        repair: mend missed and false triggers.
        pulse: of the leader's kept spokes, from `central_pulse`.
    """
    leader = len(spokes) // 2 if leader is None else leader
    lead = _trusted(heartbeats_of(spokes[leader], kept[leader], repair, pulse))
    accepted, phases, lags = [], [], []
    for own, indices in zip(spokes, kept, strict=True):
        is_subset = np.isin(indices, kept[leader]).all()
        if is_subset and _are_interleaved(own, spokes[leader], indices, lead.cycle_s):
            phase = lead.phase[np.searchsorted(kept[leader], indices)]
            lags.append(_lag_s(own, spokes[leader], indices) / lead.cycle_s)
        else:
            lags.append(0.0)
            phase = _trusted(heartbeats_of(own, indices, repair), lead.cycle_s).phase
        accepted.append(indices[~np.isnan(phase)])
        phases.append(phase[~np.isnan(phase)])
        fewest = np.bincount((phases[-1] * frames).astype(int), minlength=frames).min()
        if fewest < MIN_SPOKES:
            raise InputError(
                f"frames: with {frames}, one frame has only {fewest} spokes; use fewer"
            )
    return Gating(spokes, accepted, phases, frames, lead, lags)


def rhythm_attributes(rhythm: Heartbeats | None) -> dict[str, object]:
    """What a result records of the heartbeat."""
    if rhythm is None or rhythm.doubt:
        return {"heart_rate_note": rhythm and rhythm.doubt}
    return {
        "cardiac_cycle_s": rhythm.cycle_s,
        "quality_heart_rate_bpm": 60 / rhythm.cycle_s,
        "quality_rejected_beats": rhythm.rejected,
        "quality_missed_triggers": rhythm.missed,
        "quality_false_triggers": rhythm.false,
    }


def _trusted(rhythm: Heartbeats | None, expected_s: float | None = None) -> Heartbeats:
    if rhythm is None:
        raise InputError(
            "cardiac frames need an ECG, and this scan has no usable one: its times since "
            "the trigger (`ecg_s` in arrays) must show a heartbeat of 0.05 to 5 s"
        )
    doubt = rhythm.doubt
    if expected_s and not 0.6 < rhythm.cycle_s / expected_s < 1.6:
        doubt = f"one encode has a cycle of {expected_s:.2f} s and another {rhythm.cycle_s:.2f} s"
    if doubt:
        remedy = "--no-repair-triggers takes them as they are"
        raise InputError(f"the ECG's triggers give no cardiac frames: {doubt}; {remedy}")
    return rhythm


def _lag_s(one: Spokes, other: Spokes, indices: np.ndarray) -> float:
    assert one.ecg_s is not None and other.ecg_s is not None
    return float(np.nanmedian(one.ecg_s[indices] - other.ecg_s[indices]))


def _are_interleaved(one: Spokes, other: Spokes, indices: np.ndarray, cycle_s: float) -> bool:
    if one.ecg_s is None or other.ecg_s is None:
        return False
    apart = np.abs(one.ecg_s[indices] - other.ecg_s[indices])
    return bool(np.mean(apart < INTERLEAVED * cycle_s) > 0.7 * np.mean(~np.isnan(apart)))
