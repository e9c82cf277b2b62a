"""A picture of a result, to check it at a glance.

Pillow draws it, since Matplotlib takes longer to load and draw than a small scan to reconstruct.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from recon.plumbing.outputs import atomic
from recon.plumbing.threads import in_threads
from recon.quality.figures import summarise
from recon.result import Result
from recon.sparse_frames import take_voxels

SIGNATURE = "radial-flow preview"
PANEL, GAP, LINE, WAVEFORM = 352, 16, 24, 240
"""Sizes in pixels."""

WIDTH, TOP, ROW = 3 * PANEL + 4 * GAP, 2 * LINE + GAP, PANEL + LINE + GAP // 2
WAVEFORM_VOXELS = 2000
"""At most so many of the strongest voxels make the waveform."""

PLANES = ("x–y", "x–z", "y–z")

WHITE, STILL, SHADES = 192, 224, 31
"""The palette has greys up to `WHITE`, and then `SHADES` to each side of no velocity."""

_BLUE_TO_RED = [(5, 48, 97), (67, 147, 195), (240, 240, 240), (214, 96, 77), (103, 0, 31)]


def write_preview(path: Path, result: Result, title: str) -> None:
    """Draw the time average's magnitude, angiogram and velocities, and a cine's waveform."""
    average, has_waveform = result.time_average, result.frame_count > 1
    height = TOP + (ROW if result.velocity is None else 3 * ROW + 2 * LINE)
    page = Image.new("L", (WIDTH, height + WAVEFORM * has_waveform), WHITE)
    for number, text in enumerate((title, summarise(result.attributes))):
        _write(page, WIDTH // 2, GAP // 2 + number * LINE, text)
    magnitude = np.asarray(average.magnitude[0])
    step = max(magnitude.shape) // 80 + 1
    white = np.quantile(magnitude[::step, ::step, ::step], 0.998)
    for axis in range(3):
        cut = magnitude.take(_central_plane(magnitude, axis), axis)
        _show(page, (0, axis), result, axis, _greys(cut, white), f"Magnitude, {PLANES[axis]}")
    if result.velocity is not None:
        _draw_flow(page, average, magnitude)
    if has_waveform:
        page.paste(_waveform(result), (0, height))
    _save(page, path)


def is_preview(path: Path) -> bool:
    """Tell whether `write_preview` made this file, so that nothing is lost by replacing it."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == SIGNATURE
    except OSError:
        return False


def _save(page: Image.Image, path: Path) -> None:
    greys = np.linspace((0, 0, 0), (255, 255, 255), WHITE + 1)
    places = np.linspace(0, len(_BLUE_TO_RED) - 1, 2 * SHADES + 1)
    colours = [np.interp(places, range(len(part)), part) for part in np.transpose(_BLUE_TO_RED)]
    page.putpalette(np.rint([*greys, *np.transpose(colours)]).astype(np.uint8).tobytes())
    notes = PngInfo()
    notes.add_text("Software", SIGNATURE)
    with atomic(path) as partial:
        page.save(partial, "PNG", pnginfo=notes, compress_level=1)


def _draw_flow(page: Image.Image, result: Result, magnitude: np.ndarray) -> None:
    volumes, venc = result.volumes, result.venc_cm_s or 1
    angiogram = np.asarray(volumes["angiogram"][0])
    projections = in_threads(angiogram.max, range(3))
    white = np.quantile(projections[0], 0.999)
    for axis, image in enumerate(projections):
        _show(page, (1, axis), result, axis, _greys(image, white), f"Angiogram MIP, {PLANES[axis]}")
    busiest = int(np.argmax([np.count_nonzero(plane > white / 2) for plane in angiogram]))
    # Air has random phase, so velocities fade out with the signal.
    opacity = np.clip(magnitude[busiest] / (np.quantile(magnitude[busiest], 0.8) or 1), 0, 1) ** 2
    for column, velocity in enumerate(volumes["velocity"][0, :, busiest]):
        shades = np.where(opacity < 0.1, WHITE, _colours(opacity * velocity / venc))
        _show(page, (2, column), result, 0, shades, f"v{'xyz'[column]}, x–y")
    left, top = PANEL + 2 * GAP, TOP + 3 * ROW
    page.paste(Image.fromarray(_colours(np.linspace(-1, 1, PANEL) * np.ones((12, 1)))), (left, top))
    for place, text in enumerate((f"−{venc:g}", "0 cm/s", f"{venc:g}")):
        _write(page, left + place * PANEL // 2, top + GAP, text)


def _waveform(result: Result) -> Image.Image:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    canvas = FigureCanvasAgg(Figure(figsize=(WIDTH / 100, WAVEFORM / 100), dpi=100))
    _draw_waveform(canvas.figure.add_axes((0.08, 0.22, 0.89, 0.74)), result)
    canvas.draw()
    return Image.fromarray(_greys(np.asarray(canvas.buffer_rgba())[..., 1], 255))


def _draw_waveform(panel: Any, result: Result) -> None:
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
    panel.plot(times, values.mean(axis=1), "o-", color="black", markersize=3)
    rate = f"Seconds since the trigger, at {60 / cycle_s:.0f} beats a minute" if cycle_s else ""
    panel.set(xlim=(0, cycle_s or 1), xlabel=rate or "Share of the cycle", ylabel=label)
    panel.set_ylim(bottom=min(0, panel.get_ylim()[0]))
    panel.spines[["top", "right"]].set_visible(False)


def _central_plane(magnitude: np.ndarray, axis: int) -> int:
    """The plane that holds the most signal, within the middle half of the volume."""
    size = magnitude.shape[axis]
    coarse = np.moveaxis(magnitude, axis, 0)[size // 4 : size - size // 4, ::4, ::4]
    return size // 4 + int(coarse.sum(axis=(1, 2)).argmax())


def _greys(image: np.ndarray, white: float) -> np.ndarray:
    return np.rint(WHITE * np.clip(np.nan_to_num(image / (white or 1)), 0, 1)).astype(np.uint8)


def _colours(share_of_venc: np.ndarray) -> np.ndarray:
    return np.rint(STILL + SHADES * np.clip(np.nan_to_num(share_of_venc), -1, 1)).astype(np.uint8)


def _show(
    page: Image.Image,
    place: tuple[int, int],
    result: Result,
    axis: int,
    shades: np.ndarray,
    title: str,
) -> None:
    """Draw a plane across `axis` in its true proportions, in the panel at (row, column)."""
    lengths = np.delete(result.geometry.fov_mm, axis)
    height, width = np.ceil(lengths / lengths.max() * PANEL).astype(int).tolist()
    # Shrinking by whole pixels would break thin vessels, but only greys can be averaged.
    is_smooth = shades.max() <= WHITE and max(shades.shape) > PANEL
    resampling = Image.Resampling.BOX if is_smooth else Image.Resampling.NEAREST
    image = Image.fromarray(shades[::-1]).resize((width, height), resampling)
    left, top = GAP + place[1] * (PANEL + GAP), TOP + place[0] * ROW
    page.paste(image, (left + (PANEL - width) // 2, top + LINE + (PANEL - height) // 2))
    _write(page, left + PANEL // 2, top + 2, title)


def _write(page: Image.Image, centre: int, top: int, text: str) -> None:
    ImageDraw.Draw(page).text((centre, top), text, fill=0, font=_font(), anchor="ma")


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's, which unlike Pillow's own has the signs that titles use."""
    spec = find_spec("matplotlib")
    assert spec
    assert spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 15)
