"""Settling each scan parameter from the file, the sidecar, the manifest and the flags."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.formats.parameters.orientation import MAGNET_FROM_WORLD
from recon.formats.parameters.overrides import MAXWELL_KEYS, ScanOverrides, merged
from recon.formats.raw.consistency import settle_grid, settle_tick_ms, settle_venc
from recon.formats.raw.contents import Contents
from recon.scan import ASSUMED, DEFAULT
from recon.velocity.encoding import USUAL_ENCODINGS
from recon.velocity.maxwell import maxwell_of_products

_DEFAULTS = {
    "fourier_sign": -1,
    "orientation": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "centre_mm": (0, 0, 0),
    "patient_position": "HFS",
}


@dataclass(frozen=True, eq=False)
class ResolvedParameters:
    """The parameters of one scan, by sidecar key.

    Attributes:
        values: each parameter that has a value.
        origins: where each came from.
        missing: those that must be given before the scan can be reconstructed, with the reason.
        k_scale: along (z, y, x), turns the file's trajectory into cycles per FOV.
        notes: what was left out or put right, for the user to see.
    """

    values: dict[str, Any]
    origins: dict[str, str]
    missing: dict[str, str]
    k_scale: np.ndarray | None
    notes: tuple[str, ...]


def resolve_parameters(
    contents: Contents, layers: Mapping[str, ScanOverrides]
) -> ResolvedParameters:
    """Lay `layers` (by origin, in rising priority) over what the file states or implies."""
    keys, header = merged(layers.values()), contents.header
    if keys.fourier_sign is not None:  # the user's sign is that of the samples as they are stored
        header = header.model_copy(update={"conjugate": None})
    found: dict[str, tuple[Any, str]] = {key: (value, DEFAULT) for key, value in _DEFAULTS.items()}
    grid = settle_grid(contents, layers, keys)
    found |= grid.found
    if tick := settle_tick_ms(contents):
        found["tick_ms"] = tick
    if (encodes := len(contents.spokes)) in USUAL_ENCODINGS:
        found["encoding"] = USUAL_ENCODINGS[encodes], DEFAULT
    for origin, layer in {"file": header, **layers}.items():
        found |= {key: (value, origin) for key, value in layer if value is not None}
    found = {
        key: pair for key, pair in found.items() if key not in MAXWELL_KEYS or getattr(keys, key)
    }
    if (venc := settle_venc(contents, keys)) is not None:
        found["venc_cm_s"] = venc, "sequence" if contents.sequence else "file"
    derived = _from_sequence(contents, keys, {key: value for key, (value, _) in found.items()})
    found |= {key: (value, "sequence") for key, value in derived.items()}
    values = {key: found[key][0] for key in ScanOverrides.model_fields if key in found}
    origins = {key: found[key][1] for key in values}
    missing = dict(contents.missing) | grid.missing | _missing(values, origins, encodes)
    notes = (*contents.notes, *grid.notes)
    return ResolvedParameters(values, origins, missing, grid.k_scale, notes)


def _from_sequence(
    contents: Contents, keys: ScanOverrides, values: Mapping[str, Any]
) -> dict[str, Any]:
    """Return what the gradients say and the user does not.

    A field turns the phase in one sense, be it a gradient's at r, at v · t, or the concomitant
    one. So the Fourier sign is also that of the first moments and of the Maxwell terms.
    """
    sequence, derived = contents.sequence, dict[str, Any]()
    if sequence is None or (venc := sequence.venc_cm_s) is None:
        return derived
    sign = values["fourier_sign"]
    if keys.venc_cm_s is None:
        derived["venc_cm_s"] = venc
    if keys.encoding is None:
        derived["encoding"] = ((sign * venc / 50 * sequence.moments_s_m).round(4) + 0).tolist()
    if "b0_t" in values and not values.keys() & MAXWELL_KEYS:
        turn = MAGNET_FROM_WORLD[values["patient_position"]] @ np.transpose(values["orientation"])
        terms = maxwell_of_products(turn @ sequence.products @ turn.T, values["b0_t"])
        derived["maxwell_rad_m2"] = (sign * terms).tolist()
    return derived


def _missing(values: Mapping[str, Any], origins: Mapping[str, str], encodes: int) -> dict[str, str]:
    missing = {}
    if encodes > 1 and "venc_cm_s" not in values:
        missing["venc_cm_s"] = f"velocities from {encodes} encodes need the venc"
    if "encoding" not in values:
        missing["encoding"] = f"{encodes} encodes need their first moments"
    if "gradient_waveforms" in values and "b0_t" not in values:
        missing["b0_t"] = "gradient_waveforms need the field strength"
    if origins.get("fov_mm") == ASSUMED and values.keys() & MAXWELL_KEYS:
        missing["fov_mm"] = "the Maxwell correction needs the true FOV"
    return missing
