"""What is known exactly about a simulated subject, and the file that holds it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import h5py
import numpy as np

from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.plumbing.hdf5 import atomic_hdf5

VesselKind: TypeAlias = Literal["large artery", "small artery", "sinus"]

FORMAT_VERSION = 1
_ARRAYS = ("velocity", "blood_fraction", "pulsatility", "pulse")


@dataclass(frozen=True, eq=False)
class NamedVessel:
    """A stretch of vessel with no branch, so that one flow passes all along it.

    Attributes:
        name: such as `LICA`, `RMCA`, `BA` or `SSS`.
        kind: its group in agreement statistics.
        centreline_mm: (point, 3) world (x, y, z), in the direction of flow.
        radius_mm: the median along the centreline.
        flow_ml_s: the mean over the cardiac cycle.
    """

    name: str
    kind: VesselKind
    centreline_mm: np.ndarray
    radius_mm: float
    flow_ml_s: float

    @property
    def point_mm(self) -> np.ndarray:
        """World (x, y, z) of the middle of the centreline."""
        return self.centreline_mm[len(self.centreline_mm) // 2]


@dataclass(frozen=True, eq=False)
class Truth:
    """A subject's blood and its motion, on the reconstruction's grid.

    Attributes:
        geometry: the voxel grid.
        velocity: (3, z, y, x) float32 in cm/s, the mean over each voxel and over the cardiac cycle.
            Static tissue counts as zero, so a sum over a cut gives the flow through it.
        blood_fraction: (z, y, x) float32, the share of each voxel that is lumen.
        pulsatility: (z, y, x) float32. At cardiac phase p the velocity is
            `velocity * (1 + pulsatility * pulse[p])`.
        pulse: (phase,) with mean 0, in equal steps from one trigger to the next.
        cardiac_cycle_s: the mean R-R interval.
        vessels: the named vessels.
        lesions: such as `stenosis LMCA` or `aneurysm BA`.
    """

    geometry: Geometry
    velocity: np.ndarray
    blood_fraction: np.ndarray
    pulsatility: np.ndarray
    pulse: np.ndarray
    cardiac_cycle_s: float
    vessels: tuple[NamedVessel, ...]
    lesions: tuple[str, ...]

    @property
    def vessel_mask(self) -> np.ndarray:
        """(z, y, x) bool, the voxels that are mostly lumen."""
        return self.blood_fraction > 0.5

    def velocity_frames(self, count: int) -> np.ndarray:
        """Return (frame, 3, z, y, x) in cm/s: the means over `count` equal parts of the cycle."""
        levels = np.repeat(self.pulse, count).reshape(count, -1).mean(axis=1, dtype=np.float32)
        return self.velocity * (1 + self.pulsatility * levels.reshape(-1, 1, 1, 1, 1))


def write_truth(path: Path, truth: Truth) -> None:
    """Save `truth` as HDF5."""
    vessels = [asdict(vessel) for vessel in truth.vessels]
    with atomic_hdf5(Path(path)) as file:
        for name in _ARRAYS:
            file.create_dataset(name, data=getattr(truth, name), compression=1)
        file.create_dataset("vessel_mask", data=truth.vessel_mask, compression=1)
        file["vessels"] = json.dumps(vessels, default=np.ndarray.tolist)
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["affine"] = truth.geometry.affine
        file.attrs["cardiac_cycle_s"] = truth.cardiac_cycle_s
        file.attrs["lesions"] = json.dumps(truth.lesions)


def read_truth(path: Path) -> Truth:
    """Load a file that `write_truth` saved."""
    try:
        with h5py.File(path) as file:
            if file.attrs["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its format version is {file.attrs['format_version']}")
            return Truth(
                geometry=Geometry(file["blood_fraction"].shape, file.attrs["affine"]),
                cardiac_cycle_s=float(file.attrs["cardiac_cycle_s"]),
                vessels=tuple(
                    NamedVessel(**fields | {"centreline_mm": np.array(fields["centreline_mm"])})
                    for fields in json.loads(file["vessels"][()])
                ),
                lesions=tuple(json.loads(file.attrs["lesions"])),
                **{name: file[name][()] for name in _ARRAYS},
            )
    except (OSError, KeyError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: cannot be read as a subject's truth: {cause}") from error
