import h5py
import numpy as np
import pytest

from recon import InputError, open_result, read_result
from recon.formats import is_result, result_files, result_identity
from recon.velocity.angiogram import angiogram
from tests.recon.formats.images.tubes import TILT, errors, grid
from tests.recon.formats.images.writers import (
    along_axes,
    uw_header,
    uw_volumes,
    write_dat,
    write_flow,
    write_header,
)

GRID = grid(TILT * [1, 1, -1])
MAGNITUDE, VELOCITY = along_axes(GRID)


def assert_right(result, **truth):
    in_lumen, static = errors(result, **truth)
    assert in_lumen < 0.6 and static < 0.1  # the noise alone gives 0.51 cm/s, the background 5


@pytest.fixture
def folder(tmp_path):
    return write_dat(tmp_path / "s01", uw_volumes(MAGNITUDE, VELOCITY), uw_header(GRID))


@pytest.mark.parametrize("write", [write_dat, write_flow])
def test_a_cine_is_read_placed_and_corrected(write, tmp_path):
    path = write(tmp_path / "s01", uw_volumes(MAGNITUDE, VELOCITY), uw_header(GRID))
    result = read_result(path)
    np.testing.assert_allclose(result.geometry.affine, GRID.affine, atol=1e-6)
    np.testing.assert_allclose(result.magnitude, 9000 * MAGNITUDE, atol=0.51)
    assert (result.venc_cm_s, result.attributes["cardiac_cycle_s"]) == (80, pytest.approx(0.9))
    mean = result.time_average
    np.testing.assert_allclose(mean.velocity[0], result.velocity.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(mean.angiogram, angiogram(mean.magnitude, mean.velocity, 80))
    assert_right(result)


def test_any_of_its_names_opens_a_folder_and_every_file_counts(folder):
    names = [folder, folder / "MAG.dat", folder / "pcvipr_header.txt"]
    assert {frozenset(result_files(name)) for name in names} == {frozenset(folder.iterdir())}
    (folder / "meas.dat").touch()
    assert not is_result(folder / "meas.dat")
    before = result_identity(folder)
    (folder / "ph_002_vd_3.dat").write_bytes((folder / "ph_001_vd_3.dat").read_bytes())
    assert result_identity(folder) != before


def test_an_archive_of_the_time_average_alone_below_its_header(tmp_path):
    magnitude, velocity = along_axes(GRID, frames=1)
    write_dat(tmp_path / "dat", uw_volumes(magnitude, velocity, False), uw_header(GRID, 20))
    (tmp_path / "dat/pcvipr_header.txt").rename(tmp_path / "pcvipr_header.txt")
    for path in (tmp_path, tmp_path / "dat"):
        assert_right(read_result(path))


def test_a_scanner_s_velocities_point_against_the_axes_and_its_names_stay_behind(tmp_path):
    header = uw_header(GRID, pfile="/data/Doe_Jane/P12345.7")
    result = read_result(write_dat(tmp_path / "s", uw_volumes(MAGNITUDE, -VELOCITY), header))
    assert_right(result)
    assert "Doe" not in repr(result.attributes)


def test_corrected_images_get_no_second_fit_unless_asked(folder):
    write_header(folder, uw_header(GRID, automatic_BGPC_flag=1))
    np.testing.assert_allclose(read_result(folder, unwrap=False).velocity, VELOCITY, atol=0.051)
    assert_right(read_result(folder, background="auto"))


def test_wraps_and_swapped_components_are_put_right(tmp_path):
    magnitude, velocity = along_axes(GRID, peak=115)
    volumes = uw_volumes(magnitude, velocity[:, [1, 0, 2]])
    result = read_result(folder := write_dat(tmp_path / "s", volumes, uw_header(GRID)))
    assert result.attributes["encoding_check"] == "changed"
    assert_right(result, peak=115)
    assert_right(read_result(folder, components="y, x, z"), peak=115)
    with pytest.raises(InputError, match="blood crosses"):
        read_result(folder, components="xyz")


@pytest.mark.parametrize(("offset", "peak"), [(20, 60), (45, 60), (70, 60), (30, 115)])
def test_an_offset_that_wraps_blood_or_tissue_is_removed(offset, peak, tmp_path):
    volumes = uw_volumes(*along_axes(GRID, offset=offset, peak=peak))
    assert_right(read_result(write_dat(tmp_path / "s", volumes, uw_header(GRID))), peak=peak)


def test_velocities_that_were_unwrapped_are_not_wrapped_again(tmp_path):
    volumes = uw_volumes(*along_axes(GRID, venc=200, peak=150))
    folder = write_dat(tmp_path / "s", volumes, uw_header(GRID))
    in_lumen, static = errors(read_result(folder, unwrap=False), peak=150)
    assert in_lumen < 1.4 and static < 0.1  # at this venc the noise alone gives 1.27 cm/s


@pytest.mark.parametrize(("header", "unit"), [({}, 1), ({"venc": 80}, 1), ({"venc": 800}, 10)])
def test_the_python_reconstruction_s_file_needs_a_sidecar(header, unit, tmp_path):
    geometry = grid(np.eye(3))
    magnitude, velocity = along_axes(geometry)
    volumes = {"MAG": magnitude} | {f"V{n}": unit * velocity[:, i] for i, n in enumerate("XYZ")}
    path = write_flow(tmp_path, volumes, header, group="")
    for missing, line in {"venc_cm_s": "", "fov_mm": "VENC_cm_s: 80.0\r\n"}.items():
        path.with_suffix(".yaml").write_text(line)
        with pytest.raises(InputError, match=f"Flow.h5: {missing} is missing"):
            read_result(path)
    path.with_suffix(".yaml").write_text(f"{line}fov_mm: 60x64x72\ncentre_mm: [3, -2, 1]")
    assert_right(read_result(path))


def test_the_text_header_goes_before_one_with_the_wrong_matrix(tmp_path):
    path = write_flow(tmp_path, uw_volumes(MAGNITUDE, VELOCITY), uw_header(GRID, matrixx=256))
    with pytest.raises(InputError, match="another matrix"):
        read_result(path)
    write_header(tmp_path, uw_header(GRID))
    assert_right(read_result(path))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda s: (s / "ph_001_vd_2.dat").unlink(), "has no ph_001_vd_2"),
        (lambda s: [p.unlink() for p in s.glob("ph_002*")], "2 frames, but its header says 3"),
        (lambda s: (s / "pcvipr_header.txt").unlink(), "has no pcvipr_header.txt"),
        (lambda s: (s / "MAG.dat").write_bytes(b"12"), "MAG.dat is truncated"),
        (lambda s: write_header(s, uw_header(GRID, matrixz=10**6)), "2 to 1024 a side"),
        (lambda s: write_header(s, uw_header(GRID, VENC=80)), "do not fit a venc of 8"),
        (lambda s: write_header(s, uw_header(GRID, VENC="80,0")), "VENC is not a number"),
        (lambda s: write_header(s, uw_header(GRID, iy=3)), "describe no grid"),
        (lambda s: write_header(s, uw_header(GRID, fovx=220)), "fovx and fovy contradict"),
        (lambda s: s.with_suffix(".yaml").write_text("matrix: 64"), "goes with raw k-space"),
    ],
)
def test_faults_are_named(folder, damage, cause):
    damage(folder)
    with pytest.raises(InputError, match=f"s01.*{cause}"):
        read_result(folder)


def test_a_volume_in_another_file_is_refused(tmp_path):
    volumes = uw_volumes(MAGNITUDE, VELOCITY)
    other = write_flow(tmp_path / "other", volumes, {})
    volumes["ph_000_mag"] = h5py.ExternalLink(str(other), "Data/MAG")
    with pytest.raises(InputError, match="lies in another file"):
        read_result(write_flow(tmp_path, volumes, uw_header(GRID)))


def test_lazy_volumes_give_the_same_values_however_they_are_indexed(tmp_path):
    magnitude, velocity = along_axes(GRID, peak=115)
    folder = write_dat(tmp_path / "s", uw_volumes(magnitude, velocity), uw_header(GRID))
    at = np.s_
    keys = [1, at[-1, 2], at[..., 7, 3:9, :], at[1:], at[0, ..., 5], at[..., 4, 5, 6]]
    keys += [at[2, 1, 4:20:3], at[..., ::-2, 0, 0], at[0, [0, 2]]]
    with open_result(folder) as result:
        for volume in result.volumes.values():
            whole = np.asarray(volume)
            assert (whole.shape, whole.dtype) == (volume.shape, volume.dtype)
            for key in keys:
                np.testing.assert_allclose(volume[key], whole[key], 1e-4, 1e-3, strict=True)
