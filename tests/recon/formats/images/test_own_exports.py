from dataclasses import replace

import h5py
import nibabel
import numpy as np
import pytest

from recon import InputError, Result, read_result
from recon.formats import export
from recon.velocity.angiogram import angiogram
from tests.recon.formats.images.tubes import TILT, grid
from tests.recon.formats.images.writers import along_axes


def result(frames=3):
    """It has a background and wraps, which reading must leave as they are."""
    geometry = grid(TILT * [1, -1, 1])
    magnitude, velocity = (a.astype("f4") for a in along_axes(geometry, frames=frames, peak=115))
    vessels, made = angiogram(magnitude, velocity, 80), {"cardiac_cycle_s": 0.9}
    return Result(geometry, magnitude, velocity, vessels, venc_cm_s=80.0, attributes=made)


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("name", ["r_velocity.nii.gz", "r_qvt", "r_qvt/Flow.h5"])
def test_an_export_reads_back_as_it_was(name, frames, tmp_path):
    export(original := result(frames), "nifti,qvt", tmp_path / "r")
    found = read_result(tmp_path / name)
    np.testing.assert_allclose(found.geometry.affine, original.geometry.affine, atol=1e-5)
    np.testing.assert_allclose(found.velocity, original.velocity, atol=1e-4)
    gain = found.magnitude.max() / original.magnitude.max()
    np.testing.assert_allclose(found.angiogram / gain, original.angiogram, atol=1e-5)
    assert (found.venc_cm_s, found.attributes["cardiac_cycle_s"]) == (80, 0.9)


@pytest.mark.parametrize("name", ["r_velocity.nii.gz", "r_qvt"])
def test_what_was_unknown_stays_unknown(name, tmp_path):
    export(replace(result(), attributes={"fov_origin": "assumed"}), "nifti,qvt", tmp_path / "r")
    made = read_result(tmp_path / name).attributes
    assert made["fov_origin"] == "assumed" and "cardiac_cycle_s" not in made


def test_the_first_release_s_exports_open(tmp_path):
    export(original := result(), "nifti", tmp_path / "r")
    image = nibabel.load(path := tmp_path / "r_velocity.nii.gz")
    image = nibabel.Nifti1Image(image.get_fdata(dtype="f4"), image.affine, image.header)
    image.header["descrip"] = "velocity in cm/s along R, A, S"
    image.header.set_intent("vector"), image.to_filename(path)
    with h5py.File(tmp_path / "Flow.h5", "w") as file:
        file.attrs.update({"venc_cm_s": 80.0, "voxel_size_mm": (2.0, 2, 2)})
        file["MAG"] = original.magnitude
        file["VX"], file["VY"], file["VZ"] = np.moveaxis(original.velocity, 1, 0)
    for found in map(read_result, (path, tmp_path / "Flow.h5")):
        assert found.venc_cm_s == 80 and np.allclose(found.geometry.voxel_size_mm, 2)
        np.testing.assert_allclose(found.velocity, original.velocity, atol=1e-4)


def test_vectors_of_unknown_meaning_or_without_their_magnitude_are_refused(tmp_path):
    export(result(), "nifti", tmp_path / "r")
    (tmp_path / "r_magnitude.nii.gz").unlink()
    with pytest.raises(InputError, match=r"needs NAME_magnitude\.nii\.gz"):
        read_result(tmp_path / "r_velocity.nii.gz")
    nibabel.Nifti1Image(np.zeros((4, 4, 4, 1, 3), "f4"), np.eye(4)).to_filename(tmp_path / "w.nii")
    with pytest.raises(InputError, match="unit and axes are unknown"):
        read_result(tmp_path / "w.nii")
