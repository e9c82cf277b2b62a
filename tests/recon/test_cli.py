import subprocess
import sys

import h5py
import numpy as np
import pytest

from recon import cli, read_result
from recon.formats import write_uw
from recon.simulation import Protocol, simulate_subject


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that holds `raw.h5`; gives the exit status and the messages."""
    monkeypatch.chdir(tmp_path)
    protocol = Protocol(matrix=20, voxel_size_mm=2, coils=2, spokes=100)
    write_uw(tmp_path / "raw.h5", simulate_subject(0, protocol).scan)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["recon-radial", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        captured = capsys.readouterr()
        return stop.value.code, captured.out + captured.err

    return run


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_without_a_scan_it_simulates_one_and_says_so(run, tmp_path):
    status, text = run("--accel 4 --matrix 32")
    assert status == 0
    assert "simulated" in text
    assert (tmp_path / "simulated_r4.png").read_bytes().startswith(b"\x89PNG")
    with h5py.File(tmp_path / "simulated_r4.h5") as file:
        assert {name: (data.shape, data.dtype) for name, data in file.items()} == {
            "velocity": ((1, 3, 32, 32, 32), np.float32),
            "magnitude": ((1, 32, 32, 32), np.float32),
            "angiogram": ((1, 32, 32, 32), np.float32),
            "three_point_input": ((1, 3, 32, 32, 32), np.complex64),
        }
        assert (file.attrs["format_version"], file.attrs["accel"]) == (2, 4)
        assert {"venc_cm_s", "voxel_size_mm", "affine", "seed", "source"} <= set(file.attrs)


def test_flags_beat_the_sidecar_and_exports_appear(run, tmp_path):
    assert run("raw.h5 -o out/a.h5 --venc 160 --export nifti,qvt")[0] == 0
    assert read_result("out/a.h5").venc_cm_s == 160
    assert any((tmp_path / "out").glob("*.nii*"))
    assert "a_velocity.nii.gz" in run("raw.h5 -o out/a.h5 --overwrite")[1].split("earlier run")[1]
    assert "venc_cm_s" in run("raw.h5 --info")[1]


def test_only_a_different_result_needs_overwrite(run):
    assert run("raw.h5 -o a.h5")[0] == run("raw.h5 -o a.h5")[0] == 0
    for change in ("--accel 2", "--venc 100"):
        status, text = run(f"raw.h5 -o a.h5 {change}")
        assert status == 1
        assert "--overwrite" in text
    assert read_result("a.h5").attributes["accel"] == 1
    assert run("raw.h5 -o a.h5 --accel 2 --overwrite")[0] == 0
    assert read_result("a.h5").attributes["accel"] == 2


def test_a_networks_output_is_a_different_result(run):
    assert run("raw.h5 -o a.h5")[0] == 0
    with h5py.File("a.h5", "r+") as file:
        file.attrs["model_name"] = "default"
    assert "--overwrite" in run("raw.h5 -o a.h5")[1]


def truncate(folder):
    (folder / "raw.h5").write_bytes((folder / "raw.h5").read_bytes()[:100_000])


def drop_a_coil(folder):
    with h5py.File(folder / "raw.h5", "r+") as file:
        del file["Kdata/KData_E2_C1"]


def put_a_nan(folder):
    with h5py.File(folder / "raw.h5", "r+") as file:
        samples = file["Kdata/KData_E0_C1"][()]
        samples.view(np.float32).flat[7] = np.nan
        file["Kdata/KData_E0_C1"][...] = samples


@pytest.mark.parametrize(
    ("damage", "line", "words"),
    [
        (truncate, "raw.h5", ["raw.h5", "truncated"]),
        (drop_a_coil, "raw.h5", ["raw.h5", "KData_E2_C1"]),
        (put_a_nan, "raw.h5", ["raw.h5", "NaN"]),
        (lambda folder: (folder / "raw.yaml").unlink(), "raw.h5", ["raw.h5", "venc"]),
        (lambda folder: (folder / "a.png").write_text("mine"), "raw.h5 -o a.h5", ["a.png"]),
        (None, "raw.h5 --accel 0.5", ["accel", "at least 1"]),
        (None, "raw.h5 --accel nan", ["accel"]),
        (None, "raw.h5 --accel 1000", ["raw.h5", "accel"]),
        (None, "raw.h5 --method llr", ["frames"]),
        (None, "raw.h5 --frames 100", ["raw.h5", "frames"]),
        (None, "raw.h5 --export dicom", ["dicom"]),
        (None, "raw.h5 -o raw.h5 --overwrite", ["raw.h5", "input"]),
        (None, "raw.h5 -o raw.yaml --overwrite", ["raw.yaml"]),
        (None, "raw.h5 -o raw.yaml/a.h5", ["a.h5", "cannot be written"]),
        (None, "absent.h5", ["absent.h5"]),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, tmp_path, damage, line, words):
    if damage:
        damage(tmp_path)
    before = files(tmp_path)
    status, text = run(line)
    assert status == 1
    assert text.count("\n") == 1
    assert all(word in text for word in words), text
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("recon.cli, accel_study.cli", {"numpy", "numba", "torch"}),
        ("recon.pipeline, recon.simulation.subject", {"torch", "accel_study", "sigpy"}),
        ("recon.quality.preview, recon.formats.exports.kinds", {"matplotlib", "nibabel"}),
    ],
)
def test_heavy_imports_stay_out(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    assert not unwanted & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
