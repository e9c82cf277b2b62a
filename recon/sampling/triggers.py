"""Tells the heart's own triggers from false ones, and finds the cycle where some were missed."""

import numpy as np

TOLERANCE = 0.3
"""Of the cycle. A beat that is longer or shorter by more is irregular."""

LATEST_T_WAVE_S = 0.5
MOST_BEATS = 8
"""From one true trigger to the next."""

VARIATION = 0.07
"""The usual SD of a beat's length, over the cycle."""

OFTEN = 0.35
"""Of the commonest time between triggers. With every third missed, one cycle is half as common."""

FALSE_COST, MISSED_COST, IRREGULAR_COST = 3.0, 1.0, 4.0
"""Negative log-likelihoods, roughly."""


def are_t_waves(triggers_s: np.ndarray) -> np.ndarray:
    """(trigger,) bool: those that follow another at one fixed delay, shorter than the next gap."""
    gaps = np.diff(triggers_s)
    is_short = (gaps[:-1] < 0.95 * gaps[1:]) & (gaps[:-1] < LATEST_T_WAVE_S)
    if is_short.sum() >= max(3, 0.1 * len(gaps)):
        is_delay = np.abs(gaps / np.median(gaps[:-1][is_short]) - 1) < 0.1
        # A fast heart with missed triggers has such gaps too, but they come in runs.
        in_runs = (is_delay[1:] & is_delay[:-1]).sum() > 0.2 * is_delay.sum()
        if is_delay[:-1][is_short].mean() > 0.6 and not in_runs:
            return np.append(False, is_delay)
    return np.zeros(len(triggers_s), bool)


def common_cycle_s(triggers_s: np.ndarray) -> float:
    """Return the shortest time that often lies between triggers, whatever others come between."""
    lags = np.concatenate([triggers_s[skip:] - triggers_s[:-skip] for skip in (1, 2, 3)])
    candidates = np.quantile(lags, np.linspace(0, 1, 200), method="nearest")
    support = np.exp(-(((lags / candidates[:, None] - 1) / VARIATION) ** 2) / 2).sum(axis=1)
    cycle_s = candidates[np.argmax(support >= OFTEN * support.max())]
    for _ in range(4):
        cycle_s = np.median(lags[np.abs(lags / cycle_s - 1) <= TOLERANCE])
    return float(cycle_s)


def true_triggers(triggers_s: np.ndarray, cycle_s: float) -> np.ndarray:
    """Return the indices of the likeliest chain of triggers that are whole cycles apart."""
    errors = np.abs(np.diff(triggers_s) / cycle_s - 1)
    variation = max(VARIATION, 1.5 * np.median(errors[errors <= max(0.5, errors.min())]))
    costs = FALSE_COST * np.arange(len(triggers_s), dtype=float)
    before = np.full(len(triggers_s), -1)
    for last in range(1, len(triggers_s)):
        earlier = np.arange(max(last - 4, 0), last)
        cycles = (triggers_s[last] - triggers_s[earlier]) / cycle_s
        beats = np.maximum(np.rint(cycles), 1)
        timing = np.minimum(((cycles - beats) / variation) ** 2 / (2 * beats), IRREGULAR_COST)
        missed = MISSED_COST * np.minimum(beats - 1, MOST_BEATS)
        options = costs[earlier] + timing + missed + FALSE_COST * (last - earlier - 1)
        if last > 1 or options.min() < costs[last]:
            costs[last], before[last] = options.min(), earlier[options.argmin()]
    ends = costs[-2:] + np.array([FALSE_COST, 0])
    chain = [len(costs) - 2 + int(ends.argmin())]
    while before[chain[-1]] >= 0:
        chain.append(before[chain[-1]])
    return np.array(chain[::-1])
