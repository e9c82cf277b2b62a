"""Magnitude and phase series as `dcm2niix` writes them, with each vendor's units and directions."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from recon.formats.images.nifti_file import is_nifti
from recon.formats.images.parameters import WHERE, ImageOverrides
from recon.formats.images.series import Series, check_folder, find_scan
from recon.formats.images.stored import StoredImages, check_extent, cycle_attributes
from recon.formats.parameters.units import VENC
from recon.plumbing.errors import InputError

_SIEMENS_NAME = re.compile(r"_v(\d+(?:\.\d+)?)(in|rl|ap|fh)")
"""The end of a sequence's name, as in `fl3d1_v150in`: the venc, and `in` for through the plane."""

_SIEMENS_DIRECTIONS = {"rl": "L", "ap": "P", "fh": "S"}
_DESCRIBED_VENC = re.compile(r"(?:venc[ _=-]*|(?<![a-z])v)(\d{2,3})(?![\d.])", re.IGNORECASE)
_FULL_RANGES = ((-math.pi, math.pi), (-1000 * math.pi, 1000 * math.pi), (-4096, 4096), (0, 4096))


def series_files(path: Path, given: ImageOverrides) -> list[Path]:
    """Return the files of a scan, given their folder or one of them; else nothing."""
    if not (path.is_dir() or is_nifti(path)):
        return []
    magnitudes, phases = find_scan(path, given.phases)
    return [file for series in (*magnitudes[:1], *phases) for file in series.paths]


@contextmanager
def open_series(path: Path, given: ImageOverrides) -> Iterator[StoredImages]:
    magnitudes, phases = find_scan(path, given.phases)
    if len(phases) < 3 or not magnitudes:
        check_folder(path if path.is_dir() else path.parent)
    if len({series.name for series in phases}) != 3:
        found = f"has {len(phases)} phase series ({', '.join(one.name for one in phases[:4])})"
        raise InputError(f"{found}, and three are needed; name them as phases {WHERE}")
    if not magnitudes:
        raise InputError(f"has no magnitude series on the grid of {phases[0].name}")
    geometry, frame_count = phases[0].files[0].geometry, phases[0].frame_count
    check_extent(geometry.shape, frame_count)
    for series in (*phases, magnitudes[0]):
        if not all(file.is_on(geometry) for file in series.files):
            raise InputError(f"{series.name} and {phases[0].name} lie on different grids")
        if series.frame_count != frame_count and (series in phases or series.frame_count > 1):
            counts = f"{series.frame_count} frames, and {phases[0].name} has {frame_count}"
            raise InputError(f"{series.name} has {counts}")
    given_vencs = [None] * 3 if given.venc_cm_s is None else np.broadcast_to(given.venc_cm_s, 3)
    vencs = [venc or _venc_cm_s(series) for series, venc in zip(phases, given_vencs, strict=True)]
    yield StoredImages(
        geometry,
        frame_count,
        magnitudes[0].read,
        [series.read for series in phases],
        given.phase_range or [_range(*pair) for pair in zip(phases, vencs, strict=True)],
        vencs,
        _components(phases),
        attributes=_timing([*phases, magnitudes[0]]),
    )


def _philips_venc(series: Series) -> float | None:
    """A velocity map's displayed values are cm/s from −venc. A phase map's are milliradians."""
    venc = -series.number("PhilipsRescaleIntercept")
    return venc if VENC.is_usual(venc) else None


def _venc_cm_s(series: Series) -> float:
    if venc := _philips_venc(series):
        return venc
    named = _SIEMENS_NAME.search(series.sequence_name)
    named = named or _DESCRIBED_VENC.search(series.text("SeriesDescription"))
    if not named or not VENC.is_usual(float(named[1])):
        raise InputError(f"venc_cm_s is missing: dcm2niix did not keep it; give it {WHERE}")
    return float(named[1])


def _range(series: Series, venc_cm_s: float) -> tuple[float, float]:
    """Return the values at −venc and +venc."""
    if (end := -series.number("PhilipsRescaleIntercept")) > 0:
        # By default dcm2niix divides the displayed values by both of Philips's slopes.
        slopes = series.number("PhilipsRescaleSlope") * series.number("PhilipsScaleSlope")
        end /= slopes if series.number("UsePhilipsFloatNotDisplayScaling") and slopes > 0 else 1
        return -end, end
    values = series.read(0, slice(None))
    low, high = float(values.min()), float(values.max())
    if series.vendor == "GE":  # in mm/s
        return -10 * venc_cm_s, 10 * venc_cm_s
    if series.vendor == "SIEMENS" and high > 10:
        return (-4096 if low < 0 else 0), 4096
    # The noise in air spans the whole range.
    ranges = [*_FULL_RANGES, (-venc_cm_s, venc_cm_s), (-10 * venc_cm_s, 10 * venc_cm_s)]
    near = [ends for ends in ranges if np.allclose((low, high), ends, 0, 0.02 * np.ptp(ends))]
    if not near:
        cause = f"{series.name} runs from {low:g} to {high:g}, which is no known unit"
        raise InputError(f"phase_range is missing: {cause}; give it {WHERE}")
    return near[0]


def _components(phases: Sequence[Series]) -> tuple[str, str, str] | None:
    """Positive values point to L, P and S, but to R in a coronal slab of Siemens."""
    codes = [(_SIEMENS_NAME.search(one.sequence_name) or [""] * 3)[2] for one in phases]
    names = [
        _SIEMENS_DIRECTIONS.get(code) or (None if code else one.direction)
        for code, one in zip(codes, phases, strict=True)
    ]
    if len(unnamed := {*"LPS"}.difference(names)) > 1 or names.count(None) != len(unnamed):
        return None
    through = "".join(unnamed)
    left = "R" if "in" in codes and through == "P" else "L"
    first, second, third = ((name or through).replace("L", left) for name in names)
    return first, second, third


def _timing(every: Sequence[Series]) -> dict[str, float]:
    """Frames in files of their own have trigger times. The time step of a 4D file is only TR."""
    cycles = []
    for series in (one for one in every if len(one.files) > 1):
        steps = np.diff(series.times_ms)
        if steps.min() <= 0.7 * steps.max():
            times = ", ".join(f"{time:g}" for time in series.times_ms)[:80]
            raise InputError(f"{series.name}: frames are missing or doubled, at {times} ms")
        cycles.append(steps.mean() * len(series.files) / 1e3)
    return cycle_attributes(float(np.median(cycles))) if cycles else {}
