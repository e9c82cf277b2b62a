"""`accel-study flow --manifest`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx
from scipy import stats
from typer.testing import CliRunner

from accel_study import Subject, Workers, measure_cohort
from accel_study.cli import app
from accel_study.flow import measure_flow, scan_summary
from accel_study.statistics import compare_groups
from accel_study.workflows.flow_tables import WATCHED, cohort_table
from recon import InputError
from recon.formats.nifti import write_nifti
from recon.formats.result_file import write_result
from tests.accel_study.flow.tubes import Tube, grid, scan, through

pytestmark = pytest.mark.usefixtures("no_pictures")

PLACES = {
    "LICA": (-9, -5, 0),
    "RICA": (0, -5, 0),
    "BA": (9, -5, 0),
    "LTS": (-5, 6, 0),
    "RTS": (5, 6, 0),
}
TUBES = [
    Tube(through((0, 0, 1), place), 2.2, 60 - 8 * n) for n, place in enumerate(PLACES.values())
]
SCALES = {"001": 1.0, "NA": 1.1, "c": 0.9, "d": 0.6, "e": 0.7, "f": 0.5}


@pytest.fixture(scope="module")
def head():
    return scan(TUBES, grid(26), pulse=(1.3, 0.7))


@pytest.fixture
def subjects(head, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result, mask = head
    write_nifti("mask.nii", mask, result.geometry)
    entries, vessels = [], {name: list(place) for name, place in PLACES.items()}
    for index, (name, scale) in enumerate(SCALES.items()):
        made = {"quality_snr": 8.0 if name == "e" else 30.0 + index, "source": name}
        write_result(
            f"{name}.h5", replace(result, velocity=scale * result.velocity, attributes=made)
        )
        group = "<b>young" if index < 3 else "old"
        entry = {"name": name, "file": f"{name}.h5", "split": "test", "group": group}
        entries.append(entry | {"mask": "mask.nii", "vessels": dict(vessels)})
    return entries


def manifest(subjects):
    Path("study.yaml").write_text(yaml.safe_dump({"version": 1, "subjects": subjects}))
    return "study.yaml"


def test_a_cohort_gives_one_table_with_totals_flags_and_groups(subjects):
    del subjects[2]["vessels"]["BA"]
    CliRunner().invoke(app, ["flow", "--manifest", manifest(subjects)], catch_exceptions=False)
    table = pd.read_csv("study_flow/cohort.csv", keep_default_na=False, na_values="")
    assert table["subject"].tolist() == list(SCALES)
    scales, flows = np.array(list(SCALES.values())), [tube.flow_ml_s for tube in TUBES]
    inflow = np.where(table["subject"] == "c", np.nan, scales * sum(flows[:3]))
    assert table["total_cerebral_flow_ml_s"].to_numpy() == approx(inflow, rel=0.03, nan_ok=True)
    assert table["venous_outflow_ml_s"].to_numpy() == approx(scales * sum(flows[3:]), rel=0.03)
    assert table["RICA_net_flow_ml_s"].to_numpy() == approx(scales * flows[1], rel=0.03)
    assert table["LTS_pulsatility_index"].to_numpy() == approx(0.6, rel=0.01)
    flags = table.set_index("subject")["flags"]
    assert flags.dropna().index.tolist() == ["c", "e"]
    assert "BA not named" in flags["c"] and "snr is 8" in flags["e"]
    assert len(pd.read_csv("study_flow/vessels.csv")) == 29

    row = pd.read_csv("study_flow/groups.csv").set_index("measure").loc["venous_outflow_ml_s"]
    assert row["p_value"] == approx(stats.ttest_ind(scales[:3], scales[3:]).pvalue, rel=1e-3)
    index = Path("study_flow/index.html").read_text()
    assert "&lt;b&gt;young" in index and 'href="scans/001/flow.html"' in index
    assert Path("study_flow/scans/001/flow.html").is_file()


def test_a_rerun_does_only_what_failed_changed_or_was_edited(subjects):
    subjects = subjects[:4]
    Path("d.h5").rename("late.h5")
    assert list(measure_cohort(manifest(subjects)).outcome.failed) == ["d"]
    Path("late.h5").rename("d.h5")
    Path("edits").mkdir()
    Path("edits/NA_edits.yaml").write_text("names: {LTS: null, graft: [-5, 6, 0]}")
    subjects[0]["group"], subjects[2]["vessels"] = "other", {"lica": 1}
    done = measure_cohort(manifest(subjects), edits="edits")
    assert (done.outcome.reused, done.outcome.computed) == (("001",), ("NA", "c", "d"))
    assert done.table["group"][0] == "other"
    assert done.table["LICA_net_flow_ml_s"].notna().all()
    assert done.table["graft_net_flow_ml_s"][1] == approx(1.1 * TUBES[3].flow_ml_s, rel=0.03)
    Path("edits/NA_edits (1).yaml").touch()
    with pytest.raises(InputError, match=r"\(1\).yaml: belongs to no subject"):
        measure_cohort("study.yaml", edits="edits")


def test_workers_measure_and_an_edited_automatic_mask_is_kept(subjects, head):
    entry = {key: subjects[0][key] for key in ("name", "file", "split")}
    done = measure_cohort(manifest([entry]), model="threshold", workers=Workers(processes=1))
    assert done.vessels.empty and done.groups.empty
    branches = pd.read_csv("cohort_flow/scans/001/branches.csv")["net_flow_ml_s"]
    assert sorted(branches) == approx(sorted(tube.flow_ml_s for tube in TUBES), rel=0.03)
    write_nifti("cohort_flow/scans/001/automatic_mask.nii.gz", ~head[1], head[0].geometry)
    with pytest.raises(InputError, match="every subject failed"):
        measure_cohort(manifest([entry | {"vessels": {"BA": 1}}]), model="threshold")


def test_a_basilar_that_is_one_branch_with_a_vertebral_does_not_lower_the_total(head):
    names = {**PLACES, "LVA": PLACES["BA"], "RVA": PLACES["LTS"], "LTS": None}
    row = scan_summary(measure_flow(*head, names))
    assert row["total_cerebral_flow_ml_s"] == approx(sum(t.flow_ml_s for t in TUBES[:4]), rel=0.03)
    assert "BA shares its branch" in row["flags"]


def test_one_bad_scan_among_140_is_the_only_one_flagged():
    rng, names = np.random.default_rng(0), [Subject(f"s{n}", n).name for n in range(140)]
    scans = pd.DataFrame({"subject": names, "group": "", "flags": "", "venous_outflow_from": ""})
    for figure in WATCHED:
        scans[figure] = rng.lognormal(1, 0.25, 140)
    scans.loc[77, "quality_snr"] /= 5
    table = cohort_table(
        scans, pd.DataFrame({"subject": names, "vessel": "BA", "net_flow_ml_s": 2})
    )
    assert table.query("flags != ''")["subject"].tolist() == ["s77"]


@pytest.mark.parametrize("is_paired", [False, True])
def test_groups_are_compared_as_scipy_does(is_paired):
    rng = np.random.default_rng(1)
    a, b = rng.normal(10, 1, (2, 9)), rng.normal(11, 3, (2, 9))
    people = [*range(9), *(range(9) if is_paired else range(9, 18))]
    table = pd.DataFrame({"group": np.repeat(["a", "b"], 9), "person": people})
    table[["x", "y"]] = np.hstack([a, b]).T
    found = compare_groups(pd.concat([table, table[:3]]), ["x", "y"])  # repeats add no people
    test = stats.ttest_rel(b, a, 1) if is_paired else stats.ttest_ind(b, a, axis=1, equal_var=False)
    assert found["p_value"].to_numpy() == approx(test.pvalue)
    assert found["difference_low"].to_numpy() == approx(test.confidence_interval().low)
    least, most = sorted(test.pvalue)
    assert sorted(found["p_holm"]) == approx([min(2 * least, 1), min(max(2 * least, most), 1)])
