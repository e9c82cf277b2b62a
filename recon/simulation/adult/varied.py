"""Protocols that cover what scanners and sites do, one for each seed."""

import math
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from recon.simulation.adult.anatomy import draw_adult, excitation
from recon.simulation.adult.pulses import PHASES, waveform
from recon.simulation.protocol import Protocol, SpokeOrder, random_stream
from recon.simulation.tubes import CM_S_PER_ML_S_MM2

_PEAK_OVER_MEAN = 1.7
"""The fastest voxel of a cross-section, over the mean speed there."""


def varied_protocol(seed: int, matrix: int = 64, **fixed: Any) -> Protocol:
    """Return a seed's own protocol of version 2. Fields of `Protocol` in `fixed` are not drawn."""
    rng = random_stream(seed, "protocol")

    def between(low: float, high: float) -> float:
        return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))), 3)

    drawn: dict[str, Any] = {
        "version": 2,
        "matrix": matrix,
        "voxel_size_mm": between(0.5, 1.5),
        "blood_contrast": between(1, 12),
        "snr": between(8, 100),
        "spokes": max(8, round(math.pi / 2 * matrix**2 / between(6, 20))),
        "spoke_order": str(rng.choice(get_args(SpokeOrder))),
        "field_strength_t": float(rng.choice([1.5, 3.0, 3.0, 3.0])),
        "echo_time_ms": between(1.8, 4),
        "susceptibility_scale": between(0.8, 1.6),
        "pulse_scale": between(0.7, 1.4),
        "tilt_deg": tuple((rng.uniform(-1, 1, 3) * (20, 12, 15)).round(1).tolist()),
        "centre": str(rng.choice(["circle", "anywhere"])),
    }
    # Scans are planned to peak near venc, so slow ones are the rarer.
    peak_venc = rng.triangular(0.2, 0.9, 1.8) if rng.random() < 0.5 else rng.uniform(0.2, 1.8)
    protocol = Protocol(**drawn | fixed)
    if "venc_cm_s" in fixed:
        return protocol
    venc = np.clip(_peak_cm_s(seed, protocol) / peak_venc, 15, 600)
    return replace(protocol, venc_cm_s=round(float(venc), 1))


def _peak_cm_s(seed: int, protocol: Protocol) -> float:
    """Estimate the systolic speed of the fastest vessels in view, a stenosis's throat aside."""
    adult, speeds = draw_adult(seed, protocol), [np.zeros(1)]
    for vessel in adult.vessels:
        seen = excitation(adult.head, protocol.fov_mm, *vessel.points_mm.T) > 0
        seen &= vessel.radius_mm > 0.7 * protocol.voxel_size_mm
        flow = np.abs(waveform(vessel.flow_ml_s[seen], PHASES)).max(axis=1)
        speeds.append(CM_S_PER_ML_S_MM2 * flow / (np.pi * vessel.radius_mm[seen] ** 2))
    return _PEAK_OVER_MEAN * float(np.percentile(np.concatenate(speeds), 97))
