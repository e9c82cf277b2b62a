"""Masks as people save them. SimpleITK, which 3D Slicer saves with, writes and resamples them."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage
from scipy.spatial.transform import Rotation

from accel_study.flow import measure_flow
from accel_study.masks import read_labels, read_mask
from recon import Geometry, InputError
from recon.formats.nifti import write_nifti
from tests.accel_study.flow.tubes import Tube, grid, scan, through

TURNED = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()
GRID = Geometry.from_fov((20, 24, 28), (24, 24, 25), TURNED, (12, -30, 7))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def balls():
    """Labels 1 to 3 on `GRID`."""
    zyx = np.moveaxis(np.indices(GRID.shape), 0, -1)
    centres = [(6, 7, 8), (12, 15, 10), (9, 9, 20)]
    inside = [np.linalg.norm(zyx - centre, axis=-1) < 4.2 for centre in centres]
    return np.tensordot([1, 2, 3], inside, 1).astype(np.uint8)


def in_itk(volume):
    write_nifti("whole.nii", volume, GRID)
    return sitk.ReadImage("whole.nii")


def save(volume_xyz, affine=GRID.affine):
    nibabel.save(nibabel.Nifti1Image(volume_xyz, affine), "mask.nii.gz")
    return "mask.nii.gz"


@pytest.mark.parametrize("name", ["mask.nii.gz", "mask.nrrd", "mask.seg.nrrd", "mask.nhdr"])
@pytest.mark.parametrize("finer", [1, 2, 3])
def test_a_cropped_or_finer_mask_is_placed_by_its_world_coordinates(name, finer):
    cropped = in_itk(balls())[3:26, 2:21, 1:18]
    sitk.WriteImage(sitk.Expand(cropped, [finer] * 3, sitk.sitkNearestNeighbor), name, True)
    assert np.array_equal(read_labels(name, GRID), balls())


@pytest.mark.parametrize(("spacing", "least"), [(0.37, 0.97), (1.6, 0.8)])
def test_a_mask_on_an_unrelated_grid_keeps_its_place_and_volume(spacing, least):
    other = sitk.Image([round(44 / spacing)] * 3, sitk.sitkUInt8)
    other.SetSpacing([spacing] * 3)
    other.SetOrigin((-12 - 22, 30 - 22, 7 - 22))
    moved = sitk.Resample(in_itk(balls()), other, interpolator=sitk.sitkNearestNeighbor)
    sitk.WriteImage(moved, "mask.nrrd")
    found, true = read_mask("mask.nrrd", GRID), balls() > 0
    assert 2 * np.sum(found & true) / (found.sum() + true.sum()) > least
    assert found.sum() == approx(true.sum(), rel=0.08)


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3))
def test_a_mask_that_nibabel_reoriented_is_the_same_mask(order, flips):
    mask = np.random.default_rng(0).random(GRID.shape) > 0.5
    image = nibabel.Nifti1Image(255 * mask.T.astype(np.uint8), GRID.affine)
    nibabel.save(image.as_reoriented(np.column_stack([order, flips])), "turned.nii")
    assert np.array_equal(read_mask("turned.nii", GRID), mask)


def test_a_4d_mask_gives_every_painted_voxel():
    frames = np.zeros((*GRID.shape[::-1], 20), np.int16)
    frames[..., 3], frames[..., 11] = (balls() * (balls() < 3)).T, (balls() * (balls() == 3)).T
    assert np.array_equal(read_labels(save(frames), GRID), balls())


def test_layers_of_segments_that_share_a_value_stay_different_labels():
    layers = [in_itk((balls() == label).astype(np.uint8)) for label in (1, 2, 3)]
    sitk.WriteImage(sitk.Compose(layers), "mask.seg.nrrd")
    assert np.array_equal(read_labels("mask.seg.nrrd", GRID), balls())


@pytest.mark.parametrize(("scale", "dtype"), [(1, np.float32), (255, np.uint8), (100, np.float32)])
def test_a_soft_mask_is_cut_at_one_half(scale, dtype):
    soft = ndimage.gaussian_filter((balls() > 0) * 1.0, 0.7)
    found = read_labels(save((scale * soft).T.astype(dtype)), GRID)
    assert np.array_equal(found[abs(soft - 0.5) > 0.01], (soft > 0.5)[abs(soft - 0.5) > 0.01])


def test_a_soft_mask_in_memory_follows_the_same_rule(fork):
    soft = 255 * ndimage.gaussian_filter(fork[2] * 1.0, 0.7)
    flow = measure_flow(fork[1], soft.astype(np.uint8))
    assert len(flow.blood.mask) == approx(np.sum(soft > 127.5), rel=0.02)
    assert len(flow.branches) == 3


def test_labels_in_floats_with_nan_for_background_are_labels():
    volume = np.where(balls(), balls() * 1.0001, np.nan)
    assert np.array_equal(read_labels(save(volume.T), GRID), balls())


def test_a_mask_that_cannot_be_placed_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"mask.nii.gz: has lost its world coordinates"):
        read_mask(save(balls().T, np.eye(4)), GRID)
    nrrd.write("bare.nrrd", balls())
    with pytest.raises(InputError, match=r"bare.nrrd: has no world coordinates"):
        read_mask("bare.nrrd", GRID)
    for text in ("", "not an image"):
        (tmp_path / "text.nrrd").write_text(text)
        with pytest.raises(InputError, match=r"text.nrrd: is not a readable NRRD"):
            read_mask("text.nrrd", GRID)


@pytest.mark.parametrize("way", [1, -1])
def test_touching_vessels_with_two_labels_are_two(way):
    direction = np.array([0.2, 0.3, 1])
    tubes = [
        Tube(through(direction, (-2, 0, 0)), 3, 70),
        Tube(through(way * direction, (2.9, 0, 0)), 2.5, 40),
    ]
    result, mask = scan(tubes)
    labels = ndimage.binary_closing(np.pad(mask, 3, "edge"), iterations=2)[3:-3, 3:-3, 3:-3] * 2
    labels[scan([Tube(tubes[0].axis_mm, 3)])[1]] = 1
    flow = measure_flow(result, labels)
    assert flow.junctions.empty
    assert flow.branches["net_flow_ml_s"].tolist() == approx([t.flow_ml_s for t in tubes], rel=0.06)


def test_a_label_for_each_branch_leaves_the_junction_whole(fork):
    tubes, result, mask = fork
    labels = mask * np.where(np.arange(40) < 20, 2, 3)
    labels[:20] = mask[:20]
    flow = measure_flow(result, labels)
    assert flow.junctions[["branches_in", "branches_out"]].to_numpy().tolist() == [["1", "2 3"]]
    assert flow.branches["net_flow_ml_s"].tolist() == approx([t.flow_ml_s for t in tubes], rel=0.02)


@pytest.mark.parametrize("part", ["rim", "bridge"])
def test_a_correction_in_another_label_is_part_of_its_vessel(part):
    tube = Tube(through((0.2, 0.3, 1)), 3.5)
    result, mask = scan([tube], grid(28))
    bridge = (abs(np.arange(28) - 14) < 5)[:, None, None]
    labels = mask * (1 + (bridge if part == "bridge" else ~ndimage.binary_erosion(mask)))
    flow = measure_flow(result, labels)
    assert flow.branches["net_flow_ml_s"].item() == approx(tube.flow_ml_s, rel=0.03)
