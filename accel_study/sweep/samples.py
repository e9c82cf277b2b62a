"""The velocities of a trial in the vessel mask."""

import numpy as np

from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.probes import Arrays
from accel_study.sweep.trial import Baseline, Trial, in_mask
from recon.plumbing.errors import InputError

THREE_POINT, FOUR_POINT = "3-point", "4-point"
REFERENCE, INDEPENDENT, TRUTH = "reference", "independent", "truth"
ENCODES = "encodes"
MIN_PULSE_SLOPE = 0.1


def samples(trial: Trial, model: ModelRef | None = None) -> Arrays:
    """Return (3, sample) velocities in venc. Any model's are under `THREE_POINT`.

    `ENCODES` is how many the scan has.
    """
    baseline, venc = trial.baseline, trial.four_point.venc_cm_s
    results = {REFERENCE: baseline.reference, FOUR_POINT: trial.four_point}
    if model:
        results[THREE_POINT] = trial.inferred(model)
    found = {name: in_mask(r.velocity, baseline.mask) for name, r in results.items()}
    if baseline.truth:
        found[TRUTH] = _true_velocity(baseline, found[REFERENCE])
    in_venc = {name: velocity / venc for name, velocity in found.items()}
    return in_venc | {ENCODES: np.array(baseline.encodes)}


def independent_samples(trial: Trial, model: ModelRef) -> Arrays:
    """`samples`, with those of the spokes that the trial lacks."""
    held_out = trial.baseline.independent[trial.run.seed]
    return samples(trial, model) | {INDEPENDENT: held_out / trial.four_point.venc_cm_s}


def _true_velocity(baseline: Baseline, measured: np.ndarray) -> np.ndarray:
    truth, frames = baseline.truth, baseline.reference.frame_count
    assert truth
    if frames == 1:
        return truth.velocity[:, baseline.mask]
    true = truth.velocity_at(baseline.mask, frames)
    pulse = np.hstack(list(true - true.mean(axis=0)))
    # A truth file has a pulse even if its scan was simulated from the time-mean signal.
    is_saved = baseline.subject and baseline.subject.truth
    beats = pulse.std() > 0.01 * true.std()
    if is_saved and beats and np.sum(pulse * measured) < MIN_PULSE_SLOPE * np.sum(pulse**2):
        raise InputError("its frames do not show its truth's pulse: simulate it with --pulsatile")
    return np.hstack(list(true))
