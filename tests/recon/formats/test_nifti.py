import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from recon.formats.nifti import read_nifti, write_nifti
from recon.plumbing.errors import InputError

OBLIQUE = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
PERMUTED = np.array([[0, 0, -1], [1, 0, 0], [0, 1, 0]])


def save(path, data, affine=None, units="mm"):
    image = nibabel.Nifti1Image(data, np.eye(4) if affine is None else affine)
    image.header.set_xyzt_units(units)
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("axes", [OBLIQUE, PERMUTED])
@pytest.mark.parametrize("name", ["mask.nii", "mask.nii.gz"])
def test_a_mask_made_from_a_volume_lies_where_the_volume_does(axes, name, tmp_path):
    affine = nibabel.affines.from_matvec(axes * [0.5, 1, 2], [4, -5, 6])
    data = np.random.default_rng(0).random((5, 6, 7), "f4")
    volume, geometry = read_nifti(save(tmp_path / "in.nii.gz", data, affine))
    np.testing.assert_allclose(geometry.voxel_size_mm, [2, 1, 0.5], 1e-6)
    write_nifti(tmp_path / name, volume > 0.5, geometry)
    mask = nibabel.load(tmp_path / name)
    np.testing.assert_allclose(mask.affine, affine, atol=1e-6)
    np.testing.assert_array_equal(mask.get_fdata(), data > 0.5)


def test_a_series_in_metres_is_averaged_and_converted(tmp_path):
    data = np.full((2, 3, 4, 2), [200, 250], np.uint8)
    path = save(tmp_path / "in.nii", data, np.diag([0.001, 0.002, 0.003, 1]), "meter")
    volume, geometry = read_nifti(path)
    np.testing.assert_array_equal(volume, np.full((4, 3, 2), 225))
    np.testing.assert_allclose(geometry.voxel_size_mm, [3, 2, 1], 1e-6)


def test_refuses_what_is_no_volume(tmp_path):
    whole = save(tmp_path / "whole.nii.gz", np.random.default_rng(0).random((20, 20, 20)))
    (tmp_path / "cut.nii.gz").write_bytes(whole.read_bytes()[:30_000])
    (tmp_path / "text.nii").write_text("no image")
    save(tmp_path / "flat.nii", np.ones((4, 4)))
    save(tmp_path / "vectors.nii", np.ones((4, 4, 4, 1, 3)))
    causes = {"cut.nii.gz": "damaged", "text.nii": "not a NIfTI", "absent.nii": "no such file"}
    for name, cause in (causes | {"flat.nii": "has shape", "vectors.nii": "has shape"}).items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_nifti(tmp_path / name)
