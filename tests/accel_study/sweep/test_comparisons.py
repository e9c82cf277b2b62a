"""Several models, methods and seeds, and the references that judge them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recon
from accel_study import (
    Cohort,
    Network,
    Subject,
    acceleration_figure,
    load_model,
    run_sweep,
    shipped_path,
    simulate,
    sweep_scan,
)
from accel_study.cohort.accelerations import parse_seeds
from accel_study.statistics import interval_table
from accel_study.sweep import run
from accel_study.sweep.model_ref import shipped_cohort
from accel_study.sweep.trial import held_out
from recon.plumbing.errors import InputError
from recon.sampling.subsample import subsample
from recon.simulation import Protocol, simulate_subject

TINY = Protocol(matrix=24, voxel_size_mm=2, coils=2, spokes=400)


class Counted(recon.Method):
    name = "mine"

    def __init__(self):
        self.runs = []

    def images(self, imaging, selections):
        self.runs.append((imaging.settings.accel, imaging.settings.seed))
        return imaging.grid(selections)


def halve(result):
    return result.velocity[()] / 2


HALF = Network("half", halve, version="1", encodes=4)


@pytest.fixture(autouse=True)
def unsaved(monkeypatch):
    monkeypatch.setattr(run, "write_results", lambda *results: None)


def test_own_methods_and_networks_get_curves_and_nothing_is_reconstructed_twice(tmp_path):
    method, cohort = Counted(), Cohort([Subject("a", 1, protocol=TINY)])
    options = {"model": ["default", HALF], "methods": [method], "accels": "1,3", "fraction": 0.01}
    metrics = run_sweep(cohort, tmp_path, seeds="0,1", **options).metrics
    assert method.runs == [(1, 0), (3, 0), (3, 1)]
    assert len(metrics) == 2 * 3 * 2 * 2 * 3  # methods, velocities, seeds, R, components
    rows = metrics.set_index(["reconstruction", "model", "accel", "seed"]).sort_index()
    pd.testing.assert_frame_equal(rows.loc["mine"], rows.loc["gridding"])
    assert rows.loc[("mine", "", 3), "rmse_venc"].nunique() == 6
    halved = rows.loc[("mine", "half", 1)]
    np.testing.assert_allclose(halved[["slope", "residual_venc"]], [[0.5, 0]] * 6, atol=1e-6)
    assert (halved["rmse_venc"] > 0.01).all()
    names = [text.get_text() for text in acceleration_figure(metrics).legends[0].get_texts()]
    assert len(set(names)) == 6
    assert {"3-point, default, mine", "4-point, half, gridding"} < set(names)
    run_sweep(cohort, tmp_path, seeds="0,1,2", overwrite=True, **options)
    assert method.runs[3:] == [(3, 2)]


def test_the_first_spokes_are_another_curve():
    scan, options = simulate_subject(1, TINY).scan, {"model": HALF, "accels": [2], "fraction": 0.01}
    first = recon.Settings(subsampling="first")
    both = pd.concat([sweep_scan(scan, **options), sweep_scan(scan, settings=first, **options)])
    assert both["rmse_venc"].nunique() == 12
    assert len(acceleration_figure(both).legends[0].get_texts()) == 4
    with pytest.raises(InputError, match="one seed"):
        sweep_scan(scan, settings=first, seeds="0,1")


@pytest.mark.parametrize("subsampling", ["random", "first"])
def test_the_independent_reference_shares_no_spoke(subsampling):
    scan = simulate_subject(1, replace(TINY, spokes=401)).scan
    settings = recon.Settings(seed=5, subsampling=subsampling)
    for accel in (2, 2.01, 7):
        tested = subsample(scan, replace(settings, accel=accel))
        for half, part in zip(held_out(scan, settings).spokes, tested.spokes, strict=True):
            assert len(half.used) == 201
            assert not set(half.used) & set(part.used)


def test_a_gated_sweep_has_a_pulse_and_both_fair_judges_prefer_llr(tmp_path):
    cohort = Cohort([Subject("a", 1, protocol=Protocol(32, 1.5, coils=2, spokes=1200))])
    options = {"model": HALF, "methods": "llr", "accels": "1,2", "fraction": 0.01, "flows": True}
    gated = recon.Settings(frames=5)
    done = run_sweep(cohort, tmp_path, settings=gated, reference="independent", **options)
    assert set(done.summary["accel"]) == {2}
    for stem in ("metrics_truth", "metrics_independent"):
        plain = done.tables[stem].query("model == '' and accel == 2")
        errors = plain.groupby("reconstruction")["rmse_venc"].mean()
        assert errors["llr"] < errors["gridding"]
    assert set(done.tables["metrics_truth"]["samples"]) == set(done.metrics["samples"])
    pulse = done.tables["flows"].query("measure == 'pulsatility_index' and group != 'sinuses'")
    assert pulse["reference"].median() > 0.3
    assert "Pulsatility index" in done.advice


def test_frames_of_a_scan_saved_without_a_pulse_are_not_scored_against_one(tmp_path, capsys):
    simulate(Cohort([Subject("a", 1, protocol=TINY)]), tmp_path / "in").check()
    options = {"model": HALF, "accels": [1], "fraction": 0.01, "settings": recon.Settings(frames=3)}
    with pytest.raises(InputError, match="every test subject failed"):
        run_sweep(tmp_path / "in/data_manifest.yaml", tmp_path / "out", **options)
    assert "--pulsatile" in capsys.readouterr().err


def test_no_model_is_scored_on_its_own_subjects(tmp_path):
    shipped = load_model()
    tuned = replace(
        shipped, identity="new", recipe=shipped.recipe.model_copy(update={"start_from": "default"})
    )
    own = replace(HALF, learnt_from=["Renamed"])
    for model in ("default", "default-1x", shipped, tuned, own):
        with pytest.raises(InputError, match="learnt from"):
            run_sweep(Cohort([Subject("renamed", 1000)]), tmp_path, model=model)
    assert all(shipped_cohort(p).is_file() for p in shipped_path("models").glob("*.safetensors"))


def test_intervals_cover_the_luck_of_the_seeds():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 8, 1)) + rng.normal(size=(200, 1, 5))
    values += 0.3 * rng.normal(size=values.shape)
    study, subject, seed = np.indices(values.shape).reshape(3, -1)
    rows = pd.DataFrame({"study": study, "subject": subject, "seed": seed, "x": values.ravel()})

    def covered(rows):
        table = interval_table(rows, ["study"], ["x"])
        return ((table["x_low"] < 0) & (table["x_high"] > 0)).mean()

    assert 0.91 < covered(rows) < 0.99
    assert covered(rows.drop(columns="seed")) < 0.88


def test_seeds_are_read_as_typed_or_refused():
    assert parse_seeds(" 2, 0,1.0,2") == (0, 1, 2)
    for text in ("", "-1", "1.5", "0;1", "a"):
        with pytest.raises(InputError, match="seed"):
            parse_seeds(text)
