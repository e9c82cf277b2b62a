"""The parameters that a scanner's header states, where they are plausible."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recon.formats.parameters.orientation import MAGNET_FROM_WORLD, RAS_FROM_LPS, is_orthonormal
from recon.formats.parameters.overrides import ScanOverrides, parse_overrides
from recon.formats.parameters.units import FIELD, VENC


def plausible_parameters(
    directions_lps: np.ndarray,
    centre_lps: np.ndarray,
    vencs: Sequence[float],
    b0_t: float,
    position: str,
    **certain: Any,
) -> ScanOverrides:
    """Keep what could be true: writers leave fields empty, zero or uninitialised.

    Args:
        directions_lps: (3, 3), the read, phase and slice directions, one per row.
        centre_lps: (3,) in mm.
        vencs: in cm/s, of each encoded direction in turn.
        b0_t: the field strength.
        position: the patient's, as in DICOM.
        certain: further keys of the sidecar.
    """
    found = dict(certain)
    if is_orthonormal(directions_lps) and (np.abs(centre_lps) < 2000).all():
        found["orientation"] = directions_lps @ RAS_FROM_LPS
        found["centre_mm"] = centre_lps @ RAS_FROM_LPS
    if all(map(VENC.is_usual, vencs)) and (len(vencs) == 3 or len(set(vencs)) == 1):
        found["venc_cm_s"] = list(vencs) if len(vencs) == 3 else vencs[0]
    if FIELD.is_usual(b0_t):
        found["b0_t"] = b0_t
    if position in MAGNET_FROM_WORLD:
        found["patient_position"] = position
    return parse_overrides(found, "its header")
