"""Figure 5's companion: every curve against scan time, with the denoised 4-point one among them.

Figure 5 sets a network that denoises against plain gridding, and three encodes against four.
"""

from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from accel_study.figures.style import GREY, add_footnote, journal_style, new_figure
from accel_study.statistics import interval_table
from accel_study.sweep.figure import AGAINST, add_legend, styled_curves
from accel_study.sweep.metrics import METRICS, POINT
from accel_study.sweep.samples import TRUTH


def equal_time_table(scores: Callable[[str], pd.DataFrame], judge: str) -> pd.DataFrame:
    """Each curve's means and `scan_time`. `scores` gives rows of `metrics.csv` against a judge.

    The truth judges if every subject has one, since a shared reference flatters gridding.
    """
    rows, true = scores(judge), scores(TRUTH)
    if len(true) and set(true["subject"]) == set(rows["subject"]):
        rows, judge = true, TRUTH
    rows = rows.assign(scan_time=rows.groupby(list(POINT))["scan_time"].transform("mean"))
    return interval_table(rows, [*POINT, "scan_time"], METRICS).assign(against=judge)


@journal_style()
def equal_time_figure(table: pd.DataFrame, note: str) -> Figure:
    """Draw an `equal_time_table`."""
    figure = new_figure(2.9)
    panels = dict(zip(("rmse_venc", "slope"), figure.subplots(1, 2), strict=True))
    for (metric, axes), label in zip(panels.items(), ("RMSE (venc)", "Slope"), strict=True):
        for style, rows in styled_curves(table.sort_values("accel", kind="stable")):
            band = rows["scan_time"], rows[f"{metric}_low"], rows[f"{metric}_high"]
            axes.fill_between(*band, color=style["color"], alpha=0.15, linewidth=0)
            axes.plot(rows["scan_time"], rows[metric], **style)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set(xlabel="Scan time (full 4-point scan = 1)", ylabel=label)
    panels["rmse_venc"].set_ylim(bottom=0)
    panels["slope"].axhline(1, color=GREY, linewidth=0.5, linestyle=":", zorder=0)
    add_legend(figure, panels["slope"])
    against = AGAINST[table["against"].iloc[0]]
    what = f"Means with 95% intervals, in the vessel mask, against {against}."
    add_footnote(figure, f"{what}\n{note}".strip())
    return figure
