"""From a file's contents and its resolved parameters to a `RawScan`."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recon.formats.limits import MAX_MATRIX, MIN_MATRIX
from recon.formats.parameters.orientation import MAGNET_FROM_WORLD
from recon.formats.parameters.overrides import ScanOverrides
from recon.formats.raw.consistency import checked_sampling
from recon.formats.raw.contents import Contents
from recon.formats.raw.physiology import in_seconds
from recon.formats.raw.resolve import ResolvedParameters, resolve_parameters
from recon.formats.raw.samples import CheckedReader
from recon.geometry import Geometry
from recon.plumbing.console import say
from recon.plumbing.errors import InputError, reading_file
from recon.scan import RawScan, ScanParameters, Spokes
from recon.velocity.encoding import first_moments
from recon.velocity.maxwell import maxwell_coefficients

_FLAGS = {"venc_cm_s": "--venc", "fov_mm": "--fov", "matrix": "--matrix"}


def assemble(
    name: str, data_digest: str, contents: Contents, layers: Mapping[str, ScanOverrides]
) -> RawScan:
    """Make the scan, or refuse it if a parameter is missing or does not fit.

    Its identity covers the parameters as well as the data, since both shape the result.
    """
    with reading_file(name):
        resolved = resolve_parameters(contents, layers)
        parameters = scan_parameters(resolved, len(contents.spokes))
        spokes, notes = scan_spokes(contents, resolved)
        conjugate = bool(resolved.values.get("conjugate"))
        noise = _noise(contents, conjugate)
    for note in (*resolved.notes, *notes):
        say(f"{name}: {note}")
    # The trajectory's file is in the digest, and its name may change.
    values = sorted(item for item in resolved.values.items() if item[0] != "trajectory")
    identity = hashlib.sha256(repr((data_digest, values, resolved.k_scale)).encode()).hexdigest()[
        :32
    ]
    read = CheckedReader(name, replace(contents, spokes=spokes), conjugate)
    return RawScan(name, identity, spokes, contents.coil_count, read, parameters, noise)


def scan_parameters(resolved: ResolvedParameters, encodes: int) -> ScanParameters:
    """Check the resolved values against each other and the scan, and put them in working form."""
    for key, reason in resolved.missing.items():
        places = "the sidecar or the manifest" + (f", or as {_FLAGS[key]}" if key in _FLAGS else "")
        raise InputError(f"{key} is missing: {reason}; give it in {places}")
    values = resolved.values
    moments = first_moments(values["encoding"], encodes)
    venc_cm_s = float(np.min(values["venc_cm_s"])) if encodes > 1 else None
    if venc_cm_s is not None:
        moments = moments * (venc_cm_s / np.array(values["venc_cm_s"]))
    return ScanParameters(
        _geometry(values), moments, venc_cm_s, _maxwell(values, encodes), resolved.origins
    )


def _geometry(values: Mapping[str, Any]) -> Geometry:
    matrix = values["matrix"]
    if not MIN_MATRIX <= min(matrix) <= max(matrix) <= MAX_MATRIX:
        found = f"the trajectory implies a matrix of {matrix}, outside {MIN_MATRIX} to {MAX_MATRIX}"
        raise InputError(f"{found}; check trajectory_units, or give matrix")
    # The nearest exact rotation, so that typed directions leave the voxel size as it is.
    left, _, right = np.linalg.svd(np.transpose(values["orientation"]))
    geometry = Geometry.from_fov(matrix, values["fov_mm"], left @ right, values["centre_mm"])
    return replace(geometry, magnet_from_world=MAGNET_FROM_WORLD[values["patient_position"]])


def _maxwell(values: Mapping[str, Any], encodes: int) -> np.ndarray | None:
    key = "gradient_waveforms" if "gradient_waveforms" in values else "maxwell_rad_m2"
    if key not in values:
        return None
    if len(values[key]) != encodes:
        raise InputError(f"{key} has {len(values[key])} encodes, but the scan has {encodes}")
    if key == "maxwell_rad_m2":
        return np.array(values[key])
    waveforms = [np.array(rows) for rows in values[key]]
    terms = [maxwell_coefficients(w[:, 1:], w[:, 0] / 1e3, values["b0_t"]) for w in waveforms]
    # The concomitant field turns the phase in the same sense as a gradient's own.
    return values["fourier_sign"] * np.array(terms)


def scan_spokes(
    contents: Contents, resolved: ResolvedParameters
) -> tuple[tuple[Spokes, ...], list[str]]:
    """Bring times to seconds, and k to cycles per FOV and to the sign of exp(−2πi k·r).

    Also returns notes on what was put right.
    """
    encodes = in_seconds(
        contents.spokes, resolved.values["tick_ms"] / 1e3 if contents.tick_ms else 1
    )
    assert resolved.k_scale is not None
    factor = (-resolved.values["fourier_sign"] * resolved.k_scale[::-1]).astype(np.float32)
    distinct = {id(spokes.k): spokes.k for spokes in encodes}
    if (factor != 1).any():
        distinct = {key: k * factor for key, k in distinct.items()}
    return checked_sampling([replace(spokes, k=distinct[id(spokes.k)]) for spokes in encodes])


def _noise(contents: Contents, conjugate: bool) -> np.ndarray | None:
    """Return the noise, or None if the file has none or holds zeros in its place."""
    if contents.load_noise is None:
        return None
    noise = np.array(contents.load_noise(), np.complex64)
    is_finite = np.isfinite(np.vdot(noise, noise))
    if not noise.any():
        return None
    if noise.ndim != 2 or len(noise) != contents.coil_count:
        raise InputError(f"the noise has shape {noise.shape}, not ({contents.coil_count}, sample)")
    if not is_finite:
        raise InputError("the noise has samples that are NaN, infinite or beyond 1e17")
    return noise.conj() if conjugate else noise
