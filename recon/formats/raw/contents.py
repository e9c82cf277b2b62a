"""What a reader is told, and what it finds in a file, before any parameter is resolved."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recon.formats.parameters.overrides import ScanOverrides
from recon.formats.raw.pulseq import FlowSequence
from recon.scan import Spokes


class Space(NamedTuple):
    """A grid as a header describes it, along (z, y, x). What it does not say is NaN."""

    matrix: np.ndarray
    fov_mm: np.ndarray


@dataclass(frozen=True, eq=False)
class Request:
    """What the user says that bears on reading.

    Attributes:
        keys: the sidecar's, the manifest's and the flags', merged.
        trajectory: what the file of the key `trajectory` holds: a sequence, or
            ([encode,] spoke, sample, 3) coordinates as (kx, ky, kz).
    """

    keys: ScanOverrides = field(default_factory=ScanOverrides)
    trajectory: np.ndarray | FlowSequence | None = None


@dataclass(frozen=True, eq=False)
class Contents:
    """One raw file.

    Attributes:
        format: its name, for people.
        spokes: one entry per encode, with k as (kx, ky, kz) in the file's own units and sign, or
            from `no_coordinates`.
        coil_count: receive channels.
        load: `load(encode, coils)` gives each coil's samples spoke by spoke, in any shape and
            complex type, preferably as a view of the file. Or it gives one new
            (coil, spoke, sample) complex64 array, which is then used with no copy.
        load_noise: gives (coil, sample) noise at the imaging bandwidth, if the file has any.
        header: the parameters that the file states, but for its grid.
        encoded, shown: the grids that the header says were acquired and are to be reconstructed.
        tick_ms: if the spokes' times count ticks and not seconds, the usual length of one.
        tr_ms: the header's repetition time.
        sequence: the one that the trajectory came from.
        counters: the lowest and highest value of each that varies among the imaging records.
        missing: keys without which the file cannot be understood, each with the reason.
        notes: what was left out or put right, for the user to see.
    """

    format: str
    spokes: tuple[Spokes, ...]
    coil_count: int
    load: Callable[[int, range], Iterable[np.ndarray]]
    load_noise: Callable[[], np.ndarray] | None = None
    header: ScanOverrides = field(default_factory=ScanOverrides)
    encoded: Space | None = None
    shown: Space | None = None
    tick_ms: float | None = None
    tr_ms: float | None = None
    sequence: FlowSequence | None = None
    counters: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    missing: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def has_trajectory(self) -> bool:
        return self.spokes[0].k.size > 0


def no_coordinates(spokes: int, length: int) -> np.ndarray:
    """Return a (spoke, sample, 0) trajectory, for a file that stores none."""
    return np.empty((spokes, length, 0), np.float32)
