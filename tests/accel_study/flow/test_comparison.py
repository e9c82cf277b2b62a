"""Two fields or two masks on the same planes, and streamlines."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from accel_study.flow import flow_agreement, measure_flow, pair_flows, trace_streamlines
from recon import InputError
from recon.simulation import Protocol, simulate_truth
from tests.accel_study.flow.tubes import Tube, helix, scan


def test_a_slower_field_gives_its_factor_as_the_slope(fork):
    _, result, mask = fork
    flow = measure_flow(result, mask)
    slower = measure_flow(replace(result, velocity=0.9 * result.velocity), mask, tree=flow.tree)
    table = flow_agreement(pair_flows(flow, slower))
    assert table["group"].tolist() == ["all"] * 3
    assert table["slope"].to_numpy() == approx(0.9, abs=1e-4)
    assert (table["bias"] < 0).all()


def test_a_field_that_runs_the_other_way_is_negative_on_the_same_planes(fork):
    _, result, mask = fork
    flow = measure_flow(result, mask)
    other = measure_flow(replace(result, velocity=-result.velocity), mask, tree=flow.tree)
    assert other.planes["flow_ml_s"].to_numpy() == approx(-flow.planes["flow_ml_s"], rel=0.01)


def test_one_mask_gives_one_area_however_noisy_the_field(fork):
    tubes, result, mask = fork
    flow = measure_flow(result, mask)
    noisy = measure_flow(scan(tubes, result.geometry, noise_cm_s=10)[0], mask, tree=flow.tree)
    assert noisy.branches["area_mm2"].to_numpy() == approx(flow.branches["area_mm2"])


def test_a_vessel_that_the_second_mask_misses_has_no_flow(fork):
    tubes, result, mask = fork
    flow = measure_flow(result, mask, {"kept": 2, "missed": 3})
    other = measure_flow(result, scan(tubes[:2], result.geometry)[1], tree=flow.tree)
    pairs = pair_flows(flow, other).query("measure == 'net_flow_ml_s'")
    assert pairs["vessel"].tolist() == ["kept", "missed"]
    assert pairs["estimate"].tolist() == approx([tubes[1].flow_ml_s, 0], rel=0.02)
    assert not other.branches.drop(columns="pulsatility_change_per_cm").isna().any(axis=None)


def test_flows_on_different_planes_are_not_paired(fork):
    tubes, result, mask = fork
    with pytest.raises(InputError, match="different planes"):
        pair_flows(measure_flow(result, mask), measure_flow(*scan(tubes[:1])))


def test_a_simulated_subjects_vessels_are_found_grouped_and_measured():
    truth = simulate_truth(2000, Protocol())
    ones = np.ones((1, *truth.geometry.shape), np.float32)
    result = replace(
        scan([])[0], geometry=truth.geometry, magnitude=ones, velocity=truth.velocity[None]
    )
    flow = measure_flow(result, truth.vessel_mask, {v.name: v.centreline_mm for v in truth.vessels})
    again = measure_flow(result, truth.vessel_mask, tree=flow.tree).planes["flow_ml_s"]
    assert again.to_numpy() == approx(flow.planes["flow_ml_s"].to_numpy(), rel=1e-3, abs=1e-4)
    measured = flow.branches.set_index("vessel")["net_flow_ml_s"]
    for vessel in truth.vessels:
        assert measured[vessel.name] == approx(vessel.flow_ml_s, rel=0.03)
    pairs = pair_flows(flow, flow)
    pairs = pairs[pairs["vessel"].isin([vessel.name for vessel in truth.vessels])]
    table = flow_agreement(pairs).query("measure == 'net_flow_ml_s'")
    counts = dict(zip(table["group"], table["n"], strict=True))
    assert counts == {"all": 13, "large arteries": 3, "small arteries": 6, "sinuses": 4}


def test_streamlines_in_a_bend_are_circles_that_run_with_the_flow():
    lines = trace_streamlines(measure_flow(*scan([Tube(helix(10), 3)])), count=50)
    assert len(lines) == 50
    for x, y, z, speed in (line[3:-3].T for line in lines):
        assert np.ptp(np.hypot(x, y)) < 0.3
        assert (np.diff(np.unwrap(np.arctan2(y, x))) > 0).all()
        expected = 50 * (1 - ((np.hypot(x, y) - 10) ** 2 + z**2) / 9)
        assert np.median(speed - expected) == approx(0, abs=4)


def test_a_branch_that_one_flow_rejects_shifts_no_other_pair(fork):
    _, result, mask = fork
    whole = measure_flow(result, mask)
    first = whole.planes.query("branch == 1")[["x_mm", "y_mm", "z_mm"]].to_numpy()
    fewer = measure_flow(result, mask, tree=whole.tree, rejected_mm=first)
    for pairs in (pair_flows(whole, fewer), pair_flows(fewer, whole)):
        assert set(pairs["branch"]) == {2, 3}
        assert pairs["estimate"].tolist() == approx(pairs["reference"].tolist())
