"""What holds for every format."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import recon
from recon.formats import describe_scan, read_scan, scan_files, scan_identity
from recon.formats.parameters.overrides import ScanOverrides
from recon.plumbing import identity
from recon.plumbing.errors import InputError
from tests.recon.formats.examples import (
    MATRIX,
    POINT,
    WRITERS,
    all_samples,
    example,
    radial,
    write_as,
)

every_format = pytest.mark.parametrize("name", WRITERS)


@every_format
def test_gives_back_what_was_written(name, tmp_path):
    truth = example()
    scan = read_scan(write_as(name, tmp_path, truth))
    assert scan.parameters.geometry.shape == (MATRIX,) * 3
    np.testing.assert_array_equal(all_samples(scan), truth.samples)
    np.testing.assert_array_equal(scan.spokes[3].k, truth.k)
    assert all(s.k is scan.spokes[0].k and s.density is scan.spokes[0].density for s in scan.spokes)
    if name not in ("mrd.h5", "meas.dat", "vb.dat"):
        np.testing.assert_array_equal(scan.spokes[0].density, truth.density)


@every_format
def test_reads_any_slice_of_coils_from_several_threads(name, tmp_path):
    truth = example(coils=5)
    scan = read_scan(write_as(name, tmp_path, truth))
    requests = [(3, slice(4, 12)), (0, slice(1, 3)), (2, slice(0, 5, 2)), (1, slice(None))]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda request: scan.read(*request), requests))
    for request, answer in zip(requests, answers, strict=True):
        assert answer.dtype == np.complex64 and answer.flags.c_contiguous
        np.testing.assert_array_equal(answer, truth.samples[request])


@every_format
@pytest.mark.parametrize("value", [np.nan, np.inf * 1j, 1e30, 1e6])
def test_refuses_a_bad_sample_only_when_its_coil_is_read(name, value, tmp_path):
    truth = example()
    truth.samples[2, 1, 17, 5] = value
    path = write_as(name, tmp_path, truth)
    assert "Missing" not in describe_scan(path)
    scan = read_scan(path)
    np.testing.assert_array_equal(scan.read(2, slice(2, 3)), truth.samples[2, 2:])
    with pytest.raises(
        InputError, match=f"{name}: encode 2, coil 1 has (samples.* NaN|a stray.* 17)"
    ):
        scan.read(2, slice(None))


@every_format
@pytest.mark.parametrize("value", [1e7, np.nan, 30])
def test_names_a_stray_coordinate(name, value, tmp_path):
    truth = example()
    truth.k[41, 6, 1] = value
    with pytest.raises(InputError, match="stray coordinate in spoke 41"):
        read_scan(write_as(name, tmp_path, truth))


@every_format
def test_refuses_a_truncated_file_on_opening(name, tmp_path):
    path = write_as(name, tmp_path, example())
    largest = max(scan_files(path), key=lambda file: file.stat().st_size)
    os.truncate(largest, largest.stat().st_size - 8)
    with pytest.raises(InputError, match=f"{name}: .*(truncated|damaged)"):
        read_scan(path)


@every_format
def test_needs_a_venc_only_with_several_encodes(name, tmp_path):
    with pytest.raises(InputError, match=r"venc_cm_s is missing.*--venc"):
        read_scan(write_as(name, tmp_path, example(), venc_cm_s=None))
    (single := tmp_path / "single").mkdir()
    path = write_as(name, single, example(encodes=1), venc_cm_s=None)
    assert read_scan(path).parameters.venc_cm_s is None


@every_format
def test_refuses_a_trajectory_with_a_weight_column_as_2d(name, tmp_path):
    k = radial()
    k[..., 2] = np.hypot(k[..., 0], k[..., 1])
    with pytest.raises(InputError, match="2D"):
        read_scan(write_as(name, tmp_path, example(k=k)))


@pytest.mark.parametrize("name", ["uw-python.h5", "stored.npz", "bart.cfl", "mrd.h5"])
@pytest.mark.parametrize(
    ("units", "edge"),
    [("cycles_per_fov", 8), ("cycles_per_voxel", 0.5), ("normalized", 0.500015), ("rad", np.pi)],
)
def test_each_trajectory_unit_gives_the_same_scan_or_is_asked_for(name, units, edge, tmp_path):
    truth = example(encodes=1, k=radial(radii=np.arange(-8.0, 8)))
    expected = truth.k.copy()
    truth.k *= edge / 8
    path = write_as(name, tmp_path, truth, matrix=MATRIX)
    if name == "mrd.h5" or units == "cycles_per_fov":
        np.testing.assert_allclose(read_scan(path).spokes[0].k, expected, rtol=1e-4)
    else:
        with pytest.raises(InputError, match="trajectory_units is missing"):
            read_scan(path)
    told = read_scan(path, ScanOverrides(trajectory_units=units), ScanOverrides(matrix=24))
    np.testing.assert_allclose(told.spokes[0].k, expected, rtol=1e-4)
    assert told.parameters.geometry.shape == (24, 24, 24)


@pytest.mark.parametrize("name", ["uw-python.h5", "folder", "bart.cfl", "mrd.h5"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_point_comes_out_in_its_place_and_phase_with_either_sign(name, sign, tmp_path):
    truth = example(encodes=1, coils=1, k=radial(200))
    truth.samples[:] = np.exp(0.7j + sign * 2j * np.pi * truth.k @ POINT / MATRIX)
    scan = read_scan(write_as(name, tmp_path, truth, fourier_sign=sign))
    at_point = scan.read(0, slice(1)) * np.exp(2j * np.pi * scan.spokes[0].k @ POINT / MATRIX)
    np.testing.assert_allclose(at_point, np.exp(0.7j), atol=1e-4)
    magnitude = recon.reconstruct(scan).magnitude[0]
    assert np.unravel_index(magnitude.argmax(), magnitude.shape) == tuple(POINT[::-1] + 8)


@every_format
def test_lists_every_file_that_it_reads(name, tmp_path):
    path = write_as(name, tmp_path, example())
    assert read_scan(path).files == tuple(scan_files(path))
    assert set(scan_files(path)) == {file for file in tmp_path.rglob("*") if file.is_file()}


@pytest.mark.parametrize("remembered_bytes", [0, 2**27])
def test_identity_notices_one_changed_sample_behind_an_old_date(
    remembered_bytes, tmp_path, monkeypatch
):
    monkeypatch.setattr(identity, "REMEMBERED_BYTES", remembered_bytes)
    truth = example()
    path = write_as("uw-cpp.h5", tmp_path, truth)
    before, stat = (read_scan(path).identity, scan_identity(path)), path.stat()
    assert (read_scan(path).identity, scan_identity(path)) == before
    truth.samples[3, 2, 30, 7] += 1
    write_as("uw-cpp.h5", tmp_path, truth)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert read_scan(path).identity != before[0] and scan_identity(path) != before[1]


def test_identity_follows_the_parameters_and_not_the_name(tmp_path):
    path = write_as("stored.npz", tmp_path, example())
    copy = shutil.copy(path, tmp_path / "copy.npz")
    assert read_scan(copy, ScanOverrides(venc_cm_s=80)).identity == read_scan(path).identity
    assert read_scan(copy, ScanOverrides(venc_cm_s=81)).identity != read_scan(path).identity


def test_refuses_a_file_that_changed_after_it_was_opened(tmp_path):
    scan = read_scan(write_as("stored.npz", tmp_path, example()))
    write_as("stored.npz", tmp_path, example(coils=4))
    with pytest.raises(InputError, match="changed while"):
        scan.read(0, slice(None))


@pytest.mark.parametrize("content", [b"", b"venc_cm_s: 80\n", b"\x89HDF\r\n\x1a\n"])
def test_refuses_what_is_no_scan(content, tmp_path):
    with pytest.raises(InputError, match=r"scan\.h5: no such file"):
        read_scan(tmp_path / "scan.h5")
    (tmp_path / "scan.h5").write_bytes(content)
    with pytest.raises(InputError, match=r"scan\.h5: is (not a raw scan|damaged)"):
        read_scan(tmp_path / "scan.h5")


def test_describes_origins_and_what_is_missing(tmp_path):
    path = write_as("uw-python.h5", tmp_path, example(), venc_cm_s=None, matrix=20)
    lines = [" ".join(line.split()) for line in describe_scan(path).splitlines()]
    assert {"coils 3", "spokes 60", "matrix [20, 20, 20] (sidecar)", "ECG yes"} <= set(lines)
    assert lines[-2] == "Missing" and lines[-1].startswith("venc_cm_s")
    complete = describe_scan(path, flags=ScanOverrides(venc_cm_s=70))
    assert "70  (flags)" in complete and "3-point input" in complete
    stepwise = describe_scan(path, venc_cm_s=70, encoding=np.tri(4, 3, -1))
    assert "velocity" in stepwise and "3-point input" not in stepwise
    assert "not possible" in describe_scan(path, ScanOverrides(venc_cm_s=70, encoding="5-point"))


def test_read_each_views_the_file_and_follows_a_replaced_read(tmp_path):
    scan = read_scan(write_as("uw-cpp.h5", tmp_path, truth := example()))
    coils = scan.read_each(1, slice(1, 3))
    assert np.array_equal(coils, truth.samples[1, 1:3])
    assert not any(coil.flags.writeable for coil in coils)
    doubled = replace(scan, read=lambda encode, coils: 2 * scan.read(encode, coils))
    assert np.array_equal(doubled.read_each(1, slice(1, 3)), 2 * truth.samples[1, 1:3])


@pytest.mark.parametrize("name", ["uw-cpp.h5", "stored.npz", "meas.dat"])
def test_each_read_conjugates_and_refuses_alike(tmp_path, name):
    truth = example()
    truth.samples[2, 1, 5, 5] = np.nan
    scan = read_scan(write_as(name, tmp_path, truth, conjugate=name != "uw-cpp.h5"))
    # The twix writer has conjugated them already.
    expected = truth.samples[0].conj() if name == "stored.npz" else truth.samples[0]
    for read in (scan.read_each, scan.read, scan.read_each):
        assert np.array_equal(read(0, slice(None)), expected)
        with pytest.raises(InputError, match="encode 2, coil 1 has samples that are NaN"):
            read(2, slice(None))
