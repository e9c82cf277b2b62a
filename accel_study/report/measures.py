"""What the report takes from a trial, besides the sweep's samples."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from accel_study import flow as vessels
from accel_study import segmentation
from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.probes import Arrays
from accel_study.sweep.samples import FOUR_POINT, THREE_POINT, in_mask, samples
from accel_study.sweep.trial import Baseline, Trial
from recon.plumbing.errors import InputError
from recon.result import Result
from recon.velocity.background import remove_offset
from recon.velocity.static_tissue import smooth

NETWORK, THRESHOLD = "network", "threshold"
_TISSUE_LEVEL = 0.25
_STATIC_SPEED_VENC = 0.1
_STREAMLINES = 800


def slices(trial: Trial, model: ModelRef | None = None) -> Arrays:
    """The x velocity in the plane where it is strongest, NaN in air, and the angiogram's MIP."""
    reference, result = trial.baseline.reference, trial.four_point
    result = trial.three_point(model) if model else result
    strength = np.abs(_mean(reference, "velocity")[0]) * trial.baseline.mask
    z = strength.sum(axis=(1, 2)).argmax()
    mip = _mean(result, "angiogram").max(axis=0)
    return {
        "velocity": np.where(_tissue(reference)[z], _mean(result, "velocity")[0, z], np.nan),
        "mip": mip / mip.max(),
        "voxel_size_mm": reference.geometry.voxel_size_mm,
        "venc_cm_s": np.asarray(reference.venc_cm_s),
    }


def corrected(trial: Trial, model: ModelRef) -> Arrays:
    """Samples after a polynomial correction of the 3-point velocities, and its size in venc."""
    reference, result = trial.baseline.reference, trial.three_point(model)
    venc, before = result.venc_cm_s or 1, result.volumes["velocity"]
    after = remove_offset(before, result.magnitude, venc)
    slow = np.linalg.norm(_mean(reference, "velocity"), axis=0) < _STATIC_SPEED_VENC * venc
    change = (after[0] - before[0])[:, slow & _tissue(reference)] / venc
    return samples(trial) | {
        THREE_POINT: in_mask(after, trial.baseline.mask) / venc,
        "mean_correction_venc": change.mean(),
        "mean_absolute_correction_venc": np.abs(change).mean(),
    }


def flows(trial: Trial, model: ModelRef, segmenter: ModelRef) -> Arrays:
    """Both methods' flow measures, each paired with the reference's on the same planes."""
    mask, reference = _reference_flow(trial.baseline, segmenter)
    results = {THREE_POINT: trial.three_point(model), FOUR_POINT: trial.four_point}
    pairs = (_pairs(reference, result, mask).assign(method=m) for m, result in results.items())
    return _columns(pd.concat(pairs))


def streamlines(trial: Trial, model: ModelRef, segmenter: ModelRef) -> Arrays:
    """For each method, (point, 4) rows of all lines, with a row of NaN after each."""
    mask, reference = _reference_flow(trial.baseline, segmenter)
    found = {}
    for method, result in ((THREE_POINT, trial.three_point(model)), (FOUR_POINT, trial.four_point)):
        flow = _flow_on_planes(reference, result, mask)
        lines = vessels.trace_streamlines(flow, _STREAMLINES) if flow else []
        gap = np.full((1, 4), np.nan, np.float32)
        found[method] = np.concatenate([gap, *chain.from_iterable((line, gap) for line in lines)])
    return found


def overlaps(trial: Trial, segmenter: ModelRef) -> Arrays:
    """The Dice scores of the network's and the threshold's masks against the known one."""
    known = _known_mask(trial.baseline)
    assert known is not None
    masks = {NETWORK: _segment(trial.baseline, trial.four_point, segmenter)}
    masks[THRESHOLD] = _segment(trial.baseline, trial.four_point, None)
    return {
        "segmentation": np.array(list(masks)),
        "dice": np.array([segmentation.dice(mask, known) for mask in masks.values()]),
        "centreline_dice": np.array(
            [segmentation.centreline_dice(m, known) for m in masks.values()]
        ),
    }


def overlay(trial: Trial, segmenter: ModelRef) -> Arrays:
    """(y, x) counts, along z, of the voxels in both masks and in only one."""
    known, found = (
        _known_mask(trial.baseline),
        _segment(trial.baseline, trial.four_point, segmenter),
    )
    assert known is not None
    parts = {"both": known & found, "missed": known & ~found, "extra": found & ~known}
    counts = {name: part.sum(axis=0, dtype=np.uint16) for name, part in parts.items()}
    return counts | {"voxel_size_mm": trial.four_point.geometry.voxel_size_mm}


def mask_flows(trial: Trial, segmenter: ModelRef) -> Arrays:
    """The flow measures in the network's mask, paired with those in the known one."""
    _, reference = _reference_flow(trial.baseline, segmenter)
    pairs = _pairs(
        reference, trial.four_point, _segment(trial.baseline, trial.four_point, segmenter)
    )
    cycle_s = trial.four_point.attributes.get("cardiac_cycle_s") or np.nan
    return _columns(pairs.assign(cardiac_cycle_s=cycle_s))


def _mean(result: Result, name: str) -> np.ndarray:
    volume = result.volumes[name]
    return volume[0] if len(volume) == 1 else volume.mean(axis=0)


def _tissue(result: Result) -> np.ndarray:
    magnitude = smooth(_mean(result, "magnitude"))
    return magnitude > _TISSUE_LEVEL * np.percentile(magnitude[::2, ::2, ::2], 98)


def _segment(baseline: Baseline, result: Result, segmenter: ModelRef | None) -> np.ndarray:
    """Segment by the network or else by threshold. The network's mask at 1× is made only once."""
    is_shared = segmenter and result.angiogram is baseline.reference.angiogram
    if is_shared and "automatic" in baseline.shared:
        return baseline.shared["automatic"]
    model = segmenter.load(baseline.device) if segmenter else THRESHOLD
    mask = segmentation.segment_result(result, model)
    return baseline.shared.setdefault("automatic", mask) if is_shared else mask


def _known_mask(baseline: Baseline) -> np.ndarray | None:
    """The user's mask, or else the simulator's."""
    own = baseline.subject.read_mask(baseline.reference.geometry) if baseline.subject else None
    return baseline.truth.vessel_mask if own is None and baseline.truth else own


def _reference_flow(baseline: Baseline, segmenter: ModelRef) -> tuple[np.ndarray, vessels.Flow]:
    """The best mask there is, and the flow of the reference in it, which lays the planes."""
    if "flow" not in baseline.shared:
        mask = _known_mask(baseline)
        mask = _segment(baseline, baseline.reference, segmenter) if mask is None else mask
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


def _flow_on_planes(
    reference: vessels.Flow, result: Result, mask: np.ndarray
) -> vessels.Flow | None:
    """None where a high acceleration leaves only noise: a finding, not a fault of the subject."""
    try:
        return vessels.measure_flow(result, mask, tree=reference.tree)
    except InputError:
        return None


def _pairs(reference: vessels.Flow, result: Result, mask: np.ndarray) -> pd.DataFrame:
    flow = _flow_on_planes(reference, result, mask)
    pairs = vessels.pair_flows(reference, flow or reference)
    return pairs if flow else pairs.head(0)


def _columns(table: pd.DataFrame) -> Arrays:
    """Text becomes NumPy strings, which load without pickle."""
    numeric = table.select_dtypes("number")
    return {name: table[name].to_numpy(None if name in numeric else str) for name in table}
