import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from recon import (
    Geometry,
    InputError,
    Settings,
    read_result,
    reconstruct,
    reconstruct_accelerations,
    reconstruct_to_file,
    set_threads,
)
from recon.plumbing.threads import thread_count
from recon.sampling.subsample import kept_spokes
from recon.simulation import Protocol, simulate_subject
from tests.recon.corrections.faults import changed

EVERY_STAGE = [
    Settings(accel=2.5),
    Settings(accel=2, virtual_coils=2, maps="espirit", correct_delays=True),
    Settings(accel=2, frames=2, method="llr", iterations=2),
]


@pytest.fixture(scope="module")
def scan():
    protocol = Protocol(matrix=24, voxel_size_mm=2, coils=3, spokes=400, pulsatile=True)
    return simulate_subject(2, protocol).scan.in_memory()


def only_encodes(scan, encodes):
    parameters = replace(
        scan.parameters, first_moments=scan.parameters.first_moments[encodes], maxwell_rad_m2=None
    )
    return replace(
        scan,
        spokes=tuple(scan.spokes[encode] for encode in encodes),
        read=lambda encode, coils: scan.read(encodes[encode], coils),
        parameters=parameters,
    )


def test_the_uw_phantom_has_its_true_velocities(shared_data):
    folder = shared_data / "uw_flow_phantom"
    velocity, truth = reconstruct(folder / "MRI_Raw.h5").velocity[0], np.load(folder / "truth.npz")
    found, true = velocity[:, truth["core"]].ravel(), truth["velocity"][:, truth["core"]].ravel()
    assert np.polyfit(true, found, 1)[0] == pytest.approx(1, abs=0.02)
    assert np.sqrt(np.mean((found - true) ** 2)) <= 0.012 * 80
    assert np.sqrt(np.mean(velocity[:, truth["static"]] ** 2)) <= 0.01 * 80


@pytest.mark.parametrize("settings", EVERY_STAGE)
def test_the_3_point_input_ignores_encode_0_and_dropped_spokes(scan, settings):
    dropped = np.setdiff1d(np.arange(400), kept_spokes(400, settings.accel, settings.seed))

    def spoil(encode, samples):
        samples[:, dropped if encode else slice(None)] *= 7j

    expected = reconstruct(scan, settings).three_point_input
    assert np.array_equal(reconstruct(changed(scan, spoil), settings).three_point_input, expected)
    true_3_point = reconstruct(only_encodes(scan, [1, 2, 3]), settings)
    assert np.array_equal(true_3_point.three_point_input, expected)
    assert true_3_point.velocity is None


@pytest.mark.parametrize("settings", EVERY_STAGE)
def test_the_thread_count_changes_nothing(scan, settings):
    before, results = thread_count(), []
    for threads in (1, 3):
        set_threads(threads)
        results.append(reconstruct(scan, settings))
    set_threads(before)
    for name, volume in results[0].volumes.items():
        assert np.array_equal(volume, results[1].volumes[name])


def test_the_thread_count_changes_nothing_at_a_size_that_blas_would_split():
    before, velocities = thread_count(), []
    for threads in (1, 2):
        set_threads(threads)
        subject = simulate_subject(0, Protocol(matrix=64, voxel_size_mm=1.4, spokes=1800))
        velocities.append(reconstruct(subject.scan).velocity)
    set_threads(before)
    assert np.array_equal(*velocities)


def test_one_encode_gives_an_image_only(scan):
    result = reconstruct(only_encodes(scan, [0]))
    assert set(result.volumes) == {"magnitude", "image"}
    assert np.allclose(abs(result.image), result.magnitude)


def test_brightness_is_the_same_for_any_acceleration_frame_and_matrix(scan):
    def brightness(result):
        middle = slice(3 * result.geometry.shape[0] // 8, 5 * result.geometry.shape[0] // 8)
        return abs(result.three_point_input[:, 0, middle, middle, middle].mean(axis=(1, 2, 3)))

    expected = brightness(reconstruct(scan))[0]
    grids = [replace(scan.parameters, geometry=Geometry.from_fov((n,) * 3, 48)) for n in (16, 40)]
    others = [reconstruct(scan, Settings(accel=3)), reconstruct(scan, Settings(frames=3))]
    for result in others + [reconstruct(replace(scan, parameters=grid)) for grid in grids]:
        assert brightness(result) == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("scale", [1e-12, 1e10])
def test_the_units_of_the_samples_do_not_matter(scan, scale):
    settings = Settings(method="sense", iterations=2, virtual_coils=2)
    scaled = changed(scan, lambda encode, samples: np.multiply(samples, scale, out=samples))
    found, expected = reconstruct(scaled, settings), reconstruct(scan, settings)
    assert np.allclose(
        found.angiogram / scale, expected.angiogram, atol=0.01 * expected.angiogram.max()
    )


def test_a_sweep_reads_once_and_equals_single_runs(scan):
    reads = []
    counted = replace(scan, read=lambda *request: reads.append(request) or scan.read(*request))
    for accel, result in zip((1, 3), reconstruct_accelerations(counted, (1, 3)), strict=True):
        assert np.array_equal(result.velocity, reconstruct(scan, Settings(accel=accel)).velocity)
    assert reads == [(encode, slice(None)) for encode in range(4)]


def test_a_file_holds_what_memory_does(scan, tmp_path):
    settings = Settings(frames=3, unwrap=True)
    reconstruct_to_file(scan, tmp_path / "result.h5", settings)
    stored, expected = read_result(tmp_path / "result.h5"), reconstruct(scan, settings)
    assert stored.volumes.keys() == expected.volumes.keys()
    assert all(np.array_equal(stored.volumes[n], v) for n, v in expected.volumes.items())
    assert all(np.array_equal(stored.attributes[n], v) for n, v in expected.attributes.items())


def test_4_and_48_coils_fit_one_memory_budget(scan):
    def peak_bytes(coils):
        def read(encode, wanted):
            return scan.read(encode, slice(None))[np.arange(coils)[wanted] % 3]

        grid = replace(scan.parameters, geometry=Geometry.from_fov((128,) * 3, 48))
        tracemalloc.start()
        reconstruct(replace(scan, coil_count=coils, read=read, noise=None, parameters=grid))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(48) < 1.7 * peak_bytes(4)


def test_a_dead_coil_is_counted_and_harmless(scan):
    dead = changed(scan, lambda encode, samples: samples[1].fill(0))
    result = reconstruct(replace(dead, noise=scan.noise * [[1], [0], [1]]))
    assert result.attributes["quality_dead_coils"] == 1
    assert np.isfinite(result.velocity).all()


def test_an_empty_scan_and_an_oversized_job_are_refused(scan):
    with pytest.raises(InputError, match="no signal"):
        reconstruct(changed(scan, lambda encode, samples: samples.fill(0)))
    huge = replace(scan.parameters, geometry=Geometry.from_fov((1024,) * 3, 200))
    with pytest.raises(InputError, match=r"needs about [\d.]+ GB"):
        reconstruct(replace(scan, parameters=huge), Settings(method="llr", frames=200))
