"""A picture of a result, to check it at a glance."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from recon.plumbing.outputs import atomic
from recon.quality.figures import summarise
from recon.result import Result

SIGNATURE = "radial-flow preview"
PANEL_INCHES = 3.4
PLANES = ("x–y", "x–z", "y–z")


def write_preview(path: Path, result: Result, title: str) -> None:
    """Draw the first frame: magnitude, and for a flow scan the angiogram's MIP and velocities."""
    rows = 1 if result.velocity is None else 3
    figure = Figure(figsize=(3 * PANEL_INCHES, rows * PANEL_INCHES + 0.6))
    margin = 0.8 / figure.get_figheight()
    layout = {"left": 0.01, "right": 0.99, "top": 1 - margin, "bottom": 0.025 * (rows - 0.5)}
    panels = figure.subplots(
        rows, 3, squeeze=False, gridspec_kw=layout | {"wspace": 0.03, "hspace": 0.1}
    )
    figure.suptitle(f"{title}\n{summarise(result.attributes)}", y=1 - margin / 10, fontsize=11)
    magnitude = np.asarray(result.magnitude[0])
    white = np.quantile(magnitude[::2, ::2, ::2], 0.998)
    for axis, panel in enumerate(panels[0]):
        cut = magnitude.take(_central_plane(magnitude, axis), axis)
        _show(panel, result, axis, cut, f"Magnitude, {PLANES[axis]}", (0, white))
    if result.velocity is not None:
        _draw_flow(figure, panels[1:], result, magnitude)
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
    bar = figure.add_axes((0.35, 0.04, 0.3, 0.01))
    figure.colorbar(panels[1, 0].images[0], bar, orientation="horizontal", label="cm/s")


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
