from dataclasses import replace

import h5py
import numpy as np
import pytest

from recon import Geometry, Settings, reconstruct
from recon.products import Decoding, decode
from recon.velocity.angiogram import angiogram
from recon.velocity.background import Background
from recon.velocity.encoding import BALANCED, FIVE_POINT, REFERENCED
from recon.velocity.measure import measure_velocity
from recon.velocity.unwrap import Wraps
from tests.recon.corrections.faults import Scanner, scan_tubes, tube_anatomy


def unwrap_velocity(velocity, magnitude, vessels, parameters):
    """Unwrap in place, and count the voxels that change."""
    wraps = Wraps.find(velocity, np.mean(magnitude, axis=0), np.mean(vessels, axis=0), parameters)
    wraps.mend(velocity, magnitude, vessels, parameters.venc_cm_s)
    return wraps.change.any(axis=0).sum()


def cine(phantom, profile, frames, moments=REFERENCED, peak=1.8, snr=15):
    """Return the true velocity, and the measured velocity, magnitude and angiogram."""
    since_systole = (np.arange(frames) / frames + 0.5) % 1 - 0.5
    pulse = peak * phantom.venc * (0.35 + 0.65 * np.exp(-(since_systole**2) / 0.02))
    truth = np.multiply.outer(np.outer(pulse, [0.28, 0, -0.96]), profile)
    background = Background(np.zeros((len(moments), 4, 4)), 1)
    flows = [
        measure_velocity(
            phantom.images(velocity, moments, magnitude=phantom.y < 0.35, snr=snr, seed=seed),
            phantom.parameters(moments),
            background,
        )
        for seed, velocity in enumerate(truth)
    ]
    return truth, [np.stack(volumes) for volumes in zip(*flows, strict=True)]


@pytest.mark.parametrize(
    ("moments", "frames", "radius", "order"),
    [
        (REFERENCED, 1, 0.1, 2),
        (REFERENCED, 1, 0.25, 2),
        (REFERENCED, 12, 0.06, 2),
        (REFERENCED, 12, 0.12, 9),
        (BALANCED, 1, 0.12, 2),
        (FIVE_POINT, 8, 0.12, 2),
    ],
)
def test_peaks_of_1_8_venc_are_recovered(moments, frames, radius, order, phantom):
    truth, volumes = cine(phantom, phantom.tube(radius, order=order), frames, moments)
    velocity, magnitude, vessels = volumes
    tissue = phantom.y < 0.35
    aliased = np.count_nonzero(np.abs(velocity - truth).max(axis=1)[:, tissue] > 40)
    assert unwrap_velocity(*volumes, phantom.parameters(moments)) == aliased > 0
    assert np.abs(velocity - truth)[..., tissue].max() < 20
    np.testing.assert_allclose(vessels, angiogram(magnitude, velocity, phantom.venc), atol=1e-5)


@pytest.mark.parametrize("peak", [0, 0.85])
def test_velocities_within_venc_are_left_alone(peak, phantom):
    _, volumes = cine(phantom, phantom.tube(order=20), 4, peak=peak)
    before = volumes[0].copy()
    assert unwrap_velocity(*volumes, phantom.parameters()) == 0
    np.testing.assert_array_equal(volumes[0], before)


def test_a_file_is_unwrapped_like_arrays(phantom, tmp_path):
    _, volumes = cine(phantom, phantom.tube(), 4)
    with h5py.File(tmp_path / "result.h5", "w") as file:
        stored = [file.create_dataset(str(i), data=volume) for i, volume in enumerate(volumes)]
        assert unwrap_velocity(*stored, phantom.parameters()) > 0
        unwrap_velocity(*volumes, phantom.parameters())
        for dataset, volume in zip(stored, volumes, strict=True):
            np.testing.assert_array_equal(dataset, volume)


@pytest.mark.parametrize("snr", [0.5, 1.5, 2.5])
@pytest.mark.parametrize("frames", [1, 8])
def test_noise_is_not_unwrapped(frames, snr, phantom):
    _, volumes = cine(phantom, phantom.tube(0.15), frames, peak=0.4, snr=snr)
    assert unwrap_velocity(*volumes, phantom.parameters()) <= 0.003 * 680 * frames


@pytest.mark.parametrize("specimen", ["head", "tubes"])
def test_a_peak_of_1_17_venc_is_unwrapped_by_default(specimen, head, slope):
    if specimen == "head":
        true = head().truth.velocity
        venc = float(np.quantile(np.abs(true).max(axis=0)[head().truth.vessel_mask], 0.99)) / 1.17
        sound, low = head().scan, head(venc_cm_s=venc).scan
    else:
        true, venc = tube_anatomy(32)[3], 54 / 1.17
        sound, low = scan_tubes(Scanner()), scan_tubes(Scanner(venc_cm_s=venc))
    fast = true * (np.abs(true).max(axis=0) > 0.8 * venc)
    expected = slope(reconstruct(sound).velocity[0], fast)
    assert slope(reconstruct(low).velocity[0], fast) == pytest.approx(expected, rel=0.03)
    assert slope(reconstruct(low, Settings(unwrap=False)).velocity[0], fast) < 0.9 * expected


def test_a_noisy_cine_is_not_said_to_be_aliased(head):
    subject = head(pulsatile=True)
    true = subject.truth.velocity_frames(10)[..., subject.truth.vessel_mask]
    settings = Settings(frames=10, method="gridding")
    on, off = (
        reconstruct(subject.scan, replace(settings, unwrap=is_on)) for is_on in (True, False)
    )
    aliased = (np.abs(true).max(axis=1) > 80).mean(axis=1).max()
    assert on.attributes["quality_aliased_share"] == pytest.approx(aliased, abs=0.02)
    on, off = (
        (r.velocity[..., subject.truth.vessel_mask] * true).sum(axis=(1, 2)) for r in (on, off)
    )
    assert np.ptp(on) / on.mean() == pytest.approx(np.ptp(off) / off.mean(), rel=0.03)


@pytest.mark.parametrize(
    "peak",
    [1.17, pytest.param(1.5, marks=pytest.mark.xfail(reason="It looks like a jet of −0.5 venc"))],
)
def test_a_blunt_narrow_jet_in_one_frame(peak, phantom, slope):
    """Radius 2 voxels, averaged from a finer grid, as a scan's wall voxels are."""
    z, y, x = (np.mgrid[:90, :108, :99] - np.reshape([45, 54, 49], (3, 1, 1, 1))) / 3
    radius = np.hypot(x - 0.3 * z, y - 0.1 * z) / 2
    fine = peak * phantom.venc * np.maximum(1 - radius**9, 0)
    signal = np.where(radius < 1, 2.5, 1) * np.exp(1j * np.pi * fine / phantom.venc)
    moving, still, true = (
        a.reshape(30, 3, 36, 3, 33, 3).mean(axis=(1, 3, 5)) for a in (signal, abs(signal), fine)
    )
    images = np.stack([still, still, still, moving]).astype(np.complex64)
    decoding = Decoding(phantom.parameters(), Background(np.zeros((4, 4, 4)), 1))
    assert slope(decode(images, decoding, True).velocity[0, 2], true) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("shared", "direction", "widening"),
    [(0, (0.3, 0.1, 1), 0), (0, (0, 0, 1), 0.6), (0.5, (0.3, 0.1, 1), 0.6)],
)
def test_a_blunt_jet_of_1_5_venc_is_unwrapped_from_its_wall_or_its_vessel(
    shared, direction, widening, phantom, slope
):
    """`shared` is a first moment that all encodes have, which leaves no wall voxel in between."""
    axis = np.array(direction) / np.linalg.norm(direction)
    points = (np.indices((72, 48, 48), np.float32).T - [36, 24, 24])[..., ::-1].swapaxes(0, 2) / 3
    wider = 1 + widening * (1 - np.exp(-((points @ axis / 6) ** 4)))
    radius = np.linalg.norm(np.cross(points, axis), axis=-1) / (2 * wider)
    spins, speed = np.where(radius < 1, 2.5, 1), 1.5 * (1 - np.minimum(radius, 1) ** 9) / wider**2
    signal = spins * np.exp(1j * np.pi * np.multiply.outer((REFERENCED + shared) @ axis, speed))
    images, flux, still = (
        a.reshape(-1, 24, 3, 16, 3, 16, 3).mean(axis=(2, 4, 6))
        for a in (signal, spins * speed, spins)
    )
    images += np.random.default_rng(0).normal(size=(*images.shape, 2)) @ [0.08, 0.08j]
    parameters = phantom.parameters(geometry=Geometry.from_fov((24, 16, 16), (24, 16, 16)))
    found = decode(
        images.astype("F"), Decoding(parameters, Background(np.zeros((4, 4, 4)), 1)), True
    )
    true = phantom.venc * axis.reshape(3, 1, 1, 1) * flux / still
    assert slope(found.velocity[0], true) == pytest.approx(1, abs=0.05)
