import numpy as np
import pytest

import recon
from recon.corrections.centre import Centre
from recon.corrections.delays import correct_delays, estimate_delays
from recon.sampling.density import density_weights
from recon.scan import Spokes
from recon.simulation import Protocol, simulate_subject

OBLIQUE = np.array([[0.8, 0.3, -0.1], [0.3, -0.4, 0.2], [-0.1, 0.2, 0.1]])
FULL, PARTIAL = np.arange(-12, 12), np.arange(-5, 12, 0.5)


def acquire(blobs, k, delays):
    """Return three coils' noisy samples, taken where the delays put them."""
    rng = np.random.default_rng(0)
    delayed = k + (k[:, 1:2] - k[:, :1]) @ delays.T
    samples = np.stack([blobs.signal(delayed, gains) for gains in rng.uniform(0.3, 1, (3, 4))])
    noise = rng.normal(size=(*samples.shape, 2)) @ [1, 1j]
    return samples + 0.003 * np.abs(samples).max() * noise


def estimate(k, samples, fov_xyz=(1, 1, 1)):
    return estimate_delays(Centre.from_samples(k, samples), np.array(fov_xyz))


@pytest.mark.parametrize(
    ("design", "readout", "delays"),
    [
        ("sphere", FULL, np.diag([1, -0.5, 0.3])),
        ("hemisphere", FULL, OBLIQUE),
        ("sphere", PARTIAL, np.diag([2, 1.5, 2.5])),
    ],
)
@pytest.mark.parametrize("has_gains", [False, True])
def test_delays_are_found(design, readout, delays, has_gains, trajectory, blobs):
    k = trajectory(150, readout, design)
    gains = np.exp(has_gains * np.random.default_rng(1).normal(size=(150, 1, 2)) @ [0.2, 9j])
    found = estimate(k, gains * acquire(blobs, k, delays))
    np.testing.assert_allclose(found.delays, delays, atol=0.05)


def test_large_delays_are_found_on_one_hemisphere_with_no_oversampling(trajectory, blobs):
    k, delays = trajectory(150, FULL, "hemisphere"), np.diag([1, 0.7, 1.5])
    np.testing.assert_allclose(estimate(k, acquire(blobs, k, delays)).delays, delays, atol=0.05)


def test_oblique_delays_are_found_where_the_fov_is_no_cube(trajectory, blobs):
    fov = np.array([1, 0.8, 0.5])
    k, delays = trajectory(300, FULL) * fov, OBLIQUE * fov[:, None] / fov
    np.testing.assert_allclose(
        estimate(k, acquire(blobs, k, delays), fov).delays, delays, atol=0.05
    )


def test_a_scan_without_delays_is_left_alone(trajectory, blobs):
    spokes = Spokes(trajectory(150, FULL))
    delays = estimate(spokes.k, acquire(blobs, spokes.k, np.zeros((3, 3)))).delays
    assert correct_delays(spokes, delays) is spokes


@pytest.mark.parametrize(
    ("design", "delays"), [("sphere", OBLIQUE), ("hemisphere", np.diag([1, -0.5, 0.3]))]
)
def test_corrected_spokes_give_the_true_image(design, delays, trajectory, blobs):
    k = trajectory(800, FULL, design)
    signal = blobs.signal(k + (k[:, 1:2] - k[:, :1]) @ delays.T)
    before, after = (
        blobs.error(spokes.k, density_weights(spokes, np.arange(len(k))), signal)
        for spokes in (Spokes(k), correct_delays(Spokes(k), delays))
    )
    assert after < 0.015 < 0.1 < before


def test_readouts_that_cannot_show_delays_say_why(trajectory, blobs):
    for k, cause in (
        (trajectory(100, np.arange(12)), "do not run straight"),
        (trajectory(10, FULL), "fewer than 30 spokes"),
    ):
        assert cause in estimate(k, blobs.signal(k)[None]).obstacle


def test_noise_gives_no_delays(trajectory):
    k = trajectory(60, FULL)
    noise = np.random.default_rng(0).normal(size=(2, *k.shape[:2], 2)) @ [1, 1j]
    for samples in (noise, 0 * noise):
        delays, _, obstacle = estimate(k, samples)
        assert obstacle
        assert not delays.any()


def test_correction_restores_a_simulated_head():
    def magnitude(delays, correct):
        protocol = Protocol(
            matrix=32, voxel_size_mm=2, coils=2, spokes=1200, gradient_delays=delays
        )
        scan = simulate_subject(2000, protocol).scan
        return recon.reconstruct(scan, recon.Settings(correct_delays=correct)).magnitude

    truth = magnitude((0, 0, 0), False)
    head = truth > truth.mean()
    before, after = (
        np.linalg.norm((magnitude((0.9, -0.4, 0.5), correct) - truth)[head]) for correct in (0, 1)
    )
    assert after < 0.25 * before
