from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import recon
from recon.geometry import Geometry
from recon.nufft import Nufft
from recon.plumbing import threads
from recon.plumbing.errors import InputError
from recon.scan import RawScan, Spokes
from recon.velocity import slabs
from recon.velocity.angiogram import angiogram
from recon.velocity.background import Background, fit_background
from recon.velocity.encoding import BALANCED, FIVE_POINT, REFERENCED
from recon.velocity.maxwell import maxwell_phase
from recon.velocity.measure import measure_velocity

SKEWED = np.array([[0.1, 0, 0], [0.9, 0.2, 0], [0, 0.8, -0.3], [0.2, 0.1, 0.7]])
DUAL_VENC = np.vstack([np.zeros(3), np.eye(3) / 2, np.eye(3)])


def measure(images, parameters):
    return measure_velocity(images, parameters, fit_background(images, parameters))


@pytest.mark.parametrize(
    ("moments", "top_speed"),
    [(REFERENCED, 0.99), (BALANCED, 1.22), (FIVE_POINT, 1.22), (SKEWED, 0.99), (DUAL_VENC, 1.9)],
)
def test_every_direction_is_decoded_up_to_the_encodings_limit(moments, top_speed, phantom):
    rng = np.random.default_rng(0)
    velocity = rng.normal(size=(3, *phantom.shape))
    velocity *= top_speed * phantom.venc * rng.random(phantom.shape) ** 0.2
    velocity /= np.linalg.norm(np.random.default_rng(0).normal(size=velocity.shape), axis=0)
    background = Background(np.zeros((len(moments), 4, 4)), 1)
    images = phantom.images(velocity, moments)
    flow = measure_velocity(images, phantom.parameters(moments), background)
    np.testing.assert_allclose(flow.velocity, velocity * phantom.head, atol=0.01)
    np.testing.assert_allclose(flow.magnitude, phantom.head, atol=1e-6)


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("moments", [REFERENCED, FIVE_POINT])
def test_wrapping_maxwell_phase_of_an_oblique_scan_is_removed(moments, is_known, phantom):
    axes = Rotation.from_euler("xz", [35, 20], degrees=True).as_matrix()
    geometry = Geometry.from_fov(phantom.shape, 220, axes, (10, -30, 60))
    maxwell = np.random.default_rng(0).uniform(-1, 1, (len(moments), 4)) * [400, 100, 400, 400]
    phase = np.stack([maxwell_phase(row, geometry) for row in maxwell])
    assert np.ptp((phase - phase[0])[:, phantom.head], axis=1).max() > 3 * np.pi
    velocity = np.multiply.outer([20, -30, 60], phantom.tube())
    images = phantom.images(velocity, moments, phase + phantom.offsets(len(moments), 0.05))
    untouched = images.copy()
    flow = measure(images, phantom.parameters(moments, geometry, maxwell if is_known else None))
    np.testing.assert_allclose(flow.velocity, velocity * phantom.head, atol=0.4)
    np.testing.assert_array_equal(images, untouched)


@pytest.mark.parametrize("moments", [REFERENCED, BALANCED, FIVE_POINT])
def test_a_raw_oblique_scan_is_as_accurate_without_its_maxwell_terms(moments, phantom):
    axes = Rotation.from_euler("yz", [25, 40], degrees=True).as_matrix()
    geometry = Geometry.from_fov(phantom.shape, 220, axes, (10, -30, 60))
    maxwell = np.random.default_rng(1).uniform(-1, 1, (len(moments), 4))
    phase = np.stack([maxwell_phase(row, geometry) for row in maxwell])
    to_two_wraps = 4 * np.pi / np.ptp((phase - phase[0])[:, phantom.head], axis=1).max()
    velocity = np.multiply.outer([20, -30, 60], phantom.tube(0.12))
    images = phantom.images(velocity, moments, phase * to_two_wraps)

    directions = Rotation.random(2500, 0).apply([0, 0, 1])
    k = (directions[:, None] * np.arange(-15, 15, 0.75)[:, None]).astype(np.float32)
    maps = np.exp(np.stack([phantom.x + 1j * phantom.y, -phantom.x])).astype(np.complex64)
    samples = [Nufft(k, phantom.shape).forward(image, maps) for image in images]
    inside = ndimage.binary_erosion(phantom.head, iterations=2)
    errors = []
    for known in (maxwell * to_two_wraps, None):
        parameters = phantom.parameters(moments, geometry, known)
        spokes = (Spokes(k),) * len(moments)
        scan = RawScan("scan", "", spokes, 2, lambda e, coils: samples[e][coils], parameters)
        errors.append((recon.reconstruct(scan).velocity[0] - velocity)[:, inside])
    with_terms, without = np.sqrt(np.mean(np.square(errors), axis=(1, 2)))
    assert without == pytest.approx(with_terms, rel=0.01)
    assert without < 0.02 * phantom.venc


def test_known_maxwell_terms_are_removed_without_static_tissue(phantom):
    maxwell = np.random.default_rng(0).uniform(-200, 200, (4, 4))
    parameters = phantom.parameters(maxwell=maxwell)
    phase = np.stack([maxwell_phase(row, parameters.geometry) for row in maxwell])
    lumen = phantom.tube(0.06) > 0
    velocity = np.multiply.outer([0, 0, 60], phantom.tube(0.06))
    flow = measure(phantom.images(velocity, phase=phase, magnitude=lumen), parameters)
    np.testing.assert_allclose(flow.velocity, velocity, atol=0.01)


def test_the_result_does_not_depend_on_threads_or_scale(phantom, monkeypatch):
    monkeypatch.setattr(slabs, "CPU_VOXELS", 5000)
    images = phantom.images(np.multiply.outer([9, 5, 60], phantom.tube()), snr=10)
    velocities = []
    for count, scale in ((1, 1), (3, 1), (1, 2.0**-70), (1, 2.0**70)):
        monkeypatch.setattr(threads, "_count", count)
        velocities.append(measure(images * np.float32(scale), phantom.parameters()).velocity)
    np.testing.assert_array_equal(velocities[0], velocities[1])
    for scaled in velocities[2:]:
        np.testing.assert_allclose(
            scaled[:, phantom.head], velocities[0][:, phantom.head], atol=0.01
        )


def test_velocity_needs_a_venc_and_three_directions(phantom):
    images = phantom.images(np.zeros((3, *phantom.shape)))
    with pytest.raises(InputError, match="venc"):
        measure(images, replace(phantom.parameters(), venc_cm_s=None))
    with pytest.raises(InputError, match="three components"):
        measure(images[1:], phantom.parameters(REFERENCED[1:]))


def test_angiogram_is_equation_2():
    velocity = np.outer([0.6, 0, -0.8], [0, 80 / 3, 80, 150]).reshape(3, 1, 1, 4)
    assert angiogram(np.full((1, 1, 4), 2), velocity, 80).ravel() == pytest.approx([0, 1, 2, 2])


def test_the_phantom_that_another_toolbox_wrote(shared_data):
    folder = shared_data / "uw_flow_phantom"
    truth = np.load(folder / "truth.npz")
    velocity = recon.reconstruct(folder / "MRI_Raw.h5").velocity[0]
    measured, true = (part[:, truth["core"]].ravel() for part in (velocity, truth["velocity"]))
    assert np.polyfit(true, measured, 1)[0] == pytest.approx(1, abs=0.02)
    assert np.sqrt(np.mean((measured - true) ** 2)) <= 0.012 * 80
    assert np.sqrt(np.mean(velocity[:, truth["static"]] ** 2)) <= 0.01 * 80
