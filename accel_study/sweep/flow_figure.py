"""The error of the clinical measures, against acceleration and against scan time."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from accel_study.figures.style import GREY, add_footnote, journal_style, new_figure
from accel_study.flow.compare import ALL
from accel_study.sweep.figure import add_legend, label_accelerations, styled_curves
from accel_study.sweep.protocol import MEASURES, REQUIRED_SHARE, Requirement

MAX_SETS = 4


@journal_style()
def flow_figure(errors: pd.DataFrame, requirement: Requirement, note: str) -> Figure:
    """Draw `error_table`: a row per measure, with all vessels by R and each set by scan time."""
    has_clock = errors["scan_minutes"].notna().all()
    time = "scan_minutes" if has_clock else "scan_time"
    sets = [name for name in errors["vessels"].unique() if name != ALL][:MAX_SETS] or [ALL]
    columns, measures = (
        [(ALL, "accel"), *((name, time) for name in sets)],
        errors["measure"].unique(),
    )
    figure = new_figure(1.0 + 1.7 * len(measures))
    panels = figure.subplots(len(measures), len(columns), squeeze=False, sharex="col", sharey="row")
    curves = list(styled_curves(errors.replace({"error_percent": {np.inf: np.nan}})))
    for row, measure in zip(panels, measures, strict=True):
        for axes, (name, x) in zip(row, columns, strict=True):
            for style, rows in curves:
                shown = rows[(rows["vessels"] == name) & (rows["measure"] == measure)]
                axes.plot(shown[x], shown["error_percent"], **style)
            axes.axhline(requirement.tolerance_percent, color=GREY, linewidth=0.6, linestyle=":")
        row[0].set_ylim(bottom=0)
        row[0].set_ylabel(f"{MEASURES[measure]}, error (%)")
    for top, bottom, (name, _) in zip(panels[0], panels[-1], columns, strict=True):
        top.set_title(name if name != ALL else ", ".join(requirement.vessels) or "all vessels")
        bottom.set_xlabel("Scan time (min)" if has_clock else "Scan time (full = 1)")
        bottom.locator_params("x", nbins=12 // len(columns))
    label_accelerations(panels[-1, 0])
    add_legend(figure, panels[0, 0])
    what = f"The error that {REQUIRED_SHARE:.0%} of vessels stay within, against the full scan"
    add_footnote(figure, f"{what}; the dotted line is the tolerance.\n{note}".strip())
    return figure
