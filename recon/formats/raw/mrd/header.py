"""Scan parameters from an MRD file's XML header and acquisition headers."""

import re
from xml.etree.ElementTree import Element

import numpy as np

from recon.formats.parameters.overrides import ScanOverrides
from recon.formats.raw.contents import Space
from recon.formats.raw.header import plausible_parameters


def number(parent: Element, path: str) -> float:
    """Return the number at `path`, in any namespace, or NaN if there is none."""
    return float(_text(parent, path) or "nan")


def _text(parent: Element, path: str) -> str:
    return parent.findtext("/".join(f"{{*}}{tag}" for tag in path.split("/")), "").strip()


def space(encoding: Element, name: str) -> Space:
    matrix, fov = (
        np.array([number(encoding, f"{name}/{size}/{axis}") for axis in "zyx"])
        for size in ("matrixSize", "fieldOfView_mm")
    )
    return Space(matrix, fov)


def vencs(root: Element) -> list[float]:
    """Return `VENC_0` and those that follow it."""
    parameters = root.iterfind("{*}userParameters/*")
    named = [one for one in parameters if re.fullmatch(r"VENC_\d", _text(one, "name"))]
    values = {_text(one, "name"): number(one, "value") for one in named}
    return [values[name] for name in sorted(values) if values[name]]


def header_parameters(root: Element, head: np.ndarray) -> ScanOverrides:
    """Return what the file states plausibly. `head` holds the imaging records' headers."""
    fields = ("read_dir", "phase_dir", "slice_dir", "position")
    *directions, centre = [np.median(head[name], axis=0) for name in fields]
    is_siemens = "siemens" in _text(root, "acquisitionSystemInformation/systemVendor").lower()
    return plausible_parameters(
        np.array(directions),
        centre,
        vencs(root),
        number(root, "acquisitionSystemInformation/systemFieldStrength_T"),
        _text(root, "measurementInformation/patientPosition"),
        conjugate=is_siemens or None,
    )
