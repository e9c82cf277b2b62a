"""The venc and the clock, checked against what else the file says."""

import numpy as np

from recon.formats.parameters.overrides import ScanOverrides
from recon.formats.raw.contents import Contents
from recon.plumbing.errors import InputError

_OTHER_TICKS_MS = (1.0, 0.001)
_USUAL_CYCLE_MS = (400, 1500)
"""150 to 40 beats a minute."""


def settle_venc(contents: Contents, keys: ScanOverrides) -> tuple[float, ...] | float | None:
    """Return a venc of the scan's own that goes before the user's, which it must agree with.

    A single number cannot replace a venc per axis, nor the first moments that were played.
    """
    own = contents.sequence.venc_cm_s if contents.sequence else contents.header.venc_cm_s
    if own is None or keys.venc_cm_s is None or not isinstance(keys.encoding, str | None):
        return None
    if contents.sequence and keys.encoding is None:
        agrees, source = np.isclose(np.min(keys.venc_cm_s), own, rtol=0.02), "the sequence has"
    elif np.ndim(own) > np.ndim(keys.venc_cm_s):
        agrees, source = np.isclose(keys.venc_cm_s, own).any(), "the file has, along x, y and z,"
    else:
        return None
    if not agrees:
        given, found = (", ".join(f"{v:g}" for v in np.ravel(n)) for n in (keys.venc_cm_s, own))
        raise InputError(
            f"venc_cm_s is {given}, but {source} {found}; leave it out, or give encoding"
        )
    return own


def settle_tick_ms(contents: Contents) -> tuple[float, str] | None:
    """Return the unit of the time stamps and its origin, by TR or else by the heart rate."""
    if contents.tick_ms is None:
        return None
    ticks = (contents.tick_ms, *_OTHER_TICKS_MS)
    times = [spokes.time_s for spokes in contents.spokes if spokes.time_s is not None]
    if times and contents.tr_ms and len(steps := np.diff(np.sort(np.concatenate(times)))):
        # Stamps are rounded, so the mean counts, but without the pauses.
        step = steps[steps <= 2 * np.median(steps) + 1].mean()
        for tick in ticks:
            # A header's TR may be that of one spoke, or of all its encodes.
            if np.isclose(step * tick * np.array([1, len(times)]), contents.tr_ms, rtol=0.1).any():
                return tick, "file's TR"
    # Siemens's converter keeps the scanner's ticks, however slow the heart.
    if (ecg := contents.spokes[0].ecg_s) is not None and not contents.header.conjugate:
        # Missed triggers lengthen many beats, so a short one stands for all.
        ends = ecg[:-1][np.diff(ecg) < 0]
        cycle = np.quantile(ends, 0.3) if len(ends) else np.nan
        for tick in ticks[1:] if cycle * ticks[0] > _USUAL_CYCLE_MS[1] else ():
            if _USUAL_CYCLE_MS[0] <= cycle * tick <= _USUAL_CYCLE_MS[1]:
                return tick, "heart rate"
    return contents.tick_ms, "default"
