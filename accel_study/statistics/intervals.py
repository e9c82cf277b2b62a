"""Student's t intervals, and the checks that every statistic makes of its samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from recon.plumbing.errors import InputError

UPPER_QUANTILE = 0.975


class Interval(NamedTuple):
    """A mean and its 95% confidence interval."""

    mean: float
    low: float
    high: float


def mean_interval(values: ArrayLike) -> Interval:
    """The mean of independent values, such as one per subject. One value has NaN for bounds."""
    (sample,) = paired_samples(values, at_least=1)
    mean = float(sample.mean())
    if sample.size == 1:
        return Interval(mean, np.nan, np.nan)
    return Interval(mean, *t_bounds(mean, sample.std(ddof=1) / sample.size**0.5, sample.size - 1))


def crossed_error(values: np.ndarray) -> tuple[float, float]:
    """The standard error of the mean of (subject, seed) values, and its degrees of freedom.

    Both are random effects: a seed keeps the same spokes of every subject, so its luck need not
    average out over them. The freedom is Satterthwaite's. One value gives NaN.
    """
    subjects, seeds = values.shape
    if min(subjects, seeds) == 1:
        count = values.size
        return (values.std(ddof=1) / count**0.5, count - 1) if count > 1 else (np.nan, np.nan)
    by_subject, by_seed = values.mean(axis=1), values.mean(axis=0)
    rest = values - by_subject[:, None] - by_seed + values.mean()
    chance = np.sum(rest**2) / ((subjects - 1) * (seeds - 1) * values.size)
    parts = by_subject.var(ddof=1) / subjects, max(by_seed.var(ddof=1) / seeds - chance, 0)
    weight = parts[0] ** 2 / (subjects - 1) + parts[1] ** 2 / (seeds - 1)
    return sum(parts) ** 0.5, sum(parts) ** 2 / weight if weight else subjects - 1


def t_bounds(value: float, standard_error: float, freedom: float) -> tuple[float, float]:
    """The 95% interval of an estimate whose error has `freedom` degrees of freedom."""
    reach = special.stdtrit(freedom, UPPER_QUANTILE) * standard_error
    return float(value - reach), float(value + reach)


def t_test(difference: float, standard_error: float, freedom: float) -> float:
    """The two-sided p-value of `difference` being zero."""
    if standard_error == 0:
        return float(difference == 0)
    return float(2 * special.stdtr(freedom, -abs(difference) / standard_error))


def paired_samples(*samples: ArrayLike, at_least: int) -> list[np.ndarray]:
    """Flatten samples of one shape to float64, refusing too few values and non-finite ones."""
    arrays = [np.asarray(sample, np.float64) for sample in samples]
    shapes = [array.shape for array in arrays]
    if len(set(shapes)) > 1:
        raise InputError(f"paired measurements must have one shape, not {shapes}")
    if arrays[0].size < at_least:
        raise InputError(f"this statistic needs {at_least} or more values, not {arrays[0].size}")
    if not all(np.isfinite(array).all() for array in arrays):
        raise InputError("the measurements hold NaN or infinite values")
    return [array.ravel() for array in arrays]
