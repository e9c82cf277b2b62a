"""The shipped model's names for graphs."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial.transform import Rotation

from accel_study.naming import (
    LANDMARKS,
    MAIN_VESSELS,
    VesselGraph,
    find_landmarks,
    name_vessels,
    read_model,
)
from accel_study.naming.model import MAX_EDGES, shipped_model
from accel_study.naming.training.decoys import not_a_head
from accel_study.naming.training.people import read_people, score_landmarks
from recon import InputError
from tests.accel_study.naming.textbook import AORTA, arteries, graph_of, head, right_names


def edges(graph):
    return {name: vessel.edge for name, vessel in name_vessels(graph).items()}


def main(names):
    return {name: edge for name, edge in names.items() if name in MAIN_VESSELS}


def turned(graph, degrees):
    return replace(graph, nodes_mm=Rotation.from_rotvec(degrees, True).apply(graph.nodes_mm))


def test_a_textbook_head_gets_every_name():
    vessels = name_vessels(graph_of(head()))
    assert {name: vessel.edge for name, vessel in vessels.items()} == right_names(head())
    assert all(0.5 <= vessel.confidence <= 1 for vessel in vessels.values())
    carotid = right_names(head())["RICA"]
    assert vessels["RICA"].course == (carotid, carotid + 1)


@pytest.mark.parametrize("degrees", [(28, 0, 0), (-28, 0, 0), (0, 15, 0), (15, -10, 20)])
def test_a_tilted_head_keeps_its_names(degrees):
    assert main(edges(turned(graph_of(head()), degrees))) == main(right_names(head()))


@pytest.mark.parametrize("without", [("LA1",), ("RP1",), ("ACOM", "LPCOM"), ("LTS",), ("STR",)])
def test_a_missing_vessel_lends_its_name_to_no_other(without):
    rows = head(without)
    found = edges(graph_of(rows))
    assert main(found) == main(right_names(rows))
    assert not found.keys() & set(without)


def test_an_angiogram_needs_no_flows():
    rows = arteries()
    graph = graph_of(rows)
    graph = replace(graph, flow_ml_s=0 * graph.flow_ml_s)
    assert main(edges(graph)) == main(right_names(rows))
    tip = np.flatnonzero((graph.nodes_mm == (-15, 0, 0)).all(axis=1)).item()
    assert LANDMARKS[find_landmarks(graph)[tip]] == "ICA/MCA/ACA_L"


def test_two_vessels_with_no_fork_between_them_share_an_edge():
    rows = [row for row in head(("RA1", "RPCOM", "RICA", "RMCA")) if row[2] != (15, 0, 0)]
    rows.append(("", (24, -6, -60), (34, 6, 1), 1.7, 2.0, 2.4))
    found = edges(graph_of(rows))
    assert found["RICA"] == found["RMCA"] == len(rows) - 1


def test_one_vertebrals_flow_is_not_given_to_the_basilar():
    rows = head(("BA", "LVA", "RVA"))
    rows.append(("RVA", (14, -24, -105), (2, -18, -33), 1.35, 1.5, 0.8))
    rows.append(("LVA", (-14, -24, -105), (0, -13, -3), 1.3, 1.6, 0.8))
    found = edges(graph_of(rows))
    assert (found["RVA"], found["LVA"]) == (len(rows) - 2, len(rows) - 1)
    assert "BA" not in found


@given(st.integers(0, 2**31))
def test_origin_units_and_numbering_change_nothing_and_a_mirror_swaps_sides(seed):
    rng, graph = np.random.default_rng(seed), graph_of(head())
    order, flip = rng.permutation(len(graph.ends)), rng.random(len(graph.ends)) < 0.5
    other = VesselGraph.straight(
        graph.mirrored().nodes_mm + rng.normal(0, 200, 3),
        np.where(flip[:, None], graph.ends[:, ::-1], graph.ends)[order],
        graph.length_mm[order],
        graph.radius_mm[order],
        rng.uniform(0.1, 10) * np.where(flip, -graph.flow_ml_s, graph.flow_ml_s)[order],
    )
    found = name_vessels(other)
    for name, vessel in name_vessels(graph).items():
        twin = found[{"L": "R", "R": "L"}.get(name[0], name[0]) + name[1:]]
        assert order[twin.edge] == vessel.edge
        assert twin.confidence == approx(vessel.confidence, abs=1e-3)


@pytest.mark.parametrize("degrees", [(0, 0, 0), (0, 0, 180), (180, 0, 0), (0, 0, 90), (90, 0, 0)])
def test_an_aorta_gets_no_name(degrees):
    assert edges(turned(graph_of(AORTA), degrees)) == {}


def test_tubes_and_random_trees_get_no_name():
    rng = np.random.default_rng(3000)
    assert not any(edges(not_a_head(rng).graph) for _ in range(100))


@pytest.mark.parametrize("degrees", [(0, 0, 180), (180, 0, 0), (0, 180, 0), (0, 90, 0), (0, 0, 90)])
def test_a_head_whose_axes_are_wrong_gets_no_name(degrees):
    assert edges(turned(graph_of(head()), degrees)) == {}


def test_a_single_ring_and_an_empty_graph_get_no_name():
    ring = VesselGraph.straight(np.zeros((1, 3)), np.zeros((1, 2), int), *np.ones((3, 1)))
    assert edges(ring) == edges(ring.subset(np.zeros(1, bool))[0]) == {}


def test_thousands_of_specks_hide_no_vessel():
    starts = np.random.default_rng(0).uniform(-70, 70, (5 * MAX_EDGES, 3))
    specks = [("", start, start + 3, 1.0, 0.5, 0.01) for start in starts]
    assert main(edges(graph_of(head() + specks))) == main(right_names(head()))


def test_naming_imports_no_pytorch():
    code = """
import sys
from accel_study.naming import name_vessels
from tests.accel_study.naming.textbook import graph_of, head
assert name_vessels(graph_of(head())) and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])


def test_a_model_file_is_checked(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(InputError, match=r"model\.safetensors"):
        read_model(path)
    path.write_text("weights")
    with pytest.raises(InputError, match="not a model file"):
        read_model(path)
    safetensors.numpy.save_file({"weight": np.ones(3)}, path)
    with pytest.raises(InputError, match="not a naming model"):
        read_model(path)
    shipped_model().write(path, {"format_version": 2})
    with pytest.raises(InputError, match="format version 2; upgrade"):
        read_model(path)


def test_real_people_are_labelled_better_than_by_the_published_method(shared_data):
    people = read_people(shared_data / "artery_graphs", "test")
    scores = score_landmarks(people, (find_landmarks(person.graph) for person in people))
    assert len(people) == 105
    assert scores["nodes"] > 97.5
    assert scores["circles"] >= 82
