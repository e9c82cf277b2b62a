import base64
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from accel_study import Cohort, Subject, shipped_path, write_report
from accel_study.figures import files
from accel_study.flow import measure_flow
from accel_study.report.page import readable
from accel_study.report.velocity_sections import median_angle_deg
from recon import Settings, reconstruct
from recon.formats import write_uw
from recon.simulation import Protocol, simulate_subject

PROTOCOL = Protocol(matrix=40, voxel_size_mm=1.2, coils=2, spokes=700)
OPTIONS = {"accels": [3], "fraction": 0.005}


def touch_figure(figure, stem):
    for kind in (".png", ".pdf"):
        stem.with_suffix(kind).touch()


def save_thumbnail(figure, stem):
    """Draws the figure, at a fraction of the cost of laying it out for print."""
    touch_figure(figure, stem)
    figure.set_layout_engine("none")
    figure.savefig(stem.with_suffix(".png"), dpi=20)


def as_trained(folder, test=()):
    folder.mkdir(parents=True)
    shutil.copy(shipped_path("models/default.safetensors"), folder / "model.safetensors")
    (folder / "split.json").write_text(json.dumps({"train": [], "validation": [], "test": test}))
    return folder


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A report on one test subject, one that only a fold tests, and one that fails."""
    root = tmp_path_factory.mktemp("report")
    as_trained(root / "variants/weight-velocity")
    as_trained(root / "variants/folds/fold-2", test=["b"])
    subjects = [Subject("a", 1, protocol=PROTOCOL), Subject("b", 2, "train", protocol=PROTOCOL)]
    cohort = Cohort([*subjects, Subject("lost", root / "absent.h5")])
    model = as_trained(root / "=<script>")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "save_figure", save_thumbnail)
        outcome = write_report(
            cohort, root / "out", model=model, models=root / "variants", **OPTIONS
        )
    assert (outcome.computed, list(outcome.failed)) == (("a", "b"), ["lost"])
    return root / "out"


def test_the_page_embeds_every_figure_and_links_only_to_files_beside_it(report):
    page = (report / "report.html").read_text(encoding="utf-8")
    embedded = {base64.b64decode(png) for png in re.findall(r'src="data:.*?,(.*?)"', page)}
    assert embedded == {path.read_bytes() for path in report.glob("*.png")}
    assert page.count("src=") == len(embedded)
    linked = set(re.findall(r'href="([^#].*?)"', page))
    assert linked == {
        path.name for kind in ("png", "pdf", "csv") for path in report.glob(f"*.{kind}")
    }
    expected = {f"figure{n}.pdf" for n in (1, 2, 3, 4, 5, "S2", "S3", "S4", "S5")}
    expected |= {f"table{n}.csv" for n in (1, "S1", "S2", "S3", "S4")}
    expected |= {"dice.csv", "overlays.png", "bland_altman.png", "icc.csv", "angular_error.csv"}
    assert expected <= linked


def test_the_page_says_what_is_simulated_published_missing_and_failed(report):
    page = (report / "report.html").read_text(encoding="utf-8")
    assert "no evidence about patients" in page
    assert re.search(r"Published: patient data.*?0\.970, 0\.970, 0\.966", page, re.DOTALL)
    assert "--set loss_weight=magnitude -o variants/weight-magnitude" in page
    assert "--fold 1 " in page
    assert "--fold 2 " not in page
    assert "loss_weight=velocity" not in page
    assert "left out:</b> lost" in page
    assert "<script>" not in page
    assert str(report.parent) not in page


def test_the_tables_agree_with_each_other(report):
    metrics = pd.read_csv(report / "metrics.csv").query("method == '3-point'")
    table1 = pd.read_csv(report / "table1.csv").set_index(["model", "component"])
    assert list(table1.loc["'=<script>", "slope"]) == list(metrics.query("accel == 1")["slope"])
    assert list(table1.loc["velocity weight", "slope"]) == list(
        metrics.query("accel == 1")["slope"]
    )
    assert not set(pd.read_csv(report / "tableS1.csv")["slope"]) & set(table1["slope"])
    equal = pd.read_csv(report / "equal_time.csv").query("against == 'reference'").iloc[-1]
    assert (equal.scan_time, equal.accel_3_point, equal.accel_4_point) == (0.25, 3, 4)
    at_three = metrics.query("accel == 3")["rmse_venc"].mean()
    assert equal.rmse_3_point_venc == pytest.approx(at_three, rel=1e-4)
    flows = pd.read_csv(report / "flows.csv").query("accel == 1 and method == '4-point'")
    np.testing.assert_allclose(flows["estimate"], flows["reference"], rtol=1e-3)


def test_flows_are_those_that_the_flow_command_measures(report):
    simulated = simulate_subject(1, PROTOCOL)
    names = {vessel.name: vessel.centreline_mm for vessel in simulated.truth.vessels}
    branches = measure_flow(
        reconstruct(simulated.scan), simulated.truth.vessel_mask, names
    ).branches
    expected = branches.query("vessel != ''").set_index("vessel")["net_flow_ml_s"].to_dict()
    flows = pd.read_csv(report / "mask_flows.csv").query("measure == 'net_flow_ml_s'")
    assert len(expected) > 5
    assert flows.set_index("vessel")["reference"].to_dict() == pytest.approx(expected, rel=1e-4)


def test_a_scan_without_truth_or_mask_gets_the_parts_that_it_can(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "save_figure", touch_figure)
    write_uw(tmp_path / "own.h5", simulate_subject(1, PROTOCOL).scan)

    def make(vessels):
        cohort = Cohort([Subject("own", tmp_path / "own.h5", vessels=vessels)])
        write_report(cohort, tmp_path / "out", accels=[1], fraction=0.005).check()
        return set(pd.read_csv(tmp_path / "out/flows.csv")["vessel"])

    assert make({"mine": 1}) > {"mine"}  # the others are named automatically
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "No test subject has a known mask" in page
    assert "none has a truth" in page
    assert "test subjects are simulated" not in page
    assert make({"yours": 2}) & {"mine", "yours"} == {"yours"}


def test_several_models_methods_and_seeds_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "save_figure", touch_figure)
    cohort = Cohort([Subject("a", 1, protocol=Protocol(32, 1.5, coils=2, spokes=500))])
    lists = {"model": "default,default-1x", "methods": "sense", "seeds": "0,1"}
    options = {"settings": Settings(iterations=2), "reference": "independent", **OPTIONS}
    write_report(cohort, tmp_path, **lists, **options).check()
    table = pd.read_csv(tmp_path / "tableS3.csv").query("against == 'independent'")
    assert len(table) == table["rmse_venc"].nunique() == 2 * 3
    assert (table["rmse_venc_low"] < table["rmse_venc"]).all()
    protocol = pd.read_csv(tmp_path / "protocol.csv")
    assert len(protocol.query("vessels == 'all' and measure == 'net_flow_ml_s'")) == 2 * 3


def test_angles_are_those_of_known_vectors():
    reference = np.array([[1, 0, 0], [0, 2, 0], [0, 0, 1], [0, 0, 0]], float).T
    estimate = np.array([[3, 3, 0], [0, 1, 0], [0, 0, -1], [1, 0, 0]], float).T
    assert median_angle_deg(reference, estimate) == pytest.approx(45)
    assert median_angle_deg(reference, 0 * estimate) == 90


def test_intervals_stand_behind_their_values():
    frame = pd.DataFrame({"accel": 2.5, "slope": [1.0, -0.5], "slope_low": [0.9, np.nan]})
    shown = readable(frame.assign(slope_high=[1.1, np.nan]))
    assert shown.to_dict("list") == {"R": ["2.5×"] * 2, "Slope": ["1.000 [0.900, 1.100]", "−0.500"]}
