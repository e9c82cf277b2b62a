"""A picture of a result, to check it at a glance."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from recon.plumbing.outputs import atomic
from recon.quality.figures import summarise
from recon.result import Result
from recon.sparse_frames import take_voxels

SIGNATURE = "radial-flow preview"
PANEL_INCHES = 3.4
WAVEFORM_INCHES = 2.4
WAVEFORM_VOXELS = 2000
"""At most so many of the strongest voxels make the waveform."""

PLANES = ("x–y", "x–z", "y–z")


def write_preview(path: Path, result: Result, title: str) -> None:
    """Draw the time average's magnitude, angiogram and velocities, and a cine's waveform."""
    average, has_waveform = result.time_average, result.frame_count > 1
    rows = 1 if result.velocity is None else 3
    heights = [PANEL_INCHES] * rows + [WAVEFORM_INCHES] * has_waveform
    figure = Figure(figsize=(3 * PANEL_INCHES, sum(heights) + 1))
    inch = 1 / figure.get_figheight()
    layout = {"left": 0.01, "right": 0.99, "top": 1 - 0.8 * inch, "bottom": 0.7 * inch}
    grid = figure.add_gridspec(
        len(heights), 3, height_ratios=heights, wspace=0.03, hspace=0.12, **layout
    )
    panels = np.array([[figure.add_subplot(grid[row, n]) for n in range(3)] for row in range(rows)])
    figure.suptitle(f"{title}\n{summarise(result.attributes)}", y=1 - 0.08 * inch, fontsize=11)
    magnitude = np.asarray(average.magnitude[0])
    white = np.quantile(magnitude[::2, ::2, ::2], 0.998)
    for axis, panel in enumerate(panels[0]):
        cut = magnitude.take(_central_plane(magnitude, axis), axis)
        _show(panel, result, axis, cut, f"Magnitude, {PLANES[axis]}", (0, white))
    if result.velocity is not None:
        _draw_flow(figure, panels[1:], average, magnitude)
    if has_waveform:
        place = grid[-1, :].subgridspec(2, 3, width_ratios=[1, 14, 0.3], height_ratios=[1, 3])
        _draw_waveform(figure.add_subplot(place[1, 1]), result)
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=110, metadata={"Software": SIGNATURE})


def is_preview(path: Path) -> bool:
    """Tell whether `write_preview` made this file, so that nothing is lost by replacing it."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == SIGNATURE
    except OSError:
        return False


def _draw_flow(figure: Figure, panels: np.ndarray, result: Result, magnitude: np.ndarray) -> None:
    volumes, venc = result.volumes, result.venc_cm_s or 1
    angiogram = np.asarray(volumes["angiogram"][0])
    projections = [angiogram.max(axis) for axis in range(3)]
    white = np.quantile(projections[0], 0.999)
    for axis, panel in enumerate(panels[0]):
        _show(panel, result, axis, projections[axis], f"Angiogram MIP, {PLANES[axis]}", (0, white))
    busiest = int(np.count_nonzero(angiogram > white / 2, axis=(1, 2)).argmax())
    # Air has random phase, so velocities fade out with the signal.
    opacity = np.clip(magnitude[busiest] / (np.quantile(magnitude[busiest], 0.8) or 1), 0, 1) ** 2
    for name, panel, velocity in zip(
        "xyz", panels[1], volumes["velocity"][0, :, busiest], strict=True
    ):
        _show(panel, result, 0, velocity, f"$v_{name}$, x–y", (-venc, venc), "RdBu_r", opacity)
    bar = panels[1, 1].inset_axes((0, -0.05, 1, 0.03))
    figure.colorbar(panels[1, 0].images[0], bar, orientation="horizontal", label="cm/s")


def _draw_waveform(panel: Axes, result: Result) -> None:
    """Draw the mean over the voxels with the strongest flow, or else the brightest."""
    average = result.time_average
    if average.angiogram is None and average.three_point_input is not None:
        first, *others = np.asarray(average.three_point_input[0])
        strength = np.asarray(sum(np.abs(image - first) for image in others))
    else:
        name = "magnitude" if average.angiogram is None else "angiogram"
        strength = np.asarray(average.volumes[name][0])
    count = min(WAVEFORM_VOXELS, 1 + strength.size // 2000)
    bright = np.flatnonzero(strength >= np.quantile(strength[::4, ::4, ::4], 0.99))
    voxels = bright[np.argsort(strength.flat[bright])[-count:]]
    if result.velocity is not None:
        mean = take_voxels(average.velocity, voxels)
        along = mean / (np.linalg.norm(mean, axis=1, keepdims=True) + 1e-9)
        values = (take_voxels(result.velocity, voxels) * along).sum(axis=1)
        label = "Speed in the strongest\nvessels, cm/s"
    elif result.three_point_input is not None:
        images = take_voxels(result.three_point_input, voxels)
        values = np.abs(images - np.roll(images, 1, axis=1)).mean(axis=1)
        label = "Difference between\nthe encodes in vessels"
    else:
        values, label = take_voxels(result.magnitude, voxels), "Brightest signal"
    cycle_s = result.attributes.get("cardiac_cycle_s")
    times = (np.arange(result.frame_count) + 0.5) / result.frame_count * (cycle_s or 1)
    panel.plot(times, values.mean(axis=1), "o-", color="firebrick", markersize=3)
    rate = f"Seconds since the trigger, at {60 / cycle_s:.0f} beats a minute" if cycle_s else ""
    panel.set(xlim=(0, cycle_s or 1), xlabel=rate or "Share of the cycle", ylabel=label)
    panel.set_ylim(bottom=min(0, panel.get_ylim()[0]))
    panel.spines[["top", "right"]].set_visible(False)


def _central_plane(magnitude: np.ndarray, axis: int) -> int:
    """The plane that holds the most signal, within the middle half of the volume."""
    size = magnitude.shape[axis]
    coarse = np.moveaxis(magnitude, axis, 0)[size // 4 : size - size // 4, ::4, ::4]
    return size // 4 + int(coarse.sum(axis=(1, 2)).argmax())


def _show(
    panel: Axes,
    result: Result,
    axis: int,
    image: np.ndarray,
    title: str,
    limits: tuple[float, float],
    colours: str = "gray",
    opacity: np.ndarray | None = None,
) -> None:
    height, width = np.delete(result.geometry.voxel_size_mm, axis)
    panel.imshow(image, colours, aspect=height / width, origin="lower", alpha=opacity, clim=limits)
    panel.set_title(title, fontsize=10, pad=3)
    panel.set_axis_off()
