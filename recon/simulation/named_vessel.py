"""What is known exactly about one vessel."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

VesselKind: TypeAlias = Literal["large artery", "small artery", "sinus"]

VENOUS_PULSE = 0.3
"""In version 1 of the simulator, the share of the arterial pulse that veins follow."""


@dataclass(frozen=True, eq=False)
class NamedVessel:
    """A vessel, as far as the scan shows it. Its flow is that at `point_mm`.

    Attributes:
        name: such as `LICA`, `RMCA`, `BA` or `SSS`.
        kind: its group in agreement statistics.
        centreline_mm: (point, 3) world (x, y, z), in the usual direction of flow.
        radius_mm: the median along the centreline.
        flow_ml_s: the mean over the cardiac cycle; negative against the centreline.
        waveform_ml_s: (phase,) the means over equal steps from one trigger to the next.
        flow_along_ml_s: (point,) the mean flow, which steps at branches. Empty in version 1.
        arrival_s: (point,) the pulse's time of travel from the neck. Empty in version 1.
    """

    name: str
    kind: VesselKind
    centreline_mm: np.ndarray
    radius_mm: float
    flow_ml_s: float
    waveform_ml_s: np.ndarray = field(default_factory=lambda: np.empty(0))
    flow_along_ml_s: np.ndarray = field(default_factory=lambda: np.empty(0))
    arrival_s: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def point_mm(self) -> np.ndarray:
        """World (x, y, z) of the middle of the centreline."""
        return self.centreline_mm[len(self.centreline_mm) // 2]

    @property
    def pulsatility_index(self) -> float:
        """The waveform's range over its mean; infinite for flow to and fro."""
        mean = abs(self.flow_ml_s)
        return float(np.ptp(self.waveform_ml_s)) / mean if mean > 1e-9 else np.inf

    @property
    def peak_phase(self) -> float:
        """When the flow is greatest, from 0 at a trigger to 1 at the next."""
        return float(np.abs(self.waveform_ml_s).argmax() + 0.5) / len(self.waveform_ml_s)

    def flow_frames(self, count: int) -> np.ndarray:
        """Return (frame,) in mL/s: the means over `count` equal parts of the cycle."""
        return part_means(self.waveform_ml_s, count)


def vessel_kind(name: str, venous: bool) -> VesselKind:
    return "sinus" if venous else "large artery" if name.endswith(("ICA", "BA")) else "small artery"


def shared_waveform(flow_ml_s: float, kind: VesselKind, pulse: np.ndarray) -> np.ndarray:
    """Return the waveform of a vessel of version 1, where all have one `pulse`."""
    return flow_ml_s * (1 + pulse * (VENOUS_PULSE if kind == "sinus" else 1))


def part_means(steps: np.ndarray, count: int, dtype: type = float) -> np.ndarray:
    """Return the means of (step,) values over `count` equal parts."""
    return np.repeat(steps, count).reshape(count, -1).mean(axis=1, dtype=dtype)
