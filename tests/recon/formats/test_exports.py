from dataclasses import replace
from xml.etree import ElementTree

import h5py
import nibabel
import numpy as np
import pytest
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
    assert image.shape == (16, 15, 14, 3, 3) and image.header.get_intent()[0] == "vector"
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


def test_qvt_gets_velocities_along_the_array_s_axes(tmp_path):
    result = tube()
    export(result, ["qvt"], tmp_path / "r")
    with h5py.File(tmp_path / "r_qvt" / "Flow.h5") as file:
        np.testing.assert_array_equal(file["MAG"], result.magnitude)
        stored = np.stack([file[name] for name in ("VX", "VY", "VZ")], axis=1)
    np.testing.assert_array_equal(stored, result.velocity)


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
