"""The velocities of a trial in the vessel mask."""

import numpy as np

from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.probes import Arrays
from accel_study.sweep.trial import Trial
from recon.plumbing.arrays import Array

THREE_POINT, FOUR_POINT, REFERENCE, TRUTH = "3-point", "4-point", "reference", "truth"


def samples(trial: Trial, model: ModelRef | None = None) -> Arrays:
    """Return (3, sample) velocities in venc under each of the names above that applies."""
    baseline, venc = trial.baseline, trial.four_point.venc_cm_s
    results = {REFERENCE: baseline.reference, FOUR_POINT: trial.four_point}
    if model:
        results[THREE_POINT] = trial.three_point(model)
    found = {name: in_mask(r.velocity, baseline.mask) / venc for name, r in results.items()}
    if baseline.truth and baseline.reference.frame_count == 1:  # the truth is a time mean
        found[TRUTH] = baseline.truth.velocity[:, baseline.mask] / venc
    return found


def in_mask(velocity: Array, mask: np.ndarray) -> np.ndarray:
    """Turn (frame, 3, z, y, x) into (3, frame × voxel)."""
    return np.hstack([frame[:, mask] for frame in velocity])
