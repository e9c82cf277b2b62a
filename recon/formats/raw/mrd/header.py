"""Scan parameters from an MRD file's XML header and acquisition headers."""

import re
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from recon.formats.limits import MAX_MATRIX, MIN_MATRIX
from recon.formats.parameters.orientation import MAGNET_FROM_WORLD, RAS_FROM_LPS, is_orthonormal
from recon.formats.parameters.overrides import ScanOverrides, parse_overrides
from recon.formats.parameters.units import FIELD, FOV, VENC


def number(parent: Element, path: str) -> float:
    """Return the number at `path`, in any namespace, or NaN if there is none."""
    return float(_text(parent, path) or "nan")


def _text(parent: Element, path: str) -> str:
    return parent.findtext("/".join(f"{{*}}{tag}" for tag in path.split("/")), "").strip()


def _space(encoding: Element, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and the FOV in mm, along (z, y, x)."""
    matrix, fov = (
        np.array([number(encoding, f"{name}/{size}/{axis}") for axis in "zyx"])
        for size in ("matrixSize", "fieldOfView_mm")
    )
    return matrix, fov


def _is_matrix(counts: np.ndarray) -> bool:
    return bool(((counts >= MIN_MATRIX) & (counts <= MAX_MATRIX)).all())


def oversampling(encoding: Element) -> np.ndarray:
    """Return the encoded FOV over the reconstructed one, along (z, y, x)."""
    ratio = _space(encoding, "encodedSpace")[1] / _space(encoding, "reconSpace")[1]
    return np.where((ratio > 0.1) & (ratio < 10), ratio, 1.0)


def encoded_matrix(encoding: Element) -> np.ndarray | None:
    """Return the voxels across the reconstructed FOV at the acquired resolution."""
    acquired = _space(encoding, "encodedSpace")[0] / oversampling(encoding)
    wanted = _space(encoding, "reconSpace")[0]
    if not _is_matrix(wanted):
        return acquired if _is_matrix(acquired) else None
    # Radial sequences often count spokes in the encoded matrix, which then is no resolution.
    is_resolution = _is_matrix(acquired) and (acquired / wanted).max() < 1.1 * min(
        acquired / wanted
    )
    return acquired if is_resolution else wanted


def header_parameters(root: Element, encoding: Element, head: np.ndarray) -> ScanOverrides:
    """Return what the file states plausibly. `head` holds the imaging records' headers."""
    found: dict[str, Any] = _placement(head)
    matrix, fov = _space(encoding, "reconSpace")
    if _is_matrix(matrix):
        found["matrix"] = matrix
    if all(FOV.possible[0] < length <= FOV.possible[1] for length in fov):
        found["fov_mm"] = [FOV.spell(length) for length in fov]
    if len(vencs := _vencs(root)) == 1 and VENC.is_usual(venc := vencs.pop()):
        found["venc_cm_s"] = venc
    if FIELD.is_usual(b0 := number(root, "acquisitionSystemInformation/systemFieldStrength_T")):
        found["b0_t"] = b0
    if (position := _text(root, "measurementInformation/patientPosition")) in MAGNET_FROM_WORLD:
        found["patient_position"] = position
    return parse_overrides(found, "its header")


def _vencs(root: Element) -> set[float]:
    parameters = root.iterfind("{*}userParameters/*")
    named = [one for one in parameters if re.fullmatch(r"VENC_\d", _text(one, "name"))]
    return {number(one, "value") for one in named} - {0}


def _placement(head: np.ndarray) -> dict[str, np.ndarray]:
    fields = ("read_dir", "phase_dir", "slice_dir", "position")
    *directions, centre = [np.median(head[name], axis=0) @ RAS_FROM_LPS for name in fields]
    if is_orthonormal(directions) and (np.abs(centre) < 2000).all():
        return {"orientation": np.array(directions), "centre_mm": centre}
    return {}
