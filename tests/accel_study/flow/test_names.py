"""Automatic names on measured branches, and the user's names over them."""

import numpy as np
import pytest
from pytest import approx

import recon
from accel_study.flow import measure_flow
from accel_study.flow.blood import Blood
from accel_study.flow.centrelines import trace_vessels
from accel_study.flow.names import name_branches, vessel_group
from accel_study.flow.voxels import Voxels
from accel_study.naming import MAIN_VESSELS, VESSELS
from recon.formats.nifti import read_nifti
from recon.simulation import Protocol, simulate_subject
from tests.accel_study.flow.tubes import Tube, grid, helix, line, scan


@pytest.fixture(scope="module")
def head():
    subject = simulate_subject(3000, Protocol(matrix=64, coils=2))
    return subject.truth, measure_flow(recon.reconstruct(subject.scan), subject.truth.vessel_mask)


def test_a_simulated_head_is_named_as_its_truth_would_name_it(head):
    truth, flow = head
    true = name_branches(flow.tree, {vessel.name: vessel.centreline_mm for vessel in truth.vessels})
    for name in MAIN_VESSELS:
        assert true.names[name] in flow.tree.course(name), name
        assert 0.5 <= flow.tree.confidence[name] <= 1


def test_a_users_name_wins_over_its_namesake_and_over_its_branch(head):
    tree = head[1].tree
    edited = name_branches(tree, {"lica": tree.names["SSS"], "RMCA": None, "BA": (500, 0, 0)})
    assert tree.names.keys() - edited.names.keys() == {"LICA", "SSS", "RMCA", "BA"}
    assert edited.name_of(tree.names["SSS"]) == "lica"
    assert edited.course("lica") == (tree.names["SSS"],)
    assert edited.confidence["lica"] == 1
    assert not edited.name_of(tree.names["LICA"])
    assert edited.confidence["RICA"] == tree.confidence["RICA"]


def test_tubes_get_no_name(fork):
    assert measure_flow(*fork[1:]).tree.names == {}


def test_every_name_has_a_group():
    assert "other" not in map(vessel_group, VESSELS)


def test_an_artery_and_a_vein_that_meet_end_to_end_are_two_branches():
    bend = helix(4, turns=0.5)
    out = np.concatenate([line((-40, -4, 0), bend[0])[:-1], bend[:300]])
    back = np.concatenate([bend[300:], line(bend[-1], (-40, 4, 0))[1:]])
    tubes = [Tube(out, 2.3, 60), Tube(back, 2.1, 22)]
    flows = measure_flow(*scan(tubes, grid(48))).branches["net_flow_ml_s"]
    assert sorted(flows, reverse=True) == approx([tube.flow_ml_s for tube in tubes], rel=0.04)


def test_a_vertebral_ends_where_the_other_joins_it_unseen():
    tubes = [Tube(line((1, 0, 0), (6, 3, 40)), 2.8), Tube(line((-4, 0, -40), (1, 0, 0)), 2)]
    flows = measure_flow(*scan(tubes, grid(48))).branches["net_flow_ml_s"]
    assert flows.tolist() == approx([tube.flow_ml_s for tube in tubes], rel=0.04)


def test_a_measured_angiogram_is_named(shared_data):
    volume, geometry = read_nifti(shared_data / "other_anatomy" / "tof_angiogram.nii.gz")
    mask = Voxels.of(volume > 60, geometry)
    tree = trace_vessels(Blood(mask, mask, np.ones(len(mask)), np.zeros((len(mask), 1, 3))))
    tree = name_branches(tree, {}, dict.fromkeys(tree.branches, 0.0))
    # Model-labelled from its projections: a point on each vessel.
    places = {
        "LICA": (-17, 27, -31),
        "RICA": (13, 37, -18),
        "BA": (1, 20, -28),
        "LMCA": (-20, 41, -3),
        "RMCA": (25, 44, -2),
        "RPCA": (12, 22, -10),
    }
    for name, place in places.items():
        points = np.vstack([tree.branches[number].points_mm for number in tree.course(name)])
        assert np.linalg.norm(points - place, axis=1).min() < 4, name
    assert not tree.names.keys() & {"SSS", "STR", "LTS", "RTS"}
