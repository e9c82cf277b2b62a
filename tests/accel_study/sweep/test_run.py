import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recon
from accel_study import (
    cli,
    infer,
    load_manifest,
    load_model,
    run_sweep,
    shipped_path,
    sweep_scan,
    vessel_mask,
)
from accel_study.cohort.accelerations import parse_accelerations
from accel_study.sweep import probes, run
from recon.plumbing.code_version import source_files
from recon.plumbing.errors import InputError

SMALL = {"accels": "1,2.5", "fraction": 0.01}


@pytest.fixture
def sweep(manifest, tmp_path, monkeypatch):
    """Sweeps without drawing, and notes in `sweep.measured` each acceleration that it works on."""

    def sweep(**options):
        sweep.measured = []
        return run_sweep(manifest, tmp_path / "out", **SMALL | options)

    def measure(probe, trial, call=probes.Probe.__call__):
        sweep.measured.append(trial.run.accel)
        return call(probe, trial)

    monkeypatch.setattr(run, "write_results", lambda *results: None)
    monkeypatch.setattr(probes.Probe, "__call__", measure)
    return sweep


def test_metrics_are_those_of_a_plain_regression_from_one_read(manifest):
    scan, _ = load_manifest(manifest).subject("sim-1").load()
    reference, fast = (recon.reconstruct(scan, recon.Settings(accel=r)) for r in (1, 2.5))
    mask = vessel_mask(reference.angiogram[0], 0.01)
    reads = []
    counted = replace(scan, read=lambda e, coils: reads.append(e) or scan.read(e, coils))
    rows = sweep_scan(counted, **SMALL).set_index(["accel", "method", "component"])
    assert sorted(reads) == [0, 1, 2, 3]
    assert len(rows) == 2 * 2 * 3
    for method, result in {"4-point": fast, "3-point": infer(fast, load_model())}.items():
        x, y = reference.velocity[0, 1][mask] / 80, result.velocity[0, 1][mask] / 80
        line = stats.linregress(x, y)
        expected = line.slope, line.rvalue**2, np.sqrt(np.mean((x - y) ** 2))
        found = rows.loc[(2.5, method, "y"), ["slope", "r2", "rmse_venc"]]
        assert list(found) == pytest.approx(expected, rel=1e-4)


def test_another_method_is_compared_beside_gridding_against_the_same_reference(sweep):
    gridding = sweep().metrics
    both = sweep(settings=recon.Settings(method="sense", iterations=2), overwrite=True).metrics
    assert sweep.measured == [1, 2.5] * 2
    same, sense = (rows.reset_index(drop=True) for _, rows in both.groupby("reconstruction"))
    pd.testing.assert_frame_equal(same, gridding)
    assert (sense["rmse_venc"] != gridding["rmse_venc"]).all()


def test_a_rerun_measures_only_what_is_new(sweep, manifest):
    first = sweep().metrics
    pd.testing.assert_frame_equal(sweep().metrics, first)
    assert sweep.measured == []
    with pytest.raises(InputError, match="--overwrite"):
        sweep(accels="1,2.5,4")
    sweep(accels="1,2.5,4", overwrite=True)
    assert sweep.measured == [4] * 4  # two subjects, by the default model and by four-point
    manifest.write_text(manifest.read_text().replace("1-2", "1-3"))
    assert sweep(accels="1,2.5,4").outcome.computed == ("sim-3",)


def test_nothing_stale_is_reused(sweep, manifest):
    manifest.write_text(manifest.read_text().replace("1-2", "1"))
    retrained = replace(load_model(), identity="other weights")
    changes = [{}, {"fraction": 0.02}, {"settings": recon.Settings(seed=1)}, {"model": retrained}]
    for change in changes:
        assert sweep(accels=[2], overwrite=True, **change).outcome.reused == ()


def test_the_key_covers_all_the_code_that_a_measurement_runs(manifest):
    scan, _ = load_manifest(manifest).subject("sim-1").load()
    design, ran = run.SweepDesign.of("default", [2], 0.01, None), set()
    wanted = design.probes()
    sys.setprofile(lambda frame, *_: ran.add(frame.f_code.co_filename))
    try:
        list(probes.take_probes(scan, wanted, design.methods, 0.01))
    finally:
        sys.setprofile(None)
    root = Path(cli.__file__).parents[1]
    packages = tuple(str(root / name) for name in ("recon", "accel_study"))
    ours = {Path(name) for name in ran if name.startswith(packages)}
    modules = frozenset({probes.__name__, design.probes()[0].measure.__module__})
    assert len(ours) > 30
    assert ours <= source_files(modules)


def test_a_model_is_not_tested_on_what_it_learnt_from(sweep, tmp_path):
    (folder := tmp_path / "model").mkdir()
    shutil.copy(shipped_path("models/default.safetensors"), folder / "model.safetensors")
    (folder / "split.json").write_text(json.dumps({"train": ["sim-2"], "validation": []}))
    for model in (folder, folder / "model.safetensors"):
        with pytest.raises(InputError, match="learnt from sim-2"):
            sweep(model=model)


def test_the_command_finishes_the_good_subjects_and_exits_with_one(
    manifest, tmp_path, monkeypatch, capsys
):
    manifest.write_text(manifest.read_text() + "- {name: lost, file: Jane_Doe.h5, split: test}\n")
    monkeypatch.chdir(tmp_path)
    command = "accel-study sweep --manifest cohort.yaml --accel 1,3 --fraction 0.01"
    monkeypatch.setattr(sys, "argv", command.split())
    with pytest.raises(SystemExit, match="1"):
        cli.main()
    assert "Jane_Doe.h5: no such file" in capsys.readouterr().err
    metrics = pd.read_csv("sweep/metrics.csv")
    assert set(metrics["subject"]) == {"sim-1", "sim-2"}
    exact = metrics.query("accel == 1 and method == '4-point'")
    assert exact[["slope", "r2", "rmse_venc"]].to_numpy().tolist() == [[1, 1, 0]] * 6
    assert Path("sweep/figure5.pdf").read_bytes().startswith(b"%PDF")
    written = b"".join(path.read_bytes() for path in Path("sweep").rglob("*.*") if path.is_file())
    assert b"Jane" not in written
    assert b"cohort.yaml" not in written


def test_accelerations_are_read_as_typed_or_refused():
    assert parse_accelerations("4, 1.0,2.5x 4×") == (1, 2.5, 4)
    for text in ("0.5", "nan", "", "1;2"):
        with pytest.raises(InputError, match="accel"):
            parse_accelerations(text)
