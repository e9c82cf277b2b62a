"""What is known exactly about a simulated subject, and the file that holds it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import h5py
import numpy as np

from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.plumbing.hdf5 import atomic_hdf5

VesselKind: TypeAlias = Literal["large artery", "small artery", "sinus"]

FORMAT_VERSION = 2
VENOUS_PULSE = 0.3
"""In version 1 of the simulator, the share of the arterial pulse that veins follow."""

_ARRAYS = ("velocity", "blood_fraction", "pulsatility", "pulse")
_VESSEL_ARRAYS = ("centreline_mm", "waveform_ml_s", "flow_along_ml_s", "arrival_s")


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
        return _part_means(self.waveform_ml_s, count)


@dataclass(frozen=True, eq=False)
class Changes:
    """How the velocity differs from its mean through the cycle.

    Attributes:
        voxels: (voxel,) the rising flat indices of all with blood.
        velocity: (voxel, 3, instant) float16 in cm/s, at equal steps from the trigger on.
    """

    voxels: np.ndarray
    velocity: np.ndarray


@dataclass(frozen=True, eq=False)
class Truth:
    """A subject's blood and its motion, on the reconstruction's grid.

    Attributes:
        geometry: the voxel grid.
        velocity: (3, z, y, x) float32 in cm/s, the mean over each voxel and over the cardiac cycle.
            Static tissue counts as zero, so a sum over a cut gives the flow through it.
        blood_fraction: (z, y, x) float32, the share of each voxel that is lumen.
        pulsatility: (z, y, x) float32. At cardiac phase p the velocity is
            `velocity * (1 + pulsatility * pulse[p])`: exactly if there are no `changes`, and
            otherwise as nearly as one pulse can give it.
        pulse: (phase,) with mean 0, in equal steps from one trigger to the next.
        cardiac_cycle_s: the mean R-R interval.
        vessels: the named vessels.
        lesions: such as `stenosis LMCA` or `aneurysm BA`.
        variants: of the circle of Willis, such as `no ACOM`, `fetal LPCA` or `to-and-fro RPCOM`.
        pulse_wave_velocity_m_s: infinite where the pulse is everywhere at once.
        changes: each voxel's own course through the cycle.
        venous_mask: see `venous`, which works without it.
    """

    geometry: Geometry
    velocity: np.ndarray
    blood_fraction: np.ndarray
    pulsatility: np.ndarray
    pulse: np.ndarray
    cardiac_cycle_s: float
    vessels: tuple[NamedVessel, ...]
    lesions: tuple[str, ...]
    variants: tuple[str, ...] = ()
    pulse_wave_velocity_m_s: float = np.inf
    changes: Changes | None = None
    venous_mask: np.ndarray | None = None

    @property
    def venous(self) -> np.ndarray:
        """(z, y, x) bool, the voxels whose blood is mostly venous."""
        if self.venous_mask is not None:
            return self.venous_mask
        return (self.blood_fraction > 0) & (self.pulsatility < (1 + VENOUS_PULSE) / 2)

    @property
    def vessel_mask(self) -> np.ndarray:
        """(z, y, x) bool, the voxels that are mostly lumen."""
        return self.blood_fraction > 0.5

    def velocity_frames(self, count: int) -> np.ndarray:
        """Return (frame, 3, z, y, x) in cm/s: the means over `count` equal parts of the cycle."""
        frames, blood = np.repeat(self.velocity[None], count, axis=0), self.blood_fraction > 0
        frames[..., blood] = self.velocity_at(blood, count)
        return frames

    def velocity_at(self, voxels: np.ndarray | tuple[np.ndarray, ...], count: int) -> np.ndarray:
        """Return `velocity_frames(count)` as (frame, 3, voxel), for a mask or (z, y, x) indices."""
        is_mask = isinstance(voxels, np.ndarray) and voxels.dtype == bool
        index = np.nonzero(voxels) if is_mask else tuple(voxels)
        mean = self.velocity[(slice(None), *index)]
        if self.changes is None:
            levels = _part_means(self.pulse, count, np.float32)
            return mean * (1 + self.pulsatility[index] * levels.reshape(-1, 1, 1))
        frames, blood = np.repeat(mean[None], count, axis=0), self.blood_fraction[index] > 0
        flat = np.ravel_multi_index(index, self.geometry.shape)[blood]
        series = self.changes.velocity[np.searchsorted(self.changes.voxels, flat)]
        frames[..., blood] += np.tensordot(frame_weights(count, series.shape[-1]), series.T, 1)
        return frames


def vessel_kind(name: str, venous: bool) -> VesselKind:
    return "sinus" if venous else "large artery" if name.endswith(("ICA", "BA")) else "small artery"


def shared_waveform(flow_ml_s: float, kind: VesselKind, pulse: np.ndarray) -> np.ndarray:
    """Return the waveform of a vessel of version 1, where all have one `pulse`."""
    return flow_ml_s * (1 + pulse * (VENOUS_PULSE if kind == "sinus" else 1))


def frame_weights(frames: int, instants: int) -> np.ndarray:
    """Return (frame, instant) float32, from a smooth cycle's samples to its means over frames."""
    harmonics = np.arange(1, (instants + 1) // 2)
    offsets = (np.arange(frames)[:, None] + 0.5) / frames - np.arange(instants) / instants
    waves = np.cos(2 * np.pi * offsets[..., None] * harmonics) @ np.sinc(harmonics / frames)
    return ((1 + 2 * waves) / instants).astype(np.float32)


def _part_means(steps: np.ndarray, count: int, dtype: type = float) -> np.ndarray:
    return np.repeat(steps, count).reshape(count, -1).mean(axis=1, dtype=dtype)


def write_truth(path: Path, truth: Truth) -> None:
    """Save `truth` as HDF5."""
    vessels = [asdict(vessel) for vessel in truth.vessels]
    with atomic_hdf5(Path(path)) as file:
        for name in _ARRAYS:
            file.create_dataset(name, data=getattr(truth, name), compression=1)
        file.create_dataset("vessel_mask", data=truth.vessel_mask, compression=1)
        file.create_dataset("venous", data=truth.venous, compression=1)
        if truth.changes:
            file["changes/voxels"] = truth.changes.voxels
            file["changes/velocity"] = truth.changes.velocity
        file["vessels"] = json.dumps(vessels, default=np.ndarray.tolist)
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["affine"] = truth.geometry.affine
        file.attrs["cardiac_cycle_s"] = truth.cardiac_cycle_s
        file.attrs["lesions"] = json.dumps(truth.lesions)
        file.attrs["variants"] = json.dumps(truth.variants)
        file.attrs["pulse_wave_velocity_m_s"] = truth.pulse_wave_velocity_m_s


def read_truth(path: Path) -> Truth:
    """Load a file that `write_truth` saved."""
    try:
        with h5py.File(path) as file:
            if file.attrs["format_version"] not in (1, FORMAT_VERSION):
                raise ValueError(f"its format version is {file.attrs['format_version']}")
            changes = None
            if "changes" in file:
                changes = Changes(file["changes/voxels"][()], file["changes/velocity"][()])
            return Truth(
                geometry=Geometry(file["blood_fraction"].shape, file.attrs["affine"]),
                cardiac_cycle_s=float(file.attrs["cardiac_cycle_s"]),
                vessels=tuple(
                    _vessel(fields, file["pulse"][()]) for fields in json.loads(file["vessels"][()])
                ),
                lesions=tuple(json.loads(file.attrs["lesions"])),
                variants=tuple(json.loads(file.attrs.get("variants", "[]"))),
                pulse_wave_velocity_m_s=float(file.attrs.get("pulse_wave_velocity_m_s", np.inf)),
                changes=changes,
                venous_mask=file["venous"][()] if "venous" in file else None,
                **{name: file[name][()] for name in _ARRAYS},
            )
    except (OSError, KeyError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: cannot be read as a subject's truth: {cause}") from error


def _vessel(fields: dict[str, Any], pulse: np.ndarray) -> NamedVessel:
    fields.setdefault("waveform_ml_s", shared_waveform(fields["flow_ml_s"], fields["kind"], pulse))
    arrays = {name: np.array(fields[name]) for name in _VESSEL_ARRAYS if name in fields}
    return NamedVessel(**fields | arrays)
