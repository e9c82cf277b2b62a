"""Pulsatility, damping, time of peak and pulse wave velocity, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from accel_study.flow import measure_flow, measure_on_planes
from accel_study.flow.waveform import peak_phase
from recon import Geometry
from tests.accel_study.flow.tubes import Tube, line, scan, through

CYCLE_S = 0.9


def beat(phase):
    """A mean of 0, a range of 1, and its peak at phase 0."""
    return (np.cos(np.pi * phase) ** 8 - 35 / 128).astype(np.float32)


def middles(frames):
    return (np.arange(frames) + 0.5) / frames


def pulsed(result, delay_s=0.0, index=1.0, frames=20, noise_cm_s=0.0):
    """Make a steady result pulse, with a delay and a pulsatility index that are given per voxel."""
    phase = middles(frames).reshape(-1, 1, 1, 1, 1) - 0.2 - delay_s / CYCLE_S
    velocity = result.velocity * (1 + np.float32(index) * beat(phase))
    velocity += noise_cm_s * np.random.default_rng(0).standard_normal(velocity.shape, np.float32)
    magnitude = np.repeat(result.magnitude, frames, axis=0)
    made = {"cardiac_cycle_s": CYCLE_S}
    return replace(result, velocity=velocity, magnitude=magnitude, angiogram=None, attributes=made)


@pytest.fixture(scope="module")
def long_fork():
    """A result, its mask, and the way in mm from the inlet to each slice."""
    tubes = [Tube(line((0, 0, -70), (0, 0, 0)), 3, 50)]
    tubes += [Tube(line((0, 0, 0), (x, 0, 70)), 3 / 2**0.5, 50) for x in (-20, 20)]
    z = np.arange(120).reshape(-1, 1, 1) - 60
    way_mm = 60 + np.where(z < 0, z, z * np.hypot(20, 70) / 70)
    return *scan(tubes, Geometry.from_fov((120, 12, 44), (120, 12, 44)), subsamples=2), way_mm


@given(st.floats(0, 1), st.integers(9, 30))
def test_the_time_of_peak_is_far_finer_than_a_frame(phase, frames):
    found = peak_phase(2 + beat(middles(frames) - phase))
    assert (found - phase + 0.5) % 1 - 0.5 == approx(0, abs=0.01 / frames)


@pytest.mark.parametrize(("speed_m_s", "noise_cm_s"), [(4, 0), (12, 0), (4, 3), (10, 3)])
def test_a_travelling_pulse_gives_its_speed(long_fork, speed_m_s, noise_cm_s):
    result, mask, way_mm = long_fork
    flow = measure_flow(pulsed(result, way_mm / speed_m_s / 1000, noise_cm_s=noise_cm_s), mask)
    wave = flow.pulse_wave
    assert wave.velocity_m_s == approx(speed_m_s, rel=0.15 if noise_cm_s else 0.02)
    assert wave.low_m_s < speed_m_s < wave.high_m_s
    arrival_s = 0.2 * CYCLE_S + (60 + flow.branches["z_mm"][0]) / speed_m_s / 1000
    assert flow.branches["time_of_peak_s"][0] == approx(arrival_s, abs=0.002 + 0.001 * noise_cm_s)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"frames": 6}, "8 or more frames"),
        ({"index": 0}, "clear pulse"),
        ({"index": 0, "noise_cm_s": 3}, "clear pulse"),
        ({"delay_s": 0}, "too small"),
        ({"index": 0.25, "noise_cm_s": 8}, "too small"),
    ],
)
def test_a_speed_that_the_data_cannot_give_is_withheld(long_fork, change, cause):
    result, mask, way_mm = long_fork
    wave = measure_flow(pulsed(result, **{"delay_s": way_mm / 10_000, **change}), mask).pulse_wave
    assert cause in wave.withheld
    assert np.isnan([wave.velocity_m_s, wave.low_m_s, wave.high_m_s]).all()


def test_pulsatility_falls_along_a_vessel_and_is_damped_from_one_to_the_next(long_fork):
    result, mask, _ = long_fork
    z = np.arange(120).reshape(-1, 1, 1) - 60
    cine = pulsed(result, index=np.where(z < 0, 1 - 0.005 * z, 0.8), frames=25, noise_cm_s=4)
    flow = measure_flow(cine, mask, {"parent": (0, 0, -30), "daughter": (10, 0, 35)})
    parent, daughter = flow.vessels.itertuples()
    planes = flow.planes.query("vessel == 'parent' and frame == 0")
    error = planes["pulsatility_index"] - (1 - 0.005 * planes["z_mm"])
    assert abs(error.mean()) < 0.02 and error.std() < 0.04
    assert parent.pulsatility_change_per_cm == approx(-0.05, abs=0.005)
    assert (parent.upstream, daughter.upstream) == ("", "parent")
    assert daughter.damping_factor == approx((1 - 0.005 * parent.z_mm) / 0.8, rel=0.03)


def test_rejected_planes_count_in_no_figure_here_or_in_another_result():
    tube = Tube(through((0, 0, 1)), 3)
    result, mask = scan([tube])
    spoilt = replace(result, velocity=result.velocity.copy())
    spoilt.velocity[:, :, 12:] *= 0.5
    flow = measure_flow(
        result, mask, {"tube": 1}, rejected_mm=[(0, 0, z / 2) for z in range(-12, 33)]
    )
    assert flow.planes["rejected"].sum() > flow.vessels["planes"].item() > 3
    other = measure_on_planes(flow, spoilt)
    assert other.vessels["net_flow_ml_s"].item() == approx(tube.flow_ml_s, rel=0.02)
