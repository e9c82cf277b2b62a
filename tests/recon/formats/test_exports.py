from dataclasses import replace
from xml.etree import ElementTree

import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersFlowPaths import vtkStreamTracer
from vtkmodules.vtkIOXML import vtkXMLImageDataReader, vtkXMLPolyDataReader

from recon import Geometry, InputError, Result
from recon.formats import export, export_paths, open_result, write_result
from recon.formats.exports.vtk import write_polylines

TILT = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
CENTRE = np.array([10.0, -25, 40])
ALONG = np.array([1, 2, 2]) / 3
"""The tube's direction in the world."""


def tube(frames=3, axes=TILT):
    """An oblique tube on an oblique grid of unequal voxels, with flow of 10 · (frame + 1) cm/s."""
    geometry = Geometry.from_fov((14, 15, 16), (42, 30, 40), axes, CENTRE)
    index = np.moveaxis(np.indices(geometry.shape)[::-1], 0, -1)
    offset = nibabel.affines.apply_affine(geometry.affine, index) - CENTRE
    inside = np.linalg.norm(np.cross(offset, ALONG), axis=-1) < 6
    speeds = 10.0 * np.arange(1, frames + 1)
    velocity = np.einsum("f,c,zyx->fczyx", speeds, axes.T @ ALONG, inside).astype("f4")
    magnitude = np.random.default_rng(0).random((frames, *geometry.shape), "f4")
    angiogram = magnitude * inside
    extras = {"venc_cm_s": 80.0, "attributes": {"cardiac_cycle_s": 0.9}}
    return Result(geometry, magnitude, velocity, angiogram, **extras)


def read_vtk(path, reader):
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("axes", [TILT, TILT * [1, -1, 1]], ids=["right-handed", "left-handed"])
def test_nifti_vectors_follow_the_tube(axes, tmp_path):
    result = tube(axes=axes)
    export(result, "nifti", tmp_path / "r")
    image = nibabel.load(tmp_path / "r_velocity.nii.gz")
    assert image.shape == (16, 15, 14, 3, 3)
    assert image.header.get_zooms()[3] == pytest.approx(0.3)
    np.testing.assert_allclose(image.get_qform(), image.get_sform(), atol=1e-4)
    velocity = image.get_fdata()[..., 1, :]
    inside = np.argwhere(velocity.any(axis=-1))
    offset = nibabel.affines.apply_affine(image.affine, inside) - CENTRE
    assert len(inside) > 200 and np.linalg.norm(np.cross(offset, ALONG), axis=-1).max() < 6.001
    np.testing.assert_allclose(velocity[tuple(inside.T)] - 20 * ALONG, 0, atol=1e-4)
    magnitude = nibabel.load(tmp_path / "r_magnitude.nii.gz").get_fdata()
    np.testing.assert_array_equal(magnitude.T, result.magnitude)


@pytest.mark.parametrize("axes", [TILT, TILT * [1, -1, 1]], ids=["right-handed", "left-handed"])
def test_a_vtk_streamline_runs_down_the_tube(axes, tmp_path):
    result = tube(axes=axes)
    export(result, "vtk", tmp_path / 'a&"b')
    steps = ElementTree.parse(tmp_path / 'a&"b.pvd').findall("Collection/DataSet")
    assert [float(step.get("timestep")) for step in steps] == [0, 0.3, 0.6]
    image = read_vtk(tmp_path / steps[2].get("file"), vtkXMLImageDataReader())
    magnitude = vtk_to_numpy(image.GetPointData().GetArray("magnitude"))
    np.testing.assert_array_equal(magnitude, result.magnitude[2].ravel())
    tracer = vtkStreamTracer()
    tracer.SetInputData(image)
    tracer.SetStartPosition(*CENTRE)
    tracer.SetMaximumPropagation(10)
    tracer.Update()
    line = tracer.GetOutput()
    end = line.GetPoint(line.GetNumberOfPoints() - 1)
    np.testing.assert_allclose(end, CENTRE + 10 * ALONG, 0.01)
    velocity = line.GetPointData().GetArray("velocity")
    np.testing.assert_allclose(velocity.GetTuple(0), 30 * ALONG, 1e-4)


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("axes", [TILT, TILT * [1, -1, 1]], ids=["right-handed", "left-handed"])
def test_in_itk_the_vectors_point_along_the_tube(axes, frames, tmp_path):
    export(tube(frames, axes), "nifti", tmp_path / "r")
    image = SimpleITK.ReadImage(tmp_path / "r_velocity.nii.gz")
    image = image if frames == 1 else image[:, :, :, frames - 1]
    to_lps = np.array([-1, -1, 1])
    for distance_mm in (-10, 0, 10):
        index = image.TransformPhysicalPointToIndex((CENTRE + distance_mm * ALONG) * to_lps)
        np.testing.assert_allclose(image[index], 10 * frames * ALONG * to_lps, 1e-4)


def load_as_qvt(folder):
    """Take what `loadHDF5.m` and `paramMap_params_kmeans.m` take, with MATLAB's axis order."""
    lines = (folder / "pcvipr_header.txt").read_text().splitlines()
    header = {key: float(value) for key, value in map(str.split, lines)}
    with h5py.File(folder / "Flow.h5") as file:
        gating = {"median_rr_interval_ms", "expected_hr_bpm", "vals_within_expected_rr_pct"}
        assert {"automatic_BGPC_flag", *gating} <= file["Header"].attrs.keys()
        assert all(key[0].isalpha() for key in (*header, *file["Header"].attrs))
        assert file["Data/MAG"][()].T.shape == tuple(header[f"matrix{axis}"] for axis in "xyz")
        names = ["comp", *(f"ph_{frame:03}" for frame in range(int(header["frames"])))]
        mm_s = np.array([[file[f"Data/{name}_vd_{n}"][()].T for n in "123"] for name in names])
    (voxel_mm,) = [abs(header[key]) for key in ("ix", "iy", "iz") if header[key]]
    return header, voxel_mm, mm_s[0], mm_s[1:]


def test_qvt_finds_the_flow_of_a_tilted_grid_of_unequal_voxels(tmp_path):
    axes = Rotation.from_rotvec([0.5, -0.2, -0.1]).as_matrix()
    export(tube(axes=axes), ["qvt"], tmp_path / "r")
    header, voxel_mm, mean, frames = load_as_qvt(tmp_path / "r_qvt")
    assert (header["VENC"], header["timeres"], voxel_mm) == (800, 300, 2)
    np.testing.assert_allclose(mean, frames.mean(axis=0), atol=1e-3)
    inside = np.argwhere(np.linalg.norm(mean, axis=0) > 100)
    inside = inside[np.linalg.norm(inside - inside.mean(axis=0), axis=1) < 7]
    tangent = np.linalg.svd(inside - inside.mean(axis=0))[2][0]
    assert abs(tangent @ axes.T @ ALONG) > 0.99
    axis = np.abs(tangent).argmax()
    # Over several planes, since the tube's edge is as coarse as its voxels.
    planes = frames[:, axis].take(round(inside[:, axis].mean()) + np.arange(-3, 4), axis + 1)
    flow_ml_s = planes.sum(axis=(1, 2, 3)) / 7 * voxel_mm**2 / 1000
    np.testing.assert_allclose(flow_ml_s, np.pi * 0.6**2 * np.array([10, 20, 30]), 0.03)


def test_a_one_encode_result_exports_magnitude_and_phase(tmp_path):
    base = tube(frames=1)
    result = Result(base.geometry, base.magnitude, image=base.magnitude * np.complex64(1j))
    export(result, "NIfTI, vtk", tmp_path / "r")
    phase = nibabel.load(tmp_path / "r_phase.nii.gz").get_fdata()
    np.testing.assert_allclose(phase, np.full((16, 15, 14), np.pi / 2), 1e-6)
    points = read_vtk(tmp_path / "r_vtk/frame_000.vti", vtkXMLImageDataReader()).GetPointData()
    assert points.GetScalars().GetName() == "magnitude" and points.GetVectors() is None
    for kind, message in {"qvt": "needs velocities", "dicom": "unknown format 'dicom'"}.items():
        with pytest.raises(InputError, match=message):
            export_paths(result, kind, tmp_path / "r")


def test_an_open_file_exports_the_same_files_as_memory(tmp_path):
    paths = export(tube(), "nifti,vtk,qvt", tmp_path / "out" / "r")
    before = contents(tmp_path / "out")
    assert set(paths) == set(before)
    write_result(tmp_path / "r.h5", tube())
    with open_result(tmp_path / "r.h5") as result:
        assert export_paths(result, "nifti,vtk,qvt", tmp_path / "out" / "r") == paths
        export(result, "nifti,vtk,qvt", tmp_path / "out" / "r")
    assert contents(tmp_path / "out") == before


def test_different_files_are_replaced_only_on_request_and_inputs_never(tmp_path):
    paths = export(tube(), "nifti,vtk", tmp_path / "r")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        export(replace(tube(), angiogram=tube().magnitude), "nifti,vtk,qvt", tmp_path / "r")
    with pytest.raises(InputError, match="is an input"):
        export(tube(frames=2), "nifti,vtk", tmp_path / "r", overwrite=True, inputs=paths[:1])
    assert contents(tmp_path) == before
    paths = export(tube(frames=2), "nifti,vtk", tmp_path / "r", overwrite=True)
    assert set(contents(tmp_path)) == set(paths)


def test_polylines_read_back(tmp_path):
    lines = [np.arange(12.0).reshape(4, 3), np.ones((2, 3))]
    write_polylines(tmp_path / "l.vtp", lines, {"speed <cm/s>": [np.arange(4.0), np.zeros(2)]})
    data = read_vtk(tmp_path / "l.vtp", vtkXMLPolyDataReader())
    assert [data.GetCell(line).GetNumberOfPoints() for line in range(2)] == [4, 2]
    np.testing.assert_array_equal(vtk_to_numpy(data.GetPoints().GetData()), np.vstack(lines))
    assert vtk_to_numpy(data.GetPointData().GetArray("speed <cm/s>")).tolist() == [0, 1, 2, 3, 0, 0]
