"""Arrays in memory and in NumPy's files, and what is made of their trajectories."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recon.formats import read_scan, scan_from_arrays
from recon.formats.raw.trajectory import as_spokes
from recon.plumbing.errors import InputError
from tests.recon.formats.examples import (
    all_samples,
    complex_noise,
    directions,
    example,
    radial,
    write_npy_folder,
)


def one_coil(k, **keys):
    return scan_from_arrays(np.ones((1, *k.shape[:2]), "c8"), k, **keys)


def test_the_real_lung_scan_opens_with_no_parameter(shared_data):
    scan = read_scan(shared_data / "lung_3d_radial" / "scan.npz")
    assert scan.parameters.geometry.shape == (64, 64, 64)
    assert scan.parameters.origins["fov_mm"] == "assumed"
    assert scan.read(0, slice(8)).shape == (1, 4601, 45)


@pytest.mark.parametrize("end", [63.5, 63.99, 64, 64.002])
@pytest.mark.parametrize("start", [0, -0.5, -1])
def test_spokes_that_end_near_64_give_128(start, end):
    k = radial(30, np.linspace(start * end, end, 100))
    assert one_coil(k).parameters.geometry.shape == (128, 128, 128)


def test_spokes_that_end_on_an_ellipsoid_give_an_unequal_matrix():
    k = radial(3000, np.linspace(0, 1, 20)) * [24, 16, 10]
    assert one_coil(k).parameters.geometry.shape == (20, 32, 48)


@given(
    spokes=st.integers(8, 200),
    length=st.integers(8, 96),
    start=st.sampled_from([0, -0.3, -0.5, -1]),
    ramp=st.sampled_from([1, 2]),
    is_smooth=st.booleans(),
    alternates=st.booleans(),
)
def test_spokes_are_found_in_a_flat_trajectory(spokes, length, start, ramp, is_smooth, alternates):
    radii = start + (1 - start) * np.linspace(0, 1, length) ** ramp
    headings = directions(spokes)
    if is_smooth:
        headings = headings[0] + 0.01 * np.cumsum(headings, axis=0)
    k = 30 * headings[:, None] * radii[:, None]
    if alternates:
        k[1::2] = k[1::2, ::-1].copy()
    assert as_spokes(k.reshape(-1, 3)).shape == k.shape


def test_refuses_points_that_form_no_spokes():
    with pytest.raises(InputError, match="not made of equal spokes"):
        as_spokes(directions(960))


def test_refuses_spokes_in_one_oblique_plane():
    k = radial()
    k[..., 2] = k[..., 0] - k[..., 1]
    with pytest.raises(InputError, match="2D"):
        one_coil(k)


@pytest.mark.parametrize(("scale", "keys"), [(1000, {}), (100, {}), (30, {"matrix": 16})])
def test_a_trajectory_in_an_unknown_unit_is_refused(scale, keys):
    with pytest.raises(InputError, match="trajectory_units"):
        one_coil(radial() * scale, **keys)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("convert", [np.asfortranarray, lambda a: a.astype(f">{a.dtype.kind}16")])
def test_any_order_and_precision_reads_the_same(save, convert, tmp_path):
    truth = example(encodes=1)
    save(tmp_path / "s.npz", ksp=convert(truth.samples[0]), coord=convert(truth.k[..., ::-1]))
    scan = read_scan(tmp_path / "s.npz")
    np.testing.assert_array_equal(all_samples(scan), truth.samples)
    np.testing.assert_array_equal(scan.spokes[0].k, truth.k)


def test_a_folder_opens_by_any_of_its_files(tmp_path):
    folder = write_npy_folder(tmp_path / "scan.1", example())
    (tmp_path / "scan.1.yml").write_text("venc_cm_s: 60")
    assert read_scan(folder / "ksp.npy").parameters.venc_cm_s == 60


def test_never_unpickles(tmp_path):
    np.savez(tmp_path / "s.npz", ksp=np.array([{}], object), coord=radial())
    with pytest.raises(InputError, match="must hold numbers"):
        read_scan(tmp_path / "s.npz")


def test_large_reads_check_every_coil():
    k = radial(9000)
    samples = complex_noise((8, *k.shape[:2]))
    np.testing.assert_array_equal(scan_from_arrays(samples, k).read(0, slice(None)), samples)
    samples[7, -1, -1] = np.nan
    with pytest.raises(InputError, match="coil 7"):
        scan_from_arrays(samples, k).read(0, slice(None))


def test_arrays_in_memory_are_left_as_they_were():
    truth = example()
    k = np.stack([truth.k, -truth.k, truth.k, truth.k])
    before = k.copy()
    scan = scan_from_arrays(truth.samples, k, venc_cm_s=80, fourier_sign=1)
    np.testing.assert_array_equal(k, before)
    assert scan.spokes[0].k is scan.spokes[3].k is not scan.spokes[1].k
    truth.samples[1, 1, 1, 1] += 1
    assert (
        scan_from_arrays(truth.samples, k, venc_cm_s=80, fourier_sign=1).identity != scan.identity
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples": np.ones((3, 60, 16))}, "must be complex"),
        ({"samples": np.ones((3, 16, 60), "c8")}, "the trajectory has shape"),
        ({"samples": np.ones((300, 60, 16), "c8")}, "300 coils"),
        ({"samples": np.ones((0, 60, 16), "c8")}, "0 coils"),
        ({"k": radial()[..., :2]}, "2D"),
        ({"density": -radial()[..., 0]}, "density weights"),
        ({"ecg_s": np.arange(59)}, "ecg_s has shape"),
        ({"noise": np.full((3, 9), np.nan)}, "noise has samples that are NaN"),
        ({"venc": 80}, "unknown key 'venc'"),
    ],
)
def test_refuses_arrays_that_do_not_fit(change, message):
    with pytest.raises(InputError, match=f"arrays: .*{message}"):
        scan_from_arrays(**{"samples": np.ones((3, 60, 16), "c8"), "k": radial()} | change)
