"""What is known exactly about a simulated subject, and the file that holds it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.plumbing.hdf5 import atomic_hdf5
from recon.simulation.named_vessel import VENOUS_PULSE, NamedVessel, part_means, shared_waveform

FORMAT_VERSION = 2
_ARRAYS = ("velocity", "blood_fraction", "pulsatility", "pulse")
_VESSEL_ARRAYS = ("centreline_mm", "waveform_ml_s", "flow_along_ml_s", "arrival_s")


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
            levels = part_means(self.pulse, count, np.float32)
            return mean * (1 + self.pulsatility[index] * levels.reshape(-1, 1, 1))
        frames, blood = np.repeat(mean[None], count, axis=0), self.blood_fraction[index] > 0
        flat = np.ravel_multi_index(index, self.geometry.shape)[blood]
        series = self.changes.velocity[np.searchsorted(self.changes.voxels, flat)]
        frames[..., blood] += np.tensordot(frame_weights(count, series.shape[-1]), series.T, 1)
        return frames


def frame_weights(frames: int, instants: int) -> np.ndarray:
    """Return (frame, instant) float32, from a smooth cycle's samples to its means over frames."""
    harmonics = np.arange(1, (instants + 1) // 2)
    offsets = (np.arange(frames)[:, None] + 0.5) / frames - np.arange(instants) / instants
    waves = np.cos(2 * np.pi * offsets[..., None] * harmonics) @ np.sinc(harmonics / frames)
    return ((1 + 2 * waves) / instants).astype(np.float32)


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
    arrays: dict[str, Any] = {
        name: np.array(fields[name]) for name in _VESSEL_ARRAYS if name in fields
    }
    return NamedVessel(**fields | arrays)
