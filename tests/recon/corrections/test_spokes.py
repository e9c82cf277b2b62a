from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from recon import Geometry, Settings, read_scan, reconstruct
from recon.corrections.steps import corrected
from recon.formats import scan_from_arrays
from recon.sampling.notes import acquisition_notes
from recon.sampling.subsample import kept_spokes
from tests.recon import mock_cupy
from tests.recon.corrections import faults
from tests.recon.corrections.faults import Scanner, scan_tubes

USUAL, POLAR = Scanner(), Scanner(pole_to_pole=True)
SWITCHES = ("interpolate_readout", "reject_spikes", "reject_motion", "correct_drift")
OFF = Settings(**dict.fromkeys((*SWITCHES, "correct_delays", "repair_triggers"), False))
_, BODY, LUMENS, VELOCITY = faults.tube_anatomy(32)
VESSELS = np.any(LUMENS, axis=0)


@cache
def faultless(scanner):
    return reconstruct(scan_tubes(scanner), OFF)


def error(result, scanner):
    """The RMS difference of the vessels' velocities from the faultless scan's, over their size."""
    expected = faultless(scanner).velocity[0][:, VESSELS]
    return np.linalg.norm(result.velocity[0][:, VESSELS] - expected) / np.linalg.norm(expected)


def brightest_elsewhere(result, vessels=VESSELS):
    """The angiogram's peak away from the vessels, over its median in them."""
    angiogram = result.angiogram[0]
    return angiogram[~binary_dilation(vessels, iterations=3)].max() / np.median(angiogram[vessels])


def moved(*movement, scanner=USUAL):
    return scan_tubes(replace(scanner, moved=movement))


FAULTS = {
    "delays": (USUAL, lambda: scan_tubes(replace(USUAL, delays=(0.7, 1, 1.5)))),
    "a spike": (USUAL, lambda: faults.with_spikes(scan_tubes(USUAL), [(2, 500, 0.8)])),
    "a reference spike": (USUAL, lambda: faults.with_spikes(scan_tubes(USUAL), [(0, 7, 0.25)])),
    "drift": (POLAR, lambda: faults.with_drift(scan_tubes(POLAR))),
    "turns of drift": (USUAL, lambda: faults.with_drift(scan_tubes(USUAL), 6 * np.pi)),
    "approach": (POLAR, lambda: faults.with_approach(scan_tubes(POLAR))),
    "spoke phases": (USUAL, lambda: faults.with_spoke_phases(scan_tubes(USUAL))),
    "a nod": (USUAL, lambda: moved(0.4, 0.55, 3)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_mended_with_no_flag(name):
    scanner, make = FAULTS[name]
    before, after = (reconstruct(make(), settings) for settings in (OFF, Settings()))
    assert error(after, scanner) < min(0.03, 0.5 * error(before, scanner))
    assert brightest_elsewhere(after) < 0.25
    assert len(acquisition_notes(after.attributes)) == 2


@pytest.mark.parametrize(
    "scanner",
    [USUAL, POLAR, Scanner(spokes=200, noise=0.05, coils=1), Scanner(pulsatile=True)],
)
def test_a_faultless_scan_is_left_as_it_is(scanner):
    result = reconstruct(scan_tubes(scanner))
    assert np.array_equal(result.velocity, faultless(scanner).velocity)
    assert not result.attributes["quality_moved_spokes"]


def test_encodes_get_their_own_delays_only_where_they_differ():
    delays = ((0.5, 0.5, 0), (0.8, 0.5, 0), (0.5, 0.5, 0), (0.5, 0.5, 0.3))
    scan = corrected(scan_tubes(replace(USUAL, delays=delays)), Settings()).scan
    found = scan.corrections["gradient_delays_per_encode"]
    np.testing.assert_allclose(found, [np.diag(one) for one in delays], atol=0.01)
    assert [spokes.k is scan.spokes[2].k for spokes in scan.spokes] == [True, False, True, False]


@pytest.mark.parametrize("zoom", [(0.3, 0.3, 0.3), (1, 1, 0.3)])
def test_a_body_that_reaches_far_beyond_the_fov_misleads_nothing(zoom):
    scan = scan_tubes(replace(POLAR, delays=(0.7, 1, 1.5)))
    k = scan.spokes[0].k * np.float32(zoom)
    geometry = Geometry.from_fov((32,) * 3, faults.FOV_MM * np.array(zoom[::-1]))
    scan = replace(
        scan,
        spokes=tuple(replace(one, k=k) for one in scan.spokes),
        parameters=replace(scan.parameters, geometry=geometry),
    )
    notes = acquisition_notes(corrected(scan, Settings()).scan.corrections)
    assert notes == ["Gradient delays: x 0.70, y 1.00, z 1.50 samples; corrected"]


def test_a_spiked_spoke_goes_from_every_encode_unless_it_is_the_references():
    places = [(0, 5, 0.9), (1, 60, 0.1), (2, 700, 0.5), (3, 900, 0.57)]
    scan = corrected(faults.with_spikes(scan_tubes(USUAL), places), Settings()).scan
    gone = [np.setdiff1d(np.arange(1200), spokes.used).tolist() for spokes in scan.spokes]
    assert gone == [[5, 60, 700, 900]] + [[60, 700, 900]] * 3
    assert scan.corrections["quality_spike_spokes"] == 4


def test_moved_spokes_are_counted_and_left_in_where_they_would_leave_a_hole():
    shuffled = corrected(moved(0.4, 0.55, 3), Settings()).scan
    assert shuffled.corrections["quality_moved_share"] == pytest.approx(0.17, abs=0.03)
    assert not np.isin(np.arange(490, 650), shuffled.spokes[0].used).any()
    # The equator is where the spokes of neither hemisphere stand in.
    polar = corrected(moved(0.35, 0.65, 3, scanner=POLAR), Settings()).scan
    assert polar.corrections["quality_moved_share"] > 0.2
    assert np.isin(np.arange(560, 640), polar.spokes[0].used).all()


def test_a_subject_who_moves_for_good_is_as_good_as_a_scan_stopped_there():
    stopped = reconstruct(scan_tubes(USUAL), Settings(accel=1 / 0.6, subsampling="first"))
    assert error(reconstruct(moved(0.6, 1, 3)), USUAL) < 1.1 * error(stopped, USUAL)


def test_the_pulse_of_bare_tubes_outlives_the_correction_of_drift():
    scan = scan_tubes(Scanner(pulsatile=True, tissue=0.0))
    cine = Settings(frames=5, method="gridding", background="off")
    expected, found = (
        (reconstruct(one, cine).velocity * VELOCITY).sum(axis=(1, 2, 3, 4))
        for one in (scan, faults.with_drift(scan))
    )
    assert np.ptp(expected) > 0.5 * expected.mean()
    np.testing.assert_allclose(found, expected, rtol=0.01)


def test_corrections_learn_nothing_from_the_reference_or_from_dropped_spokes():
    scan = faults.with_approach(faults.with_spoke_phases(moved(0.4, 0.55, 3)))
    kept = kept_spokes(1200, 2, 0)
    scan = faults.with_spikes(scan, [(1, kept[9], 0.8)])

    def spoil(encode, samples):
        spoilt = np.setdiff1d(np.arange(1200), kept) if encode else slice(0, 300)
        samples[:, spoilt] = 9j * np.roll(samples[:, spoilt], 3, axis=-1)

    expected, found = (
        reconstruct(one, Settings(accel=2)).three_point_input
        for one in (scan, faults.changed(scan, spoil))
    )
    assert np.array_equal(found, expected)


def test_the_gpu_corrects_as_the_cpu_does(monkeypatch):
    scan = scan_tubes(Scanner(matrix=24, spokes=400, oversampling=1, delays=(0.5, 0, 1)))
    scan = faults.with_spikes(faults.with_approach(faults.with_drift(scan)), [(0, 9, 0.9)])
    on_cpu = reconstruct(scan, Settings(device="cpu"))
    mock_cupy.install(monkeypatch)
    monkeypatch.setattr("recon.device.gpu_fault", lambda: None)
    on_gpu = reconstruct(scan, Settings(device="cuda"))
    assert acquisition_notes(on_gpu.attributes) == acquisition_notes(on_cpu.attributes)
    np.testing.assert_allclose(on_gpu.angiogram, on_cpu.angiogram, atol=1e-3)


def test_the_samples_are_read_once_before_gridding():
    scan, reads = faults.with_drift(moved(0.4, 0.55, 3)), []
    reconstruct(replace(scan, read=lambda *part: reads.append(part) or scan.read(*part)))
    coils = [len(range(3)[part]) for _, part in reads]
    assert sum(coils) == 2 * 4 * 3


def test_a_readout_with_no_oversampling_leaves_the_air_empty():
    scan = scan_tubes(replace(USUAL, oversampling=1))
    before, after = (reconstruct(scan, settings) for settings in (OFF, Settings()))
    usual = brightest_elsewhere(faultless(USUAL))
    assert brightest_elsewhere(after) < 1.3 * usual < brightest_elsewhere(before)
    assert error(after, USUAL) < 0.03


def test_interpolation_draws_no_sphere_in_an_object_that_reaches_beyond_the_fov():
    k = replace(USUAL, oversampling=1).trajectory()
    cube = np.sinc(0.9 * k).prod(axis=-1)[None] + 0j  # its corners lie 0.78 FOV from the centre
    image = reconstruct(scan_from_arrays(cube, k, fov_mm=100, matrix=32)).magnitude[0]
    assert image.max() < 2 * image[14:19, 14:19, 14:19].mean()  # a plain cut gives 6


def test_the_uw_phantom_with_every_second_sample_has_no_flow_in_air(shared_data):
    folder = shared_data / "uw_flow_phantom"
    scan, truth = read_scan(folder / "MRI_Raw.h5"), np.load(folder / "truth.npz")
    k = scan.spokes[0].k[:, ::2]
    coarse = replace(
        scan,
        spokes=tuple(replace(one, k=k, density=None) for one in scan.spokes),
        read=lambda encode, coils: scan.read(encode, coils)[..., ::2],
    )
    result, vessels = reconstruct(coarse), np.abs(truth["velocity"]).any(axis=0)
    assert brightest_elsewhere(result, vessels) < brightest_elsewhere(reconstruct(scan), vessels)
    found, true = result.velocity[0][:, truth["core"]], truth["velocity"][:, truth["core"]]
    assert np.polyfit(true.ravel(), found.ravel(), 1)[0] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("accel", [1, 4])
def test_measured_lungs_whose_signal_decays_come_out_no_worse(shared_data, accel):
    scan = read_scan(shared_data / "lung_3d_radial" / "scan.npz")
    before, after = (reconstruct(scan, replace(one, accel=accel)) for one in (OFF, Settings()))
    plain = reconstruct(scan, OFF).magnitude
    lungs, air = plain > np.quantile(plain, 0.97), plain < np.quantile(plain, 0.7)
    air &= ~binary_dilation(lungs, iterations=6)
    old, new = (one.magnitude[lungs].mean() / one.magnitude[air].mean() for one in (before, after))
    assert new > 0.99 * old
    assert after.attributes["quality_signal_change"] == pytest.approx(0.56, abs=0.03)
    assert "do not run straight" in after.attributes["gradient_delays_note"]
    assert after.attributes["spokes"] == before.attributes["spokes"]
