"""Comparing groups of people."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from accel_study.statistics.intervals import t_bounds, t_test

_SIDES = [f"{figure}{side}" for side in ("", "_other") for figure in ("n", "mean", "sd")]
_COLUMNS = ["measure", "group", "other_group", *_SIDES, "test", "difference"]


def compare_groups(table: pd.DataFrame, measures: Sequence[str]) -> pd.DataFrame:
    """A row per measure and pair of groups, from the columns `group`, `person` and `measures`.

    A person's scans in one group are averaged. Two groups that share people are compared in those
    people alone by the paired t-test, and any others by Welch's. The difference is the other
    group's mean less the first's, and `p_holm` allows for all the rows.
    """
    people = table.groupby(["group", "person"], sort=False)[list(measures)].mean()
    groups = {name: people.loc[name] for name in people.index.unique("group")}
    rows = []
    for measure in measures:
        for one, other in combinations(groups, 2):
            is_paired = len(groups[one].index.intersection(groups[other].index)) > 1
            both = pd.concat([groups[one][measure], groups[other][measure]], axis=1)
            both = both.dropna() if is_paired else both
            a, b = (both.iloc[:, side].dropna().to_numpy(float) for side in (0, 1))
            if min(len(a), len(b)) > 1:
                sides = [figure for x in (a, b) for figure in (len(x), x.mean(), x.std(ddof=1))]
                test, change = "paired t" if is_paired else "Welch's t", b.mean() - a.mean()
                error = _paired(a, b) if is_paired else _welch(a, b)
                judged = *t_bounds(change, *error), t_test(change, *error)
                rows.append([measure, one, other, *sides, test, change, *judged])
    found = pd.DataFrame(rows, columns=[*_COLUMNS, "difference_low", "difference_high", "p_value"])
    ranked = found["p_value"].astype(float).sort_values()
    return found.assign(p_holm=(ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1))


def _paired(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The standard error of the difference, and its degrees of freedom."""
    return float(np.std(b - a, ddof=1) / np.sqrt(len(a))), len(a) - 1


def _welch(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    parts = np.array([x.var(ddof=1) / len(x) for x in (a, b)])
    spread = np.sum(parts**2 / (len(a) - 1, len(b) - 1))
    return float(np.sqrt(parts.sum())), float(parts.sum() ** 2 / spread) if spread else 1
