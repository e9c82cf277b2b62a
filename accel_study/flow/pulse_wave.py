"""Pulse wave velocity, from how the waveform's delay grows along the arteries.

No pair of planes resolves a delay of a tenth of a frame, but all of them together do. The idea is
that of Björnfot et al., doi 10.1177/0271678X211008744.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from accel_study.flow.names import LARGE_ARTERIES, SMALL_ARTERIES, vessel_group
from accel_study.flow.planes import Cuts
from accel_study.flow.supply import Supply
from accel_study.flow.tree import PLANE_SPACING_MM
from accel_study.flow.waveform import align, delayed
from accel_study.statistics.intervals import t_bounds

MIN_FRAMES = 8
STRETCH_PLANES = 5
BLOCK_MM = 20
"""Errors this far apart along a vessel count as independent."""
MIN_BLOCKS = 5
MIN_EXPLAINED = 0.7
"""The share of a stretch's changes that the common waveform must account for."""
MAX_RELATIVE_REACH = 0.4
MODEL_ERROR = 0.04
"""Relative SD that no number of planes removes: path lengths, and changes of the pulse's shape."""


@dataclass(frozen=True, eq=False)
class PulseWave:
    """The speed of the pulse in m/s with its 95% interval, or NaN and the reason.

    Attributes:
        withheld: why there is no figure; empty if there is one.
        arrivals: a row per stretch of artery: `branch`, `distance_mm` from its inlet, `delay_ms`
            and its `weight` in the fit.
    """

    velocity_m_s: float = np.nan
    low_m_s: float = np.nan
    high_m_s: float = np.nan
    withheld: str = ""
    arrivals: pd.DataFrame | None = None


def pulse_wave(supply: Supply, cuts: Mapping[int, Cuts], cycle_s: float | None) -> PulseWave:
    """Fit one speed to all that the named arteries feed, or else to the most pulsing tree."""
    if next(iter(cuts.values())).flow_ml_s.shape[1] < MIN_FRAMES:
        return PulseWave(withheld=f"it needs {MIN_FRAMES} or more frames")
    if not cycle_s:
        return PulseWave(withheld="the heart rate is unknown")
    trees = [_arrivals(supply, part, cycle_s) for part in _arterial_trees(supply, cuts)]
    arrivals = pd.concat(trees, keys=range(len(trees)), names=["tree"]).reset_index("tree")
    arrivals = arrivals[arrivals["explained"] >= MIN_EXPLAINED]
    along = arrivals["distance_mm"] - arrivals.groupby("branch")["distance_mm"].transform("min")
    blocks = arrivals.groupby(["branch", along // BLOCK_MM]).ngroup().to_numpy()
    freedom = len(set(blocks)) - arrivals["tree"].nunique() - 1
    if freedom < MIN_BLOCKS - 2:
        return PulseWave(withheld="too little artery shows a clear pulse")
    tree, distance, delay = (arrivals[name].to_numpy() for name in ("tree", "distance_mm", "delay"))
    weight = _weights(tree, distance, delay, arrivals["variance"].to_numpy())
    slowness, residual = _fit(tree, distance, delay, weight)  # ms per mm, which is s per m
    without = [_fit(tree, distance, delay, weight * (blocks != b))[0] for b in set(blocks)]
    error = np.hypot(np.std(without) * np.sqrt(len(without) - 1), MODEL_ERROR * slowness)
    least, most = t_bounds(slowness, error, freedom)
    shown = arrivals[["branch", "distance_mm"]].reset_index(drop=True)
    shown = shown.assign(delay_ms=slowness * distance + residual, weight=weight / weight.max())
    if not most - slowness < MAX_RELATIVE_REACH * slowness:
        return PulseWave(withheld="the delays are too small for their scatter", arrivals=shown)
    return PulseWave(1 / slowness, 1 / most, 1 / least, arrivals=shown)


def _arterial_trees(supply: Supply, cuts: Mapping[int, Cuts]) -> list[dict[int, Cuts]]:
    """The branches that share each inlet. Inlets differ in the pulse's shape and arrival."""
    trees: dict[int, dict[int, Cuts]] = {}
    for number, cut in cuts.items():
        trees.setdefault(supply.inlet(number), {})[number] = cut
    arteries = {
        number
        for name, number in supply.tree.names.items()
        if vessel_group(name) in (LARGE_ARTERIES, SMALL_ARTERIES)
    }
    return [tree for tree in trees.values() if arteries & tree.keys()] or [
        max(trees.values(), key=lambda tree: max(cut.waveform_ml_s.std() for cut in tree.values()))
    ]


def _arrivals(supply: Supply, cuts: Mapping[int, Cuts], cycle_s: float) -> pd.DataFrame:
    """For each stretch, its `delay` in ms behind the common waveform, and how well that fits."""
    rows, stretches = [], []
    for number, cut in cuts.items():
        start_mm, count = supply.start_mm(number), len(cut.point)
        for planes in np.array_split(np.arange(count), max(1, count // STRETCH_PLANES)):
            rows.append((number, start_mm + cut.point[planes].mean() * PLANE_SPACING_MM))
            stretches.append(cut.flow_ml_s[planes].mean(axis=0))
    pulses = np.array(stretches) - np.mean(stretches, axis=1, keepdims=True)
    delay = np.zeros(len(pulses))
    for _ in range(3):
        template = delayed(pulses, -delay).mean(axis=0)
        delay, scale = align(pulses, template)
    fitted = scale[:, None] * delayed(template, delay)
    misfit, energy = (np.sum(part**2, axis=1) for part in (pulses - fitted, pulses))
    spectrum = np.fft.rfft(fitted)
    rate = np.fft.irfft(spectrum * 2j * np.pi * np.arange(spectrum.shape[1]), len(template))
    with np.errstate(invalid="ignore", divide="ignore"):  # steady flow, which explains nothing
        variance = misfit / len(template) / np.sum(rate**2, axis=1)
        explained = 1 - misfit / energy
    cycle_ms = 1000 * cycle_s
    return pd.DataFrame(rows, columns=["branch", "distance_mm"]).assign(
        delay=delay * cycle_ms, variance=variance * cycle_ms**2, explained=explained
    )


def _weights(
    tree: np.ndarray, distance: np.ndarray, delay: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Inverse variances, evened out so that no few stretches decide, and lowered for outliers."""
    variance = variance + np.percentile(variance, 25) + 1e-6
    weight = 1 / variance
    for _ in range(5):
        squares = _fit(tree, distance, delay, weight)[1] ** 2 / variance
        weight = 1 / variance / (1 + squares / (12 * np.median(squares) + 1e-12))  # Cauchy's
    return weight


def _fit(
    tree: np.ndarray, distance: np.ndarray, delay: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The slope and the residuals of parallel lines, one for each tree."""
    total = np.bincount(tree, weight).clip(np.finfo(float).tiny)
    x, y = (part - (np.bincount(tree, weight * part) / total)[tree] for part in (distance, delay))
    slope = float((weight * x) @ y / max((weight * x) @ x, np.finfo(float).tiny))
    return slope, y - slope * x
