"""A trial's clinical measures, on the planes of the full scan."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from accel_study import flow as vessels
from accel_study import segmentation
from accel_study.cohort.subject import Subject
from accel_study.sweep.metrics import labels, scan_time
from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.probes import Arrays, Probe
from accel_study.sweep.samples import FOUR_POINT, THREE_POINT
from accel_study.sweep.trial import Baseline, Trial
from recon.plumbing.errors import InputError
from recon.result import Result

THRESHOLD = "threshold"
PULSATILITY = "pulsatility_index"


def flows(trial: Trial, model: ModelRef, segmenter: ModelRef) -> Arrays:
    """The model's and the 4-point flow measures, each paired with the reference's."""
    baseline = trial.baseline
    mask, reference = reference_flow(baseline, segmenter)
    if "pairs" not in trial.shared:
        is_reference = trial.four_point.velocity is baseline.reference.velocity
        flow = reference if is_reference else flow_on_planes(reference, trial.four_point, mask)
        trial.shared["pairs"] = paired(reference, flow)
    inferred = paired(reference, flow_on_planes(reference, trial.inferred(model), mask))
    share = scan_time(trial.run.accel, [model], baseline.encodes)
    table = pd.concat(
        [
            inferred.assign(kind=THREE_POINT, scan_time=share),
            trial.shared["pairs"].assign(kind=FOUR_POINT, scan_time=1 / trial.run.accel),
        ]
    )
    return columns(table.assign(scan_minutes=table["scan_time"] * baseline.minutes))


def flow_probe(probe: Probe, segmenter: ModelRef) -> Probe:
    """The flows of the trial and model that `probe` takes velocity samples of."""
    models = (probe.models[0], segmenter)
    return Probe(flows, probe.accel, probe.method, models, annotations, probe.seed)


def annotations(subject: Subject) -> object:
    return [subject.mask_identity(), list(subject.vessels.items())]


def flow_table(found: Iterable[tuple[str, Probe, Arrays]], subsampling: str) -> pd.DataFrame:
    """The rows of `flows.csv`. An estimate is NaN where only noise was left to measure."""
    parts = []
    for subject, probe, arrays in found:
        for kind in (THREE_POINT, FOUR_POINT):
            rows = {name: one[arrays["kind"] == kind] for name, one in arrays.items()}
            del rows["kind"]
            parts.append(
                pd.DataFrame({"subject": subject, **labels(probe, kind, subsampling), **rows})
            )
    table = pd.concat(parts).drop_duplicates(ignore_index=True)
    return table.assign(error_percent=100 * (table["estimate"] / table["reference"] - 1))


def segment(baseline: Baseline, result: Result, segmenter: ModelRef | None) -> np.ndarray:
    """Segment by the network or else by threshold. The network's mask at 1× is made only once."""
    is_shared = segmenter and result.angiogram is baseline.reference.angiogram
    if is_shared and "automatic" in baseline.shared:
        return baseline.shared["automatic"]
    model = segmenter.load(baseline.device) if segmenter else THRESHOLD
    mask = segmentation.segment_result(result, model)
    return baseline.shared.setdefault("automatic", mask) if is_shared else mask


def known_mask(baseline: Baseline) -> np.ndarray | None:
    """The user's mask, or else the simulator's."""
    own = baseline.subject.read_mask(baseline.reference.geometry) if baseline.subject else None
    return baseline.truth.vessel_mask if own is None and baseline.truth else own


def reference_flow(baseline: Baseline, segmenter: ModelRef) -> tuple[np.ndarray, vessels.Flow]:
    """The best mask there is, and the flow of the reference in it, which lays the planes."""
    if "flow" not in baseline.shared:
        mask = known_mask(baseline)
        mask = segment(baseline, baseline.reference, segmenter) if mask is None else mask
        own = baseline.subject.vessels if baseline.subject else {}
        true = {v.name: v.centreline_mm for v in baseline.truth.vessels} if baseline.truth else {}
        flow = vessels.measure_flow(baseline.reference, mask, own or true)
        if lost := [name for name in flow.missing if name in own]:
            raise InputError(f"vessels: no branch passes the point given for {', '.join(lost)}")
        if flow.tree.names:
            flow = vessels.measure_flow(baseline.reference, mask, tree=_named_only(flow.tree))
        baseline.shared["flow"] = mask, flow
    return baseline.shared["flow"]


def _named_only(tree: vessels.VesselTree) -> vessels.VesselTree:
    """Turn unnamed branches into links, which keep their own voxels but cost no planes."""
    named = {n: line for n, line in tree.branches.items() if n in tree.names.values()}
    others = (line for number, line in tree.branches.items() if number not in named)
    return replace(tree, branches=named, links=(*tree.links, *others))


def flow_on_planes(
    reference: vessels.Flow, result: Result, mask: np.ndarray
) -> vessels.Flow | None:
    """None where a high acceleration leaves only noise: a finding, not a fault of the subject."""
    try:
        return vessels.measure_flow(result, mask, tree=reference.tree)
    except InputError:
        return None


def paired(reference: vessels.Flow, flow: vessels.Flow | None) -> pd.DataFrame:
    """`pair_flows`, with a cine's pulsatility index. Without `flow` the estimates are NaN."""
    pairs = vessels.pair_flows(reference, flow or reference)
    if PULSATILITY in reference.branches:
        pulse = pairs.drop_duplicates("branch").assign(measure=PULSATILITY)
        for name, one in (("reference", reference), ("estimate", flow or reference)):
            pulse[name] = pulse["branch"].map(one.branches.set_index("branch")[PULSATILITY])
        pairs = pd.concat([pairs, pulse], ignore_index=True)
    return pairs if flow else pairs.assign(estimate=np.nan)


def columns(table: pd.DataFrame) -> Arrays:
    """Text becomes NumPy strings, which load without pickle."""
    numeric = table.select_dtypes("number")
    return {name: table[name].to_numpy(None if name in numeric else str) for name in table}
