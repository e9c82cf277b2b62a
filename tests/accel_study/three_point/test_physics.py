"""Loss weights, augmentations, demodulation and features, against closed forms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from accel_study.three_point import augmentation, loss, shapes, shared_moment
from accel_study.three_point.demodulation import Demodulation
from accel_study.three_point.features import describe
from accel_study.three_point.partial_volume import blood_share
from accel_study.three_point.reference import MOMENTS, turned, with_encode_0
from accel_study.three_point.sparse import Neighbours
from tests.accel_study.three_point.phantoms import straight_tube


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


@given(st.integers(0, 1000))
def test_encode_0_is_recovered_from_a_result(seed):
    rng = np.random.default_rng(seed)
    four = torch.from_numpy(np.complex64(rng.normal(size=(4, 2, 3, 2, 2)) @ [1, 1j]))
    velocity = (four[:3] * four[3].conj()).angle() / np.pi
    found = with_encode_0(four * 2j, four[:3], four.abs().mean(0), velocity)
    torch.testing.assert_close(found, four * 2j, atol=2e-4, rtol=0)


@pytest.mark.parametrize("moment", [(1 / 3,) * 3, (0.5, 0.2, -0.1), (-0.4, -0.3, -0.2)])
def test_another_shared_moment_is_turned_into_the_usual_one(moment):
    velocity = torch.from_numpy(np.random.default_rng(0).uniform(-0.4, 0.4, (3, 4, 4, 4))).float()

    def encodes(shared):
        moments = torch.eye(3) - 1 / 3 + torch.tensor(shared).float()
        phases = torch.tensordot(moments, velocity, 1)
        return turned(torch.ones(()), torch.cat([phases, torch.zeros_like(phases[:1])]))

    found = shared_moment.as_usual(encodes(moment), np.array(moment))
    torch.testing.assert_close(found, encodes(shared_moment.USUAL))


@pytest.mark.parametrize("seed", range(6))
def test_random_tubes_conserve_their_flow(seed):
    lumen, flow = shapes._tube(np.random.default_rng(seed), 24, 2, widest=14)
    velocity = np.zeros((3, *lumen.shape))
    velocity[:, lumen] = flow
    core = ndimage.binary_erosion(lumen, iterations=2)
    terms = np.array([np.gradient(velocity[axis], axis=2 - axis)[core] for axis in range(3)])
    assert terms.sum(axis=0).std() < 0.25 * terms.std() + 1e-4


def test_an_added_flow_is_in_the_phases_too(tube):
    velocity = torch.from_numpy(tube((16, 16, 16)).velocity[0] / 80)
    block = turned(torch.ones(()), torch.tensordot(MOMENTS, velocity, 1)), velocity, velocity[:1]
    encodes, changed, _ = augmentation.unconserved(block, np.random.default_rng(0), True)
    assert (changed - velocity).abs().max() > 0.05
    assert not changed[:, (velocity == 0).all(0)].any()
    torch.testing.assert_close(encodes[:3] * encodes[3].conj(), turned(torch.ones(()), changed))


def test_the_loss_is_least_at_the_rms_error():
    error = torch.from_numpy(np.random.default_rng(0).laplace(0, 0.03, (1, 3, 8, 8, 8)))
    sds = torch.linspace(0.01, 0.1, 91)
    losses = torch.cat([loss.uncertain_error(error, sd, torch.ones(())) for sd in sds])
    assert sds[losses.argmin()].item() == pytest.approx(error.numpy().std(), abs=1e-3)


def test_the_flow_rate_loss_sees_a_bias_and_not_noise(tube):
    target = torch.from_numpy(tube((24, 24, 24)).velocity / 80)
    bias, ones = -0.05 * target, torch.ones_like(target[:, :1])
    noise = bias * torch.from_numpy(np.random.default_rng(0).choice([-1, 1], bias.shape))
    biased, noisy = (loss.flow_rate_error(one, target, ones) for one in (bias, noise))
    assert biased > 30 * noisy


def test_the_share_of_blood_undoes_most_of_the_partial_volume():
    true, blood = straight_tube((0, 0, 1), radius=2, side=16)
    signal = 6 * blood * np.exp(1j * np.pi * true[2] / 80 / np.maximum(blood, 1e-3)) + 1 - blood
    measured = np.float32([0, 0, 1])[:, None, None, None] * np.angle(signal) / np.pi * 80
    assert measured.sum() > 1.12 * true.sum()
    flat = abs(signal).ravel(), measured[2].ravel() ** 2, np.arange(blood.size)
    shared = measured[2].ravel() * blood_share(*flat, blood.shape)
    assert shared.sum() == pytest.approx(true.sum(), rel=0.06)
