"""The statistics of every group in a tidy table."""

from collections.abc import Sequence
from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from accel_study.statistics.agreement import ICC_FORM, BlandAltman, Icc, bland_altman, icc
from accel_study.statistics.intervals import crossed_error, mean_interval, t_bounds
from accel_study.statistics.regression import MIN_PAIRS, Regression, regress, rmse


def agreement_table(pairs: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Regression, RMSE, Bland–Altman and ICC of the columns `reference` and `estimate`.

    Returns a row per group of `by`. Groups too small to fit a line to are left out.
    """
    rows = []
    for key, group in pairs.groupby(list(by), sort=False):
        x, y = group["reference"], group["estimate"]
        if len(group) >= MIN_PAIRS and x.nunique() > 1:
            line, limits = asdict(regress(x, y)).values(), asdict(bland_altman(x, y)).values()
            rows.append([*key, len(group), *line, rmse(x, y), *limits, *icc(x, y), ICC_FORM])
    line_names, limit_names = ([f.name for f in fields(kind)] for kind in (Regression, BlandAltman))
    columns = [*by, "n", *line_names, "rmse", *limit_names, *Icc._fields, "icc_form"]
    return pd.DataFrame(rows, columns=columns)


def interval_table(table: pd.DataFrame, by: Sequence[str], values: Sequence[str]) -> pd.DataFrame:
    """Means over subjects with 95% intervals, a row per group of `by`.

    Each of `values` gives the columns NAME, NAME_low and NAME_high. A subject's rows in a group
    (its three components, say) are averaged first, because they are not independent. With a
    `seed` column, the intervals cover the choice of seeds too.
    """
    rows = [
        [*key, group["subject"].nunique(), *(x for name in values for x in _interval(group, name))]
        for key, group in table.groupby(list(by), sort=False)
    ]
    names = [name + end for name in values for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=[*by, "subjects", *names])


def subjects_by_seeds(rows: pd.DataFrame, name: str) -> np.ndarray:
    """(subject, seed) means of a column. A subject's own mean stands in for a seed it lacks."""
    cells = rows.groupby(["subject", "seed"], sort=False)[name].mean().unstack().to_numpy(float)
    return np.where(np.isnan(cells), np.nanmean(cells, axis=1, keepdims=True), cells)


def _interval(rows: pd.DataFrame, name: str) -> tuple[float, float, float]:
    if "seed" not in rows or rows["seed"].nunique() == 1:
        return mean_interval(rows.groupby("subject", sort=False)[name].mean())
    cells = subjects_by_seeds(rows, name)
    return cells.mean(), *t_bounds(cells.mean(), *crossed_error(cells))
