"""Settling each scan parameter from the file, the sidecar, the manifest and the flags."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.formats.parameters.overrides import ScanOverrides
from recon.formats.raw.contents import Contents
from recon.formats.raw.trajectory import fills, matrix_for, reach
from recon.plumbing.errors import InputError
from recon.scan import ASSUMED
from recon.velocity.encoding import USUAL_ENCODINGS

_DEFAULTS = {
    "fourier_sign": -1,
    "orientation": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "centre_mm": (0, 0, 0),
    "patient_position": "HFS",
}
_REPLACES = {"maxwell_rad_m2": "gradient_waveforms", "gradient_waveforms": "maxwell_rad_m2"}
_LARGEST_PER_VOXEL_REACH = 1.2 * np.pi


@dataclass(frozen=True, eq=False)
class ResolvedParameters:
    """The parameters of one scan, by sidecar key.

    Attributes:
        values: each parameter that has a value.
        origins: where each came from.
        missing: those that must be given before the scan can be reconstructed, with the reason.
        k_scale: along (z, y, x), turns the file's trajectory into cycles per FOV.
    """

    values: dict[str, Any]
    origins: dict[str, str]
    missing: dict[str, str]
    k_scale: np.ndarray | None


def resolve_parameters(
    contents: Contents, layers: Mapping[str, ScanOverrides]
) -> ResolvedParameters:
    """Lay `layers` (by origin, in rising priority) over what the file states or implies."""
    values: dict[str, Any] = dict(_DEFAULTS)
    origins = dict.fromkeys(values, "default")
    for origin, layer in {"file": contents.header, **layers}.items():
        for key in ScanOverrides.model_fields:
            if (value := getattr(layer, key)) is not None:
                values[key], origins[key] = value, origin
                values.pop(_REPLACES.get(key, ""), None)

    def fall_back(key: str, value: Any, origin: str) -> None:
        if key not in values and value is not None:
            values[key], origins[key] = value, origin

    fall_back("tick_ms", contents.tick_ms, "default")
    fall_back("encoding", USUAL_ENCODINGS.get(len(contents.spokes)), "default")
    extent = reach(spokes.k for spokes in contents.spokes)
    stated = _stated_matrix(contents, layers)
    scales = _scales(stated)
    fall_back("trajectory_units", _evident_units(contents, extent, scales), "trajectory")
    k_scale = scales.get(values.get("trajectory_units", ""))
    if k_scale is not None:
        matrix = matrix_for(extent * k_scale)
        fall_back("matrix", matrix, "trajectory")
        if values["trajectory_units"] != "cycles_per_fov":
            _check_span(matrix, stated, 1.25)
        elif origins["matrix"] != "flags":  # a flag may ask for a quick look at low resolution
            _check_span(matrix, values["matrix"], 5)
        fall_back("fov_mm", tuple(map(float, matrix)), ASSUMED)
    origins = {key: origins[key] for key in ScanOverrides.model_fields if key in values}
    missing = _missing(values, origins, len(contents.spokes), extent.max())
    return ResolvedParameters(values, origins, missing, k_scale)


def _stated_matrix(contents: Contents, layers: Mapping[str, ScanOverrides]) -> np.ndarray | None:
    """Return the matrix whose voxels the trajectory's unit refers to.

    It is the one given together with the unit, or else the first to be stated, so that asking for
    another matrix changes the resolution and not the FOV.
    """
    with_unit = [layer.matrix for layer in reversed([*layers.values()]) if layer.trajectory_units]
    stated = [*with_unit, contents.encoded_matrix, *(layer.matrix for layer in layers.values())]
    return next((np.array(matrix, float) for matrix in stated if matrix is not None), None)


def _scales(matrix: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the factor to cycles per FOV for each unit that can be converted."""
    if matrix is None:
        return {"cycles_per_fov": np.ones(3)}
    return {"cycles_per_fov": np.ones(3), "cycles_per_voxel": matrix, "radians": matrix / 2 / np.pi}


def _check_span(spanned: tuple[int, ...], matrix: Any, largest_ratio: float) -> None:
    """Refuse a trajectory that is so far from the matrix that its unit must be another."""
    if not 1 / 5 < np.divide(spanned, matrix).max() <= largest_ratio:
        found = f"the trajectory spans a matrix of {max(spanned)}, not {max(matrix):g}"
        raise InputError(f"{found}; check matrix and trajectory_units")


def _evident_units(
    contents: Contents, extent: np.ndarray, scales: Mapping[str, np.ndarray]
) -> str | None:
    """Return the trajectory's unit where only one is possible."""
    if contents.encoded_matrix is None:
        return "cycles_per_fov" if extent.max() > _LARGEST_PER_VOXEL_REACH else None
    matrix = contents.encoded_matrix
    fitting = [units for units, scale in scales.items() if fills(extent * scale, matrix)]
    return fitting[0] if len(fitting) == 1 else None


def _missing(
    values: Mapping[str, Any], origins: Mapping[str, str], encodes: int, extent: float
) -> dict[str, str]:
    missing = {}
    if "trajectory_units" not in values:
        choices = "cycles_per_fov, cycles_per_voxel or radians"
        missing["trajectory_units"] = f"spokes that reach {extent:.4g} could be in {choices}"
    elif "matrix" not in values:
        missing["matrix"] = f"trajectory_units of {values['trajectory_units']} need it"
    if encodes > 1 and "venc_cm_s" not in values:
        missing["venc_cm_s"] = f"velocities from {encodes} encodes need the venc"
    if "encoding" not in values:
        missing["encoding"] = f"{encodes} encodes need their first moments"
    if "gradient_waveforms" in values and "b0_t" not in values:
        missing["b0_t"] = "gradient_waveforms need the field strength"
    if origins.get("fov_mm") == ASSUMED and values.keys() & _REPLACES.keys():
        missing["fov_mm"] = "the Maxwell correction needs the true FOV"
    return missing
