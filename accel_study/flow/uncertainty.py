"""How far a branch's net flow may lie from the truth.

Flow is conserved along a branch, so its planes are repeated measurements. Their scatter shows the
noise and the streaks that reach a flow, whichever way the images were smoothed or inferred. What
all planes share shows in no scatter, and has terms of its own.

The factors make each term a 95% half width. They were fitted to simulated training subjects, and
`python -m benchmarks.flow_truth coverage` tests them.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from accel_study.flow.planes import MM2_PER_CM2, Cuts
from accel_study.flow.tree import PLANE_SPACING_MM

SCAN_NOISE, OWN_SCATTER, OFFSET = 2.4, 2.3, 3.2
LEAST_SHARE, THREE_POINT_SHARE = 0.03, 0.04
"""Of the flow: for dephasing and uneven signal in the lumen, and for a network's bias."""
THREE_POINT_FACTOR = 1.8
"""A network's errors run smoothly along a vessel, so its planes agree better than they should."""
WIDE_VOXELS, SHARE_PER_VOXEL = 1.4, 0.25
"""The share of the flow that partial volume leaves in doubt grows below this radius."""
JUNCTION_PLANES = 0.8
"""How many planes' worth of a branch's flow may belong to the vessels that it joins."""
USUAL_OFFSET_CM_S = 0.2
"""For a result that has no figure for its static tissue."""
CORRELATED_VOXELS = 4
SD_PER_MAD = 1.4826


def flow_uncertainty(
    cuts: Mapping[int, Cuts], voxel_mm: float, attributes: Mapping[str, Any]
) -> dict[int, float]:
    """For each branch, the half width in mL/s of the 95% interval of its net flow."""
    correlated = max(1, CORRELATED_VOXELS * voxel_mm / PLANE_SPACING_MM)
    noise_cm_s = _noise_cm_s(cuts.values(), math.ceil(0.75 * correlated))
    offset_cm_s = attributes.get("quality_static_offset_cm_s", USUAL_OFFSET_CM_S)
    is_inferred = "model_notice" in attributes
    network, factor = (THREE_POINT_SHARE, THREE_POINT_FACTOR) if is_inferred else (0, 1)
    found = {}
    for number, cut in cuts.items():
        flow, net = cut.flow_ml_s.mean(axis=1), cut.net_flow_ml_s
        averaging = (1 + (len(flow) - 1) / correlated) ** -0.5
        narrowness = max(0, WIDE_VOXELS - np.median(cut.width_voxels))
        found[number] = factor * math.hypot(
            SCAN_NOISE * noise_cm_s * np.median(cut.sensitivity) * averaging,
            OWN_SCATTER * SD_PER_MAD * np.median(np.abs(flow - net)) * averaging,
            OFFSET * offset_cm_s * np.median(cut.area_mm2) / MM2_PER_CM2,
            np.median(cut.beyond_mask_ml_s),
            net * math.hypot(LEAST_SHARE, network, SHARE_PER_VOXEL * narrowness),
            net * JUNCTION_PLANES / len(flow),
        )
    return found


def _noise_cm_s(cuts: Collection[Cuts], lag: int) -> float:
    """The white noise that would make planes `lag` apart differ as they do over the whole scan.

    A short branch has too few planes to show its own.
    """
    steps = []
    for cut in cuts:
        flow, gain = cut.flow_ml_s.mean(axis=1), cut.sensitivity
        apart = min(lag, max(1, len(flow) - 1))
        scale = np.hypot(gain[apart:], gain[:-apart])
        steps += list((flow[apart:] - flow[:-apart])[scale > 0] / scale[scale > 0])
    return SD_PER_MAD * float(np.median(np.abs(steps))) if steps else 0.0
