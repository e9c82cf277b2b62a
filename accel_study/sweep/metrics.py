"""Slope, R² and RMSE of sampled velocities."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from accel_study.statistics import regress, rmse
from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.probes import Arrays, Probe
from accel_study.sweep.samples import ENCODES, FOUR_POINT, REFERENCE, THREE_POINT

COMPONENTS = ("x", "y", "z")
METRICS = ("slope", "r2", "rmse_venc", "residual_venc")
CURVE = ("reconstruction", "method", "model", "subsampling")
"""The columns that tell curves apart. Rows that differ in any are never averaged."""
POINT = (*CURVE, "accel")


def labels(probe: Probe, kind: str, subsampling: str) -> dict[str, Any]:
    """The columns of a probe's `THREE_POINT` (its model's) or `FOUR_POINT` values."""
    model = probe.models[0] if kind == THREE_POINT else None
    return {
        "accel": probe.accel,
        "seed": probe.seed,
        "subsampling": subsampling,
        "method": THREE_POINT if model and model.encodes == 3 else FOUR_POINT,
        "model": model.name if model else "",
        "reconstruction": probe.method,
    }


def scan_time(accel: float, models: Sequence[ModelRef], encodes: ArrayLike) -> float:
    """As a share of the full scan, which has so many encodes. A 3-point model needs three."""
    is_three_point = any(model.encodes == 3 for model in models)
    return float(np.divide(3, encodes) if is_three_point else 1) / accel


def score(
    found: Iterable[tuple[str, Probe, Arrays]], subsampling: str, against: str = REFERENCE
) -> pd.DataFrame:
    """The rows of `metrics.csv`, for the subjects' samples that have `against`."""
    table = pd.DataFrame(
        {
            "subject": subject,
            **labels(probe, kind, subsampling),
            **row,
            "scan_time": scan_time(
                probe.accel, probe.models[: kind == THREE_POINT], arrays[ENCODES]
            ),
        }
        for subject, probe, arrays in found
        for kind in (THREE_POINT, FOUR_POINT)
        if kind in arrays and against in arrays
        for row in _fits(arrays, against, kind)
    )
    return table.drop_duplicates(ignore_index=True)  # each model's samples repeat the 4-point ones


def _fits(arrays: Arrays, against: str, kind: str) -> Iterator[dict[str, Any]]:
    for component, x, y in zip(COMPONENTS, arrays[against], arrays[kind], strict=True):
        line = regress(x, y)
        yield {
            "component": component,
            "slope": line.slope,
            "r2": line.r_squared,
            "rmse_venc": rmse(x, y),
            "residual_venc": rmse(line.slope * x + line.intercept, y),
            "samples": len(x),
        }


def named_curves(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each curve's name and rows. A name leaves out what all curves have in common."""
    keys = [column for column in CURVE if column in table]
    models = set(table["model"].dropna()) - {""} if "model" in table else set()
    for _, rows in table.fillna({"model": ""}).groupby(keys, sort=False):
        first = rows.iloc[0]
        words, model = [first["method"]], first.get("model")
        words += [model] if model and (len(models) > 1 or first["method"] == FOUR_POINT) else []
        if set(table["reconstruction"]) != {"gridding"}:
            words.append(first["reconstruction"])
        if "subsampling" in table and set(table["subsampling"]) != {"random"}:
            words.append(f"{first['subsampling']} spokes")
        yield ", ".join(map(str, words)), rows
