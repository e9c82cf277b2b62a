"""The least-squares line through paired measurements, and their RMS difference."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from accel_study.statistics.intervals import paired_samples, t_bounds, t_test
from recon.plumbing.errors import InputError

MIN_PAIRS = 3


@dataclass(frozen=True)
class Regression:
    """The line `estimate = slope · reference + intercept`, with 95% intervals (`_low`, `_high`).

    Attributes:
        p_value: two-sided, of a slope of 0, which is the significance of the correlation.
        p_unit_slope: two-sided, of a slope of 1, which is that of a proportional bias.
    """

    slope: float
    slope_low: float
    slope_high: float
    intercept: float
    intercept_low: float
    intercept_high: float
    r_squared: float
    p_value: float
    p_unit_slope: float


def regress(reference: ArrayLike, estimate: ArrayLike) -> Regression:
    """Fit `estimate` to `reference`, arrays of one shape, by ordinary least squares."""
    x, y = paired_samples(reference, estimate, at_least=MIN_PAIRS)
    if np.ptp(x) == 0:
        raise InputError("a slope needs reference values that differ")
    dx, dy = x - x.mean(), y - y.mean()
    slope = float(dx @ dy / (dx @ dx))
    intercept = float(y.mean() - slope * x.mean())
    residual, freedom = np.sum((dy - slope * dx) ** 2), x.size - 2
    slope_error = np.sqrt(residual / freedom / (dx @ dx))
    return Regression(
        slope,
        *t_bounds(slope, slope_error, freedom),
        intercept,
        *t_bounds(intercept, slope_error * np.sqrt(np.mean(x**2)), freedom),
        r_squared=float(1 - residual / (dy @ dy)) if np.ptp(y) else 0.0,
        p_value=t_test(slope, slope_error, freedom),
        p_unit_slope=t_test(slope - 1, slope_error, freedom),
    )


def rmse(reference: ArrayLike, estimate: ArrayLike) -> float:
    """The root mean square of `estimate − reference`, not of the residual about a fitted line."""
    x, y = paired_samples(reference, estimate, at_least=1)
    return float(np.sqrt(np.mean((y - x) ** 2)))
