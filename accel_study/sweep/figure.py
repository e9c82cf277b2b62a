"""Figure 5: RMSE, slope and R² against acceleration."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from accel_study.figures.style import GREY, PALETTE, add_footnote, journal_style, new_figure
from accel_study.sweep.metrics import named_curves
from accel_study.sweep.samples import FOUR_POINT, INDEPENDENT, REFERENCE, TRUTH

AGAINST = {
    REFERENCE: "unaccelerated 4-point velocities",
    INDEPENDENT: "4-point velocities from the other half of the spokes",
    TRUTH: "the true velocities",
}
LEGEND_COLUMNS = 4
_PANELS = {"rmse_venc": "RMSE (venc)", "slope": "Slope", "r2": "R²"}
_LINES = ("-", "--", ":", "-.")


def styled_curves(table: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yield the keywords to plot each curve with, and its rows."""
    ways = list(table["reconstruction"].unique())
    for number, (name, rows) in enumerate(named_curves(table)):
        first = rows.iloc[0]
        markers = "sDP" if first["method"] == FOUR_POINT else "o^v"
        style = {"label": name, "color": PALETTE[number % len(PALETTE)]}
        style["marker"] = markers[number // len(PALETTE) % len(markers)]
        yield style | {"linestyle": _LINES[ways.index(first["reconstruction"]) % len(_LINES)]}, rows


def label_accelerations(axes: Axes) -> None:
    axes.set_xlabel("Additional acceleration")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}×"))


def add_legend(figure: Figure, axes: Axes) -> None:
    handles, names = axes.get_legend_handles_labels()
    columns = LEGEND_COLUMNS if max(map(len, names), default=0) < 24 else LEGEND_COLUMNS - 1
    figure.legend(handles, names, loc="outside upper center", ncols=columns)


@journal_style()
def acceleration_figure(
    metrics: pd.DataFrame, note: str = "", against: str = AGAINST[REFERENCE]
) -> Figure:
    """Draw a table like `metrics.csv`: the mean and spread over subjects, components averaged."""
    curves = list(styled_curves(metrics))
    figure = new_figure(2.75 + 0.15 * ((len(curves) - 1) // LEGEND_COLUMNS))
    each = [column for column in ("subject", "seed") if column in metrics]
    for axes, letter, (metric, label) in zip(
        figure.subplots(1, 3), "ABC", _PANELS.items(), strict=True
    ):
        for number, (style, rows) in enumerate(curves):
            values = rows.pivot_table(metric, index="accel", columns=each)
            _draw_curve(axes, values, style, 0.2 * number / max(len(curves) - 1, 1) - 0.1)
        if metric == "rmse_venc":
            axes.set_ylim(bottom=0)
        else:
            axes.axhline(1, color=GREY, linewidth=0.5, linestyle=":", zorder=0)
        axes.set_ylabel(label)
        axes.set_title(letter, loc="left", fontweight="bold", fontsize=10)
        label_accelerations(axes)
    add_legend(figure, axes)
    counts = {column: metrics[column].nunique() for column in each}
    many = " × ".join(f"{count} {name}s" for name, count in counts.items() if count > 1)
    spread = f"Mean ± SD of {many} (dots)" if many else "One subject"
    add_footnote(figure, f"{spread}, in the vessel mask, against {against}.\n{note}".strip())
    return figure


def _draw_curve(axes: Axes, values: pd.DataFrame, style: dict[str, Any], aside: float) -> None:
    """`values` has a row per acceleration and a column per subject and seed."""
    colour, accels = style["color"], values.index.to_numpy()
    mean, sd = values.mean(axis=1), values.std(axis=1)
    axes.fill_between(accels, mean - sd, mean + sd, color=colour, alpha=0.15, linewidth=0)
    axes.plot(accels + aside, values, ".", color=colour, alpha=0.5, markersize=2.5, mew=0)
    axes.plot(accels, mean, **style)
