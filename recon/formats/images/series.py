"""Finding the series of one flow scan among the files that `dcm2niix` wrote."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.images.nifti_file import NiftiFile, is_nifti, nifti_stem
from recon.plumbing.errors import InputError, reading_file

MAX_FILES = 20_000
MAX_JSON_BYTES = 2**20

_SERIES_KEYS = ("SeriesNumber", "ImageType", "SequenceName", "SeriesDescription", "EchoNumber")
_SCAN_KEYS = ("AcquisitionTime", "ProtocolName")
_DERIVED = {"MAG", "MSUM", "PCA", "MIP", "REAL", "IMAGINARY", "CD", "ANGIO", "ANGIOGRAM", "MASK"}
_DIRECTIONS = {
    **dict.fromkeys(("RL", "LR", "VX"), "L"),
    **dict.fromkeys(("AP", "PA", "VY"), "P"),
    **dict.fromkeys(("FH", "HF", "SI", "IS", "VZ"), "S"),
}


@dataclass(frozen=True, eq=False)
class Series:
    """One 4D file, or a file for each frame in the order of their trigger times.

    Attributes:
        files: all on one grid.
        tags: the first file's JSON, which is empty if there is none.
        times_ms: each file's trigger time.
    """

    files: Sequence[NiftiFile]
    tags: Mapping[str, Any]
    times_ms: Sequence[float]

    @property
    def name(self) -> str:
        return self.files[0].path.name

    @property
    def frame_count(self) -> int:
        return sum(file.frame_count for file in self.files)

    @property
    def paths(self) -> list[Path]:
        both = [(file.path, _json_path(file.path)) for file in self.files]
        return [path for pair in both for path in pair if path.is_file()]

    @property
    def vendor(self) -> str:
        return next(iter(_words(self.text("Manufacturer"))), "")

    @property
    def sequence_name(self) -> str:
        """Enhanced DICOM has it under another tag."""
        return self.text("SequenceName") or self.text("PulseSequenceName")

    @property
    def direction(self) -> str | None:
        """Where a positive value points, if its description names one axis of the patient."""
        named = {_DIRECTIONS[word] for word in self._described if word in _DIRECTIONS}
        return named.pop() if len(named) == 1 else None

    @property
    def is_phase(self) -> bool:
        if self.vendor == "GE":  # which gives every image one type
            return self.direction is not None and "FLOW" in self._described
        kinds = {*_words(self.text("ImageType"))}
        return bool(kinds & {"P", "PHASE", "VELOCITY"}) if kinds else "PH" in self._described

    @property
    def is_magnitude(self) -> bool:
        kinds = set(_words(self.text("ImageType")))
        derived = kinds & _DERIVED or _DERIVED.difference({"MAG", "PCA"}) & {*self._described}
        return not (self.is_phase or derived)

    def text(self, key: str) -> str:
        return str(self.tags.get(key, ""))

    def number(self, key: str) -> float:
        return _number(self.tags, key)

    def read(self, frame: int, planes: slice) -> np.ndarray:
        """A series of one frame stands for every frame."""
        frame %= self.frame_count
        return (
            self.files[frame].read(0, planes)
            if self.files[1:]
            else self.files[0].read(frame, planes)
        )

    @property
    def _described(self) -> list[str]:
        return _words(self.text("SeriesDescription") or nifti_stem(self.files[0].path))


def find_scan(path: Path, named: Sequence[str] | None) -> tuple[list[Series], list[Series]]:
    """Return the magnitude series, the best first, and the phase series that go with `path`.

    Args:
        path: a folder, or a file of any series of the scan.
        named: a file of each phase series, if the user gave them.
    """
    folder = path if path.is_dir() else path.parent
    every = _all_series(folder)
    own = None if path.is_dir() else _holding(path, every)
    if named:
        phases = [_holding(folder / name, every) for name in named]
    elif own is None or own.is_phase or own.is_magnitude:
        phases = _same_scan([one for one in every if one.is_phase], own)
    else:
        phases = []
    # A file that dcm2niix did not write is more likely somebody's angiogram than the magnitude.
    if not phases or (own and not own.tags and phases[0].tags and not named):
        return [], []
    if own and own not in phases:
        return [own], phases
    magnitudes = _same_scan([s for s in every if s.is_magnitude and s not in phases], phases[0], 1)
    first = phases[0].number("SeriesNumber")
    # A scanner numbers a scan's magnitude just before its phases, or with them.
    magnitudes.sort(key=lambda one: (not one.tags, abs(one.number("SeriesNumber") - first + 0.25)))
    if len(magnitudes) > 1 and not magnitudes[0].tags:
        raise InputError(
            f"{magnitudes[0].name} or {magnitudes[1].name} may be the magnitude; give its path"
        )
    return magnitudes, phases


def check_folder(folder: Path) -> None:
    """Name the first file that cannot be read, which may be why a series is missing."""
    for path in filter(is_nifti, sorted(folder.glob("[!.]*"))):
        NiftiFile.open(path)
        _tags(path)


def _same_scan(series: list[Series], anchor: Series | None, wanted: int = 3) -> list[Series]:
    if anchor is None:
        return series
    series = [one for one in series if one.files[0].is_on(anchor.files[0].geometry)]
    for key in _SCAN_KEYS:
        if len(alike := [one for one in series if one.text(key) == anchor.text(key)]) >= wanted:
            series = alike
    return series


def _holding(path: Path, every: list[Series]) -> Series:
    for series in every:
        if any(file.path == path for file in series.files):
            return series
    file = NiftiFile.open(path)  # which names the fault, if it has one
    return Series([file], _tags(path), [0])


def _all_series(folder: Path) -> list[Series]:
    """Files that cannot be read are left out. If they belong to the scan, the gap is noticed."""
    paths = sorted(path for path in folder.glob("[!.]*") if is_nifti(path))
    if len(paths) > MAX_FILES:
        raise InputError(
            f"lies among {len(paths):,} NIfTI files; at most {MAX_FILES:,} are searched"
        )
    groups = defaultdict(list)
    for path in paths:
        with suppress(InputError):
            file, tags = NiftiFile.open(path), _tags(path)
            is_frame = file.frame_count == 1 and "SeriesNumber" in tags
            key = repr([tags.get(key) for key in _SERIES_KEYS] if is_frame else path)
            if file.component_count == 1:
                groups[key].append((_number(tags, "TriggerDelayTime"), file, tags))
    every = []
    for members in groups.values():
        times, files, tags = zip(*sorted(members, key=lambda member: member[0]), strict=True)
        every.append(Series(files, tags[0], times))
    return sorted(every, key=lambda series: series.number("SeriesNumber"))


def _json_path(path: Path) -> Path:
    return path.with_name(f"{nifti_stem(path)}.json")


def _tags(path: Path) -> dict[str, Any]:
    if not (source := _json_path(path)).is_file():
        return {}
    with reading_file(source.name), source.open("rb") as file:
        # dcm2niix passes on the DICOM's own bytes, which are often Latin-1.
        tags = json.loads(file.read(MAX_JSON_BYTES).decode("utf-8-sig", "replace"), strict=False)
    return tags if isinstance(tags, dict) else {}


def _number(tags: Mapping[str, Any], key: str) -> float:
    """dcm2niix leaves a value of zero out."""
    value = tags.get(key)
    return float(value) if isinstance(value, int | float) and abs(value) < 1e30 else 0.0


def _words(text: str) -> list[str]:
    return re.findall(r"[A-Z]+", text.upper())
