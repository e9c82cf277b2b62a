import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recon.velocity.background import fit_background, remove_offset
from recon.velocity.static_tissue import find_tissue

ALONG_Z = np.array([0, 0, 1])[:, None, None, None]


def fit_error(phantom, images, offsets):
    """The RMS error over the head, in venc."""
    fitted = fit_background(images).phases(phantom.shape)
    left = np.angle(np.exp(1j * (fitted - offsets + offsets[0])))
    return np.sqrt(np.mean(left[1:, phantom.head] ** 2)) / np.pi


def wrapping(phantom, seed=0):
    offsets = phantom.offsets(4, turns=2, seed=seed)
    offsets[0] = 0
    return offsets


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_an_offset_that_wraps_twice_is_found(phantom, seed):
    offsets = wrapping(phantom, seed)
    images = phantom.images(0 * ALONG_Z * phantom.x, phase=offsets, snr=10, seed=seed)
    assert fit_error(phantom, images, offsets) < 0.003


@pytest.mark.parametrize("brightness", [1, 4])
def test_large_vessels_that_all_flow_one_way_do_not_pull_the_fit(brightness, phantom):
    profile = (
        phantom.tube(0.09, -0.2) + phantom.tube(0.09, 0.1, 0.2) + phantom.tube(0.09, 0.1, -0.2)
    )
    magnitude = phantom.head * np.where(profile > 0, brightness, 1)
    offsets = wrapping(phantom)
    images = phantom.images(60 * ALONG_Z * profile, phase=offsets, magnitude=magnitude, snr=20)
    assert fit_error(phantom, images, offsets) < 0.003


@pytest.mark.parametrize("where", ["band", "edge"])
def test_ghosts_do_not_pull_the_fit(where, phantom):
    ghost = np.abs(phantom.x - 0.1) < 0.06 if where == "band" else phantom.y > 0.24
    offsets = wrapping(phantom)
    images = phantom.images(25 * np.ones((3, 1, 1, 1)) * ghost, phase=offsets, snr=20)
    assert fit_error(phantom, images, offsets) < 0.003


def test_streaks_in_air_do_not_pull_the_fit(phantom):
    """Streaks are as bright as tissue, and alike in all encodes, with a phase from elsewhere."""
    offsets = phantom.offsets(4, turns=0.3)
    images = phantom.images(0 * ALONG_Z * phantom.x, phase=offsets, snr=20)
    streaks = np.random.default_rng(1).normal(size=(*phantom.shape, 2)) @ [0.5, 0.5j]
    images += (streaks * ~phantom.head * np.exp(1j * offsets[:, 15:16, 18:19, 16:17])).astype("F")
    assert fit_error(phantom, images, offsets) < 0.005


def test_noise_half_as_bright_as_tissue(phantom):
    offsets = wrapping(phantom)
    images = phantom.images(0 * ALONG_Z * phantom.x, phase=offsets, snr=2.5)
    assert fit_error(phantom, images, offsets) < 0.015


def test_noise_brighter_than_tissue_does_not_lead_the_fit_astray(phantom):
    offsets = phantom.offsets(4, turns=0.05)
    for seed in range(3):
        images = phantom.images(0 * ALONG_Z * phantom.x, phase=offsets, snr=0.7, seed=seed)
        fitted = fit_background(images, fit="second-order").phases(phantom.shape)
        assert np.cos(fitted - offsets + offsets[0])[:, phantom.head].mean() > np.cos(0.15)


def test_a_large_grid_is_thinned_and_still_right():
    z, y, x = np.ogrid[:70, :81, :90]
    phase = 1e-3 * (x - 30) * (z - 40) + 0.05 * y + 1
    images = np.exp(1j * np.stack([0 * phase, phase])).astype(np.complex64)
    fitted = fit_background(images).phases(phase.shape)[1]
    assert np.abs(np.angle(np.exp(1j * (fitted - phase)))).max() < 0.01


def test_bare_tubes_and_empty_images_are_not_fitted(phantom):
    profile = phantom.tube(0.07, -0.2) + phantom.tube(0.07, 0.2)
    tubes = phantom.images(70 * ALONG_Z * profile, magnitude=profile > 0, snr=30)
    for images in (tubes, 0 * tubes):
        background = fit_background(images)
        assert not background.is_fitted
        assert not background.quadrics.any()


def test_an_offset_is_removed_from_every_frame_of_given_velocities(phantom):
    flow = np.float32([20, 50])[:, None, None, None, None] * ALONG_Z * phantom.tube()
    offset = 3 + 8 * phantom.x * phantom.z - 5 * phantom.y**2
    magnitude = np.stack([phantom.head] * 2).astype(np.float32)
    corrected = remove_offset((flow + offset).astype(np.float32), magnitude, phantom.venc)
    np.testing.assert_allclose(corrected[..., phantom.head], flow[..., phantom.head], atol=0.05)


def test_the_offset_of_a_measured_aorta_is_removed(shared_data):
    magnitude, phase = (
        np.load(shared_data / "aorta_2d_flow" / f"example2D_{name}.npy").T.astype(np.float32)
        for name in ("magnitude", "phase")
    )
    through = (phase / 4096 - 0.5) * 300
    tissue = magnitude.mean(axis=0) > 0.08 * magnitude.mean(axis=0).max()
    static = tissue & (through.std(axis=0) < np.median(through.std(axis=0)[tissue]))
    corrected = remove_offset(through[:, None] * np.float32(ALONG_Z), magnitude, 150)[:, 2]
    before, after = (np.sqrt(np.mean(v.mean(axis=0)[static] ** 2)) for v in (through, corrected))
    assert before > 2.1
    assert after < 0.85


def test_tissue_may_fill_the_whole_field_of_view():
    magnitude = np.ones((40, 40, 40), np.float32)
    magnitude[:2, :2, :2] = 0
    tissue, level = find_tissue(magnitude)
    assert level == pytest.approx(1, abs=0.05) and tissue.mean() > 0.99


def test_a_small_round_body_with_undeclared_maxwell_terms_is_no_tube():
    z, y, x = np.indices((40, 40, 120)) - np.reshape([20, 20, 60], (3, 1, 1, 1))
    ball, offset = x**2 + y**2 + z**2 < 18**2, 0.002 * z**2
    images = np.complex64([ball, ball * np.exp(1j * offset)])
    assert np.abs(fit_background(images).phases(ball.shape)[1] - offset)[ball].max() < 0.01
