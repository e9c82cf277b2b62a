"""Headers, units, counters and weights that the trajectory or the samples contradict."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.io

from recon.formats import ScanOverrides, describe_scan, read_scan, scan_from_arrays
from recon.plumbing.errors import InputError
from recon.velocity.encoding import REFERENCED
from tests.recon.formats.examples import (
    all_samples,
    example,
    imaging_records,
    mrd_xml,
    radial,
    record,
    write_as,
    write_many_records,
    write_records,
    write_uw_cpp,
)

K = radial(radii=np.arange(-8, 8, 0.5))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.mrd"


def with_header(path, edge, encoded, recon):
    stored = replace(example(encodes=1, k=K), k=K * np.float32(edge / 8))
    return write_many_records(path, stored, mrd_xml(encoded, recon))


@pytest.mark.parametrize("counter", ["repetition", "contrast", "average", "segment"])
def test_encodes_in_another_counter_are_found_or_asked_for(counter, path):
    truth = example()
    write_many_records(path, truth, counter=counter)
    np.testing.assert_array_equal(all_samples(read_scan(path, venc_cm_s=80)), truth.samples)
    with pytest.raises(InputError, match=f"differ in {counter}, 0 to 3; write 'encode_counter: "):
        read_scan(path)
    one = read_scan(path, select={counter: 2})
    np.testing.assert_array_equal(all_samples(one), truth.samples[2:3])
    some = read_scan(path, select={counter: [3, 1, 2]}, venc_cm_s=80)
    np.testing.assert_array_equal(all_samples(some), truth.samples[[3, 1, 2]])
    assert len(read_scan(path, encode_counter="none").spokes[0].k) == 240


def test_two_counters_that_could_hold_the_encodes_are_asked_about(path):
    records = imaging_records(truth := example())
    for number, one in enumerate(records):
        one.idx.set, one.idx.repetition, one.idx.average = 0, one.idx.set, number // 80
    with pytest.raises(InputError, match="encode_counter is missing"):
        read_scan(write_records(path, records), venc_cm_s=80)
    scan = read_scan(path, venc_cm_s=80, encode_counter="idx.Repetition")
    np.testing.assert_array_equal(all_samples(scan), truth.samples)


def test_a_converter_s_flag_on_every_record_and_no_trajectory(path):
    truth = example(encodes=1)
    write_records(path, [record(one.copy(), flag=29) for one in truth.samples[0].swapaxes(0, 1)])
    assert "trajectory          the file stores none" in describe_scan(path)
    np.save(path.with_name("k.npy"), truth.k[..., ::-1])
    scan = read_scan(path, trajectory=path.with_name("k.npy"))
    np.testing.assert_array_equal(all_samples(scan), truth.samples)


@pytest.mark.parametrize("sign", ["none", "mask", "one time stamp", "averages"])
def test_one_record_per_coil_is_refused(sign, path):
    truth, records = example(encodes=1), []
    for spoke, coil in np.ndindex(60, 2):
        records.append(one := record(truth.samples[0, [coil], spoke], truth.k[spoke]))
        one.channel_mask[0] = (sign == "mask") << coil
        one.idx.average = coil * (sign != "none")
        one.acquisition_time_stamp = 2 * spoke + coil * (sign != "one time stamp")
    write_records(path, records)
    if sign == "averages":
        assert len(read_scan(path, encode_counter="none").spokes[0].k) == 120
    else:
        with pytest.raises(InputError, match="one record per coil"):
            read_scan(path)


def test_a_venc_that_goes_unused_is_pointed_out(path, capsys):
    read_scan(write_many_records(path, example(), counter="phase"), venc_cm_s=80)
    assert "the venc is not used; encode_counter" in capsys.readouterr().err


@pytest.mark.parametrize("given", [None, 80, "80, 80, 150", ["0.8 m/s", 80, 150]])
def test_a_venc_per_axis_shrinks_that_axis_s_first_moments(given, path):
    write_many_records(path, example(), mrd_xml(venc=[80, 80, 150]))
    parameters = read_scan(path, venc_cm_s=given).parameters
    assert parameters.venc_cm_s == 80
    np.testing.assert_allclose(parameters.first_moments, REFERENCED * [1, 1, 80 / 150])
    with pytest.raises(InputError, match=r"venc_cm_s is 100, but the file has.* 80, 80, 150"):
        read_scan(path, venc_cm_s=100)


@pytest.mark.parametrize(
    ("tick_ms", "cycle_s", "header"),
    [
        (1, 0.93, {}),
        (1, 0.5, {"tr_ms": 50}),
        (1, 0.5, {"tr_ms": 200, "vendor": "Siemens"}),
        (0.001, 0.93, {}),
        (2.5, 0.93, {}),
        (2.5, 0.12, {}),
        (2.5, 1.8, {"tr_ms": 50}),
        (2.5, 1.8, {"vendor": "Siemens"}),
    ],
)
def test_the_clock_s_unit_follows_tr_or_the_heart_rate(tick_ms, cycle_s, header, path):
    truth = example(coils=1, k=radial(40))
    ecg_s = truth.time_s % cycle_s
    stamps = {"time_s": truth.time_s * 2.5 / tick_ms, "ecg_s": ecg_s * 2.5 / tick_ms}
    write_records(path, imaging_records(replace(truth, **stamps)), mrd_xml(venc=80, **header))
    np.testing.assert_allclose([s.ecg_s for s in read_scan(path).spokes], ecg_s, atol=2e-3)


@pytest.mark.parametrize("edge", [0.5, np.pi, 8, 40])
@pytest.mark.parametrize(
    ("encoded", "recon", "voxel_mm"),
    [
        (((16, 60, 1), 200), (32, 200), 6.25),
        (((32, 60, 32), 400), (32, 200), 6.25),
        (((32, 16, 16), 200), (16, 200), 12.5),
        (((16, 32, 16), 200), (16, 200), 12.5),
        (((16, 32, 16), (200, 400, 200)), (16, 200), 12.5),
        (((16, 16, 1), (200, 200, 5)), ((16, 16, 1), (200, 200, 5)), 12.5),
    ],
)
def test_the_readout_gives_the_scale(encoded, recon, voxel_mm, edge, path):
    scan = read_scan(with_header(path, edge, encoded, recon))
    np.testing.assert_allclose(scan.spokes[0].k, K, rtol=1e-5)
    np.testing.assert_allclose(scan.parameters.geometry.voxel_size_mm, voxel_mm)


@pytest.mark.parametrize("edge", [0.5, 8, 40])
@pytest.mark.parametrize("fov_y", [200, 400])
def test_a_doubled_y_leaves_round_spokes_round(fov_y, edge, path):
    space = (16, 32, 16), (200, fov_y, 200)
    with_header(path, edge, space, space)
    told = read_scan(path, flags=ScanOverrides(matrix=16, fov_mm=200))
    np.testing.assert_allclose(told.spokes[0].k, K, rtol=1e-5)
    if (fov_y, edge) == (200, 0.5):
        with pytest.raises(InputError, match="at odds with a round trajectory"):
            read_scan(path)
        true = read_scan(path, trajectory_units="cycles_per_voxel")
        np.testing.assert_allclose(true.spokes[0].k, K * [1, 2, 1], rtol=1e-5)
    else:
        scan = read_scan(path)
        per_mm = scan.spokes[0].k / scan.parameters.geometry.fov_mm[::-1]
        np.testing.assert_allclose(per_mm, K / 200, rtol=1e-5)


def test_a_slab_s_thickness_is_not_the_fov_of_round_spokes(tmp_path):
    slab = {"fovx": 220, "fovy": 220, "fovz": 140}
    scan = read_scan(write_uw_cpp(tmp_path / "s.h5", example(), slab), venc_cm_s=80)
    np.testing.assert_allclose(scan.parameters.geometry.fov_mm, 220)


@pytest.mark.parametrize(
    ("fov_mm", "keys"),
    [(260, {}), (260, {"matrix": 16}), (400, {}), (900, {"trajectory_units": "1/m"})],
)
def test_k_in_cycles_per_metre_is_noticed(fov_mm, keys):
    samples = example(encodes=1, k=K).samples
    scan = scan_from_arrays(samples, K * 1000 / fov_mm, fov_mm=fov_mm, **keys)
    np.testing.assert_allclose(scan.spokes[0].k, K, rtol=1e-5)
    assert scan.parameters.geometry.shape == (16, 16, 16)


@pytest.mark.parametrize(
    ("scale", "keys"),
    [
        (3.85, {}),
        (3.85, {"matrix": 16}),
        (2, {"matrix": 16, "fov_mm": 500}),
        (1 / 0.48, {"fov_mm": 480}),
    ],
)
def test_k_that_may_be_in_cycles_per_metre_is_asked_about(scale, keys):
    with pytest.raises(InputError, match=r"trajectory_units is missing.*cycles_per_metre"):
        scan_from_arrays(example(encodes=1, k=K).samples, K * scale, **keys)


def test_k_space_is_never_dropped_in_silence(capsys):
    scan_from_arrays(example(encodes=1, k=K).samples, K, matrix=8)
    assert "keeps 50% of the spokes' reach" in capsys.readouterr().err


@pytest.mark.parametrize(
    "radii", [np.arange(-16, 16), np.arange(-5, 16, 0.5), np.arange(0, 16, 0.5)]
)
@pytest.mark.parametrize(
    ("power", "cap", "is_kept"), [(2, 16, 1), (2, 6, 1), (1, 16, 0), (4, 16, 0)]
)
def test_weights_that_are_no_volumes_are_replaced(radii, power, cap, is_kept, capsys):
    k = radial(200, radii)
    weights = np.minimum(np.linalg.norm(k, axis=-1), cap) ** power
    scan = scan_from_arrays(np.ones((1, *weights.shape), "c8"), k, density=weights)
    assert (scan.spokes[0].density is not None) == is_kept
    assert ("computed ones replace them" in capsys.readouterr().err) != is_kept


@pytest.mark.parametrize("radii", [np.arange(1.5, 8, 0.5), np.r_[-8:-1:0.5, 1.5:8:0.5]])
def test_a_gap_at_the_centre_is_refused(radii):
    with pytest.raises(InputError, match=r"start 1\.5 cycles per FOV from the centre"):
        scan_from_arrays(np.ones((1, 60, len(radii)), "c8"), radial(60, radii))


def test_echoes_must_peak_where_the_spokes_pass_the_centre():
    k = radial(60, np.arange(0, 16, 0.5))
    samples = np.exp(-(k**2).sum(axis=-1) / 8).astype("c8")[None]
    scan_from_arrays(samples, k).read(0, slice(1))
    with pytest.raises(InputError, match=r"peak at sample 0, but .* pass k = 0 at sample 31"):
        scan_from_arrays(samples, k[:, ::-1]).read(0, slice(1))


def test_siemens_samples_are_conjugated_unless_the_user_knows_better(path):
    truth = example()
    write_many_records(path, truth, mrd_xml(venc=80, vendor="SIEMENS"))
    np.testing.assert_array_equal(all_samples(read_scan(path)), truth.samples.conj())
    for keys in ({"conjugate": False}, {"fourier_sign": 1}):
        np.testing.assert_array_equal(all_samples(read_scan(path, **keys)), truth.samples)


def test_three_uw_encodes_must_be_declared(tmp_path):
    path = write_as("uw-cpp.h5", tmp_path, example(encodes=3))
    with pytest.raises(InputError, match=r"encoding is missing: .*\(reference, x, y\)"):
        read_scan(path)
    assert len(read_scan(path, encoding="3-point").spokes) == 3


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize(("encodes", "coils"), [(4, 3), (1, 3), (1, 1)])
@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 0, 2)])
def test_arrays_in_matlab_s_order(axes, encodes, coils, suffix, tmp_path):
    truth, path = example(encodes, coils), tmp_path / f"scan{suffix}"
    arrays = {name: np.squeeze(getattr(truth, name)).T for name in ("samples", "ecg_s")}
    arrays |= {"ksp": arrays.pop("samples"), "traj": truth.k.transpose(axes)}
    arrays |= {"dcf": truth.density.T, "noise": truth.noise.T}
    np.savez(path, **arrays) if suffix == ".npz" else scipy.io.savemat(path, arrays)
    scan = read_scan(path, venc_cm_s=80)
    np.testing.assert_array_equal(all_samples(scan), truth.samples)
    np.testing.assert_array_equal(scan.noise, truth.noise)
    for name in ("k", "density"):
        np.testing.assert_array_equal(getattr(scan.spokes[0], name), getattr(truth, name))
    np.testing.assert_array_equal([spokes.ecg_s for spokes in scan.spokes], truth.ecg_s)


def test_a_matlab_element_of_no_known_type_is_refused(tmp_path):
    path = write_as("plain.mat", tmp_path, example())
    data = bytearray(path.read_bytes())
    data[data.index(b"ksp") + 4] = 19
    path.write_bytes(data)
    with pytest.raises(InputError, match="is damaged"):
        all_samples(read_scan(path))


def test_another_order_of_axes_is_named(tmp_path):
    truth = example(encodes=1)
    np.savez(tmp_path / "s.npz", ksp=truth.samples[0].transpose(1, 2, 0), coord=truth.k)
    with pytest.raises(
        InputError, match=r"must be \(\[encode,\] coil, spoke, sample\), or the rev"
    ):
        read_scan(tmp_path / "s.npz")
