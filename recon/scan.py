"""A raw scan, as every reader and the simulator hand it to the reconstruction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from recon.geometry import Geometry

ASSUMED = "assumed"
"""The origin of a FOV that nobody gave: voxels then count as 1 mm, and lengths mean nothing."""
DEFAULT = "default"
"""The origin of any other value that nobody gave."""


@dataclass(frozen=True, eq=False)
class Spokes:
    """Where and when one flow encode was sampled.

    Attributes:
        k: (spoke, sample, 3) float32, (kx, ky, kz) in cycles per FOV. Encodes with the same
            trajectory share one array, so that its density and gridding plan are made once.
        density: (spoke, sample) float32 weights on any scale, if the file has them.
        ecg_s: (spoke,) time since the last cardiac trigger.
        time_s: (spoke,) time since the start of the scan.
        kept: sorted indices of the spokes that may be used; None for all. Nothing may be learnt
            from the others.
    """

    k: np.ndarray
    density: np.ndarray | None = None
    ecg_s: np.ndarray | None = None
    time_s: np.ndarray | None = None
    kept: np.ndarray | None = None

    @property
    def used(self) -> np.ndarray:
        """(spoke,) sorted indices of the kept spokes."""
        return np.arange(len(self.k)) if self.kept is None else self.kept


def trajectory_groups(encodes: Sequence[Spokes]) -> list[int]:
    """For each encode, the first one that shares its trajectory and weights."""
    return [
        next(n for n, one in enumerate(encodes) if one.k is own.k and one.density is own.density)
        for own in encodes
    ]


@dataclass(frozen=True, eq=False)
class ScanParameters:
    """What the reconstruction must know besides the samples.

    Attributes:
        geometry: the grid to reconstruct on.
        first_moments: (encode, 3). Velocity v, in image axes (x, y, z), gives encode e the phase
            π · first_moments[e] · v / venc. The 4-point referenced rows hold ±0.5.
        venc_cm_s: None only for a one-encode scan. Of a venc per axis it is the lowest, and the
            other axes' first moments are smaller in proportion.
        maxwell_rad_m2: (encode, 4), the concomitant phase's A, B, C and D in magnet axes.
        origins: for each parameter's sidecar key, where its value came from.
    """

    geometry: Geometry
    first_moments: np.ndarray
    venc_cm_s: float | None = None
    maxwell_rad_m2: np.ndarray | None = None
    origins: Mapping[str, str] = field(default_factory=dict)

    @property
    def encoding_is_assumed(self) -> bool:
        """Whether the first moments are only the usual ones for so many encodes."""
        return self.origins.get("encoding") == DEFAULT


@dataclass(frozen=True, eq=False)
class RawScan:
    """A scan whose samples are read only when they are needed.

    Attributes:
        name: the file's path as given, or a description. Error messages start with it.
        identity: a digest that changes with the data, and holds no patient identifier.
        spokes: one entry per encode.
        coil_count: receive channels.
        read: `read(encode, coils)` gives (coil, spoke, sample) complex64 for a slice of coils, with
            the signal as the sum of m · exp(−2πi k·r). Callers must not write to it.
        parameters: see `ScanParameters`.
        noise: (coil, sample) complex64 noise at the imaging bandwidth, if it was recorded.
        files: those it is read from, which no output may replace.
        corrections: what each correction found and did. These become attributes of the result.
    """

    name: str
    identity: str
    spokes: tuple[Spokes, ...]
    coil_count: int
    read: Callable[[int, slice], np.ndarray]
    parameters: ScanParameters
    noise: np.ndarray | None = None
    files: tuple[Path, ...] = ()
    corrections: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sample_bytes(self) -> int:
        return 8 * self.coil_count * sum(spokes.k.size // 3 for spokes in self.spokes)

    def read_each(self, encode: int, coils: slice) -> Sequence[np.ndarray] | np.ndarray:
        """Like `read`, but it may give a list of the coils: views of the file, which cost no copy.

        A `read` offers these as its method `each`, so one that replaces it never shows stale ones.
        """
        return getattr(self.read, "each", self.read)(encode, coils)

    def coil_batches(self) -> list[slice]:
        """The coils in slices small enough to read at once."""
        return [slice(start, start + 8) for start in range(0, self.coil_count, 8)]

    def in_memory(self) -> Self:
        """Read every sample now, for a scan that will be reconstructed several times."""
        samples = [self.read(encode, slice(None)) for encode in range(len(self.spokes))]
        return replace(self, read=lambda encode, coils: samples[encode][coils])
