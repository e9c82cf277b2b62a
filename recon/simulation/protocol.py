"""The settings of a simulated scan."""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np

from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.plumbing.identity import digest, file_identity
from recon.velocity.encoding import REFERENCED

SIMULATOR_VERSION = 1
"""The default of `Protocol.version`. In each version, a seed and protocol keep their subject."""

SpokeOrder: TypeAlias = Literal["shuffled", "golden", "interleaved", "random"]
Centre: TypeAlias = Literal["circle", "anywhere"]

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
    "blood_contrast": (0.5, 50),
    "pulse_scale": (0, 3),
    "susceptibility_scale": (0, 5),
}
_CHOICES = {"version": (1, 2), "centre": get_args(Centre), "spoke_order": get_args(SpokeOrder)}
_FIELDS_OF_VERSION_1 = 12


@dataclass(frozen=True, repr=False)
class Protocol:
    """How a subject is scanned. The defaults are the paper's, but for the matrix and the coils.

    Attributes:
        matrix: voxels along each axis; even.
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
        version: 1 scales a simple head to fill the field of view. 2 has an adult at true size,
            of whom a small field of view holds a part, and takes the fields below.
        artery_graphs: real people's arteries: `train.jsonl.gz`, or its folder. None draws them.
        centre: a field of view too small for the head is centred on the `circle` of Willis, or
            near a vessel `anywhere`.
        tilt_deg: turns the head about x, then y, then z, beyond its own slight tilt.
        blood_contrast: fresh blood's signal over the brain's.
        pulse_scale: multiplies every pulse; 0 gives steady flow.
        susceptibility_scale: multiplies the field of air, bone and veins.
        spoke_order: an even spiral, `shuffled` or `interleaved`; `golden` means; or `random`.
        varied: draw from the seed each field that is at its default, as `varied_protocol` does.
        fixed: the fields that `varied` leaves alone although they are at their defaults.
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
    version: int = SIMULATOR_VERSION
    artery_graphs: str | None = None
    centre: Centre = "circle"
    tilt_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    blood_contrast: float = 2.7
    pulse_scale: float = 1.0
    susceptibility_scale: float = 1.0
    spoke_order: SpokeOrder = "shuffled"
    varied: bool = False
    fixed: tuple[str, ...] = ()

    @classmethod
    def from_settings(cls, **settings: Any) -> Self:
        """Make a protocol in which `varied` keeps every given setting, also one at its default."""
        protocol = cls(**settings)
        if not protocol.varied:
            return protocol
        at_default = settings.keys() - protocol.changed().keys() - {"fixed"}
        return replace(protocol, fixed=tuple(sorted({*protocol.fixed, *at_default})))

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be {' or '.join(map(str, choices))}, not {value!r}")
        if self.artery_graphs is not None:
            object.__setattr__(self, "artery_graphs", str(self.artery_graphs))
        if unknown := set(self.fixed) - {field.name for field in fields(self)}:
            raise InputError(f"fixed names {min(unknown)!r}, which is no setting of a simulation")
        newer = {field.name for field in fields(self)[_FIELDS_OF_VERSION_1:]}
        if self.version == 1 and (given := sorted(newer & self.changed().keys())):
            raise InputError(f"{given[0]} needs version 2 of the simulator")
        if self.matrix % 2:
            raise InputError(f"matrix must be even in a simulation, not {self.matrix}")
        rows = (*self.first_moments, self.gradient_delays, self.tilt_deg)
        if len(rows) < 3 or any(len(row) != 3 or not math.isfinite(sum(row)) for row in rows):
            raise InputError(
                "first_moments, gradient_delays and tilt_deg take rows of three numbers"
            )
        samples = len(self.first_moments) * self.coils * self.spoke_count * self.readout_length
        if samples > MAX_SAMPLES:
            raise InputError(f"the scan would hold {samples} samples; the limit is {MAX_SAMPLES}")

    def __repr__(self) -> str:
        """Stored runs and scans know a protocol of version 1 by this text, so it stays."""
        shown = fields(self)[: _FIELDS_OF_VERSION_1 if self.version == 1 else None]
        return f"Protocol({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in shown)})"

    def changed(self) -> dict[str, Any]:
        """Return the fields that are not at their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value != field.default}

    def identity(self) -> str:
        """Return a digest of the fields and of the artery graphs' contents, not of their path."""
        path = self.artery_graphs_file
        return digest(self.changed() | {"artery_graphs": path and file_identity(path)})

    @property
    def artery_graphs_file(self) -> Path | None:
        if self.artery_graphs is None:
            return None
        path = Path(self.artery_graphs).expanduser()
        return path / "train.jsonl.gz" if path.is_dir() else path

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


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Give each part its own random numbers, so that changing one setting changes one thing."""
    if seed < 0:
        raise InputError(f"a subject's seed must be at least 0, not {seed}")
    return np.random.default_rng([seed, *purpose.encode()])
