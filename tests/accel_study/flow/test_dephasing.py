"""A thin vessel's flow must not depend on the venc. The images are exact: a tube's Hankel pair."""

import numpy as np
import pytest
from scipy.special import j0

from accel_study.flow import measure_flow
from recon import Result
from recon.velocity.decoding import least_squares
from recon.velocity.encoding import BALANCED, REFERENCED
from tests.accel_study.flow.tubes import grid
from tests.recon.corrections.faults import pulse

PEAK_CM_S, CONTRAST = 60, 2.7


def time_average(radius, direction, peak_venc, moments):
    """Return a result of spherical k-space, in 1 mm voxels, and its mask."""
    axis, venc = np.array(direction) / np.linalg.norm(direction), PEAK_CM_S / peak_venc
    rho, k, r = (np.arange(40) + 0.5) / 40, (np.arange(60) + 0.5) / 120, np.arange(0, 20, 0.05)
    levels = pulse(np.arange(16) / 16)
    phases = np.pi * peak_venc * np.multiply.outer(np.outer(levels, 1 - rho**2), moments @ axis)
    rings = 2 * np.pi * radius**2 * rho[:, None] / 40 * (CONTRAST * np.exp(1j * phases).mean(0) - 1)
    spectra = j0(2 * np.pi * np.outer(k, radius * rho)) @ rings
    signal = 1 + (j0(2 * np.pi * np.outer(r, k)) * 2 * np.pi * k / 120) @ spectra
    turns = np.unwrap(np.angle(signal[::-1, 1:] / signal[::-1, :1]), axis=0)[::-1] / np.pi
    points = np.moveaxis(np.mgrid[-10:10, -10:10, -10:10][::-1], 0, -1) + np.array([0.2, 0.3, 0.1])
    distance = np.linalg.norm(np.cross(points, axis), axis=-1)
    at = np.rint(distance / 0.05).astype(int)
    velocity = (venc * least_squares(moments) @ turns.T)[None, :, at].astype(np.float32)
    magnitude = np.abs(signal).mean(axis=1)[None, at].astype(np.float32)
    made = {"first_moments": moments, "cardiac_cycle_s": 1}
    return Result(grid(20), magnitude, velocity, venc_cm_s=venc, attributes=made), distance < radius


@pytest.mark.parametrize("radius", [1.35, 2.3])
@pytest.mark.parametrize(
    ("direction", "moments"),
    [
        ((1, 0.2, 0.1), REFERENCED),
        ((1, 0.8, 0), REFERENCED),
        ((1, 1, 0.8), REFERENCED),
        ((1, 1, -0.8), BALANCED),
    ],
)
def test_a_peak_of_1_3_venc_gives_the_flow_of_a_high_venc(radius, direction, moments):
    high, low = (
        measure_flow(*time_average(radius, direction, peak, moments)).branches["net_flow_ml_s"]
        for peak in (0.05, 1.3)
    )
    assert low.iloc[0] == pytest.approx(high.iloc[0], rel=0.03)
