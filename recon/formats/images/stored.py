"""From images as a file stores them to a `Result`. This is the same for every format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.formats.images.parameters import WHERE, ImageOverrides, component_axes
from recon.formats.images.volumes import LazyVolume, Reader, mean_of
from recon.formats.limits import MAX_MATRIX
from recon.geometry import Geometry
from recon.plumbing.errors import InputError, naming, reading_file
from recon.quality.imported import Review, review
from recon.result import Result
from recon.settings import MAX_FRAMES
from recon.velocity.angiogram import angiogram

PLAUSIBLE_PEAK = 0.15, 8.0
"""In venc. Noise in air reaches 1, and unwrapped blood a few. Anything else is in another unit."""

MAX_MEDIAN = 0.4
"""In venc. Most voxels are static tissue or air, so the median lies near zero."""

PLAUSIBLE_CYCLE_S = 0.06, 3.0

_LARGEST = np.float32(1e15)


@dataclass(frozen=True, eq=False)
class StoredImages:
    """What a reader finds.

    Attributes:
        geometry: the grid.
        frame_count: of the velocities.
        magnitude: reads it.
        phases: read the three components, in the file's own unit.
        ranges: (2,) or (3, 2), the values that stand for −venc and +venc.
        venc_cm_s: one, or one for each component.
        components: where each points, as in `ImageOverrides`; None if the file does not say.
        is_corrected: the file says that the background was removed.
        own_axes: for our own exports, which are taken as they are: (3, 3), from the components to
            the image's x, y and z.
        attributes: for the result.
    """

    geometry: Geometry
    frame_count: int
    magnitude: Reader
    phases: Sequence[Reader]
    ranges: ArrayLike
    venc_cm_s: ArrayLike
    components: tuple[str, str, str] | None = ("X", "Y", "Z")
    is_corrected: bool = False
    own_axes: np.ndarray | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)


def check_extent(shape: Sequence[int], frame_count: int) -> None:
    """Refuse anything but a volume of a size that can be held."""
    if len(shape) != 3 or not 2 <= min(shape) <= max(shape) <= MAX_MATRIX:
        size = " × ".join(map(str, shape))
        raise InputError(f"has {size} voxels; a volume of 2 to {MAX_MATRIX} a side is needed")
    if not 1 <= frame_count <= MAX_FRAMES:
        raise InputError(f"has {frame_count} frames; from 1 to {MAX_FRAMES} are supported")


def cycle_attributes(cycle_s: float) -> dict[str, float]:
    """Record a cardiac cycle, unless it is a header's stand-in for none."""
    low, high = PLAUSIBLE_CYCLE_S
    return {"cardiac_cycle_s": float(cycle_s)} if low <= cycle_s <= high else {}


def as_result(stored: StoredImages, given: ImageOverrides, name: str) -> Result:
    """Bring velocities to cm/s along the image's axes, and correct those of other software."""
    attributes = dict(stored.attributes)
    if given.heart_rate_bpm:
        attributes["cardiac_cycle_s"] = 60 / given.heart_rate_bpm
    vencs = np.broadcast_to(np.asarray(stored.venc_cm_s, float), 3)
    magnitude = partial(_checked, name, stored.magnitude)
    lazy = partial(_lazy_result, stored.geometry, float(vencs.min()))
    if stored.own_axes is not None:
        velocity = _turned(_in_cm_s(stored, stored.ranges, name), stored.own_axes)
    else:
        components = _in_cm_s(stored, given.phase_range or stored.ranges, name)
        directions = given.components or stored.components or ("L", "P", "S")
        measured = _turned(components, axes := component_axes(directions, stored.geometry))
        with naming(name):
            for component, venc in zip(components, vencs, strict=True):
                if given.phase_range is None:
                    _check_unit(component, stored.frame_count, venc)
            found = review(
                lazy(stored.frame_count, magnitude, measured),
                declared=given.components is not None,
                check_encoding=given.check_encoding is not False,
                unwrap=given.unwrap is not False,
                background=given.background or ("off" if stored.is_corrected else "auto"),
                vencs_cm_s=np.abs(axes) @ vencs,
            )
            if given.components is None:
                _check_directions(stored, found.attributes.get("encoding_check"))
        attributes |= found.attributes
        velocity = partial(_corrected, found, measured)
    count = stored.frame_count
    average = lazy(1, mean_of(magnitude, count), mean_of(velocity, count)) if count > 1 else None
    return replace(lazy(count, magnitude, velocity), attributes=attributes, average=average)


def _lazy_result(
    geometry: Geometry, venc: float, count: int, read_magnitude: Reader, read_velocity: Reader
) -> Result:
    def read_angiogram(frame: int, planes: slice) -> np.ndarray:
        return angiogram(magnitude[frame, planes], velocity[frame, :, planes], venc)

    magnitude = LazyVolume(read_magnitude, count, geometry.shape)
    velocity = LazyVolume(read_velocity, count, geometry.shape, is_vector=True)
    vessels = LazyVolume(read_angiogram, count, geometry.shape)
    return Result(geometry, magnitude, velocity, vessels, venc_cm_s=venc)


def _in_cm_s(stored: StoredImages, ranges: ArrayLike, name: str) -> list[Reader]:
    ends = np.broadcast_to(np.asarray(ranges, float), (3, 2))
    zeros, scales = ends.mean(axis=1), 2 * np.asarray(stored.venc_cm_s) / np.ptp(ends, axis=1)

    def read(component: int, frame: int, planes: slice) -> np.ndarray:
        values = _checked(name, stored.phases[component], frame, planes)
        values -= np.float32(zeros[component])
        values *= np.float32(scales[component])
        return values

    return [partial(read, component) for component in range(3)]


def _turned(components: Sequence[Reader], axes: np.ndarray) -> Reader:
    def read(frame: int, planes: slice) -> np.ndarray:
        values = np.stack([component(frame, planes) for component in components])
        return values if (axes == np.eye(3)).all() else np.tensordot(axes.astype("f4"), values, 1)

    return read


def _corrected(found: Review, measured: Reader, frame: int, planes: slice) -> np.ndarray:
    return found.velocity(measured(frame, planes), frame, planes)


def _check_directions(stored: StoredImages, verdict: str | None) -> None:
    if verdict == "contradicted":
        cause = "with the usual directions of the phases, blood crosses the vessels' walls"
    elif stored.components is None and verdict not in ("fits", "changed"):
        cause = "neither the series' names nor the vessels tell the directions of the phases"
    else:
        return
    raise InputError(f"components is missing: {cause}; give it {WHERE}, as in [L, P, S]")


def _checked(name: str, read: Reader, frame: int, planes: slice) -> np.ndarray:
    with reading_file(name):
        values = read(frame, planes)
        if values.dtype.kind == "f" and not -_LARGEST < values.min() <= values.max() < _LARGEST:
            raise InputError(f"frame {frame} has values that are NaN, infinite or beyond 1e15")
        return values.astype(np.float32)


def _check_unit(component: Reader, frame_count: int, venc_cm_s: float) -> None:
    """Refuse a component whose values cannot be in the unit that was assumed."""
    first = component(0, slice(None)) / venc_cm_s
    median, peak = float(np.median(first[::2, ::2, ::2])), float(np.abs(first).max())
    low, high = PLAUSIBLE_PEAK
    for frame in range(1, frame_count):
        if peak < low:  # in a masked image, one frame may hold nothing fast
            peak = max(peak, float(np.abs(component(frame, slice(None))).max() / venc_cm_s))
    if abs(median) > MAX_MEDIAN or not low <= peak <= high:
        found = f"a median of {median * venc_cm_s:.3g} and a peak of {peak * venc_cm_s:.3g} cm/s"
        remedy = f"give the true venc_cm_s, or phase_range, {WHERE}"
        raise InputError(f"has {found}, which do not fit a venc of {venc_cm_s:g}; {remedy}")
