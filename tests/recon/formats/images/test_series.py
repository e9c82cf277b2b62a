import shutil

import numpy as np
import pytest

from recon import InputError, read_result
from recon.formats import is_result, result_files
from tests.recon.formats.images import dicom
from tests.recon.formats.images.tubes import TILT, errors, grid
from tests.recon.formats.images.writers import along_axes, write_series, write_siemens

L, P, S = np.diag([-1, -1, 1])
AXIAL, SAGITTAL, CORONAL = (TILT @ np.transpose(a) for a in ([L, P, S], [P, -S, -L], [L, -S, P]))

needs_dcm2niix = pytest.mark.skipif(not shutil.which("dcm2niix"), reason="dcm2niix is absent")


def assert_right(result, **truth):
    in_lumen, static = errors(result, **truth)
    assert in_lumen < 0.8 and static < 0.15


@needs_dcm2niix
@pytest.mark.parametrize(
    ("vendor", "axes", "names", "signs", "flags"),
    [
        (dicom.siemens, AXIAL, ("rl", "ap", "in"), (1, 1, 1), ("-z", "y")),
        (dicom.siemens, SAGITTAL, ("ap", "fh", "in"), (1, -1, -1), ("-l", "y")),
        (dicom.siemens, CORONAL, ("rl", "fh", "in"), (-1, -1, 1), ("-f", "%s")),
        (dicom.philips, SAGITTAL, ("AP", "FH", "RL"), (1, -1, -1), ()),
        (dicom.philips, AXIAL, ("RL", "AP", "FH"), (1, 1, 1), ("-p", "n")),
        (dicom.ge, AXIAL, ("LR", "AP", "SI"), (1, 1, 1), ()),
    ],
)
def test_what_dcm2niix_makes_of_each_vendor_s_dicom(vendor, axes, names, signs, flags, tmp_path):
    geometry, vencs = grid(axes, (24, 32, 36), (2.5, 2, 1.8)), (80, 80, 120)
    magnitude, velocity = along_axes(geometry, venc=vencs)
    series = vendor(magnitude, velocity * np.reshape(signs, (3, 1, 1, 1)), vencs, names)
    folder = dicom.convert(series, geometry, tmp_path, *flags)
    # With no check of the vessels, it is the tags alone that must give the directions.
    given = {"check_encoding": False} | ({"venc_cm_s": 120} if vendor is dicom.ge else {})
    result = read_result(folder, **given)
    assert_right(result)
    # Only Philips's frames keep their times. A 4D file's time step is TR, which is no cycle.
    assert result.attributes.get("cardiac_cycle_s") == (0.9 if vendor is dicom.philips else None)
    assert "Doe" not in repr(result.attributes) and "2024" not in result.attributes["imported_from"]


@needs_dcm2niix
def test_a_frame_that_is_missing_from_every_series_is_noticed(tmp_path):
    geometry = grid(AXIAL, (6, 8, 8), (10, 8, 8))
    series = dicom.philips(*along_axes(geometry, frames=4), (80, 80, 80))
    for path in (folder := dicom.convert(series, geometry, tmp_path)).glob("*_t300.*"):
        path.unlink()
    with pytest.raises(InputError, match="frames are missing or doubled, at 0, 600, 900 ms"):
        read_result(folder)


def test_a_scan_is_found_among_the_rest_of_a_session(tmp_path):
    first = write_siemens(tmp_path, peak=115)
    write_siemens(tmp_path, first=12, venc=150)
    volume, tags = np.ones((1, 30, 32, 36), "i2"), {"SeriesNumber": 6, "Manufacturer": "Siemens"}
    write_series(tmp_path / "tof.nii", volume, grid(np.eye(3)), ImageType=["M"], **tags)
    write_series(tmp_path / "pcmra.nii", volume, grid(), ImageType=["MSUM"], **tags)
    assert_right(read_result(first), peak=115)
    assert result_files(tmp_path / "f_7_ph.nii.gz") == result_files(first)
    assert read_result(tmp_path / "f_14_ph.nii.gz", heart_rate_bpm=75).venc_cm_s == 150
    assert not is_result(tmp_path / "tof.nii") and not is_result(tmp_path / "pcmra.nii")
    with pytest.raises(InputError, match=r"has 6 phase series .* name them as phases"):
        read_result(tmp_path)
    with pytest.raises(InputError, match=r"tof\.nii: holds no flow images"):
        read_result(tmp_path / "tof.nii")


@pytest.mark.parametrize(("scale", "zero"), [(np.pi / 80, 0), (1, 0), (10, 0), (25.6, 2048)])
def test_series_without_tags_in_any_common_unit_and_order(scale, zero, tmp_path):
    magnitude, velocity = along_axes(grid())
    path = write_series(tmp_path / "mag.nii", magnitude.astype("f4"), grid())
    for name, stored in {"a": -velocity[:, 1], "b": -velocity[:, 0], "c": velocity[:, 2]}.items():
        write_series(tmp_path / f"{name}.nii", (scale * stored + zero).astype("f4"), grid())
    sidecar = "phases: [a.nii, b.nii, c.nii]\n"
    (tmp_path / "mag.yaml").write_text(sidecar)
    with pytest.raises(InputError, match="venc_cm_s is missing"):
        read_result(path)
    (tmp_path / "mag.yaml").write_text(sidecar + "venc_cm_s: 80")
    with pytest.raises(InputError, match="components is missing"):
        read_result(path, check_encoding=False)
    assert_right(read_result(path))
    assert_right(read_result(path, components=["p", "l", "s"], check_encoding=False))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "f_7_ph.nii.gz").unlink(), "has 2 phase series"),
        (lambda f: (f / "f_5.nii.gz").unlink(), "no magnitude series"),
        (lambda f: shutil.copy(write_siemens(f / "b", frames=2), f), "has 2 frames, and"),
        (lambda f: (f / "f_7_ph.json").write_text("{"), "f_7_ph.json: is damaged"),
    ],
)
def test_faults_are_named(tmp_path, damage, cause):
    write_siemens(tmp_path), damage(tmp_path)
    with pytest.raises(InputError, match=cause):
        read_result(tmp_path)
