"""The report's own figures."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch

from accel_study.figures.style import BLUE, VERMILION, journal_style, new_figure
from accel_study.flow import draw_streamlines
from accel_study.sweep.metrics import COMPONENTS
from accel_study.sweep.probes import Arrays
from accel_study.sweep.samples import FOUR_POINT, THREE_POINT

_EDGES_VENC = np.linspace(-1, 1, 161)
_SIGNED = colormaps["RdBu_r"].with_extremes(bad="0.75")


def _show(axes: Axes, image: np.ndarray, arrays: Arrays, **style: Any) -> AxesImage:
    """Draw a (y, x) image with its true proportions."""
    _, height, width = arrays["voxel_size_mm"]
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    return axes.imshow(image, origin="lower", aspect=height / width, **style)


@journal_style()
def image_figure(rows: Mapping[str, Arrays]) -> Figure:
    """Velocity, its difference from the first row's, and the angiogram, from `measures.slices`."""
    figure = new_figure(0.9 + 2.05 * len(rows))
    panels = figure.subplots(len(rows), 3)
    reference = next(iter(rows.values()))
    limits = reference["venc_cm_s"] * np.array([0.5, 0.125])
    for axes, (label, row) in zip(panels, rows.items(), strict=True):
        images = row["velocity"], row["velocity"] - reference["velocity"]
        signed = [
            _show(panel, image, row, cmap=_SIGNED, clim=(-limit, limit))
            for panel, image, limit in zip(axes, images, limits, strict=False)
        ]
        _show(axes[2], row["mip"], row, cmap="gray", clim=(0, 0.9))
        axes[0].set_ylabel(label)
    panels[0, 1].images[0].set_visible(False)  # the reference's difference from itself
    for column, drawn in enumerate(signed):
        figure.colorbar(drawn, ax=panels[-1, column], location="bottom", label="cm/s", shrink=0.85)
    titles = ("Velocity along x", "Difference from 4-point", "Angiogram, MIP")
    for axes, title in zip(panels[0], titles, strict=True):
        axes.set_title(title)
    return figure


def densities(found: Iterable[tuple[str, Arrays]], x: str, y: str) -> np.ndarray:
    """(component, x, y) counts of the sampled velocities of all subjects."""
    counts = np.zeros((3, len(_EDGES_VENC) - 1, len(_EDGES_VENC) - 1))
    for _, arrays in found:
        for total, across, up in zip(counts, arrays[x], arrays[y], strict=True):
            total += np.histogram2d(across.clip(-1, 1), up.clip(-1, 1), _EDGES_VENC)[0]
    return counts


@journal_style()
def component_figure(rows: Mapping[str, np.ndarray]) -> Figure:
    """A row of 3-point against 4-point `densities` for each label, a panel per component."""
    panels = {
        f"{label}: v{component}": plane
        for label, counts in rows.items()
        for component, plane in zip(COMPONENTS, counts, strict=True)
    }
    return scatter_figure(panels, FOUR_POINT, THREE_POINT)


@journal_style()
def scatter_figure(panels: Mapping[str, np.ndarray], x_label: str, y_label: str) -> Figure:
    """Draw (x, y) counts three to a row, each with the line of identity."""
    rows = -(-len(panels) // 3)
    figure = new_figure(0.6 + 1.95 * rows)
    scale = LogNorm(1, max(2, *(counts.max() for counts in panels.values())))
    for index, (title, counts) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, 3, index + 1, title=title)
        drawn = axes.imshow(counts.T, norm=scale, origin="lower", extent=(-1, 1, -1, 1))
        axes.axline((0, 0), slope=1, color=VERMILION, linewidth=0.5)
        axes.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1])
        axes.set_xlabel(f"{x_label} (venc)" if index >= len(panels) - 3 else "")
        axes.set_ylabel("" if index % 3 else f"{y_label} (venc)")
    figure.colorbar(drawn, ax=figure.axes, label="Voxels", format="%g", shrink=0.7 / rows)
    return figure


@journal_style()
def streamline_figure(by_accel: Mapping[float, Arrays]) -> Figure:
    """A row per acceleration, from `measures.streamlines`, on one scale of length and speed."""
    figure = new_figure(0.5 + 2.9 * len(by_accel))
    panels = figure.subplots(len(by_accel), 2, squeeze=False)
    reference = next(iter(by_accel.values()))[FOUR_POINT]
    low, high = np.nanpercentile(reference, [0.5, 99.5], axis=0)
    centre, reach = (low + high) / 2, 0.58 * (high - low)[:2].max()
    for row, (accel, found) in zip(panels, by_accel.items(), strict=True):
        for axes, method in zip(row, (FOUR_POINT, THREE_POINT), strict=True):
            gaps = np.flatnonzero(np.isnan(found[method][:, 0]))
            lines = [line[1:] for line in np.split(found[method], gaps)]
            drawn = draw_streamlines(axes, lines, high[3])
            axes.set_aspect(1, adjustable="box")
            axes.set(xlim=centre[0] + reach * np.r_[-1, 1], ylim=centre[1] + reach * np.r_[-1, 1])
            axes.set_title(f"{method}, {accel:g}×")
    figure.colorbar(drawn, ax=panels, label="Speed (cm/s)", shrink=0.5)
    return figure


@journal_style()
def overlay_figure(rows: Mapping[str, Arrays]) -> Figure:
    """The known and the automatic mask along z, and where they differ, from `measures.overlay`."""
    figure = new_figure(0.7 + 2.2 * len(rows))
    panels = figure.subplots(len(rows), 3, squeeze=False)
    colours = {"both": "0.7", "missed": VERMILION, "extra": BLUE}
    for axes, (label, row) in zip(panels, rows.items(), strict=True):
        layers = (
            {VERMILION: row["both"] + row["missed"]},
            {BLUE: row["both"] + row["extra"]},
            {colour: row[name] for name, colour in colours.items()},
        )
        for panel, counts in zip(axes, layers, strict=True):
            _show(panel, _blend(counts), row)
        axes[0].set_ylabel(label)
    for axes, title in zip(panels[0], ("Known mask", "Automatic mask", "Difference"), strict=True):
        axes.set_title(title)
    keys = [Patch(color=colour, label=name) for name, colour in colours.items()]
    panels[-1, 2].legend(
        handles=keys, ncols=3, loc="upper center", bbox_to_anchor=(0.5, 0), columnspacing=1
    )
    return figure


def _blend(counts: Mapping[str, np.ndarray]) -> np.ndarray:
    """Mix colours on white by their voxel counts, so that thick vessels look solid."""
    total = sum(counts.values(), np.zeros(1))[..., None]
    ink = sum(count[..., None] * (1 - np.array(to_rgb(colour))) for colour, count in counts.items())
    return 1 - ink / np.maximum(total, 1) * (1 - 0.5**total)
