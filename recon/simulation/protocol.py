"""The settings of a simulated scan."""

import math
from dataclasses import dataclass

from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.velocity.encoding import REFERENCED

SIMULATOR_VERSION = 1
"""Rises whenever a seed and protocol give a different subject. Part of every cache key."""

TRAINING_SEEDS = range(1000, 2000)
VALIDATION_SEEDS = range(2000, 2100)
TEST_SEEDS = range(3000, 3100)

UNDERSAMPLING = 14.6
"""The paper's 11,000 spokes against the π/2 · 320² that Nyquist asks for."""

REPETITION_TIME_S = 7.7e-3
MAX_SAMPLES = 2**31
_LIMITS = {
    "matrix": (16, 384),
    "voxel_size_mm": (0.2, 8),
    "venc_cm_s": (5, 1000),
    "coils": (1, 128),
    "spokes": (8, 1_000_000),
    "snr": (0.1, math.inf),
    "field_strength_t": (0.1, 12),
    "echo_time_ms": (0, 50),
}


@dataclass(frozen=True)
class Protocol:
    """How a subject is scanned. The defaults are the paper's, but for the matrix and the coils.

    Attributes:
        matrix: voxels along each axis; even. The head is scaled to fill the field of view.
        voxel_size_mm: isotropic.
        venc_cm_s: the velocity that gives a phase difference of π.
        coils: receive channels.
        spokes: per encode; None is 14.6 times fewer than Nyquist asks for.
        snr: of fresh blood at the head's centre in one encode's image from all its spokes,
            counting thermal noise only. `math.inf` gives no noise.
        field_strength_t: sets the susceptibility, fat and Maxwell phases, but not `snr`.
        echo_time_ms: sets the susceptibility and fat phases.
        first_moments: one row (x, y, z) per encode, as in `ScanParameters`.
        pulsatile: take each spoke at its own cardiac phase, not from the time-mean signal.
        gradient_delays: how far the x, y and z gradients push k along a spoke, in samples.
        noise_seed: another value repeats the same scan with other thermal noise.
    """

    matrix: int = 128
    voxel_size_mm: float = 0.69
    venc_cm_s: float = 80.0
    coils: int = 8
    spokes: int | None = None
    snr: float = 30.0
    field_strength_t: float = 3.0
    echo_time_ms: float = 2.5
    first_moments: tuple[tuple[float, float, float], ...] = tuple(map(tuple, REFERENCED.tolist()))
    pulsatile: bool = False
    gradient_delays: tuple[float, float, float] = (0.0, 0.0, 0.0)
    noise_seed: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}")
        if self.matrix % 2:
            raise InputError(f"matrix must be even in a simulation, not {self.matrix}")
        rows = (*self.first_moments, self.gradient_delays)
        if len(rows) < 2 or any(len(row) != 3 or not math.isfinite(sum(row)) for row in rows):
            raise InputError("first_moments and gradient_delays take rows of three numbers")
        samples = len(self.first_moments) * self.coils * self.spoke_count * self.readout_length
        if samples > MAX_SAMPLES:
            raise InputError(f"the scan would hold {samples} samples; the limit is {MAX_SAMPLES}")

    @property
    def fov_mm(self) -> float:
        return self.matrix * self.voxel_size_mm

    @property
    def geometry(self) -> Geometry:
        """The reconstruction's grid: axial, and centred on the isocentre."""
        return Geometry.from_fov((self.matrix,) * 3, self.fov_mm)

    @property
    def spoke_count(self) -> int:
        return self.spokes or round(math.pi / 2 * self.matrix**2 / UNDERSAMPLING)

    @property
    def readout_length(self) -> int:
        """Samples on a spoke, which crosses the whole of k-space."""
        return 3 * self.matrix // 2
