"""When spokes were acquired, on the clock and in the heart beat."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recon.scan import Spokes

DAY_S = 86_400


def usable(stamps: np.ndarray | None) -> np.ndarray | None:
    """Return `stamps`, or None if they are the filler of a scan that recorded none."""
    if stamps is None or not np.isfinite(stamps).all() or stamps.min() == stamps.max():
        return None
    return stamps


def since_trigger(stamps: np.ndarray) -> np.ndarray | None:
    """Return stamps in the order of acquisition, or None if no trigger ever sets them back."""
    return stamps if (np.diff(stamps) < 0).any() else None


def since_first_phase(phase: np.ndarray, time: np.ndarray) -> np.ndarray | None:
    """Return the time since the trigger of records in acquisition order, from their cardiac phase.

    A beat begins where the phase counter falls. None if it never does.
    """
    begins = np.diff(phase.astype(int), prepend=0) < 0
    if not begins.any() or (np.diff(time) < 0).sum() > 1:
        return None
    # Summing steps, with none backwards, carries the clock across midnight.
    clock = np.cumsum(np.diff(time, prepend=time[0]).clip(min=0))
    triggers = clock[begins]
    beat = np.median(np.diff(triggers)) if len(triggers) > 1 else triggers[0]
    return clock - np.r_[min(triggers[0] - beat, 0), triggers][np.cumsum(begins)]


def in_seconds(encodes: Sequence[Spokes], unit_s: float) -> list[Spokes]:
    """Scale the times, and count the time of day from the first spoke on, across midnight too."""
    clocks = [spokes.time_s * unit_s for spokes in encodes if spokes.time_s is not None]
    times: list = [None] * len(encodes)
    if len(clocks) == len(encodes):
        latest = max(clock.max() for clock in clocks)
        clocks = [np.where(clock < latest - DAY_S / 2, clock + DAY_S, clock) for clock in clocks]
        times = [clock - min(map(np.min, clocks)) for clock in clocks]
    return [
        replace(spokes, ecg_s=None if spokes.ecg_s is None else spokes.ecg_s * unit_s, time_s=time)
        for spokes, time in zip(encodes, times, strict=True)
    ]
