import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import recon
from accel_study.cli import app
from accel_study.segmentation import dice, segment_file, segment_result
from recon.formats.nifti import read_nifti, write_nifti


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_result_file_gives_a_mask_that_names_its_model(tube, tmp_path):
    angiogram, truth, geometry = tube
    frames = np.array([0.5 * angiogram, 1.5 * angiogram])
    recon.write_result(tmp_path / "scan.h5", recon.Result(geometry, frames, angiogram=frames))
    assert CliRunner().invoke(app, ["segment", "scan.h5"]).exit_code == 0
    image = nibabel.load("scan_mask.nii.gz")
    assert dice(image.get_fdata().T > 0, truth) > 0.93
    np.testing.assert_allclose(image.affine, geometry.affine, atol=1e-5)
    assert b"Trained on simulation. For research only." in image.header["descrip"].item()


def test_a_permuted_oblique_nifti_gives_the_same_mask_in_the_world(tube):
    angiogram, _, geometry = tube
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_rotvec([0.3, -0.2, 0.1]).as_matrix()
    image = nibabel.Nifti1Image(angiogram.T, tilt @ geometry.affine)
    turned = image.as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
    masks = []
    for name, source in (("a.nii", image), ("B.NII.GZ", turned)):
        nibabel.save(source, name)
        segment_file(name, "mask.nii.gz", overwrite=True)
        mask = nibabel.load("mask.nii.gz")
        np.testing.assert_allclose(mask.affine, source.affine, atol=1e-4)
        masks.append(nibabel.as_closest_canonical(mask).get_fdata())
    assert masks[0].any()
    np.testing.assert_array_equal(*masks)


def test_neither_the_input_nor_an_edited_mask_is_lost(tube):
    angiogram, _, geometry = tube
    write_nifti("angio.nii", angiogram, geometry)
    for _ in range(2):
        segment_file("angio.nii", "mask.nii", "threshold")
    edited, _ = read_nifti("mask.nii")
    edited[0, 0, 0] = 1
    write_nifti("mask.nii", edited, geometry, "Threshold method.")
    with pytest.raises(recon.InputError, match="--overwrite"):
        segment_file("angio.nii", "mask.nii", "threshold")
    with pytest.raises(recon.InputError, match="is an input"):
        segment_file("angio.nii", "angio.nii", "threshold", overwrite=True)
    np.testing.assert_array_equal(read_nifti("mask.nii")[0], edited)


@pytest.mark.parametrize(("value", "cause"), [(0.0, "no vessels"), (np.nan, "NaN")])
def test_an_angiogram_with_nothing_in_it_is_named(tube, tmp_path, value, cause):
    write_nifti("angio.nii", np.full_like(tube[0], value), tube[2])
    with pytest.raises(recon.InputError, match=rf"angio\.nii: .*{cause}"):
        segment_file("angio.nii", "mask.nii")
    assert not (tmp_path / "mask.nii").exists()


@pytest.mark.parametrize("codes", [(1, 2), (1, 0), (0, 2), (0, 0)])
def test_the_mask_keeps_both_placements_of_its_source_and_no_text(tube, codes):
    angiogram, _, geometry = tube
    image = nibabel.Nifti1Image(angiogram.T, None)
    image.set_qform(geometry.affine @ np.diag([-1, 1, 1, 1]), codes[0])
    image.set_sform(geometry.affine + 10 * np.eye(4, k=3), codes[1])
    image.header["aux_file"] = "a patient"
    nibabel.save(image, "angio.nii")
    for _ in range(2):
        segment_file("angio.nii", "mask.nii.gz", "threshold")
    source, mask = (nibabel.load(name).header for name in ("angio.nii", "mask.nii.gz"))
    assert (mask["qform_code"], mask["sform_code"]) == (source["qform_code"], source["sform_code"])
    np.testing.assert_array_equal(mask.get_qform(), source.get_qform())
    np.testing.assert_array_equal(mask.get_sform(), source.get_sform())
    assert mask["aux_file"] == b""


def test_a_result_file_is_segmented_with_its_velocities(ball, tmp_path):
    result, _ = ball(snr=8)
    recon.write_result(tmp_path / "scan.h5", result)
    segment_file("scan.h5", "mask.nii")
    np.testing.assert_array_equal(read_nifti("mask.nii")[0], segment_result(result))
