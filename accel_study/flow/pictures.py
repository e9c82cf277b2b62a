"""Pictures of one scan's vessels: their names, waveforms and streamlines."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from accel_study.figures.style import BLUE, GREY, PALETTE, journal_style, new_figure
from accel_study.flow.measure import Flow

VIEWS = {"axial": (0, 1, 2), "coronal": (0, 2, 1), "sagittal": (1, 2, 0)}
"""The world axes that run to the right, upwards and along the line of sight."""

MAX_NUMBERS = 24
MAX_LABEL_LENGTH = 12
LABEL_LINES = 20
MAX_WAVEFORMS = 16
_AXIS_LABELS = ("x (mm), to the right", "y (mm), to the front", "z (mm), to the head")


@journal_style()
def branch_figure(flow: Flow) -> Figure:
    """The mask from three sides, with the named vessels labelled, or else the largest branches."""
    tree, figure = flow.tree, new_figure(4.4, 14)
    numbers = list(dict.fromkeys(tree.names.values())) or list(tree.branches)[:MAX_NUMBERS]
    colours = dict(zip(numbers, cycle(PALETTE)))
    for axes, (view, (right, up, _)) in zip(figure.subplots(1, 3), VIEWS.items(), strict=True):
        _draw_shadow(axes, flow, right, up)
        lines = [tree.branches[number].points_mm[:, [right, up]] for number in numbers]
        axes.add_collection(LineCollection(lines, colors=list(colours.values()), linewidths=1.5))
        spots = {number: tree.branches[number].middle_mm[[right, up]] for number in numbers}
        for number, place, side in _label_places(axes, spots):
            leader = {"arrowstyle": "-", "color": colours[number], "lw": 0.6, "shrinkB": 0}
            leader["relpos"] = (float(side == "right"), 0.5)
            text = tree.name_of(number)[:MAX_LABEL_LENGTH] or str(number)
            axes.annotate(text, spots[number], place, ha=side, va="center", arrowprops=leader)
        axes.set(title=view.capitalize(), xlabel=_AXIS_LABELS[right], ylabel=_AXIS_LABELS[up])
    return figure


def _draw_shadow(axes: Axes, flow: Flow, right: int, up: int) -> None:
    """The mask's thickness along the line of sight."""
    points, step = flow.blood.mask.mm[:, [right, up]].T, flow.blood.mask.size_mm
    edges = [np.arange(row.min() - 3.501 * step, row.max() + 4 * step, step) for row in points]
    thickness, (x, y) = np.histogramdd(points.T, edges)
    shade, extent = np.sqrt(thickness.T), (x[0], x[-1], y[0], y[-1])
    axes.imshow(shade, "Greys", vmax=2 * shade.max(), origin="lower", extent=extent)


def _label_places(
    axes: Axes, spots: Mapping[int, np.ndarray]
) -> Iterator[tuple[int, tuple[float, float], str]]:
    """Make room for a column of labels on either side, and give each spot its own line in one."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    size = max(right - left, top - bottom)
    x, y = (left + right) / 2, (bottom + top) / 2
    axes.set(xlim=(x - 0.7 * size, x + 0.7 * size), ylim=(y - 0.55 * size, y + 0.55 * size))
    across = sorted(spots, key=lambda number: spots[number][0])
    halves = across[: len(across) // 2], across[len(across) // 2 :]
    for half, way, side in zip(halves, (-1, 1), ("right", "left"), strict=True):
        lines = y + size * np.linspace(-0.5, 0.5, max(LABEL_LINES, len(half)))
        places = np.column_stack([np.full_like(lines, x + way * 0.51 * size), lines])
        # The shortest leaders in all are ones that do not cross.
        lengths = cdist(np.reshape([spots[number] for number in half], (-1, 2)), places)
        for index, line in zip(*linear_sum_assignment(lengths), strict=True):
            yield half[index], tuple(places[line]), side


@journal_style()
def waveform_figure(flow: Flow) -> Figure:
    """Flow over the cardiac cycle in the named vessels, then in the branches with most flow.

    A scan with one frame gets a bar for each. Bands and whiskers span the planes' quartiles.
    """
    ranked = flow.branches.assign(named=flow.branches["vessel"] != "")
    shown = ranked.sort_values(["named", "net_flow_ml_s"], ascending=False).head(MAX_WAVEFORMS)
    titles = [row.vessel or f"Branch {row.branch}" for row in shown.itertuples()]
    if len(flow.waveforms) == len(flow.branches):
        figure = new_figure(1 + 0.17 * len(shown))
        axes = figure.subplots()
        axes.barh(titles, shown["net_flow_ml_s"], color=BLUE)
        axes.hlines(titles, shown["net_flow_q1_ml_s"], shown["net_flow_q3_ml_s"], "black")
        axes.set(xlabel="Net flow (mL/s)", ylim=(len(shown) - 0.4, -0.6))
        return figure
    columns = min(4, len(shown))
    rows = -(-len(shown) // columns)
    figure = new_figure(0.9 + 1.3 * rows)
    for index, (number, title) in enumerate(zip(shown["branch"], titles, strict=True)):
        axes = figure.add_subplot(rows, columns, index + 1, title=title)
        _draw_waveform(axes, flow, number)
        axes.set_ylabel("" if index % columns else "Flow (mL/s)")
    return figure


def _draw_waveform(axes: Axes, flow: Flow, branch: int) -> None:
    waveform = flow.waveforms[flow.waveforms["branch"] == branch]
    time, label = ("time_s", "Time (s)") if "time_s" in waveform else ("frame", "Frame")
    planes = flow.planes[flow.planes["branch"] == branch].groupby("frame")["flow_ml_s"]
    axes.fill_between(waveform[time], planes.quantile(0.25), planes.quantile(0.75), alpha=0.3, lw=0)
    axes.plot(waveform[time], waveform["flow_ml_s"])
    axes.axhline(0, color=GREY, linewidth=0.4)
    axes.set_xlabel(label)


@journal_style()
def streamline_figure(lines: Sequence[np.ndarray]) -> Figure:
    """The lines of `trace_streamlines` from above and from the front, coloured by speed."""
    figure = new_figure(3.4)
    top = float(np.percentile(np.concatenate(lines)[:, 3], 99.5)) if lines else 1.0
    panels = figure.subplots(1, 2)
    for axes, view in zip(panels, VIEWS, strict=False):
        drawn = draw_streamlines(axes, lines, top, view)
        axes.set_title(view.capitalize())
    figure.colorbar(drawn, ax=panels, label="Speed (cm/s)", shrink=0.8)
    return figure


def draw_streamlines(
    axes: Axes, lines: Sequence[np.ndarray], max_speed_cm_s: float, view: str = "axial"
) -> LineCollection:
    """Draw lines in one of `VIEWS`, near ones over far ones. The result can feed a colour bar."""
    right, up, sight = VIEWS[view]
    # Drawing costs per piece, and four steps are short enough for one colour.
    pieces = [line[start : start + 5] for line in lines for start in range(0, len(line) - 4, 4)]
    stack = np.reshape(pieces, (-1, 5, 4))
    stack = stack[np.argsort(stack[:, 2, sight])]
    drawn = LineCollection(list(stack[..., [right, up]]), linewidths=0.3, rasterized=True)
    drawn.set(array=stack[:, 2, 3], cmap="turbo", clim=(0, max_speed_cm_s))
    axes.add_collection(drawn)
    axes.autoscale_view()
    axes.set(facecolor="black", xticks=[], yticks=[])
    axes.set_aspect(1, adjustable="datalim")
    return drawn
