"""How far a branch's net flow may lie from the truth."""

from collections.abc import Mapping

import numpy as np

from accel_study.flow.planes import Cuts

COVERAGE_FACTOR = 1.96
FLOOR = 0.025


def flow_uncertainty(cuts: Mapping[int, Cuts], voxel_mm: float) -> dict[int, float]:
    """For each branch, the half width in mL/s of the 95% interval of its net flow."""
    found = {}
    for number, cut in cuts.items():
        flow = cut.flow_ml_s.mean(axis=1)
        noise = flow.std() / np.sqrt(max(1, len(flow) / (4 * voxel_mm)))
        found[number] = COVERAGE_FACTOR * np.hypot(noise, FLOOR * cut.net_flow_ml_s)
    return found
