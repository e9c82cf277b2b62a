"""`accel-study flow` on files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from typer.testing import CliRunner
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from accel_study.cli import app
from recon import InputError
from recon.formats.nifti import write_nifti
from recon.formats.result_file import write_result
from tests.accel_study.flow.tubes import grid


@pytest.fixture(autouse=True)
def files(fork, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_result(Path("scan.h5"), fork[1])
    write_nifti("mask.nii.gz", fork[2], fork[1].geometry)


def flow(arguments):
    return CliRunner().invoke(app, ["flow", *arguments.split()], catch_exceptions=False)


def test_every_table_and_picture_is_written(fork):
    write_result(Path("slow.h5"), replace(fork[1], velocity=0.9 * fork[1].velocity))
    flow("scan.h5 --mask mask.nii.gz --heart-rate 120 --compare slow.h5")
    branches = pd.read_csv("scan_flow/branches.csv")
    expected = np.array([tube.flow_ml_s for tube in fork[0]])
    assert branches["net_flow_ml_s"].to_numpy() == approx(expected, rel=0.02)
    assert branches["net_flow_ml_per_beat"].to_numpy() == approx(expected / 2, rel=0.02)
    assert len(pd.read_csv("scan_flow/planes.csv")) == 2 * branches["planes"].sum()
    assert len(pd.read_csv("scan_flow/junctions.csv")) == 1
    assert pd.read_csv("scan_flow/agreement.csv")["slope"].to_numpy() == approx(0.9, abs=1e-3)
    pictures = {path.stem for path in Path("scan_flow").glob("*.png")}
    assert pictures == {"branches", "waveforms", "streamlines", "regression", "bland_altman"}
    reader = vtkXMLPolyDataReader(file_name="scan_flow/streamlines.vtp")
    reader.Update()
    assert reader.GetOutput().GetNumberOfLines() > 1000
    assert 45 < reader.GetOutput().GetPointData().GetArray("speed_cm_s").GetRange()[1] < 60


@pytest.mark.usefixtures("no_pictures")
def test_with_no_mask_it_segments_and_never_replaces_an_edited_mask(fork):
    flow("scan.h5 --model threshold --compare-mask mask.nii.gz -o out")
    pairs = pd.read_csv("out/pairs.csv").query("measure == 'net_flow_ml_s'")
    assert pairs["reference"].tolist() == approx([tube.flow_ml_s for tube in fork[0]], rel=0.02)
    assert pairs["estimate"].tolist() == approx(pairs["reference"].tolist(), rel=0.01)
    assert "Threshold" in json.loads(Path("out/run.json").read_text())["mask"]
    write_nifti("out/automatic_mask.nii.gz", ~fork[2], fork[1].geometry)
    with pytest.raises(InputError, match="holds a different result"):
        flow("scan.h5 --model threshold --compare-mask mask.nii.gz -o out")


@pytest.mark.usefixtures("no_pictures")
def test_names_and_the_mask_come_from_the_manifest_and_the_flags():
    Path("cohort.yaml").write_text(
        "version: 1\nsubjects:\n- {name: one, file: raw.h5, split: test, mask: mask.nii.gz,\n"
        "   vessels: {BA: 1, LPCA: [-6, 1, 11], lost: [15, 15, -15]}}\n"
    )
    done = flow("scan.h5 --manifest cohort.yaml --subject one --name RPCA=9,2,11")
    assert pd.read_csv("scan_flow/branches.csv")["vessel"].tolist() == ["BA", "LPCA", "RPCA"]
    assert "no branch lies at the point given for lost" in done.output


@pytest.mark.usefixtures("no_pictures")
def test_a_simulated_subject_is_reconstructed_and_named():
    Path("cohort.yaml").write_text(
        "version: 1\nsimulation: {matrix: 64, voxel_size_mm: 1.2, coils: 4, spokes: 2000}\n"
        "subjects: [{seed: 2000, split: test}]\n"
    )
    flow("--manifest cohort.yaml --subject sim-2000 --model threshold")
    branches = pd.read_csv("sim-2000_flow/branches.csv")
    assert {"LICA", "RICA", "SSS"} <= set(branches["vessel"])
    assert "pulsatility_index" not in branches


@pytest.mark.usefixtures("no_pictures")
def test_only_the_same_run_or_overwrite_replaces_a_folder():
    for _ in range(2):
        flow("scan.h5 --mask mask.nii.gz --compare scan.h5")
    with pytest.raises(InputError, match="holds other results"):
        flow("scan.h5 --mask mask.nii.gz --name BA=1")
    flow("scan.h5 --mask mask.nii.gz --name BA=1 --overwrite")
    assert not Path("scan_flow/agreement.csv").exists()


@pytest.mark.usefixtures("no_pictures")
def test_a_branch_number_keeps_its_vessel_when_the_mask_is_edited(fork):
    def named_flow(options):
        flow(f"scan.h5 --mask mask.nii.gz --overwrite {options}")
        return pd.read_csv("scan_flow/vessels.csv")["net_flow_ml_s"].item()

    left, right = (approx(tube.flow_ml_s, rel=0.03) for tube in fork[0][1:])
    flow("scan.h5 --mask mask.nii.gz")
    edited = fork[2].copy()
    edited[:13] = False  # the parent becomes the smallest branch, so the numbers move up
    write_nifti("mask.nii.gz", edited, fork[1].geometry)
    assert named_flow("--name mine=2") == left
    assert pd.read_csv("scan_flow/vessels.csv")["branch"].item() == 1
    assert named_flow("--name mine=2") == left
    saved = Path("scan_flow/applied_edits.yaml").read_bytes()
    assert named_flow("--edits scan_flow/applied_edits.yaml") == left
    assert Path("scan_flow/applied_edits.yaml").read_bytes() == saved
    assert named_flow("--name other=2") == right


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("scan: 0123abc", "was made on another scan"),
        ("format_version: 2", "format_version: is 2; upgrade"),
        ("name: {BA: [0, 0, -9]}", "did you mean names"),
        ("names: {BA: [0, 0]}", "names: BA"),
        ("rejected_planes: [[0, nan, 0]]", "finite number"),
    ],
)
def test_wrong_edits_are_refused(text, cause):
    Path("edits.yaml").write_text(text)
    with pytest.raises(InputError, match=f"^edits.yaml: .*{cause}"):
        flow("scan.h5 --mask mask.nii.gz --edits edits.yaml")
    assert not Path("scan_flow").exists()


def _noise(result):
    return np.random.default_rng(0).normal(0, 8, result.velocity.shape).astype(np.float32)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: {"velocity": 0 * r.velocity}, "no flow inside the mask"),
        (lambda r: {"velocity": _noise(r)}, "no flow inside the mask"),
        (lambda r: {"velocity": np.nan * r.velocity}, "NaN"),
        (lambda r: {"velocity": None}, "no velocities"),
        (lambda r: {"magnitude": 0 * r.magnitude}, "no signal"),
        (lambda r: {"attributes": {"fov_origin": "assumed"}}, "--fov"),
    ],
)
def test_a_scan_with_nothing_to_measure_is_refused(fork, change, cause):
    write_result(Path("scan.h5"), replace(fork[1], **change(fork[1])))
    with pytest.raises(InputError, match=f"^scan.h5: .*{cause}"):
        flow("scan.h5 --mask mask.nii.gz")
    assert not Path("scan_flow").exists()


def test_a_static_scan_with_no_mask_is_refused(fork):
    still = replace(fork[1], velocity=0 * fork[1].velocity, angiogram=0 * fork[1].angiogram)
    write_result(Path("scan.h5"), still)
    with pytest.raises(InputError, match="no flow to measure"):
        flow("scan.h5 --model threshold")


@pytest.mark.parametrize(
    ("change", "geometry", "cause"),
    [
        (np.zeros_like, grid(40), "mask.nii.gz: the mask is empty"),
        (np.ones_like, grid(40), "too many for vessels"),
        (lambda mask: mask & (np.arange(40) == 2)[:, None, None], grid(40), "no vessel|no flow"),
        (np.copy, grid(40, centre_mm=(50, 0, 0)), "mask.nii.gz: lies 100% outside"),
    ],
)
def test_an_unusable_mask_is_refused(fork, change, geometry, cause):
    write_nifti("mask.nii.gz", change(fork[2]), geometry)
    with pytest.raises(InputError, match=cause):
        flow("scan.h5 --mask mask.nii.gz")
    assert not Path("scan_flow").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--name BA", "NAME=BRANCH"),
        ("--name BA=1,2", "NAME=BRANCH"),
        ("--name BA=9", "no branch 9"),
        ("--heart-rate 0.9", "heart rate"),
        ("--compare absent.h5", "absent.h5: .*o such file"),
        ("--frames 20", "scan.h5: is reconstructed already"),
        ("--processes 2", "for a whole cohort"),
        ("-o scan.h5", "is a file"),
    ],
)
def test_a_wrong_option_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        flow(f"scan.h5 --mask mask.nii.gz {arguments}")
