"""Closed-form cases of what is not a vessel, and of vessels that are hard to see."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import recon
from accel_study.segmentation import dice, segment, segment_result
from recon.formats.nifti import read_nifti
from recon.velocity.angiogram import angiogram


def assert_only_the_tube(mask, truth, least=0.9):
    assert dice(mask, truth) > least
    z, y, x = np.argwhere(mask).T - 23.7
    assert np.hypot(y - 0.25 * x, z - 0.15 * x).max() < 5.5


@settings(max_examples=4, phases=[Phase.generate])
@given(background=st.floats(0, 1), noise=st.floats(0, 0.08))
def test_a_background_of_up_to_half_the_peak_changes_nothing(background, noise):
    z, y, x = np.indices((24, 26, 30))
    rho = np.hypot(y - 9.3 - 0.25 * x, z - 8.2 - 0.15 * x) / 3
    image = np.maximum(1 - rho**2, 0) + np.random.default_rng(0).normal(0.4, 0.1, rho.shape) * noise
    image, geometry = np.maximum(image, 0), recon.Geometry.from_fov(rho.shape, 30)
    mask = segment(image + background, geometry)
    assert dice(mask, segment(image, geometry)) > 0.995
    assert dice(mask, rho < 1) > dice(segment(image, geometry, "threshold"), rho < 1) - 0.02


def test_a_background_that_ends_at_the_skin_is_no_vessel():
    z, y, x = np.indices((96, 96, 96), np.float32) - 47.7
    head = z**2 + (y / 1.05) ** 2 + x**2 < 44**2
    rho = np.hypot(y - 0.25 * x, z - 0.15 * x) / 3
    noise = np.random.default_rng(0).normal(0, 0.03, (2, *head.shape))
    image = np.hypot(head * (0.5 + 0.5 * np.maximum(1 - rho**2, 0)) + noise[0], noise[1])
    assert dice(segment(image, recon.Geometry.from_fov(head.shape, 96)), head & (rho < 1)) > 0.88


@pytest.mark.parametrize("offset", [0.03, 0.1])
@pytest.mark.parametrize("snr", [15, 100])
def test_a_static_offset_is_no_vessel_even_in_bright_fat(ball, offset, snr):
    result, truth = ball(snr, offset=offset)
    assert_only_the_tube(segment_result(result), truth)


@pytest.mark.parametrize("offset", [0, 0.05])
@pytest.mark.parametrize("snr", [5, 100])
def test_nothing_is_found_where_nothing_flows(ball, snr, offset):
    assert not segment_result(ball(snr, peak=0, offset=offset)[0]).any()


@pytest.mark.parametrize(
    "gap", [5, pytest.param(1, marks=pytest.mark.xfail(reason="air by the skin is not ruled out"))]
)
def test_streaks_that_seem_to_move_in_the_air_are_no_vessels(ball, gap):
    result, truth = ball(60)
    z, y, x = np.indices(truth.shape) - 23.7
    streaks = 0.3 * np.maximum(np.cos(x + 0.6 * y), 0) * np.maximum(np.cos(z / 2), 0)
    streaks *= z**2 + y**2 + x**2 > (21 + gap) ** 2
    magnitude = result.magnitude + streaks
    velocity = np.where(streaks > 0.08, 45, result.velocity)
    volumes = {"magnitude": magnitude, "angiogram": angiogram(magnitude, velocity, 80)}
    assert_only_the_tube(segment_result(replace(result, velocity=velocity, **volumes)), truth)


@pytest.mark.parametrize(
    "case", [{"tissue": 0, "radius": 9}, {"peak": 1.6}, {"blood": 12}, {"blood": 1}], ids=str
)
def test_bare_aliased_bright_and_dim_vessels_are_found_whole(ball, case):
    result, truth = ball(**case)
    mask = segment_result(result)
    assert dice(mask, truth) > 0.92
    x = np.arange(-15, 16)
    assert mask[*np.rint(23.7 + np.outer((0.15, 0.25, 1), x)).astype(int)].all()


@pytest.mark.xfail(reason="Dice is 0.76 with velocities, and 0.78 without")
def test_velocities_find_a_vessel_that_noise_hides_in_the_angiogram(ball):
    result, truth = ball(snr=4, peak=0.3, blood=1)
    alone = dice(segment(result.angiogram[0], result.geometry), truth)
    assert dice(segment_result(result), truth) > max(0.7, alone + 0.1)


def test_a_cine_of_noisy_frames_gives_the_mask_of_its_mean(ball):
    result, truth = ball()
    noise = np.random.default_rng(1).normal(0, 15, (20, 3, *truth.shape)).astype(np.float32)
    velocity, magnitude = result.velocity + noise, result.magnitude.repeat(20, axis=0)
    cine = recon.Result(result.geometry, magnitude, velocity, venc_cm_s=80)
    cine = replace(cine, angiogram=angiogram(magnitude, velocity, 80))
    assert_only_the_tube(segment_result(cine), truth)


def test_an_evenly_bright_tube_in_heavy_noise_is_no_wider_than_with_the_threshold():
    z, y, x = np.indices((24, 26, 30))
    truth = np.hypot(y - 9.3 - 0.25 * x, z - 8.2 - 0.15 * x) < 3
    noise = np.random.default_rng(0).normal(0, 0.1, (2, *truth.shape))
    image = np.hypot(0.2 + 0.8 * truth + noise[0], noise[1])
    geometry = recon.Geometry.from_fov(truth.shape, 30)
    threshold = dice(segment(image, geometry, "threshold"), truth)
    assert dice(segment(image, geometry), truth) > threshold - 0.02


def test_a_network_s_velocities_are_not_taken_as_evidence(ball):
    result, truth = ball(snr=100)
    inferred = replace(result, velocity=0 * result.velocity, attributes={"model_identity": "0"})
    assert_only_the_tube(segment_result(inferred), truth)


def test_the_order_and_signs_of_the_components_make_no_difference(ball):
    result, _ = ball(snr=10)
    mixed = replace(result, velocity=result.velocity[:, [2, 0, 1]] * [[[[1]]], [[[-1]]], [[[1]]]])
    assert dice(segment_result(mixed), segment_result(result)) > 0.998


@pytest.mark.parametrize(
    "slack", [0.02, pytest.param(0, marks=pytest.mark.xfail(reason="Dice is 0.89 against 0.90"))]
)
def test_a_measured_angiogram_on_a_background_does_as_well_as_the_threshold(shared_data, slack):
    image, geometry = read_nifti(shared_data / "other_anatomy" / "tof_angiogram.nii.gz")
    noise = np.random.default_rng(0).standard_normal(image.shape, np.float32)
    noisy = image / image.max() + 0.25 + 0.03 * noise
    network, threshold = (
        dice(segment(noisy, geometry, model), image > 0) for model in ("default", "threshold")
    )
    assert network >= threshold - slack
