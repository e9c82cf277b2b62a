import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recon
from accel_study.segmentation import (
    centreline_dice,
    dice,
    inference,
    load_segmenter,
    segment,
    segment_result,
)
from accel_study.segmentation.intensity import vessel_level
from recon.simulation import Protocol, simulate_subject

METHODS = pytest.mark.parametrize("model", ["threshold", "default"])


def test_dice_counts_volume_and_centreline_dice_counts_length():
    thick, thin = np.zeros((2, 9, 9, 40), bool)
    thick[2:7, 2:7], thin[3:6, 3:6] = True, True
    assert dice(thick, thin) == pytest.approx(2 * 9 / 34)
    assert centreline_dice(thick, thin) == 1
    thin[..., 20:] = False
    assert centreline_dice(thick, thin) == pytest.approx(2 / 3, abs=0.03)
    assert dice(thick, ~thick) == centreline_dice(thick, np.zeros_like(thick)) == 0


@given(scale=st.floats(1e-20, 1e20), side=st.integers(10, 60))
def test_the_vessel_level_ignores_units_empty_space_and_a_hot_voxel(scale, side):
    volume = np.random.default_rng(0).uniform(0, 0.05, (side,) * 3)
    volume[2:5, 2:5, :10], volume[-1, -1, -1] = 1, 100
    assert vessel_level(np.float32(scale * volume)) == pytest.approx(scale, rel=0.01)


@METHODS
def test_a_tube_is_found_at_any_brightness(tube, model):
    angiogram, truth, geometry = tube
    mask = segment(angiogram, geometry, model)
    assert dice(mask, truth) > 0.93
    np.testing.assert_array_equal(segment(angiogram * 2.0**-40, geometry, model), mask)


@METHODS
@pytest.mark.parametrize("noise", [0, 1])
def test_no_vessel_is_found_in_nothing_or_in_noise(tube, model, noise):
    shape, geometry = tube[0].shape, tube[2]
    speed = np.linalg.norm(np.random.default_rng(1).normal(0, noise, (3, *shape)), axis=0)
    assert not segment(speed, geometry, model).any()


def test_the_model_beats_the_threshold_on_an_accelerated_subject():
    subject = simulate_subject(2010, Protocol(matrix=64, voxel_size_mm=0.9))
    result = recon.reconstruct(subject.scan, recon.Settings(accel=4))
    network, threshold = (
        dice(segment(result.angiogram[0], result.geometry, model), subject.truth.vessel_mask)
        for model in ("default", "threshold")
    )
    assert network > threshold + 0.08


def test_slabs_leave_no_seam(tube, monkeypatch):
    angiogram, _, geometry = tube
    whole = segment(angiogram, geometry)
    monkeypatch.setattr(inference, "CELLS_AT_ONCE", 40)
    assert dice(segment(angiogram, geometry), whole) > 0.99


def test_a_scan_from_other_software_is_segmented(shared_data):
    result = recon.reconstruct(shared_data / "uw_flow_phantom" / "MRI_Raw.h5")
    truth = np.load(shared_data / "uw_flow_phantom" / "truth.npz")
    mask = segment_result(result)
    assert mask[truth["core"]].mean() > 0.99
    assert not mask[truth["static"]].any()


@pytest.mark.parametrize("shape", [(1, 27, 33), (22, 2, 33), (2, 2, 2), (1, 1, 1)])
def test_a_slice_or_a_speck_is_segmented(tube, shape):
    image = np.roll(tube[0], (-10, -13), (0, 1))[*map(slice, shape)]
    mask = segment(image, recon.Geometry.from_fov(shape, shape))
    assert mask.shape == shape
    assert mask.any() == (shape[2] == 33)


def test_wrong_input_is_refused(tube):
    angiogram, _, geometry = tube
    with pytest.raises(recon.InputError, match="shape"):
        segment(angiogram[1:], geometry)
    with pytest.raises(recon.InputError, match="NaN"):
        segment(angiogram * np.nan, geometry)
    frame, lost = angiogram[None], np.full((1, 3, *angiogram.shape), np.nan)
    with pytest.raises(recon.InputError, match="velocity holds"):
        segment_result(recon.Result(geometry, frame, lost, frame, venc_cm_s=80))
    with pytest.raises(recon.InputError, match="no angiogram"):
        segment_result(recon.Result(geometry, frame))
    with pytest.raises(recon.InputError, match="no such file"):
        load_segmenter("missing.safetensors")
