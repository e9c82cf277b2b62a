"""Pulse wave velocity, from how the waveform's delay grows along the arteries.

No pair of planes resolves a delay of a tenth of a frame, but all of them together do.
"""

import math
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
MIN_EXPLAINED = 0.7
"""The share of a stretch's changes that the common waveform must account for."""
SHAPES = 3
"""Ways in which the waveform changes from vessel to vessel, which would pass for delays."""
STRETCHES_PER_SHAPE = 12
MIN_STRETCHES = 16
REGION_SPLITS = 3
"""A cine's errors are shared by neighbouring vessels, so the jackknife leaves out whole regions."""
LENGTH_ERROR, TIMING_ERROR_MS = 0.03, 0.4
"""SDs that no number of planes removes: of the paths' lengths, and from other changes of shape."""
MAX_RELATIVE_REACH = 0.4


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
    stretches, pulses = _stretches(supply, _arteries(supply, cuts))
    delay, shape, noise = _against_common_waveform(pulses)
    is_clear = noise < 1 / MIN_EXPLAINED - 1
    stretches, shape, noise = stretches[is_clear], shape[is_clear], noise[is_clear]
    if len(stretches) < MIN_STRETCHES:
        return PulseWave(withheld="too little artery shows a clear pulse")

    noise = noise + np.percentile(noise, 25) + 1e-9  # so that no few stretches decide
    modes = np.linalg.svd(shape / noise[:, None], full_matrices=False)[2]
    modes = modes[: min(SHAPES, len(stretches) // STRETCHES_PER_SHAPE)]
    inlets = pd.get_dummies(stretches["inlet"], dtype=float).to_numpy()
    # Each inlet has its own time of arrival. The first term's factor is in ms/mm, which is s/m.
    terms = np.column_stack([stretches["distance_mm"], inlets, shape @ modes.T])
    delay_ms, weight = 1000 * cycle_s * delay[is_clear], 1 / noise
    for _ in range(5):  # Cauchy's weights, for the outliers
        slowness, residual = _fit(terms, delay_ms, weight)
        squares = residual**2 / noise
        weight = 1 / noise / (1 + squares / (12 * np.median(squares) + 1e-12))
    region = _regions(np.stack(list(stretches["place_mm"])))
    without = [_fit(terms, delay_ms, weight * (region != one))[0] for one in set(region)]
    spread_mm = np.sqrt(np.average(_fit(inlets, terms[:, 0], weight)[1] ** 2, weights=weight))
    scatter = np.std(without) * np.sqrt(len(without) - 1)
    error = math.hypot(scatter, LENGTH_ERROR * slowness, TIMING_ERROR_MS / max(spread_mm, 1))
    freedom = (len(without) - 1) * (error / max(scatter, 1e-3 * error)) ** 4  # Satterthwaite's
    least, most = t_bounds(slowness, error, freedom)
    arrivals = stretches[["branch", "distance_mm"]].reset_index(drop=True)
    arrivals["delay_ms"] = slowness * terms[:, 0] + residual
    arrivals["weight"] = weight / weight.max()
    if not max(most - slowness, 1e-3) < MAX_RELATIVE_REACH * slowness:
        return PulseWave(withheld="the delays are too small for their scatter", arrivals=arrivals)
    return PulseWave(1 / slowness, 1 / most, 1 / least, arrivals=arrivals)


def _arteries(supply: Supply, cuts: Mapping[int, Cuts]) -> dict[int, Cuts]:
    """The branches that share an inlet with a named artery, or else with the strongest pulse."""
    named = [
        number
        for name, number in supply.tree.names.items()
        if number in cuts and vessel_group(name) in (LARGE_ARTERIES, SMALL_ARTERIES)
    ]
    strongest = max(cuts, key=lambda number: cuts[number].waveform_ml_s.std())
    inlets = set(map(supply.inlet, named or [strongest]))
    return {number: cut for number, cut in cuts.items() if supply.inlet(number) in inlets}


def _stretches(supply: Supply, cuts: Mapping[int, Cuts]) -> tuple[pd.DataFrame, np.ndarray]:
    """Where each run of a few planes lies, and its (stretch, frame) flow less the mean."""
    rows, flows = [], []
    for number, cut in cuts.items():
        inlet, start_mm, count = supply.inlet(number), supply.start_mm(number), len(cut.point)
        for planes in np.array_split(np.arange(count), max(1, count // STRETCH_PLANES)):
            point = cut.point[planes]
            place_mm = supply.tree.branches[number].points_mm[point].mean(axis=0)
            rows.append((number, inlet, start_mm + point.mean() * PLANE_SPACING_MM, place_mm))
            flows.append(cut.flow_ml_s[planes].mean(axis=0))
    pulses = np.array(flows) - np.mean(flows, axis=1, keepdims=True)
    return pd.DataFrame(rows, columns=["branch", "inlet", "distance_mm", "place_mm"]), pulses


def _against_common_waveform(pulses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pulse's delay in cycles, what is left of it once delay and scale are undone, and the
    energy of that over the common waveform's, which is NaN for steady flow."""
    delay = np.zeros(len(pulses))
    for _ in range(3):
        common = delayed(pulses, -delay).mean(axis=0)
        delay, scale = align(pulses, common)
    with np.errstate(invalid="ignore", divide="ignore"):
        left = (delayed(pulses, -delay) / scale[:, None] - common) / np.linalg.norm(common)
    return delay, left, np.sum(left**2, axis=1)


def _regions(points_mm: np.ndarray) -> np.ndarray:
    """Number the points by region, halving each region in turn across its longest side."""
    region = np.zeros(len(points_mm), int)
    for split in range(REGION_SPLITS):
        for one in set(region):
            own = points_mm[region == one]
            along = own[:, np.ptp(own, axis=0).argmax()]
            region[region == one] += 2**split * (along > np.median(along))
    return region


def _fit(terms: np.ndarray, values: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """The first term's factor by weighted least squares, and the residuals."""
    root = np.sqrt(weight)
    factors = np.linalg.lstsq(terms * root[:, None], values * root)[0]
    return float(factors[0]), values - terms @ factors
