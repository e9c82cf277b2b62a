"""Writing a scan as UW-Madison's `MRI_Raw.h5`, with its sidecar."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml

from recon.formats.parameters.orientation import MAGNET_FROM_WORLD
from recon.formats.parameters.units import FOV, VENC
from recon.plumbing.errors import InputError
from recon.plumbing.hdf5 import atomic_hdf5
from recon.plumbing.outputs import atomic
from recon.scan import ASSUMED, RawScan, ScanParameters
from recon.velocity.encoding import first_moments

_PAIR = np.dtype([("real", "<f4"), ("imag", "<f4")])


def write_uw(path: str | Path, scan: RawScan) -> None:
    """Write `scan` in the C++ writer's layout, and its parameters to the sidecar beside it."""
    path = Path(path)
    text = yaml.safe_dump(_sidecar(scan.parameters), default_flow_style=None, sort_keys=False)
    with atomic_hdf5(path) as file:
        file.create_group("Kdata").attrs.update(_attributes(scan))
        for encode in range(len(scan.spokes)):
            _write_encode(file, scan, encode)
        if scan.noise is not None:
            file["Kdata/Noise"] = np.ascontiguousarray(scan.noise, np.complex64).view(_PAIR)
        file.flush()  # a full disk must show before the sidecar is replaced
        with atomic(path.with_suffix(".yaml")) as partial_sidecar:
            partial_sidecar.write_bytes(text.encode())


def _attributes(scan: RawScan) -> dict[str, Any]:
    counts = {"Num_Encodings": len(scan.spokes), "Num_Coils": scan.coil_count, "Num_Frames": 1}
    counts |= {name + axis: 1 for name in ("trajectory_type", "dft_needed") for axis in "XYZ"}
    attributes: dict[str, Any] = {name: np.int32(count) for name, count in counts.items()}
    if scan.parameters.origins.get("fov_mm") != ASSUMED:
        fov = zip("zyx", scan.parameters.geometry.fov_mm, strict=True)
        attributes |= {f"fov{axis}": np.float32(length) for axis, length in fov}
    return attributes


def _write_encode(file: h5py.File, scan: RawScan, encode: int) -> None:
    spokes = scan.spokes[encode]
    for axis, coordinate in zip("XYZ", np.moveaxis(spokes.k, -1, 0), strict=True):
        file[f"Kdata/K{axis}_E{encode}"] = coordinate[None].astype(np.float32)
    optional = {
        "Kdata/KW": spokes.density,
        "Gating/ECG": spokes.ecg_s,
        "Gating/TIME": spokes.time_s,
    }
    for name, values in optional.items():
        if values is not None:
            file[f"{name}_E{encode}"] = values[None]
    for coils in scan.coil_batches():
        for coil, samples in enumerate(scan.read(encode, coils), coils.start):
            pairs = np.ascontiguousarray(samples[None], np.complex64).view(_PAIR)
            file[f"Kdata/KData_E{encode}_C{coil}"] = pairs


def _sidecar(parameters: ScanParameters) -> dict[str, Any]:
    geometry = parameters.geometry
    keys: dict[str, Any] = {"matrix": [int(count) for count in geometry.shape]}
    if parameters.origins.get("fov_mm") != ASSUMED:
        keys["fov_mm"] = [FOV.spell(round(length, 9)) for length in geometry.fov_mm]
    if parameters.venc_cm_s is not None:
        keys["venc_cm_s"] = VENC.spell(parameters.venc_cm_s)
        moments = parameters.first_moments
        # A venc per axis has scaled the moments, which are then not the usual ones.
        is_usual = parameters.encoding_is_assumed and np.allclose(
            moments, first_moments(None, len(moments))
        )
        if not is_usual or len(moments) == 3:
            keys["encoding"] = moments.tolist()
    if parameters.maxwell_rad_m2 is not None:
        keys["maxwell_rad_m2"] = parameters.maxwell_rad_m2.tolist()
    if not np.allclose(geometry.axes, np.eye(3)):
        keys["orientation"] = geometry.axes.T.tolist()
    if not np.allclose(geometry.centre_mm, 0):
        keys["centre_mm"] = geometry.centre_mm.tolist()
    for position, rotation in MAGNET_FROM_WORLD.items():
        if np.allclose(geometry.magnet_from_world, rotation):
            return keys if position == "HFS" else keys | {"patient_position": position}
    raise InputError("the scan's magnet axes match no patient position")
