"""Slope, R² and RMSE of sampled velocities."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from accel_study.jobs.products import Product
from accel_study.statistics import regress, rmse
from accel_study.sweep.probes import Arrays, Probe, read_arrays
from accel_study.sweep.samples import FOUR_POINT, REFERENCE, THREE_POINT, samples

COMPONENTS = ("x", "y", "z")
METRICS = ("slope", "r2", "rmse_venc")
CURVE = ("reconstruction", "method", "accel")
"""The columns that tell apart the points of Figure 5."""


def score(found: Arrays, probe: Probe, against: str = REFERENCE) -> Iterator[dict[str, Any]]:
    """Yield a row per method and component of what `samples` found, if it has `against`."""
    for method in (THREE_POINT, FOUR_POINT):
        if method not in found or against not in found:
            continue
        for component, x, y in zip(COMPONENTS, found[against], found[method], strict=True):
            line = regress(x, y)
            yield {
                "accel": probe.accel,
                "method": method,
                "reconstruction": probe.method,
                "component": component,
                "slope": line.slope,
                "r2": line.r_squared,
                "rmse_venc": rmse(x, y),
                "samples": len(x),
                "model": probe.models[0].name if method == THREE_POINT else "",
            }


def score_cohort(
    finished: Mapping[str, Mapping[Probe, Product]], against: str = REFERENCE
) -> pd.DataFrame:
    """Score every stored set of samples, holding one at a time."""
    return pd.DataFrame(
        {"subject": subject, **row}
        for subject, products in finished.items()
        for probe, product in products.items()
        if probe.measure is samples
        for row in score(read_arrays(product), probe, against)
    )
