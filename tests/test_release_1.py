"""What release 1 documented still works, and what it stored still opens whole."""

import pkgutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import accel_study as study
import recon
from accel_study.three_point.training_set import find_subjects
from recon.simulation.truth import read_truth

COMMIT = "c7fc756"
NAMES = {
    "recon": """InputError Nufft RawScan Result Settings open_result read_result read_scan
        reconstruct reconstruct_accelerations reconstruct_to_file set_threads write_result""",
    "recon.formats": "describe_scan export scan_from_arrays write_uw",
    "recon.geometry": "Geometry",
    "recon.nufft.exact": "exact_adjoint exact_forward",
    "recon.sampling.density": "density_weights",
    "recon.sampling.subsample": "kept_spokes",
    "recon.scan": "ScanParameters Spokes",
    "recon.simulation": "Protocol TEST_SEEDS simulate_subject",
    "recon.velocity.background": "fit_background",
    "recon.velocity.encoding": "REFERENCED",
    "recon.velocity.measure": "measure_velocity",
    "accel_study": """Cohort FlowJob Subject Workers acceleration_figure flow_agreement infer
        infer_file load_manifest load_model make_dataset measure_flow pair_flows run_flow run_sweep
        segment shipped_path simulate simulated_cohort sweep_scan trace_streamlines train
        vessel_mask write_report""",
    "accel_study.flow": "flow_agreement measure_flow pair_flows run_flow",
    "accel_study.segmentation": "centreline_dice cross_validate dice segment",
}


@pytest.fixture(scope="module")
def stored(shared_data):
    return shared_data / "release_1"


@pytest.fixture
def released_model(tmp_path):
    """Takes a model file out of the history."""

    def take(name):
        command = ["git", "show", f"{COMMIT}:models/{name}.safetensors"]
        shown = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True)
        if shown.returncode:
            pytest.skip("the history is absent")
        (path := tmp_path / f"{name}.safetensors").write_bytes(shown.stdout)
        return path

    return take


@pytest.mark.parametrize("module", NAMES)
def test_documented_names_import(module):
    for name in NAMES[module].split():
        assert pkgutil.resolve_name(f"{module}:{name}") is not None


@pytest.mark.parametrize("name", ["average.h5", "cine.h5", "three_point.h5"])
def test_results_open_whole(stored, name):
    result = recon.read_result(stored / name)
    with h5py.File(stored / name) as file:
        assert result.volumes.keys() == file.keys()
        for volume in file:
            assert np.array_equal(result.volumes[volume], file[volume])
        assert np.array_equal(result.geometry.affine, file.attrs["affine"])
        assert result.venc_cm_s == file.attrs["venc_cm_s"]
        described = {"affine", "format_version", "venc_cm_s", "voxel_size_mm"}
        for attribute in file.attrs.keys() - described:
            assert np.array_equal(result.attributes[attribute], file.attrs[attribute])


def test_the_manifest_its_scans_and_their_truth_open(stored):
    cohort = study.load_manifest(stored / "scans" / "data_manifest.yaml")
    assert [subject.split for subject in cohort.subjects] == ["train", "validation", "test"]
    scan, _ = cohort.subject("sim-3000").load()
    truth = read_truth(path := stored / "scans" / "sim-3000" / "truth.h5")
    with h5py.File(path) as file:
        assert np.array_equal(truth.velocity, file["velocity"])
        assert np.array_equal(truth.vessel_mask, file["vessel_mask"])
    assert truth.vessels
    assert scan.parameters.geometry.shape == truth.geometry.shape


def test_the_training_set_opens(stored):
    subjects = find_subjects(stored / "dataset")
    assert sorted(subject.name for subject in subjects) == ["sim-1000", "sim-2000", "sim-3000"]
    for example in (example for subject in subjects for example in subject.examples):
        assert example.read("image").shape == (6, *example.shape)
        assert example.read("velocity").any()


def test_a_released_model_gives_the_velocities_that_it_gave(stored, released_model):
    then = recon.read_result(stored / "three_point.h5")
    now = study.infer(then, study.load_model(released_model("default"), "cpu"))
    # Processors with bfloat16 and without differ by this much.
    assert np.sqrt(np.mean((now.velocity - then.velocity) ** 2)) < 2e-3 * then.venc_cm_s
    assert np.abs(then.velocity).max() > 0.1 * then.venc_cm_s


def test_the_released_segmentation_model_gives_the_mask_that_it_gave(stored, released_model):
    result = recon.read_result(stored / "average.h5")
    model = released_model("segmentation")
    mask = study.segment(result.angiogram[0], result.geometry, model=model)
    # The release's own count and centre. A voxel or two turn on the processor's rounding.
    assert mask.sum() == pytest.approx(129, abs=3)
    np.testing.assert_allclose(np.argwhere(mask).mean(axis=0), (8.49, 11.49, 13.74), atol=0.3)
    assert np.array_equal(study.segment_result(result, model), mask)
