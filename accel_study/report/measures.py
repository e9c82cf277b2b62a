"""What the report takes from a trial, besides the sweep's samples."""

from itertools import chain

import numpy as np

from accel_study import flow as vessels
from accel_study import segmentation
from accel_study.sweep.flows import (
    THRESHOLD,
    columns,
    flow_on_planes,
    known_mask,
    paired,
    reference_flow,
    segment,
)
from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.probes import Arrays
from accel_study.sweep.samples import FOUR_POINT, THREE_POINT, samples
from accel_study.sweep.trial import Trial, in_mask
from recon.result import Result
from recon.velocity.background import remove_offset
from recon.velocity.static_tissue import smooth

NETWORK = "network"
_TISSUE_LEVEL = 0.25
_STATIC_SPEED_VENC = 0.1
_STREAMLINES = 800


def slices(trial: Trial, model: ModelRef | None = None) -> Arrays:
    """The x velocity in the plane where it is strongest, NaN in air, and the angiogram's MIP."""
    reference, result = trial.baseline.reference, trial.four_point
    result = trial.inferred(model) if model else result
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
    reference, result = trial.baseline.reference, trial.inferred(model).in_memory()
    venc, before = result.venc_cm_s or 1, result.volumes["velocity"]
    after = remove_offset(before, result.magnitude, venc)
    slow = np.linalg.norm(_mean(reference, "velocity"), axis=0) < _STATIC_SPEED_VENC * venc
    change = (after[0] - before[0])[:, slow & _tissue(reference)] / venc
    return samples(trial) | {
        THREE_POINT: in_mask(after, trial.baseline.mask) / venc,
        "mean_correction_venc": change.mean(),
        "mean_absolute_correction_venc": np.abs(change).mean(),
    }


def streamlines(trial: Trial, model: ModelRef, segmenter: ModelRef) -> Arrays:
    """For each method, (point, 4) rows of all lines, with a row of NaN after each."""
    mask, reference = reference_flow(trial.baseline, segmenter)
    found = {}
    for method, result in ((THREE_POINT, trial.inferred(model)), (FOUR_POINT, trial.four_point)):
        flow = flow_on_planes(reference, result, mask)
        lines = vessels.trace_streamlines(flow, _STREAMLINES) if flow else []
        gap = np.full((1, 4), np.nan, np.float32)
        found[method] = np.concatenate([gap, *chain.from_iterable((line, gap) for line in lines)])
    return found


def overlaps(trial: Trial, segmenter: ModelRef) -> Arrays:
    """The Dice scores of the network's and the threshold's masks against the known one."""
    known = known_mask(trial.baseline)
    assert known is not None
    masks = {NETWORK: segment(trial.baseline, trial.four_point, segmenter)}
    masks[THRESHOLD] = segment(trial.baseline, trial.four_point, None)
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
        known_mask(trial.baseline),
        segment(trial.baseline, trial.four_point, segmenter),
    )
    assert known is not None
    parts = {"both": known & found, "missed": known & ~found, "extra": found & ~known}
    counts = {name: part.sum(axis=0, dtype=np.uint16) for name, part in parts.items()}
    return counts | {"voxel_size_mm": trial.four_point.geometry.voxel_size_mm}


def mask_flows(trial: Trial, segmenter: ModelRef) -> Arrays:
    """The flow measures in the network's mask, paired with those in the known one."""
    _, reference = reference_flow(trial.baseline, segmenter)
    mask = segment(trial.baseline, trial.four_point, segmenter)
    pairs = paired(reference, flow_on_planes(reference, trial.four_point, mask)).dropna()
    cycle_s = trial.four_point.attributes.get("cardiac_cycle_s") or np.nan
    return columns(pairs.assign(cardiac_cycle_s=cycle_s))


def _mean(result: Result, name: str) -> np.ndarray:
    return result.time_average.volumes[name][0]


def _tissue(result: Result) -> np.ndarray:
    magnitude = smooth(_mean(result, "magnitude"))
    return magnitude > _TISSUE_LEVEL * np.percentile(magnitude[::2, ::2, ::2], 98)
