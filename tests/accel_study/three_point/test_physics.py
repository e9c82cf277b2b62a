"""Loss weights, augmentations, demodulation and features, against closed forms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from accel_study.three_point import augmentation, loss
from accel_study.three_point.demodulation import Demodulation
from accel_study.three_point.features import describe
from accel_study.three_point.sparse import Neighbours


def flowing(speeds):
    velocity = np.zeros((3, 1, 1, len(speeds)), np.float32)
    velocity[0], velocity[2] = 0.6 * np.array(speeds), -0.8 * np.array(speeds)
    return velocity


def test_the_papers_three_weights():
    magnitude, velocity = np.full((1, 1, 4), 2, np.float32), flowing([0, 0.1, 1 / 3, 1.2])
    distribution = np.arange(1, 102) / 1000
    expected = {
        "magnitude": [2, 2, 2, 2],
        "angiogram": [0, 2 * np.sin(np.pi / 20), 1, 2],
        "velocity": [2 / 0.001, 2 / 0.034, 2 / 0.101, 2 / 0.101],
    }
    for kind, weights in expected.items():
        found = loss.weight_image(kind, magnitude, velocity, distribution)
        np.testing.assert_allclose(found.ravel(), weights, rtol=1e-5)


def test_the_histogram_is_pooled_and_leaves_out_air():
    def subject(speed, side):
        magnitude, velocity = np.zeros((20, 20, 20), np.float32), np.zeros((3, 20, 20, 20))
        magnitude[:side, :10, :10] = 1
        velocity[1] = np.where(magnitude > 0, speed, 0.2)
        return magnitude, velocity

    distribution = loss.speed_distribution([subject(0.004, 20), subject(0.9, 10)])
    assert len(distribution) == 101
    assert distribution[1] / distribution[100] == pytest.approx(2, rel=0.05)
    assert distribution[66] < 1e-3


def test_an_aliased_target_is_no_error():
    error = loss.unaliased_error(torch.tensor([1.1, -1.05, 2.1]), torch.tensor([-0.9, 0.95, 0.1]))
    torch.testing.assert_close(error, torch.tensor([0.0, 0.0, 2.0]))


def test_the_scout_is_taught_vessels_but_not_noise_or_air():
    velocity = np.random.default_rng(0).normal(0, 0.04, (3, 16, 16, 16)).astype(np.float32)
    magnitude, expected = np.ones((16, 16, 16), np.float32), np.zeros((16, 16, 16), bool)
    velocity[0, 7:10, 7:10], expected[6:11, 6:11] = 0.9, True
    velocity[:, :3], magnitude[:3] = 1, 0.2
    np.testing.assert_array_equal(loss.has_flow(magnitude, velocity), expected)


def drift(velocity):
    """(v · ∇) |v|, which is zero where blood follows a straight tube."""
    gradient = np.gradient(np.linalg.norm(velocity, axis=0))[::-1]
    return np.abs((velocity * gradient).sum(axis=0)[8:-8, 8:-8, 8:-8]).mean()


@given(st.integers(0, 1000))
def test_symmetries_keep_blood_in_its_vessel_and_phases_true(tube, seed):
    velocity = torch.from_numpy(tube((24, 24, 24), (3, 1, -2)).velocity[0] / 80)
    block = (torch.exp(1j * np.pi * (velocity - velocity.sum(0) / 2)), velocity, velocity[:1] != 0)
    encodes, changed, weight = augmentation.symmetries(block, np.random.default_rng(seed))
    torch.testing.assert_close(encodes.angle(), np.pi * (changed - changed.sum(0) / 2))
    assert torch.equal(weight, changed[:1] != 0)
    assert drift(changed.numpy()) == pytest.approx(drift(velocity.numpy()), rel=1e-3)
    assert drift(velocity.flip(1).numpy()) > 5 * drift(velocity.numpy())


def test_the_papers_flips_reach_all_eight_mirror_images():
    volume, rng = torch.arange(8.0).reshape(1, 2, 2, 2), np.random.default_rng(0)
    blocks = [augmentation.flips((volume, volume, volume), rng) for _ in range(60)]
    assert all(torch.equal(encodes, velocity) for encodes, velocity, _ in blocks)
    assert len({encodes.flatten()[0].item() for encodes, _, _ in blocks}) == 8


def test_features_recover_the_flow_without_a_network(tube):
    result, whole = tube(direction=(1, 2, 0)), (slice(0, 40),) * 3
    encodes, velocity = result.three_point_input[0], result.velocity[0] / 80
    demodulation = Demodulation.estimate(encodes)
    demodulated = demodulation.apply(torch.from_numpy(encodes), whole)
    window = (slice(5, 18), slice(13, 40), slice(2, 31))
    part = demodulation.apply(torch.from_numpy(encodes[:, *window]), window)
    torch.testing.assert_close(part, demodulated[:, *window])

    vessel = torch.from_numpy(velocity[1] > 0)
    neighbours = Neighbours.of_cells(vessel[None].nonzero())
    features = describe(demodulated[:, vessel].T, torch.ones(len(neighbours.rows)), neighbours)
    velocity, common = velocity[:, vessel], velocity[:, vessel].mean(axis=0)
    assert np.std(features.deviations.numpy() - velocity + common) < 0.01
    assert np.abs(2 * features.shared_phase.numpy() + common).mean() < 0.03
    assert np.corrcoef(features.conserving[0], common)[0, 1] > 0.7
