"""From a result and a vessel mask to tables of flow."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from accel_study.flow import tables
from accel_study.flow.blood import Blood, read_blood
from accel_study.flow.centrelines import trace_vessels
from accel_study.flow.names import Names, name_branches
from accel_study.flow.planes import Cuts, cut_planes
from accel_study.flow.tree import VesselTree
from recon.plumbing.errors import InputError
from recon.result import Result

MIN_VELOCITY_VENC = 0.005
"""Mean velocities below this are no larger than what background correction leaves behind."""


@dataclass(frozen=True, eq=False)
class Flow:
    """The flow in every vessel of one scan. docs/flow.md lists the tables' columns.

    Attributes:
        branches: a row per branch.
        planes: a row per plane and frame.
        waveforms: a row per branch and frame.
        junctions: a row per junction.
        tree: the centrelines, planes and names.
        blood: the images at the vessels.
        missing: the names whose points lie in no branch.
    """

    branches: pd.DataFrame
    planes: pd.DataFrame
    waveforms: pd.DataFrame
    junctions: pd.DataFrame
    tree: VesselTree
    blood: Blood
    missing: tuple[str, ...]

    @property
    def imbalance_percent(self) -> float | None:
        """The junctions' mean absolute imbalance, weighted by their flow; None with no junction."""
        flow = self.junctions[["inflow_ml_s", "outflow_ml_s"]].max(axis=1)
        imbalance = self.junctions["imbalance_percent"].abs()
        return float(np.average(imbalance, weights=flow)) if flow.any() else None


def measure_flow(
    result: Result, mask: np.ndarray, names: Names | None = None, tree: VesselTree | None = None
) -> Flow:
    """Measure the flow in every branch of a vessel mask.

    Args:
        result: in memory or from `open_result`; only the voxels near the mask are read.
        mask: (z, y, x) on the result's grid.
        names: for each name a branch number, a world point (x, y, z) in mm, or (n, 3) points.
        tree: an earlier `Flow.tree`, to measure on its planes and with its names and directions.
            Without it, the mask is traced, and each branch runs the way its blood flows.
    """
    blood = read_blood(result, mask)
    lines = tree or trace_vessels(blood)
    cuts = dict(zip(lines.branches, cut_planes(blood, lines), strict=True))
    _require_flow(cuts.values(), result.venc_cm_s or 0)
    if tree is None:
        backward = [number for number, cut in cuts.items() if cut.net_flow_ml_s < 0]
        cuts |= {number: cuts[number].reversed() for number in backward}
        turned = {number: lines.branches[number].reversed() for number in backward}
        lines = replace(lines, branches={**lines.branches, **turned})
    lines = name_branches(lines, names or {})
    cycle_s = result.attributes.get("cardiac_cycle_s")
    return Flow(
        branches=tables.branch_table(lines, cuts, cycle_s),
        planes=tables.plane_table(lines, cuts),
        waveforms=tables.waveform_table(lines, cuts, cycle_s),
        junctions=tables.junction_table(lines, cuts),
        tree=lines,
        blood=blood,
        missing=tuple(name for name in names or () if name not in lines.names),
    )


def _require_flow(cuts: Collection[Cuts], venc_cm_s: float) -> None:
    """Refuse a scan with no flow. The time mean is quieter, but flow to and fro cancels there."""
    frames = [cut.mean_velocity_cm_s for cut in cuts]
    means = [velocity.mean(axis=1, keepdims=True) for velocity in frames]
    if not any(_planes_agree(series, MIN_VELOCITY_VENC * venc_cm_s) for series in (means, frames)):
        raise InputError("there is no flow inside the mask, only noise or static tissue")


def _planes_agree(branches: list[np.ndarray], least_cm_s: float) -> bool:
    """Whether (plane, frame) velocities stand out from their scatter along each branch."""
    steady, scatter = [], []
    for velocity in branches:
        typical = np.median(velocity, axis=0)
        steady += [np.sqrt(np.mean(typical**2))] * len(velocity)
        scatter += list(np.sqrt(np.mean((velocity - typical) ** 2, axis=1)))
    return bool(np.percentile(steady, 75) > max(2 * np.median(scatter), least_cm_s))
