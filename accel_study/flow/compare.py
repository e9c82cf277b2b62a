"""Agreement between two measurements on the same planes."""

from collections.abc import Sequence

import pandas as pd

from accel_study.flow.measure import Flow
from accel_study.flow.names import GROUPS
from accel_study.statistics import agreement_table
from recon.plumbing.errors import InputError

MEASURES = {
    "net_flow_ml_s": "Net flow (mL/s)",
    "peak_velocity_cm_s": "Peak velocity (cm/s)",
    "mean_velocity_cm_s": "Mean velocity (cm/s)",
}
ALL = "all"


def pair_flows(reference: Flow, estimate: Flow) -> pd.DataFrame:
    """A row per branch and measure: branch, vessel, group, measure, reference and estimate.

    If any vessel has a name, only the named ones are paired. Tables of subjects can be joined.
    """
    if reference.tree.branches != estimate.tree.branches:
        raise InputError("the two flows have different planes: measure one with the other's tree")
    labels = ["branch", "vessel", "group"]
    pairs = reference.branches.melt(labels, list(MEASURES), "measure", "reference")
    # By branch, since one whose planes are all rejected has no row.
    pairs = pairs.merge(estimate.branches.melt("branch", list(MEASURES), "measure", "estimate"))
    return pairs[pairs["vessel"] != ""].reset_index(drop=True) if reference.tree.names else pairs


def flow_agreement(pairs: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """The statistics of `pair_flows` rows for each measure, by vessel group and over `all`.

    `by` names further columns to split the rows by, such as the acceleration.
    """
    parts = [pairs[pairs["group"] == group] for group in GROUPS if (pairs["group"] != group).any()]
    return agreement_table(pd.concat([pairs.assign(group=ALL), *parts]), [*by, "measure", "group"])
