from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from recon.formats import ScanOverrides, read_scan, scan_from_arrays, write_uw
from recon.plumbing.errors import InputError
from tests.recon.formats.examples import all_samples, example, radial, write_as, write_uw_cpp

VENC = ScanOverrides(venc_cm_s=80)
TILT = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()


def test_reads_the_toolbox_s_own_file(shared_data):
    path = shared_data / "uw_flow_phantom" / "MRI_Raw.h5"
    scan = read_scan(path)
    with h5py.File(path) as file:
        stored = file["Kdata/KData_E2_C3"][0]
    np.testing.assert_array_equal(
        scan.read(2, slice(3, 4))[0], stored["real"] + 1j * stored["imag"]
    )
    np.testing.assert_allclose(scan.parameters.geometry.voxel_size_mm, 4)
    assert scan.noise.shape == (4, 2048) and scan.parameters.maxwell_rad_m2[1, 0] == 16.6216


@pytest.mark.parametrize("name", ["uw-cpp.h5", "uw-python.h5"])
@pytest.mark.parametrize("per_second", [1, 1000])
def test_gating_comes_in_seconds_per_spoke(name, per_second, tmp_path):
    truth = example()
    stored = replace(truth, ecg_s=truth.ecg_s * per_second, time_s=(truth.time_s + 7) * per_second)
    scan = read_scan(write_as(name, tmp_path, stored))
    np.testing.assert_allclose([s.ecg_s for s in scan.spokes], truth.ecg_s)
    np.testing.assert_allclose([s.time_s for s in scan.spokes], truth.time_s, atol=1e-9)


@pytest.mark.parametrize("encodes", [1, 4])
def test_reads_the_gating_of_older_files(encodes, tmp_path):
    truth = example(encodes)
    with h5py.File(path := write_uw_cpp(tmp_path / "old.h5", truth), "r+") as file:
        del file["Gating"]
        file["Gating/ecg"] = truth.ecg_s[:, None]
    np.testing.assert_array_equal([s.ecg_s for s in read_scan(path, VENC).spokes], truth.ecg_s)


def test_encodes_may_differ_in_trajectory_and_spoke_count(tmp_path):
    other = example(k=-radial(45))
    path = write_as("uw-python.h5", tmp_path, example())
    (tmp_path / "other").mkdir()
    with (
        h5py.File(write_as("uw-python.h5", tmp_path / "other", other)) as source,
        h5py.File(path, "r+") as file,
    ):
        for group in source:
            for name in (name for name in source[group] if "_E1" in name):
                del file[group][name]
                source.copy(source[group][name], file[group])
    scan = read_scan(path)
    assert [len(s.k) for s in scan.spokes] == [60, 45, 60, 60]
    assert scan.spokes[0].k is scan.spokes[2].k
    np.testing.assert_array_equal(scan.read(1, slice(None)), other.samples[1])


def _delete(*names):
    return lambda group: [group.pop(name) for name in names]


def _replace(name, **dataset):
    return lambda group: (group.pop(name), group.create_dataset(name, **dataset))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_delete("KData_E2_C1"), "coil 1 of encode 2 .* is missing"),
        (_delete(*(f"KData_E{e}_C2" for e in range(4))), "coil 2 of encode 0 .* is missing"),
        (_delete("KZ_E3"), "KZ_E3 is missing"),
        (_replace("KData_E1_C0", shape=(1, 60, 16), dtype="c8"), "was never written"),
        (_replace("KData_E1_C0", data=np.ones((59, 16), "c8")), "944 values"),
        (_replace("KData_E1_C0", data=np.ones((60, 16))), "must hold complex"),
        (_replace("Noise", data=np.ones((2, 50), "c8")), "noise has shape"),
        (lambda group: group["KW_E0"].__setitem__((0, 3, 3), 1e9), "density weights"),
        (lambda group: group.attrs.create("Num_Coils", 2**31), "coils; from 1 to 256"),
        (lambda group: group.attrs.create("Num_Frames", 20), "already sorted into frames"),
        (lambda group: group.attrs.create("trajectory_typeZ", 0), "Cartesian"),
    ],
)
def test_refuses_on_opening(damage, message, tmp_path):
    with h5py.File(path := write_as("uw-cpp.h5", tmp_path, example()), "r+") as file:
        damage(file["Kdata"])
    with pytest.raises(InputError, match=message):
        read_scan(path)


@pytest.mark.parametrize("linked", ["Kdata", "Kdata/KData_E1_C1"])
def test_refuses_samples_in_another_file(linked, tmp_path):
    other = write_uw_cpp(tmp_path / "other.h5", example())
    with h5py.File(path := write_as("uw-cpp.h5", tmp_path, example()), "r+") as file:
        del file[linked]
        file[linked] = h5py.ExternalLink(other, linked)
    with pytest.raises(InputError, match=r"another file|only links"):
        read_scan(path)


def test_refuses_a_dataset_whose_address_is_damaged(tmp_path):
    with h5py.File(path := write_as("uw-cpp.h5", tmp_path, example())) as file:
        offset = file["Kdata/KData_E1_C1"].id.get_offset()
    true, damaged = (address.to_bytes(8, "little") for address in (offset, offset - 4096))
    path.write_bytes(path.read_bytes().replace(true, damaged))
    with pytest.raises(InputError, match="overlap"):
        read_scan(path)


def test_refuses_an_enormous_scan_before_allocating(tmp_path):
    with h5py.File(path := write_as("uw-cpp.h5", tmp_path, example()), "r+") as file:
        del file["Kdata/KX_E0"]
        file["Kdata"].create_dataset("KX_E0", (10**9, 1000), "f4", chunks=(1, 1000))[0] = 1
    with pytest.raises(InputError, match="samples per coil"):
        read_scan(path)


@pytest.mark.parametrize("filler", [0, 1e-41, 4.5e30, np.nan])
def test_ignores_uninitialised_geometry_and_placeholders(filler, tmp_path):
    truth = example()
    truth.density[:], truth.noise[:], truth.ecg_s[:] = 1, 0, 0
    junk = {row + axis: filler for row in ["fov", *"ijks"] for axis in "xyz"}
    scan = read_scan(write_uw_cpp(tmp_path / "scan.h5", truth, junk), VENC)
    assert scan.parameters.origins["fov_mm"] == "assumed"
    np.testing.assert_array_equal(scan.parameters.geometry.axes, np.eye(3))
    assert scan.spokes[0].density is scan.spokes[0].ecg_s is scan.noise is None


def test_places_the_first_voxel_where_the_header_says(tmp_path):
    fov, first_lps = np.array([160.0, 200, 240]), np.array([-70.0, -120, -60])
    rows = {"fov": fov, **dict(zip("ijk", (TILT * fov / 16).T, strict=True)), "s": first_lps}
    header = {name + axis: row[i] for name, row in rows.items() for i, axis in enumerate("xyz")}
    scan = read_scan(write_uw_cpp(tmp_path / "scan.h5", example(), header), VENC)
    in_lps = scan.parameters.geometry.affine[:3] * [[-1], [-1], [1]]
    np.testing.assert_allclose(in_lps, np.c_[TILT * fov / 16, first_lps], atol=1e-9)


def test_what_we_write_reads_back_the_same(tmp_path):
    truth = example(encodes=5, coils=9)
    keys = {"venc_cm_s": "3 cm/s", "fov_mm": ["30 mm", 200, 210], "matrix": [15, 16, 17]}
    keys |= {"orientation": TILT.T, "centre_mm": [5, -20, 40], "patient_position": "ffdl"}
    keys |= {"maxwell_rad_m2": np.arange(20).reshape(5, 4) * 1e-7}
    arrays = {name: getattr(truth, name) for name in ("density", "noise", "ecg_s", "time_s")}
    original = scan_from_arrays(truth.samples, truth.k, **arrays, **keys)
    write_uw(tmp_path / "scan.h5", original)
    scan = read_scan(tmp_path / "scan.h5")
    np.testing.assert_array_equal(all_samples(scan), truth.samples)
    np.testing.assert_array_equal(scan.noise, truth.noise)
    np.testing.assert_array_equal([s.ecg_s for s in scan.spokes], truth.ecg_s)
    for name in ("venc_cm_s", "first_moments", "maxwell_rad_m2"):
        np.testing.assert_array_equal(*(getattr(s.parameters, name) for s in (scan, original)))
    for name in ("affine", "magnet_from_world"):
        np.testing.assert_allclose(
            *(getattr(s.parameters.geometry, name) for s in (scan, original))
        )


def test_a_venc_per_axis_outlasts_writing(tmp_path):
    truth = example()
    original = scan_from_arrays(truth.samples, truth.k, venc_cm_s=[80, 80, 150])
    write_uw(tmp_path / "scan.h5", original)
    found, expected = read_scan(tmp_path / "scan.h5").parameters, original.parameters
    assert found.venc_cm_s == expected.venc_cm_s
    np.testing.assert_allclose(found.first_moments, expected.first_moments)
