"""The shipped models on raw scans of closed-form flows, and on protocols that once misled them."""

from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import recon
from accel_study import infer, load_model
from accel_study.cli import app
from accel_study.flow import measure_flow
from accel_study.segmentation import dice, segment_result
from recon import InputError
from recon.quality.table import quality_flags
from recon.simulation import Protocol, simulate_subject
from recon.velocity.encoding import BALANCED, REFERENCED
from tests.accel_study.three_point.phantoms import VENC, scanned, straight_tube

SIDE = 32
COMPENSATED = REFERENCED - REFERENCED[0]


@pytest.fixture(scope="module")
def four_point():
    return load_model("four-point", "cpu")


def tube_result(direction=(1, 2, 0), peak=0.7, radius=3.5, **scan):
    velocity, blood = straight_tube(direction, radius, peak, SIDE)
    return recon.reconstruct(scanned(velocity, blood, **scan)), velocity, blood > 0.5


def flow_ratio(result, velocity):
    """Of the flow along a straight tube to its true value, with no help from a mask."""
    middle = (slice(None), *[slice(6, -6)] * 3)
    along = velocity.sum(axis=(1, 2, 3))
    return (
        along
        @ result.velocity[0][middle].sum(axis=(1, 2, 3))
        / (along @ velocity[middle].sum(axis=(1, 2, 3)))
    )


def rmse(result, velocity, lumen):
    return np.sqrt(np.mean((result.velocity[0] - velocity)[:, lumen] ** 2)) / VENC


CASES = {
    "along (1, 1, 1)": {"direction": (1, 1, 1)},
    "wide, along (1, 1, 1)": {"direction": (1, 1, 1), "radius": 7},
    "7° off it": {"direction": (1, 1, 1.3)},
    "blood 10 times as bright": {"contrast": 10},
    "blood no brighter": {"contrast": 1},
    "slow": {"peak": 0.2},
    "1.56 venc": {"direction": (0, 0.2, 1), "peak": 1.56},
    "+x, +y, +z, declared": {"moments": COMPENSATED},
    "+x, +y, +z, undeclared": {"moments": COMPENSATED, "declared": REFERENCED},
}


MISSED = {
    "along (1, 1, 1)": 1.10,
    "wide, along (1, 1, 1)": 0.01,
    "7° off it": 0.88,
    "blood 10 times as bright": 0.94,
    "1.56 venc": 0.90,
}
"""The share of the flow that the 3-point model gives."""


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return request.param, *tube_result(**CASES[request.param])


@pytest.mark.parametrize("name", ["default", "four-point"])
def test_a_tubes_flow_is_within_5_percent(case, name, request):
    label, result, velocity, _ = case
    if name == "default" and (ratio := MISSED.get(label)):
        request.applymarker(pytest.mark.xfail(reason=f"it gives {ratio} of the flow"))
    found = infer(result, load_model(name, "cpu"))
    assert flow_ratio(found, velocity) == pytest.approx(1, abs=0.05)
    assert "model_warning" not in found.attributes


@pytest.mark.xfail(reason="the RMSE is 0.039 venc")
def test_flow_that_is_not_conserved_is_read_from_the_phase(model):
    velocity, blood = straight_tube((1, 2, 0), side=SIDE)
    z, y, x = np.indices(blood.shape)
    velocity = velocity + 0.3 * np.linalg.norm(velocity, axis=0) * np.sin([x, y, z])
    result = recon.reconstruct(scanned(velocity, blood))
    assert rmse(infer(result, model), result.velocity[0], blood > 0.5) < 0.025


@pytest.mark.parametrize("given", ["referenced", "balanced", "images alone"])
def test_four_point_removes_most_of_the_noise(given, four_point):
    moments = BALANCED if given == "balanced" else REFERENCED
    result, velocity, lumen = tube_result(snr=5, moments=moments)
    if given == "images alone":
        result = replace(result, three_point_input=None)
    denoised = infer(result, four_point)
    assert rmse(denoised, velocity, lumen) < 0.5 * rmse(result, velocity, lumen)
    assert flow_ratio(denoised, velocity) == pytest.approx(1, abs=0.05)
    np.testing.assert_array_equal(denoised.magnitude, result.magnitude)


def test_four_point_needs_measured_velocities(tube, model, four_point):
    with pytest.raises(InputError, match="has no 4-point velocities"):
        infer(replace(tube(), velocity=None), four_point)
    with pytest.raises(InputError, match="needs measured ones"):
        infer(infer(tube(), model), four_point)


@pytest.fixture(scope="module")
def coarse_head(model, four_point):
    """Its truth, and both models' results at 1× and 4×."""
    subject = simulate_subject(3000, Protocol(64, 1.2, venc_cm_s=100, coils=4, version=2))
    results = zip([1, 4], recon.reconstruct_accelerations(subject.scan, [1, 4]), strict=True)
    return subject.truth, {r: [infer(one, model), infer(one, four_point)] for r, one in results}


@pytest.mark.parametrize("accel", [1, pytest.param(4, marks=pytest.mark.xfail(reason="86% do"))])
def test_errors_lie_within_the_uncertainty(coarse_head, accel):
    truth, results = coarse_head
    for found in results[accel]:
        within = abs(found.velocity - truth.velocity) < 1.96 * found.uncertainty
        assert 0.88 < np.mean(within[..., truth.vessel_mask]) < 0.99


@pytest.mark.xfail(reason="the 3-point model's are up to 13% off")
@pytest.mark.parametrize("accel", [1, 4])
def test_the_flows_of_the_mcas_are_within_5_percent(coarse_head, accel):
    truth, results = coarse_head
    arteries = {one.name: one for one in truth.vessels if one.name.endswith("MCA")}
    names = {name: one.centreline_mm for name, one in arteries.items()}
    for found in results[accel]:
        flows = measure_flow(found, truth.vessel_mask, names).vessels.set_index("vessel")
        for name, artery in arteries.items():
            assert flows["net_flow_ml_s"][name] == pytest.approx(artery.flow_ml_s, rel=0.05)


def test_streaks_in_the_air_and_faint_residues_are_no_vessels(tube, model):
    result, rng = tube((40, 40, 100)), np.random.default_rng(0)
    encodes = result.three_point_input.copy()
    encodes[..., :12] += 0.9 * (rng.normal(size=(1, 3, 40, 40, 12, 2)) @ [1, 1j])
    found = infer(replace(result, three_point_input=encodes), model)
    assert not found.velocity[..., :20].any()
    assert dice(segment_result(found), result.angiogram[0] > 0) > 0.85


def test_a_wide_vessel_that_three_encodes_cannot_see_is_flagged(model):
    result, velocity, _ = tube_result((1, 1, 1), radius=7)
    found = infer(result, model)
    assert "model_warning" in found.attributes or flow_ratio(found, velocity) > 0.95


def test_a_scan_beyond_the_model_is_flagged_on_the_screen_and_in_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recon.write_result("scan.h5", tube_result(peak=0.3, snr=1.5)[0])
    run = CliRunner().invoke(app, ["infer", "scan.h5", "--model", "four-point", "--device", "cpu"])
    assert run.exit_code == 0 and "beyond the model" in run.output
    written = recon.read_result("scan_4pt.h5")
    assert "beyond the model" in quality_flags(written.attributes)
    assert written.uncertainty.shape == written.magnitude.shape
