"""From images as a file stores them to a `Result`. This is the same for every format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.formats.images.parameters import WHERE, ImageOverrides, component_axes
from recon.formats.images.volumes import LazyVolume, Reader
from recon.formats.limits import MAX_MATRIX
from recon.geometry import Geometry
from recon.plumbing.errors import InputError, naming, reading_file
from recon.quality.imported import review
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
    is_own = stored.own_axes is not None
    axes = _axes(stored, given) if stored.own_axes is None else stored.own_axes
    vencs = np.broadcast_to(np.asarray(stored.venc_cm_s, float), 3)
    ranges = np.broadcast_to((None if is_own else given.phase_range) or stored.ranges, (3, 2))
    zeros, scales = ranges.mean(axis=1), 2 * vencs / np.ptp(ranges, axis=1)

    def in_cm_s(frame: int, planes: slice, component: int) -> np.ndarray:
        values = _checked(name, stored.phases[component], frame, planes)
        values -= np.float32(zeros[component])
        values *= np.float32(scales[component])
        return values

    def measured(frame: int, planes: slice) -> np.ndarray:
        values = np.stack([in_cm_s(frame, planes, component) for component in range(3)])
        return values if (axes == np.eye(3)).all() else np.tensordot(axes.astype("f4"), values, 1)

    def result_of(velocity_reader: Reader) -> Result:
        count, grid, venc = stored.frame_count, stored.geometry.shape, float(vencs.min())
        magnitude = LazyVolume(lambda *at: _checked(name, stored.magnitude, *at), count, grid)
        velocity = LazyVolume(velocity_reader, count, grid, is_vector=True)
        vessels = LazyVolume(
            lambda frame, z: angiogram(magnitude[frame, z], velocity[frame, :, z], venc),
            count,
            grid,
        )
        return Result(
            stored.geometry, magnitude, velocity, vessels, venc_cm_s=venc, attributes=attributes
        )

    if is_own:
        return result_of(measured)
    with naming(name):
        if given.phase_range is None:
            frames, whole = range(stored.frame_count), slice(None)
            for index, venc in enumerate(vencs):
                _check_unit((in_cm_s(frame, whole, index) / venc for frame in frames), venc)
        found = review(
            result_of(measured),
            declared=given.components is not None,
            check_encoding=given.check_encoding is not False,
            unwrap=given.unwrap is not False,
            background=given.background or ("off" if stored.is_corrected else "auto"),
            vencs_cm_s=np.abs(axes) @ vencs,
        )
        if given.components is None:
            _check_directions(stored, found.attributes.get("encoding_check"))
    corrected = result_of(lambda frame, z: found.velocity(measured(frame, z), frame, z))
    return replace(corrected, attributes=attributes | found.attributes)


def _axes(stored: StoredImages, given: ImageOverrides) -> np.ndarray:
    return component_axes(given.components or stored.components or ("L", "P", "S"), stored.geometry)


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


def _check_unit(frames: Iterator[np.ndarray], venc_cm_s: float) -> None:
    """Refuse one component's (z, y, x) frames, in venc, if they cannot be in the unit assumed."""
    first = next(frames)
    median, peak = float(np.median(first[::2, ::2, ::2])), float(np.abs(first).max())
    low, high = PLAUSIBLE_PEAK
    while peak < low and (frame := next(frames, None)) is not None:
        peak = max(peak, float(np.abs(frame).max()))
    if abs(median) > MAX_MEDIAN or not low <= peak <= high:
        found = f"a median of {median * venc_cm_s:.3g} and a peak of {peak * venc_cm_s:.3g} cm/s"
        remedy = f"give the true venc_cm_s, or phase_range, {WHERE}"
        raise InputError(f"has {found}, which do not fit a venc of {venc_cm_s:g}; {remedy}")
