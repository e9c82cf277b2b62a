"""The shortest scan that keeps the clinical measures within a tolerance of the full scan's."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from accel_study.flow.compare import ALL
from accel_study.statistics.intervals import UPPER_QUANTILE, crossed_error
from accel_study.statistics.tables import subjects_by_seeds
from accel_study.sweep.flows import PULSATILITY
from accel_study.sweep.metrics import CURVE, POINT, named_curves
from accel_study.sweep.samples import FOUR_POINT
from recon.plumbing.errors import InputError

MEASURES = {
    "net_flow_ml_s": "Net flow",
    "peak_velocity_cm_s": "Peak velocity",
    PULSATILITY: "Pulsatility index",
}
REQUIRED_SHARE = 0.95
DEFAULT_TOLERANCE_PERCENT = 5.0
_OF_THE_CHOICE = ["accel", "scan_time", "scan_minutes", "share", "share_low", "share_high"]


@dataclass(frozen=True)
class Requirement:
    """What a shorter scan must keep.

    Attributes:
        tolerance_percent: the largest error that counts as none.
        vessels: names, with or without their side, or groups. Empty for all.
    """

    tolerance_percent: float
    vessels: tuple[str, ...]

    @classmethod
    def of(cls, tolerance: float | None, vessels: str | Iterable[str] | None) -> Self:
        tolerance = DEFAULT_TOLERANCE_PERCENT if tolerance is None else float(tolerance)
        if not 0 < tolerance <= 100:
            raise InputError(f"tolerance must be a percentage, above 0 and to 100, not {tolerance}")
        words = vessels.split(",") if isinstance(vessels, str) else vessels or ()
        return cls(tolerance, tuple(dict.fromkeys(word.strip() for word in words if word.strip())))

    def sets(self, flows: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """The rows of all chosen vessels under `ALL`, then of each choice or else each group."""
        flows = flows[flows["measure"].isin(MEASURES)]
        chosen = {word: _matches(flows, word) for word in self.vessels}
        chosen = chosen or {group: flows["group"] == group for group in flows["group"].unique()}
        parts = {name: flows[rows] for name, rows in chosen.items() if len(chosen) > 1}
        return {ALL: flows[np.any(list(chosen.values()), axis=0)], **parts}


def _matches(flows: pd.DataFrame, word: str) -> pd.Series:
    side = "(?:l|r|left|right)"
    pattern = rf"(?:{side}[ _-]?)?{re.escape(word)}(?:[ _-]?{side})?"
    # A branch through two vessels is named for both, as in LICA+LMCA.
    is_named = flows["vessel"].str.contains(rf"(?:^|\+){pattern}(?:$|\+)", case=False)
    if not (rows := is_named | (flows["group"] == word.lower())).any():
        found = ", ".join(sorted(set(flows["vessel"]) - {""})) or "no names"
        raise InputError(f"vessels: no subject has {word}; they have {found}")
    return rows


def error_table(sets: dict[str, pd.DataFrame], tolerance_percent: float) -> pd.DataFrame:
    """A row per set of vessels, measure, curve and acceleration: `flow_errors.csv`."""
    by = ["measure", *POINT]
    return pd.DataFrame(
        {"vessels": name, **dict(zip(by, key, strict=True)), **_errors(rows, tolerance_percent)}
        for name, flows in sets.items()
        for key, rows in flows.groupby(by, sort=False)
    )


def _errors(rows: pd.DataFrame, tolerance_percent: float) -> dict[str, float]:
    error = rows["error_percent"].to_numpy()
    size = np.where(np.isnan(error), np.inf, np.abs(error))  # what cannot be measured has failed
    within, is_measured = size <= tolerance_percent, np.isfinite(size)
    count = len(set(zip(rows["subject"], rows["branch"], strict=True)))
    low, high = share_interval(rows.assign(within=within), count)
    return {
        "scan_time": rows["scan_time"].mean(),
        "scan_minutes": rows["scan_minutes"].mean(skipna=False),
        "n": count,
        "bias_percent": error[is_measured].mean() if is_measured.any() else np.nan,
        "error_percent": np.quantile(size, REQUIRED_SHARE, method="inverted_cdf"),
        "share": within.mean(),
        "share_low": low,
        "share_high": high,
    }


def share_interval(rows: pd.DataFrame, vessels: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for the share of rows that are `within`.

    Another seed is not another vessel. Vessels that fail together, in one subject or with one
    seed, count as fewer still: as many as would give that standard error if independent.
    """
    share, count = rows["within"].mean(), float(vessels)
    error, _ = crossed_error(subjects_by_seeds(rows, "within"))
    if error > 0:
        count = min(count, share * (1 - share) / error**2)
    kept, lost = share * count, (1 - share) * count
    low = special.betaincinv(kept, lost + 1, 1 - UPPER_QUANTILE) if kept else 0.0
    return low, special.betaincinv(kept + 1, lost, UPPER_QUANTILE) if lost else 1.0


def protocol_table(errors: pd.DataFrame, tolerance_percent: float, reference: str) -> pd.DataFrame:
    """A row per set of vessels, measure and curve. `reference` names the full scan's method."""
    by, rows = ["vessels", "measure", *CURVE], []
    for key, points in errors.groupby(by, sort=False):
        row: dict[str, Any] = dict(zip(by, key, strict=True))
        row |= {"tolerance_percent": tolerance_percent, "n": points["n"].max()}
        if (row["reconstruction"], row["method"], row["model"]) == (reference, FOUR_POINT, ""):
            points = points[points["accel"] > 1]  # the full scan agrees with itself
        points = points.sort_values("accel").reindex(columns=_OF_THE_CHOICE)
        row |= _shortest(points, "share").to_dict()
        for end in ("_low", "_high"):
            row[f"accel{end}"] = _shortest(points, f"share{end}")["accel"]
        rows.append(row)
    return pd.DataFrame(rows)


def _shortest(points: pd.DataFrame, share: str) -> pd.Series:
    """The last point before the first that fails, as a pass beyond a failure is luck; or NaN."""
    passed = points[(points[share] >= REQUIRED_SHARE - 1e-9).cummin()]
    return passed.iloc[-1] if len(passed) else pd.Series(np.nan, points.columns)


def advice(protocol: pd.DataFrame, requirement: Requirement) -> Iterator[str]:
    """The rows of all chosen vessels, in words."""
    pooled = protocol[protocol["vessels"] == ALL]
    which = ", ".join(requirement.vessels) or "all"
    yield (
        f"The shortest scan within {requirement.tolerance_percent:g}% of the full one, "
        f"in {REQUIRED_SHARE:.0%} of {pooled['n'].max()} vessels ({which}):"
    )
    for measure, rows in pooled.groupby("measure", sort=False):
        yield f"  {MEASURES[str(measure)]}"
        yield from (f"    {name}: {_verdict(one.iloc[0])}" for name, one in named_curves(rows))


def _verdict(row: pd.Series) -> str:
    is_open = row["accel_high"] > np.nan_to_num(row["accel"])
    open_to = f"; up to {row['accel_high']:g}× is not ruled out" if is_open else ""
    if np.isnan(row["accel"]):
        return f"no tested acceleration does{open_to}"
    length = f"{row['scan_time']:.0%} of the time"
    length += f", {row['scan_minutes']:.2g} min" if row["scan_minutes"] > 0 else ""
    share = f"{row['share']:.0%} [{row['share_low']:.0%}, {row['share_high']:.0%}] of vessels"
    sure = f"sure up to {row['accel_low']:g}×" if row["accel_low"] > 0 else "too few to be sure"
    return f"{row['accel']:g}× ({length}) in {share}; {sure}{open_to}"
