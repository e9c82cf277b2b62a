"""Errors of the velocity stage on simulated subjects, through `recon.reconstruct`.

python benchmarks/velocity_accuracy.py [STUDY ...]
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np

import recon
from recon import Settings
from recon.simulation import VALIDATION_SEEDS, Protocol, simulate_subject
from recon.velocity.encoding import ENCODINGS

SEEDS = VALIDATION_SEEDS[:3]
PROTOCOL = Protocol(matrix=64, voxel_size_mm=1.0, coils=4, spokes=3000)


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def encodings(seed: int) -> dict[str, float]:
    figures = {}
    for name in ("referenced", "balanced", "5-point"):
        moments = tuple(map(tuple, ENCODINGS[name].tolist()))
        subject = simulate_subject(seed, replace(PROTOCOL, first_moments=moments))
        error = recon.reconstruct(subject.scan).velocity[0] - subject.truth.velocity
        figures[f"{name}: vessel RMSE, cm/s"] = rms(error[:, subject.truth.vessel_mask])
    return figures


def unwrapping(seed: int) -> dict[str, float]:
    truth = simulate_subject(seed, PROTOCOL).truth
    true, figures = truth.velocity[:, truth.vessel_mask], {}
    for peak in (1.17, 1.5):
        venc = float(np.quantile(np.abs(true).max(axis=0), 0.99)) / peak
        scan = simulate_subject(seed, replace(PROTOCOL, venc_cm_s=venc)).scan
        for unwrap in (False, True):
            velocity = recon.reconstruct(scan, Settings(unwrap=unwrap)).velocity[0]
            wrong = np.abs(velocity[:, truth.vessel_mask] - true).max(axis=0) > venc
            figures[f"peak {peak} venc, unwrap {unwrap}: share of vessels a wrap off"] = (
                wrong.mean()
            )
    return figures


def noise(seed: int) -> dict[str, float]:
    subject, figures = simulate_subject(seed, PROTOCOL), {}
    for method, accel in product(("gridding", "sense"), (1, 4)):
        result = recon.reconstruct(subject.scan, Settings(accel, method=method))
        error = (result.velocity[0] - subject.truth.velocity)[:, subject.truth.vessel_mask]
        figures[f"{method}, {accel}×: vessel RMSE, cm/s"] = rms(error)
        for name in ("quality_vessel_noise_cm_s", "quality_snr"):
            figures[f"{method}, {accel}×: {name}"] = result.attributes[name]
    return figures


if __name__ == "__main__":
    for study in (encodings, unwrapping, noise):
        if sys.argv[1:] and study.__name__ not in sys.argv[1:]:
            continue
        subjects = [study(seed) for seed in SEEDS]
        for label in subjects[0]:
            print(f"{label:60}", *(f"{figures[label]:8.4f}" for figures in subjects), flush=True)
