"""Heartbeats, and each spoke's place in its own, from the time since the ECG trigger."""

from dataclasses import dataclass, replace

import numpy as np

from recon.sampling.pulse import pulses_per_cycle
from recon.sampling.triggers import (
    MOST_BEATS,
    TOLERANCE,
    are_t_waves,
    common_cycle_s,
    true_triggers,
)
from recon.scan import Spokes

CYCLE_LIMITS_S = (0.05, 5.0)
SLOWEST_HEART_S = 1.7
"""35 a minute. A longer cycle is two beats, unless the samples show that it is one."""


@dataclass(frozen=True, eq=False)
class Heartbeats:
    """The rhythm that a set of spokes saw.

    Attributes:
        cycle_s: the median R-R interval.
        cycles: (spoke,) the number of its beat, plus its place in it; NaN if it is rejected.
        rejected: how many beats were too long or too short.
        missed: the triggers that were put back.
        false: the triggers that were taken out.
        doubt: why this may not be the heart's rhythm.
    """

    cycle_s: float
    cycles: np.ndarray
    rejected: int
    missed: int = 0
    false: int = 0
    doubt: str | None = None

    @property
    def phase(self) -> np.ndarray:
        """(spoke,) from 0 to just under 1 through the spoke's own beat; NaN if it is rejected."""
        return self.cycles % 1


def heartbeats_of(
    spokes: Spokes, kept: np.ndarray, repair: bool = True, pulse: np.ndarray | None = None
) -> Heartbeats | None:
    """The rhythm that one encode's kept spokes saw, or None without an ECG."""
    if spokes.ecg_s is None:
        return None
    ecg_s, time_s = spokes.ecg_s[kept], None if spokes.time_s is None else spokes.time_s[kept]
    if (time_s is None or not np.ptp(time_s) > 0) and len(kept) > 1:
        # Spokes that are stored as they were taken are their own clock.
        steps = np.diff(ecg_s) / np.diff(kept)
        rising = steps[steps > 0]
        even = rising[np.abs(rising / np.median(rising) - 1) < 0.5] if len(rising) else rising
        time_s = kept * even.mean() if len(even) > 0.4 * len(steps) else None
    return find_heartbeats(ecg_s, time_s, repair, pulse)


def find_heartbeats(
    ecg_s: np.ndarray,
    time_s: np.ndarray | None,
    repair: bool = True,
    pulse: np.ndarray | None = None,
) -> Heartbeats | None:
    """Analyse (spoke,) times in any order, or return None if they hold no rhythm.

    Args:
        ecg_s: since the last trigger.
        time_s: with it, each beat is stretched to one cycle, and an irregular one is rejected
            whole. Without it, beats are cut at the median length.
        repair: put back missed triggers, take out false ones, and doubt what is implausible.
        pulse: (spoke, component) from `central_pulse`.
    """
    ecg_s = np.where(np.isfinite(ecg_s) & (ecg_s >= 0), ecg_s, np.nan).astype(float)
    rough = _typical_cycle(np.sort(ecg_s[~np.isnan(ecg_s)]))
    if not CYCLE_LIMITS_S[0] <= rough <= CYCLE_LIMITS_S[1]:
        return None
    seen = None if time_s is None else _Triggers.of(ecg_s, time_s, rough)
    beats = seen.beats(repair) if seen else _cut_at(ecg_s, rough)
    if not repair:
        return replace(beats, doubt=None)
    rate = None if pulse is None else pulses_per_cycle(pulse, beats.cycles)
    if rate == 2 and seen:
        beats = seen.beats(repair, beats.cycle_s / 2)
    elif rate in (0.5, 2):
        return replace(beats, doubt=f"the blood pulses at {rate:g} times the rate of the triggers")
    if np.isnan(beats.cycles).mean() > 0.5:
        return replace(beats, doubt="over half of the spokes lie in irregular beats")
    if beats.cycle_s > SLOWEST_HEART_S and rate is None:
        slow = f"{60 / beats.cycle_s:.0f} a minute, as if every second one were missed"
        return replace(beats, doubt=f"the triggers come at {slow}")
    return beats


@dataclass(frozen=True, eq=False)
class _Triggers:
    """The (trigger,) rising times, and for each spoke its trigger and the time since then."""

    times_s: np.ndarray
    last: np.ndarray
    ecg_s: np.ndarray

    @classmethod
    def of(cls, ecg_s: np.ndarray, time_s: np.ndarray, rough_cycle: float) -> "_Triggers | None":
        """Return None if the clock does not agree with the ECG."""
        trigger = time_s - ecg_s
        order = np.argsort(trigger)[: np.count_nonzero(np.isfinite(trigger))]
        near = min(0.1 * rough_cycle, 0.05)
        is_first = np.diff(trigger[order], prepend=-np.inf) > near
        if is_first.sum() < 3:
            return None
        last = np.zeros(len(ecg_s), int)
        last[order] = np.cumsum(is_first) - 1
        times_s = np.bincount(last[order], trigger[order]) / np.bincount(last[order])
        ecg_s = np.where(np.isfinite(trigger), ecg_s, np.nan)
        astray = np.abs(trigger - times_s[last]) > near
        astray |= ecg_s > np.append(np.diff(times_s), np.inf)[last] + near
        is_sparse = np.quantile(np.diff(times_s), 0.1) > 2 * np.nanmax(ecg_s)
        return None if astray.mean() > 0.1 or is_sparse else cls(times_s, last, ecg_s)

    def beats(self, repair: bool, cycle_s: float | None = None) -> Heartbeats:
        true = np.flatnonzero(~(repair & are_t_waves(self.times_s)))
        cycle = cycle_s or common_cycle_s(self.times_s[true])
        if repair:
            true = true[true_triggers(self.times_s[true], cycle)]
        span = np.maximum(np.searchsorted(true, self.last, "right") - 1, 0)
        since = self.ecg_s + (self.times_s[self.last] - self.times_s[true][span])
        since[self.last < true[0]] = np.nan
        latest = np.zeros(len(true))
        np.fmax.at(latest, span, since)

        gaps = np.append(np.diff(self.times_s[true]), np.inf)
        counts = np.clip(np.rint(gaps / cycle), 1, MOST_BEATS)
        is_whole = np.abs(gaps / cycle - counts) <= TOLERANCE
        is_overdue = latest > (1 + TOLERANCE) * cycle
        # A long gap with no overdue spoke is a pause, or holds beats whose spokes were all dropped.
        is_regular = np.where(is_overdue, is_whole & repair, gaps >= (1 - TOLERANCE) * cycle)
        # An early trigger that makes the next beat late is an ectopic beat.
        has_false = np.diff(true, append=len(self.times_s)) > 1
        is_ectopic = has_false & (np.diff(true, append=0) == 2) & (counts == 2)
        is_regular &= ~(is_ectopic & (self._first_gap(true) > 0.55 * cycle))
        lengths = np.where(is_whole, gaps / counts, cycle)
        place = since / np.where(is_regular, lengths, np.nan)[span]
        limit = np.where(is_whole, counts, 1)[span]
        numbers = np.append(0, np.rint(np.maximum(gaps[:-1] / cycle, 1)).cumsum())
        return Heartbeats(
            cycle_s=float(np.median(lengths[is_whole])) if is_whole.any() else cycle,
            cycles=numbers[span] + _within(place, limit),
            rejected=int((~is_regular).sum()),
            missed=int(np.minimum(latest // lengths, counts - 1)[is_regular & is_overdue].sum()),
            false=len(self.times_s) - len(true),
        )

    def _first_gap(self, triggers: np.ndarray) -> np.ndarray:
        return np.append(np.diff(self.times_s), 0)[triggers]


def _typical_cycle(ascending: np.ndarray) -> float:
    """Return the time at which half of the beats have ended, which halves the density of spokes.

    Twice the median time, the usual estimate, grows with every missed trigger.
    """
    if len(ascending) < 2 or (early := np.quantile(ascending, 0.4)) == ascending[0]:
        return 0.0
    excess = np.linspace(0, 1, len(ascending)) - 0.5 * (0.4 / early) * ascending
    return float(ascending[excess.argmax()])


def _cut_at(ecg_s: np.ndarray, cycle_s: float) -> Heartbeats:
    """With no clock nothing can be repaired, and bad triggers show only as an uneven spread."""
    overdue = ecg_s > (1 + TOLERANCE) * cycle_s
    runs = np.count_nonzero(np.diff(overdue.astype(int), prepend=0) == 1)
    phase = _within(ecg_s / cycle_s, 1)
    spread = np.sort(phase[~np.isnan(phase)])
    unevenness = np.abs(spread - np.linspace(0, 1, len(spread))).max()
    is_sound = unevenness < 0.07 + 1.6 / np.sqrt(len(spread)) and np.isnan(phase).mean() < 0.18
    doubt = "many triggers are missed or false, and the scan has no time stamps to mend them by"
    # Without beat numbers, alternate ones keep the pulse from seeming to have half the rate.
    cycles = phase + np.arange(len(phase)) % 2
    return Heartbeats(cycle_s, cycles, int(runs), doubt=None if is_sound else doubt)


def _within(cycles: np.ndarray, limit: np.ndarray | int) -> np.ndarray:
    # Clocks tick in milliseconds, so a beat's last spoke can seem to lie just beyond its end.
    return np.where(cycles <= limit + 0.01, np.minimum(cycles, limit - 1e-9), np.nan)
