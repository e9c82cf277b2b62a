"""Spikes: a spark in the scanner room adds a burst to one spoke, and stripes to the whole image."""

from collections.abc import Sequence

import numpy as np

from recon.corrections.centre import RADIUS
from recon.sampling.survey import Survey
from recon.scan import Spokes

STANDS_OUT = 25.0
"""In power. Noise alone reaches about 7 times the envelope, once in a large scan."""

ENVELOPE = 0.9
"""The quantile over the spokes."""

NEIGHBOURS = 10
"""Samples on each side."""

BEYOND_ANATOMY = 0.1
"""Of the echo's power."""


def spiked_spokes(spokes: Spokes, survey: Survey, others: Sequence[Survey] = ()) -> np.ndarray:
    """Return the indices of the used spokes with a spike. The echo itself is not searched.

    A spike stands out both from the other spokes and from its neighbours on its own. Flat walls and
    straight vessels light up whole spokes, so they do not.

    Args:
        spokes: of one encode.
        survey: its own.
        others: of encodes with the same trajectory. What they show too is a regular structure,
            such as a phantom's grid, unless it is too strong for that.
    """
    used, power = spokes.used, survey.power
    radius = np.linalg.norm(survey.probed_k, axis=-1).min(axis=0)
    is_echo = radius <= radius.min() + RADIUS
    envelope = np.quantile(power[survey.probed], ENVELOPE, axis=0)
    echoes = power[:, is_echo][used].max(axis=1)
    if not (typical := np.median(echoes)) > 0:
        return used[:0]
    # Zero-filled and noise-free samples give no scale of their own.
    limit = np.where(is_echo, np.inf, STANDS_OUT * np.maximum(envelope, 1e-10 * typical))
    excess = power[used] / limit.astype(np.float32)
    columns = excess.argmax(axis=1)
    # Before the steady state, a whole spoke is brighter.
    suspect = excess[np.arange(len(used)), columns] > np.maximum(echoes / typical, 1)
    rows, columns = used[suspect], columns[suspect]
    width = min(2 * NEIGHBOURS + 1, power.shape[1])
    around = np.clip(columns - NEIGHBOURS, 0, power.shape[1] - width)[:, None] + np.arange(width)
    peak = power[rows, columns]
    is_spike = peak > STANDS_OUT * np.median(power[rows[:, None], around], axis=1)
    if others:
        elsewhere = np.min([other.power[rows, columns] for other in others], axis=0)
        is_spike &= (peak > STANDS_OUT / 5 * elsewhere) | (peak > BEYOND_ANATOMY * typical)
    return rows[is_spike]
