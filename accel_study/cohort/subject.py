"""One subject of a study: a raw file, images or a simulation seed, and what is known about it."""

import re
import unicodedata
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self, TypeAlias, get_args

import numpy as np

from accel_study.masks import read_mask
from recon.formats import is_result, open_result, read_scan, result_files, scan_files
from recon.formats.images.nifti_file import is_nifti
from recon.formats.images.parameters import IMAGE_KEYS
from recon.formats.parameters.overrides import ScanOverrides
from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.plumbing.identity import digest, file_fingerprint, file_identity
from recon.result import Result
from recon.scan import RawScan
from recon.simulation.protocol import Protocol
from recon.simulation.truth import Truth, read_truth

Split: TypeAlias = Literal["train", "validation", "test"]
Place: TypeAlias = int | tuple[float, float, float]
"""A branch number, or a world point (x, y, z) in mm."""

SPLITS: tuple[Split, ...] = get_args(Split)
COMPARED_FILES = 8
"""Enough to know a copy of a scan, where a cine of images has a hundred."""


@dataclass(frozen=True)
class Subject:
    """A scan in a study. It is small and picklable; `load` fetches the data.

    Attributes:
        name: labels its files and table rows.
        source: the path of a raw scan, a result or images; or a simulation seed.
        split: what it may be used for.
        person: the same for all scans of one person, which must then share a split.
        overrides: scan parameters of a raw scan, or of images from other software.
        protocol: how a seed is scanned.
        truth: for a simulated scan that was saved, its truth file.
        mask: the user's own vessel mask, in NIfTI.
        vessels: where each named vessel is.
        group: such as `patient` or `control`, for comparing groups.
    """

    name: str
    source: Path | int
    split: Split = "test"
    person: str | None = None
    overrides: ScanOverrides = field(default_factory=ScanOverrides)
    protocol: Protocol = field(default_factory=Protocol)
    truth: Path | None = None
    mask: Path | None = None
    vessels: Mapping[str, Place] = field(default_factory=dict)
    group: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", unicodedata.normalize("NFC", self.name))
        if not re.fullmatch(r"\w[\w .+-]{0,59}(?<![ .])", self.name):
            raise InputError(
                f"name {self.name[:70]!r} cannot name a file: use up to 60 letters, digits, "
                "spaces, dots and dashes, starting with a letter or digit"
            )
        if self.split not in SPLITS:
            raise InputError(f"split must be one of {', '.join(SPLITS)}, not {self.split!r}")
        if isinstance(self.source, str):
            object.__setattr__(self, "source", Path(self.source))
        for name in ("source", "truth", "mask"):  # workers may start in another folder
            if isinstance(path := getattr(self, name), Path | str):
                object.__setattr__(self, name, Path(path).absolute())

    @property
    def is_simulated(self) -> bool:
        return not isinstance(self.source, Path) or self.truth is not None

    @property
    def has_kspace(self) -> bool:
        """True if `load` gives its data, and False if `open_result` does."""
        if not isinstance(self.source, Path):
            return True
        return not (is_nifti(self.source) or is_result(self.source, self.overrides))

    @property
    def files(self) -> list[Path]:
        """The files that were named for it."""
        return [path for path in (self.source, self.truth, self.mask) if isinstance(path, Path)]

    @property
    def data_files(self) -> list[Path]:
        """Every file that `identity` and `mask_identity` read, of those that exist."""
        own = self._source_files(self.source) if isinstance(self.source, Path) else []
        return [path for path in (*own, self.truth, self.mask) if path and path.exists()]

    def identity(self) -> str:
        """Return a digest that changes with anything that `load` or `open_result` gives."""
        if not isinstance(self.source, Path):
            return digest(self.source, self.protocol.identity())
        truth = self.truth and file_identity(self.truth)
        data = file_identity(*self._source_files(self.source))
        return digest(data, self.overrides.model_dump(mode="json"), truth)

    def load(self) -> tuple[RawScan, Truth | None]:
        """Open or simulate the scan."""
        if not self.has_kspace:
            raise InputError(f"{self.source}: holds images, and this needs raw k-space")
        if keys := IMAGE_KEYS & self.overrides.model_dump(exclude_none=True).keys():
            raise InputError(f"{self.name}: {min(keys)} goes with images, not with raw k-space")
        if isinstance(self.source, Path):
            scan = read_scan(self.source, self.overrides)
            truth = read_truth(self.truth) if self.truth else None
            if truth and truth.geometry.shape != scan.parameters.geometry.shape:
                raise InputError(f"{self.truth}: is on another grid than the scan")
            return scan, truth
        from recon.simulation import simulate_subject  # slow to import, and reruns never need it

        simulated = simulate_subject(self.source, self.protocol)
        return simulated.scan, simulated.truth

    def with_pulse(self) -> Self:
        """This subject, to be cut into cardiac frames: a seed is then scanned with its pulse."""
        if isinstance(self.source, Path):
            return self
        return replace(self, protocol=replace(self.protocol, pulsatile=True))

    def open_result(self) -> AbstractContextManager[Result]:
        """Open the result or the images of a subject that has no k-space."""
        if not isinstance(self.source, Path) or self.has_kspace:
            raise InputError(f"{self.name}: is raw k-space; reconstruct it first")
        return open_result(self.source, self.overrides)

    def mask_identity(self) -> str | None:
        return file_identity(self.mask) if self.mask else None

    def read_mask(self, geometry: Geometry) -> np.ndarray | None:
        """Return the user's mask as (z, y, x) bool on `geometry`, if there is one."""
        if self.mask is None:
            return None
        return read_mask(self.mask, geometry)

    def marks(self) -> list[tuple[str, object]]:
        """What two entries have in common if they are one person, whatever their names."""
        people = [unicodedata.normalize("NFC", self.person).casefold()] if self.person else []
        if not isinstance(self.source, Path):
            return [("person", person) for person in (seed_name(self.source), *people)]
        marks: list[tuple[str, object]] = [("person", person) for person in people]
        try:
            data = [path for path in self._source_files(self.source) if not path.match("*.y*ml")]
            return [*marks, ("scan", frozenset(map(file_fingerprint, data[:COMPARED_FILES])))]
        except InputError:  # reported when its turn comes, so that the others still run
            return [*marks, ("scan", self.source)]

    def _source_files(self, path: Path) -> list[Path]:
        return (scan_files if self.has_kspace else result_files)(path, self.overrides)


def seed_name(seed: int) -> str:
    """The name of a simulated person."""
    return f"sim-{seed}"
