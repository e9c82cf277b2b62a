"""The pulse as the samples themselves show it, which checks the ECG.

With every second trigger missed, or one halfway through each beat, the triggers are as regular as
the heart. Only the blood can then tell the true rate.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from recon.plumbing.arrays import to_host
from recon.sampling.survey import Survey
from recon.scan import Spokes

CLEAR = 20.0
"""A harmonic's power over what chance gives. Chance passes it once in 5 × 10⁸ tries."""

COMPONENTS = 4


def central_pulse(
    encodes: Sequence[Spokes], surveys: Mapping[int, Survey], leader: int
) -> np.ndarray | None:
    """Return (used spoke, component) signals that follow the flow, or None if there are none.

    They are the leader's phase differences from the other `surveys` at k = 0, free of any drift.
    """
    own = encodes[leader]
    others = [e for e in surveys if e != leader and np.array_equal(encodes[e].used, own.used)]
    if not others:
        return None

    def at_centre(encode: int) -> np.ndarray:
        k = encodes[encode].k[:, surveys[encode].columns][own.used]
        nearest = np.einsum("sni,sni->sn", k, k).argmin(axis=1)
        values = to_host(surveys[encode].centre[:, own.used, nearest]).T.astype(complex)
        return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)

    reference = at_centre(leader).conj()
    signals = np.hstack([(at_centre(encode) * reference).imag for encode in others])
    signals -= signals.mean(axis=0)
    return signals @ np.linalg.eigh(signals.T @ signals)[1][:, -COMPONENTS:]


def pulses_per_cycle(pulse: np.ndarray, cycles: np.ndarray) -> float | None:
    """Return 0.5, 1 or 2 if the pulse clearly has that rate, else None.

    Args:
        pulse: (spoke, component).
        cycles: (spoke,) the cycles since the start, by the ECG; NaN where that is not known.
    """
    known = ~np.isnan(cycles)
    waves = np.exp(2j * np.pi * np.outer((0.5, 1, 2, 3), cycles[known]))
    energy = np.maximum(np.square(pulse[known]).sum(axis=0), 1e-300)
    half, first, second, third = (np.abs(waves @ pulse[known]) ** 2 / energy).max(axis=1)
    if half > max(CLEAR, 2 * first):
        return 0.5
    if second > max(CLEAR, 5 * first, 5 * third):
        return 2
    return 1 if first > CLEAR else None
