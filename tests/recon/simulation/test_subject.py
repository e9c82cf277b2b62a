import json
import math
from dataclasses import replace

import h5py
import numpy as np
import pytest

from recon.nufft.exact import exact_adjoint
from recon.plumbing.errors import InputError
from recon.simulation import (
    SIMULATOR_VERSION,
    Protocol,
    read_truth,
    simulate_subject,
    simulate_truth,
    write_truth,
)

SMALL = Protocol(matrix=24, voxel_size_mm=1.0, coils=2)
QUIET = replace(SMALL, snr=math.inf)


def samples(subject):
    return np.array([subject.scan.read(e, slice(None)) for e in range(len(subject.scan.spokes))])


def coil_images(subject, data):
    """Grid (..., spoke, sample) by the exact sum, so that our NUFFT cannot hide its own error."""
    k, shape = subject.scan.spokes[0].k, subject.truth.geometry.shape
    step = np.linalg.norm(k[0, 1] - k[0, 0])
    volume = 2 * np.pi * step * ((k**2).sum(axis=-1) + step**2 / 12) / len(k) / math.prod(shape)
    images = [exact_adjoint(coil * volume, k, shape) for coil in data.reshape(-1, *k.shape[:2])]
    return np.reshape(images, (*data.shape[:-2], *shape))


def test_a_seed_gives_one_subject():
    first, again, other = (simulate_subject(seed, SMALL) for seed in (5, 5, 6))
    np.testing.assert_array_equal(samples(first), samples(again))
    np.testing.assert_array_equal(first.truth.velocity, simulate_truth(5, SMALL).velocity)
    assert first.scan.identity == again.scan.identity != other.scan.identity
    assert not np.array_equal(first.truth.vessel_mask, other.truth.vessel_mask)


def test_the_subjects_of_this_version_never_change():
    """Caches and model cards rely on it. Other subjects need another `Protocol.version`."""
    subject = simulate_subject(3000, SMALL)
    assert SIMULATOR_VERSION == 1
    assert subject.truth.vessels[0].flow_ml_s == pytest.approx(0.445599, rel=1e-5)
    assert samples(subject)[1, 0, 3, 17] == pytest.approx(-76.4 + 327.4j, rel=0.01)


def test_the_default_undersampling_is_the_papers():
    assert Protocol(matrix=320).spoke_count == pytest.approx(11_000, rel=0.002)
    assert Protocol(matrix=320).readout_length == 480


@pytest.mark.parametrize("matrix", [32, 34])
def test_phase_differences_show_the_true_velocity_in_the_right_place(matrix):
    subject = simulate_subject(3, Protocol(matrix, 0.5, coils=2, spokes=900, snr=math.inf))
    images = coil_images(subject, samples(subject))
    velocity = np.angle((images[1:] * images[0].conj()).sum(axis=1)) * 80 / np.pi
    truth, mask = subject.truth.velocity, subject.truth.vessel_mask
    assert (velocity * truth)[:, mask].sum() / (truth**2)[:, mask].sum() == pytest.approx(
        0.9, abs=0.12
    )
    assert np.corrcoef(velocity[:, mask].ravel(), truth[:, mask].ravel())[0, 1] > 0.97
    near = subject.truth.blood_fraction > 0
    slopes = np.array(np.gradient(truth, axis=(1, 2, 3)))[:, :, near].reshape(3, -1)
    shift_voxels = np.linalg.lstsq(slopes.T, (velocity - truth)[:, near].ravel())[0]
    assert np.abs(shift_voxels).max() < 0.06


def test_noise_has_the_stated_level_and_the_noise_records_correlation():
    noisy = simulate_subject(1, SMALL)
    noise = samples(noisy) - samples(simulate_subject(1, QUIET))
    covariance = np.cov(np.moveaxis(noise, 1, 0).reshape(2, -1))
    np.testing.assert_allclose(
        np.cov(noisy.scan.noise), covariance, atol=0.06 * covariance.real.max()
    )
    assert abs(covariance[0, 1]) > 0.1 * covariance[0, 0].real
    # The coils' gains are within 20% of 1.
    assert coil_images(noisy, noise).real.std() == pytest.approx(1 / SMALL.snr, rel=0.2)
    other = samples(simulate_subject(1, replace(SMALL, noise_seed=1))) - samples(noisy)
    assert other.std() == pytest.approx(np.sqrt(2) * noise.std(), rel=0.05)


def test_pulsatile_spokes_follow_the_pulse_about_the_time_mean():
    protocol = replace(QUIET, spokes=600, venc_cm_s=200)
    subject = simulate_subject(2, replace(protocol, pulsatile=True))
    centre = protocol.readout_length // 2
    change = (samples(subject) - samples(simulate_subject(2, protocol)))[0, 0, :, centre]
    phase = np.minimum(subject.scan.spokes[0].ecg_s / subject.truth.cardiac_cycle_s, 0.999)
    pulse = subject.truth.pulse[(phase * len(subject.truth.pulse)).astype(int)]
    assert abs(np.corrcoef(change, pulse)[0, 1]) > 0.98
    assert abs(change.mean()) < 0.1 * change.std()
    frames = subject.truth.velocity_frames(7)
    np.testing.assert_allclose(frames.mean(axis=0), subject.truth.velocity, atol=1e-3)
    assert np.abs(frames).sum(axis=(1, 2, 3, 4)).argmax() == 1


def test_a_delay_of_one_sample_moves_the_data_and_not_the_stated_trajectory():
    prompt = simulate_subject(4, QUIET)
    late = simulate_subject(4, replace(QUIET, gradient_delays=(1, 1, 1)))
    np.testing.assert_array_equal(late.scan.spokes[0].k, prompt.scan.spokes[0].k)
    expected = samples(prompt)[..., 1:]
    np.testing.assert_allclose(samples(late)[..., :-1], expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize(
    "setting",
    [{"matrix": 33}, {"matrix": 10**6}, {"snr": math.nan}, {"coils": 0}, {"first_moments": ()}],
)
def test_an_impossible_protocol_is_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Protocol(**setting)


def test_truth_survives_its_file_and_a_wrong_file_is_refused(tmp_path):
    truth, path = simulate_truth(7, SMALL), tmp_path / "truth.h5"
    write_truth(path, truth)
    back = read_truth(path)
    np.testing.assert_array_equal(back.velocity_frames(3), truth.velocity_frames(3))
    np.testing.assert_array_equal(back.geometry.affine, truth.geometry.affine)
    np.testing.assert_array_equal(back.vessels[3].point_mm, truth.vessels[3].point_mm)
    assert back.lesions == truth.lesions
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(InputError, match=r"truth\.h5.*version is 3"):
        read_truth(path)
    path.write_text("not HDF5")
    with pytest.raises(InputError, match=r"truth\.h5"):
        read_truth(path)


def test_a_truth_file_of_version_1_opens_with_its_waveforms(tmp_path):
    truth, path = simulate_truth(7, SMALL), tmp_path / "truth.h5"
    write_truth(path, truth)
    with h5py.File(path, "a") as file:
        kept = ("name", "kind", "centreline_mm", "radius_mm", "flow_ml_s")
        vessels = [{key: row[key] for key in kept} for row in json.loads(file["vessels"][()])]
        del file["vessels"], file["venous"]
        del file.attrs["variants"], file.attrs["pulse_wave_velocity_m_s"]
        file["vessels"], file.attrs["format_version"] = json.dumps(vessels), 1
    back = read_truth(path)
    np.testing.assert_array_equal(back.velocity_frames(3), truth.velocity_frames(3))
    indices = {vessel.name: vessel.pulsatility_index for vessel in back.vessels}
    assert indices["LICA"] == pytest.approx(np.ptp(truth.pulse))
    assert indices["SSS"] == pytest.approx(0.3 * np.ptp(truth.pulse))


def test_stored_runs_still_know_a_protocol_of_version_1():
    assert repr(SMALL).endswith("gradient_delays=(0.0, 0.0, 0.0), noise_seed=0)")
