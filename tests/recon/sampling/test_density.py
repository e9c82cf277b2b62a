import numpy as np
import pytest
from scipy import ndimage

import recon
from recon.plumbing.errors import InputError
from recon.sampling.density import density_weights, limit_noise
from recon.sampling.subsample import kept_spokes
from recon.scan import Spokes

FULL = np.arange(-14, 14, 0.5)
READOUTS = {
    "full": FULL,
    "not oversampled": np.arange(-14, 14),
    "no sample at the centre": FULL + 0.25,
    "partial echo": np.arange(-5, 14, 0.5),
    "reversed partial echo": np.arange(-5, 14, 0.5)[::-1],
    "centre-out": np.arange(0, 14, 0.5),
    "ramp after a wait": np.r_[np.zeros(5), np.arange(1, 12) ** 2 / 36, np.arange(4, 14, 2 / 3)],
}


def all_weights(k, density=None):
    return density_weights(Spokes(k, density), np.arange(len(k)))


@pytest.mark.parametrize("readout", READOUTS)
def test_weights_give_the_true_image_for_any_readout(readout, trajectory, blobs):
    k = trajectory(800, READOUTS[readout])
    weights = all_weights(k)
    assert weights.dtype == np.float32
    assert blobs.error(k, weights) < 0.01


@pytest.mark.parametrize("design", ["hemisphere", "crowded poles"])
def test_weights_follow_the_spread_of_directions(design, trajectory, blobs):
    k = trajectory(800, FULL, design)
    assert blobs.error(k, all_weights(k)) < 0.02


def test_unequal_fields_of_view(trajectory, blobs):
    k = trajectory(1200, FULL) * np.float32([1.6, 1.2, 1])
    assert blobs.error(k, all_weights(k)) < 0.02


def test_repeated_and_empty_spokes_add_no_brightness(trajectory, blobs):
    k = trajectory(600, FULL)
    k = np.concatenate([k, k[:300], np.repeat(k[:1], 50, axis=0), np.zeros_like(k[:5])])
    assert blobs.error(k, all_weights(k)) < 0.02


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_files_weights_lose_their_scale_and_keep_their_taper(scale, trajectory, blobs):
    k = trajectory(800, FULL)
    stored = np.broadcast_to(scale * np.minimum(FULL**2, 121), k.shape[:2]).astype(np.float32)
    weights = all_weights(k, stored)
    assert blobs.error(k, weights) < 0.01
    assert weights[0, 0] == weights[0, 4]


def test_placeholder_weights_are_ignored(trajectory):
    k = trajectory(100, FULL)
    np.testing.assert_array_equal(all_weights(k, np.ones(k.shape[:2], np.float32)), all_weights(k))


@pytest.mark.parametrize("from_file", [False, True])
def test_gaps_from_subsampling_are_filled(from_file, trajectory, blobs):
    k = trajectory(2400, FULL, "hemisphere")
    stored = np.tile(np.float32(FULL**2), (len(k), 1))
    kept = kept_spokes(len(k), 4, 0)
    weights = density_weights(Spokes(k, stored if from_file else None), kept)
    equal_shares = stored[kept] * 0.5 * 2 * np.pi / len(kept)
    assert blobs.error(k[kept], weights) < min(0.03, blobs.error(k[kept], equal_shares) / 2)


def test_dropped_spokes_play_no_part(trajectory):
    k = trajectory(300, FULL)
    stored = np.tile(np.float32(FULL**2), (len(k), 1))
    kept = kept_spokes(len(k), 3, 0)
    before = density_weights(Spokes(k, stored), kept)
    dropped = np.setdiff1d(np.arange(len(k)), kept)
    k[dropped], stored[dropped] = np.nan, np.nan
    np.testing.assert_array_equal(density_weights(Spokes(k, stored), kept), before)


def test_other_trajectories_need_their_own_weights(trajectory):
    stars = trajectory(100, FULL)
    stars[..., 2] = np.arange(-50, 50)[:, None] / 4
    with pytest.raises(InputError, match="not lines through k = 0"):
        all_weights(stars)


@pytest.mark.parametrize("twist", [0.05, 0.2, 0.4])
@pytest.mark.parametrize("start", [0, -24])
def test_narrow_cones_are_weighted_rightly_or_refused(start, twist, trajectory, blobs):
    k = trajectory(1500, np.arange(start, 24, 0.5))
    turned = (k[..., 0] + 1j * k[..., 1]) * np.exp(1j * twist * np.linalg.norm(k, axis=-1) / 24)
    k[..., 0], k[..., 1] = turned.real, turned.imag
    if twist < 0.1:
        assert blobs.error(k, all_weights(k)) < 0.01
    else:
        with pytest.raises(InputError, match="need density weights"):
            all_weights(k)


def test_noise_is_limited_only_where_acceleration_undersamples():
    weights = np.float32([[0.5, 4, 16]])
    assert limit_noise(weights, 1).tolist() == [[0.5, 4, 16]]
    assert limit_noise(weights, 4).tolist() == [[0.5, 4, 4]]
    assert limit_noise(weights / 16, 4).tolist() == (weights / 16).tolist()


def test_real_lungs_are_clear_and_equally_bright_at_1x_and_4x(shared_data):
    path = shared_data / "lung_3d_radial" / "scan.npz"
    full, fast = (result.magnitude[0] for result in recon.reconstruct_accelerations(path, [1, 4]))
    blurred = ndimage.gaussian_filter(full, 1)
    lungs = blurred > np.quantile(blurred, 0.94)
    assert fast[lungs].mean() == pytest.approx(full[lungs].mean(), rel=0.1)
    assert full[lungs].mean() > 3 * full[:6].mean()
    assert fast[lungs].mean() > 3 * fast[:6].mean()
