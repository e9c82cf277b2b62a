from dataclasses import replace

import ismrmrd
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from recon.formats import ScanOverrides, describe_scan, read_scan
from recon.formats.raw import records as record_module
from recon.plumbing.errors import InputError
from recon.sampling.gating import gate
from recon.velocity.maxwell import maxwell_phase
from tests.recon.formats.examples import (
    all_samples,
    complex_noise,
    example,
    imaging_records,
    mrd_xml,
    radial,
    record,
    write_many_records,
    write_records,
)

VENC = ScanOverrides(venc_cm_s=80)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.mrd"


def test_reads_a_file_appended_record_by_record(path):
    truth = example(k=radial(12))
    with ismrmrd.Dataset(path, "another_name") as dataset:
        dataset.write_xml_header(mrd_xml(venc=150, recon=(20, 200)))
        for one in imaging_records(truth):
            dataset.append_acquisition(one)
    scan = read_scan(path)
    np.testing.assert_array_equal(all_samples(scan), truth.samples)
    np.testing.assert_allclose([s.ecg_s for s in scan.spokes], truth.ecg_s, atol=1e-9)
    assert scan.parameters.venc_cm_s == 150
    np.testing.assert_allclose(scan.parameters.geometry.voxel_size_mm, 10)


def test_other_records_stay_out_of_the_image_and_the_noise_is_used(path):
    truth = example()
    others = [
        record(complex_noise((2, 40)), flag=flag) for flag in (19, 20, 23, 24, 26, 27, 28, 29)
    ]
    noise = [
        record(part.copy(), flag=19, sample_time_us=16) for part in np.hsplit(truth.noise, [30])
    ]
    imaging = imaging_records(truth)
    imaging[5].set_flag(21)
    imaging[6].set_flag(22)
    scan = read_scan(write_records(path, others + noise + imaging), VENC)
    np.testing.assert_array_equal(all_samples(scan), truth.samples)
    # A quarter of the dwell time lets in four times the variance.
    np.testing.assert_allclose(scan.noise, 2 * truth.noise)


@pytest.mark.parametrize("varies", [False, True])
def test_discarded_samples_are_never_used(varies, path):
    truth = example(encodes=1)
    records = []
    for spoke, k in enumerate(truth.k):
        pre, post = 2 + varies * spoke % 3, 1
        samples = np.pad(truth.samples[0, :, spoke], [(0, 0), (pre, post)], constant_values=np.nan)
        padded_k = np.pad(k, [(pre, post), (0, 0)], constant_values=1e7)
        records.append(record(samples, padded_k, discard_pre=pre, discard_post=post))
    scan = read_scan(write_records(path, records))
    np.testing.assert_array_equal(scan.read(0, slice(1, 3)), truth.samples[0, 1:])
    np.testing.assert_array_equal(scan.spokes[0].k, truth.k)


def test_a_fourth_trajectory_column_is_the_density(path):
    truth = example(encodes=1)
    weighted = replace(truth, k=np.concatenate([truth.k, truth.density[..., None]], axis=-1))
    scan = read_scan(write_records(path, imaging_records(weighted)))
    np.testing.assert_array_equal(scan.spokes[0].density, truth.density)


@pytest.mark.parametrize(
    ("encoded", "edge"),
    [
        (((32, 16, 16), (400, 200, 200)), 0.5),
        (((32, 16, 16), (400, 200, 200)), 8),
        ((32, 400), np.pi),
        ((32, 400), 16),
        (((16, 60, 1), 200), 0.5),
        (((16, 60, 16), 200), 0.5),
    ],
)
def test_an_oversampled_or_spoke_counting_encoded_space_leaves_the_fov(encoded, edge, path):
    truth = example(encodes=1, k=radial(radii=np.arange(-8, 8, 0.5)))
    stored = replace(truth, k=truth.k * np.float32(edge / 8))
    scan = read_scan(write_records(path, imaging_records(stored), mrd_xml(encoded)))
    np.testing.assert_allclose(scan.spokes[0].k, truth.k, rtol=1e-5)
    np.testing.assert_allclose(scan.parameters.geometry.fov_mm, 200)


@pytest.mark.parametrize(("units", "scale"), [("cycles_per_fov", 10), ("cycles_per_voxel", 1 / 16)])
def test_a_wrong_matrix_in_the_header_can_be_overridden(units, scale, path):
    write_records(path, imaging_records(example(encodes=1, k=radial() * scale)))
    scan = read_scan(path, ScanOverrides(trajectory_units=units, matrix=160))
    np.testing.assert_allclose(scan.spokes[0].k, radial() * 10, 1e-6)


def test_asks_for_the_unit_when_the_header_does_not_tell(path):
    write_records(path, imaging_records(example(encodes=1, k=radial() * 31.4)))
    with pytest.raises(InputError, match="trajectory_units is missing"):
        read_scan(path)


@pytest.mark.parametrize("tick_ms", [None, 1])
def test_time_stamps_that_cross_midnight_give_the_same_bins(tick_ms, path):
    truth = example(k=radial(150))
    stretch = 2.5 / (tick_ms or 2.5)
    bins = []
    for start in (40_000, 86_400 - 11):
        time_s, ecg_s = (truth.time_s + start) % 86_400 * stretch, truth.ecg_s * stretch
        write_records(path, imaging_records(replace(truth, time_s=time_s, ecg_s=ecg_s)))
        spokes = read_scan(path, ScanOverrides(venc_cm_s=80, tick_ms=tick_ms)).spokes
        np.testing.assert_allclose([s.time_s for s in spokes], truth.time_s, atol=1e-6)
        bins.append(gate(spokes, [np.arange(150)] * 4, 4).bins)
    np.testing.assert_array_equal(*bins)


def test_the_cardiac_phase_counter_stands_in_for_an_ecg(path):
    truth = example()
    truth.ecg_s[:] = (np.round(truth.time_s / 0.05) + 5) % 18 * 0.05
    records = imaging_records(replace(truth, ecg_s=0 * truth.ecg_s))
    for one, ecg in zip(records, truth.ecg_s.T.ravel(), strict=True):
        one.idx.phase = int(ecg / 0.1)
    scan = read_scan(write_records(path, records), VENC)
    np.testing.assert_allclose([s.ecg_s for s in scan.spokes], truth.ecg_s, atol=1e-9)


@pytest.mark.parametrize(
    ("position", "magnet_from_lps"),
    [
        ("HFS", lambda left, back, head: (-left, -back, head)),
        ("FFS", lambda left, back, head: (left, -back, -head)),
        ("HFP", lambda left, back, head: (left, back, head)),
        ("HFDR", lambda left, back, head: (-back, left, head)),
    ],
)
def test_an_oblique_off_centre_scan_has_its_maxwell_phase_in_magnet_axes(
    position, magnet_from_lps, path
):
    axes = Rotation.from_euler("xyz", [25, 40, -15], degrees=True).as_matrix().T
    place = dict(zip(("read_dir", "phase_dir", "slice_dir"), map(tuple, axes), strict=True))
    records = imaging_records(example(encodes=1), position=(30, -45, 60), **place)
    scan = read_scan(write_records(path, records, mrd_xml(position=position)))
    geometry = scan.parameters.geometry
    lps_mm = np.array([30, -45, 60]) + 12.5 * np.array([3, -6, 5]) @ axes
    np.testing.assert_allclose(geometry.affine @ [11, 2, 13, 1], [*lps_mm * [-1, -1, 1], 1], 1e-5)
    x, y, z = magnet_from_lps(*lps_mm / 1000)
    expected = 20 * z**2 + 5 * (x**2 + y**2) - 30 * x * z + 70 * y * z
    assert maxwell_phase([20, 5, -30, 70], geometry)[13, 2, 11] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("spokes", "storage"), [(11_000, {"chunks": (1,)}), (20, {})])
def test_reads_many_short_records_in_bulk(spokes, storage, path):
    truth = example(coils=1, k=radial(spokes))
    scan = read_scan(write_many_records(path, truth, **storage), VENC)
    np.testing.assert_array_equal(all_samples(scan), truth.samples)


def _set(counter, value):
    return lambda records: setattr(records[7].idx, counter, value)


def _swap(samples, k):
    return lambda records: records.__setitem__(8, record(complex_noise(samples), np.ones(k, "f4")))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_set("contrast", 1), "differ in contrast"),
        (_set("slice", 2), "differ in slice"),
        (_set("set", 4), "encode 4 .* has 1 of 240 records"),
        (_set("set", 60_000), "60,001 encodes"),
        (_swap((2, 16), (16, 3)), "differ in coil count: 2 to 3"),
        (_swap((3, 12), (12, 3)), "spokes of 12 to 16 samples"),
        (lambda records: records.__delitem__(slice(3, None, 4)), "encode 3 .* has 0 of"),
        (lambda records: [one.set_flag(19) for one in records], "no imaging records"),
        (lambda records: [one.resize(16, 3, 2) for one in records], "trajectory is 2D"),
        (lambda records: [one.resize(16, 3, 0) for one in records], "trajectory is missing"),
    ],
)
def test_refuses_on_opening(damage, message, path):
    damage(records := imaging_records(example()))
    with pytest.raises(InputError, match=message):
        read_scan(write_records(path, records, mrd_xml(last_set=3)), VENC)


def test_the_description_holds_no_samples_and_no_patient_name(path, monkeypatch):
    truth = example()
    write_records(path, [record(truth.noise, flag=19), *imaging_records(truth)], mrd_xml(venc=90))
    monkeypatch.delattr(record_module, "read_samples")
    text = describe_scan(path)
    assert "90  (file)" in text and "Private" not in text
