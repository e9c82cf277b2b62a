"""The examples that the naming network learns from, and its training."""

import gzip
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from typer.testing import CliRunner

from accel_study.naming import LANDMARKS, MAIN_VESSELS, read_model
from accel_study.naming.features import Features, describe
from accel_study.naming.model import NamingModel, shipped_model
from accel_study.naming.network import score
from accel_study.naming.training.__main__ import app
from accel_study.naming.training.damage import as_traced
from accel_study.naming.training.examples import Example, one_hot
from accel_study.naming.training.fit import TORCH, fit
from accel_study.naming.training.heads import adult_head, scaled_head
from accel_study.naming.training.people import completed, read_people, score_landmarks
from recon import InputError
from tests.accel_study.naming.textbook import AORTA, arteries, graph_of, head

FORKS = {(15, 0, 0): "ICA/MCA/ACA", (34, 6, 1): "M1/M2", (24, -6, -60): "ICARoot"}
FORKS |= {(13, -30, -58): "VARoot", (3, 7, 3): "A1/A2", (9, -11, -2): "P1/P2/Pcomm"}
PUBLISHED = {"PCOM": "PComm", "A1": "A1", "P1": "P1", "ICA": "ICA", "VA": "VA"}


def example_of(rows):
    graph = graph_of(rows)
    return Example(graph, one_hot([row[0] for row in rows]), np.zeros(len(graph.nodes_mm), int))


@pytest.fixture
def folder(tmp_path):
    """The textbook's arteries in the published format, with the MCAs left as `other`."""
    rows = arteries()
    graph, nodes, edges = graph_of(rows), [], []
    for x, y, z in graph.nodes_mm.tolist():
        label = {(0, -17, -31): "BA/VA", (0, -13, -3): "PCA/BA"}.get((x, y, z), "other")
        if (abs(x), y, z) in FORKS:
            label = f"{FORKS[abs(x), y, z]}_{'LR'[x > 0]}"
        nodes.append([x + 90, y, z, 1, label])
    for row, ends, length in zip(rows, graph.ends.tolist(), graph.length_mm, strict=True):
        x, y, z = row[2]
        kind = "A2" if y > 4 and z > 20 and abs(x) < 9 else "M2" if abs(x) > 40 else ""
        kind = "P2" if y < -35 else PUBLISHED.get(row[0][1:], kind)
        label = f"{kind}_{'LR'[row[1][0] + x > 0]}" if kind else "BA" * (row[0] == "BA")
        edges.append([*ends, length, row[4], label or "other"])
    line = json.dumps({"site": 0, "nodes": nodes, "edges": edges}) + "\n"
    for split in ("train", "validation"):
        (tmp_path / f"{split}.jsonl.gz").write_bytes(gzip.compress(10 * line.encode()))
    return tmp_path


def test_a_published_graph_gains_our_names_and_conserved_flows(folder):
    person = completed(read_people(folder, "train")[0])
    graph = person.graph
    for name in (*MAIN_VESSELS[:9], "LVA", "RA1", "LP1", "RPCOM"):
        assert person.of_kind(name).any(), name
    assert graph.flow_ml_s[person.of_kind("LMCA", "RMCA")] == approx(2.4)
    assert (graph.flow_ml_s[person.of_kind("LICA", "BA", "RVA")] > 0).all()
    arriving = np.bincount(graph.ends.ravel(), np.outer(graph.flow_ml_s, (-1, 1)).ravel())
    assert arriving[graph.degree > 1] == approx(0, abs=1e-6)
    assert graph.nodes_mm[person.landmarks == 1] == approx(np.array([[-15, 0, 0]]))


def test_the_measures_are_the_authors(folder):
    people = read_people(folder, "train")[:4]
    found = [person.landmarks.copy() for person in people]
    found[0][found[0] == LANDMARKS.index("PCA/BA")] = 0
    found[1][found[1] == LANDMARKS.index("M1/M2_L")] = 0
    found[2][found[2].argmin()] = LANDMARKS.index("Pcomm/ICA_L")
    nodes = 100 * (1 - 3 / (4 * len(found[0])))
    expected = {"nodes": nodes, "circles": 75, "exact_circles": 50}
    assert score_landmarks(people, found) == approx(expected)


@given(st.floats(1, 30))
def test_dividing_and_joining_undo_each_other(step_mm):
    whole = example_of(head())
    again = whole.divided(step_mm).joined()

    def table(example):
        graph = example.graph
        along = np.diff(graph.nodes_mm[graph.ends], axis=1)[:, 0] * graph.flow_ml_s[:, None]
        columns = np.column_stack([along, graph.length_mm, graph.radius_mm, example.kinds])
        return np.array(sorted(columns.round(6).tolist()))

    assert table(again) == approx(table(whole))


@given(st.integers(0, 2**31))
def test_any_damage_leaves_finite_features(seed):
    damaged = as_traced(np.random.default_rng(seed), example_of(head()).divided(5))
    assert len(damaged.kinds) == len(damaged.graph.ends)
    if len(damaged.kinds):
        assert all(np.isfinite(part).all() for part in describe([damaged.graph]))


@pytest.mark.parametrize("simulated", [adult_head, scaled_head])
def test_simulated_vessels_meet_at_their_forks_and_lie_on_their_sides(simulated):
    example = simulated(1000).joined()
    graph = example.graph
    for a, b in (("LICA", "LMCA"), ("SSS", "STR"), ("LTS", "RTS"), ("LVA", "BA"), ("RVA", "BA")):
        assert np.intersect1d(graph.ends[example.of_kind(a)], graph.ends[example.of_kind(b)]).size
    for name in ("ICA", "MCA", "VA", "TS"):
        left, right = (graph.nodes_mm[graph.ends[example.of_kind(s + name)], 0] for s in "LR")
        assert left.mean() < right.mean()


def test_numpy_and_pytorch_agree_and_padding_changes_nothing():
    weights, small = shipped_model().weights, graph_of(AORTA)
    features = Features(*map(torch.from_numpy, describe([small, graph_of(head())])))
    padded = score({name: torch.from_numpy(w) for name, w in weights.items()}, features, TORCH)
    for alone, among in zip(score(weights, describe([small])), padded, strict=True):
        assert among[0, : alone.shape[1]].numpy() == approx(alone[0], abs=2e-3)


def test_the_network_can_learn_one_head(monkeypatch):
    monkeypatch.setattr("accel_study.naming.training.fit.BATCH", 1)
    example = example_of(head())
    belief = NamingModel(fit(lambda rng: example, 40)).beliefs(example.graph)[1]
    edge, kind = np.nonzero(example.kinds)
    assert np.mean(belief.argmax(axis=0)[kind] == edge) > 0.8


def test_the_command_gives_the_same_model_twice_and_spares_the_first(folder, monkeypatch):
    monkeypatch.setattr("accel_study.naming.training.fit.BATCH", 2)

    def train(name):
        options = [str(folder), "-o", str(folder / name), "--steps", "2", "--heads", "1"]
        CliRunner().invoke(app, options, catch_exceptions=False)
        return folder / name

    threads = torch.get_num_threads()
    first, second = train("first"), train("second")
    torch.set_num_threads(threads)
    assert first.read_bytes() == second.read_bytes()
    assert read_model(first).weights.keys() == shipped_model().weights.keys()
    with pytest.raises(InputError, match="--overwrite"):
        train("first")
