"""Bland–Altman limits of agreement and the intraclass correlation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from accel_study.statistics.intervals import UPPER_QUANTILE, mean_interval, paired_samples
from recon.plumbing.errors import InputError

ICC_FORM = "ICC(2,1)"
"""Two-way random effects, absolute agreement, single measurement: a bias lowers it."""

LIMIT_SDS = 1.96


@dataclass(frozen=True)
class BlandAltman:
    """The differences `estimate − reference`, in the unit of the measurements.

    Attributes:
        bias: their mean, with its 95% interval from `bias_low` to `bias_high`.
        sd: their standard deviation.
        limit_low: bias − 1.96 sd.
        limit_high: bias + 1.96 sd.
        limits_percent: the limit farther from zero, in percent of the mean absolute reference.
    """

    bias: float
    bias_low: float
    bias_high: float
    sd: float
    limit_low: float
    limit_high: float
    limits_percent: float


class Icc(NamedTuple):
    """An intraclass correlation of the form `ICC_FORM`, and its 95% interval."""

    icc: float
    icc_low: float
    icc_high: float


def bland_altman(reference: ArrayLike, estimate: ArrayLike) -> BlandAltman:
    """Bias and limits of agreement (Bland and Altman, Lancet 1986; 327: 307)."""
    x, y = paired_samples(reference, estimate, at_least=2)
    if not x.any():
        raise InputError("limits of agreement need a reference that is not all zero")
    bias, sd = mean_interval(y - x), float(np.std(y - x, ddof=1))
    low, high = bias.mean - LIMIT_SDS * sd, bias.mean + LIMIT_SDS * sd
    percent = float(100 * max(abs(low), abs(high)) / np.abs(x).mean())
    return BlandAltman(bias.mean, bias.low, bias.high, sd, low, high, percent)


def icc(*methods: ArrayLike) -> Icc:
    """ICC(2,1) of two or more methods, each with one value per target.

    Shrout and Fleiss, doi:10.1037/0033-2909.86.2.420.
    """
    if len(methods) < 2:
        raise InputError("an ICC needs two or more methods")
    ratings = np.stack(paired_samples(*methods, at_least=2), axis=1)
    if not np.ptp(ratings.mean(axis=1)):
        raise InputError("an ICC needs targets that differ")
    n, k = ratings.shape
    targets, raters, error = _mean_squares(ratings)
    rest = k * raters + (k * n - k - n) * error

    def correlation(f_ratio: float) -> float:
        return float(n * (targets - f_ratio * error) / (f_ratio * rest + n * targets))

    value = correlation(1)
    if value > 1 - 1e-12:
        return Icc(1.0, 1.0, 1.0)
    # Satterthwaite's degrees of freedom for the mix of rater and error mean squares.
    a, b = k * value * raters, (n * (1 + (k - 1) * value) - k * value) * error
    freedom = (a + b) ** 2 / (a**2 / (k - 1) + b**2 / ((n - 1) * (k - 1)))
    quantiles = special.fdtri(n - 1, freedom, [UPPER_QUANTILE, 1 - UPPER_QUANTILE])
    return Icc(value, *map(correlation, quantiles))


def _mean_squares(ratings: np.ndarray) -> tuple[float, float, float]:
    """Two-way analysis of variance of (target, rater): between targets, between raters, error."""
    n, k = ratings.shape
    targets, raters = ratings.mean(axis=1, keepdims=True), ratings.mean(axis=0)
    error = np.sum((ratings - targets - raters + ratings.mean()) ** 2) / ((n - 1) * (k - 1))
    return k * targets.var(ddof=1), n * raters.var(ddof=1), error
