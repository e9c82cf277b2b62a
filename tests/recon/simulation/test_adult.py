"""Version 2's subjects as a whole."""

import gzip
import json
import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

import recon
from recon.nufft import Nufft
from recon.plumbing.errors import InputError
from recon.simulation import (
    TEST_SEEDS,
    TRAINING_SEEDS,
    VALIDATION_SEEDS,
    Protocol,
    read_truth,
    simulate_subject,
    simulate_truth,
    varied_protocol,
    write_truth,
)
from recon.simulation.acquisition import PULSE_STEPS, Heart, spoke_times_s, trajectory
from recon.simulation.adult import template
from recon.simulation.adult.anatomy import draw_adult
from recon.simulation.adult.blood import Cells
from recon.simulation.adult.flows import set_flows
from recon.simulation.adult.people import person_of
from recon.simulation.adult.pulses import PHASES
from recon.simulation.adult.scanning import add_changes
from recon.simulation.adult.segments import all_segments
from recon.simulation.head import Head
from recon.simulation.magnetisation import fine_axis_mm

HEAD = Protocol(version=2, matrix=320)
SMALL = Protocol(version=2, matrix=24, voxel_size_mm=1.5, coils=2, pulsatile=True)
ALWAYS = {"BA", "SSS", "STR"} | {
    s + n for s in "LR" for n in ("ICA", "VA", "MCA", "ACA", "PCA", "TS")
}


def by_name(vessels):
    return {vessel.name: vessel for vessel in vessels}


@pytest.fixture(scope="module")
def truth():
    return simulate_truth(1002, Protocol(version=2, matrix=72, voxel_size_mm=0.8))


@pytest.fixture
def graphs(tmp_path):
    """Ten people with one circle: no PCOM on the left, and a fetal PCA with no P1 on the right."""
    nodes = {"BA/VA": (0, -14, -28), "PCA/BA": (0, -12, -2), "Pcomm/ICA_R": (11, 1, -4)}
    edges = [("BA/VA", "PCA/BA", 1.9, "BA"), ("A1/A2_L", "A1/A2_R", 0.8, "AComm")]
    for x, s in ((-1, "L"), (1, "R")):
        root, tip, a1, m1 = (f"{n}_{s}" for n in ("ICARoot", "ICA/MCA/ACA", "A1/A2", "M1/M2"))
        nodes |= {root: (25 * x, -9, -42), tip: (15 * x, 0, 0), a1: (3 * x, 6, 2)}
        nodes |= {m1: (35 * x, 8, 0), f"a{s}": (3 * x, 25, 25), f"p{s}": (20 * x, -45, 5)}
        siphon = [root, "Pcomm/ICA_R", tip] if s == "R" else [root, tip]
        edges += [(a, b, 2.2, f"ICA_{s}") for a, b in pairwise(siphon)]
        edges += [(tip, m1, 1.75 + 0.15 * x, f"M1_{s}"), (tip, a1, 1.3, f"A1_{s}")]
        edges += [(a1, f"a{s}", 1.2, f"A2_{s}")]
        edges += [("Pcomm/ICA_R" if s == "R" else "PCA/BA", f"p{s}", 1.2, f"P2_{s}")]
    labels = list(nodes)
    person = {
        "nodes": [[*np.add(place, (-90, -80, 40)).tolist(), 1, n] for n, place in nodes.items()],
        "edges": [
            [labels.index(a), labels.index(b), 1.1 * math.dist(nodes[a], nodes[b]), radius, label]
            for a, b, radius, label in edges
        ],
    }
    path = tmp_path / "train.jsonl.gz"
    path.write_bytes(gzip.compress(10 * (json.dumps(person) + "\r\n").encode()))
    return path


def check_anatomy(adult):
    vessels = by_name(adult.named)
    assert vessels.keys() >= ALWAYS

    def way(name):
        start, end = adult.head.from_world(vessels[name].centreline_mm[[0, -1]])
        return end - start

    for name in ("ICA", "MCA", "TS"):
        assert vessels[f"L{name}"].point_mm[0] < vessels[f"R{name}"].point_mm[0] - 15
    assert way("LMCA")[0] < 0 < way("RMCA")[0]
    assert min(way(name)[2] for name in ("LICA", "RICA", "LVA", "RVA", "BA")) > 0
    assert max(way(name)[1] for name in ("SSS", "STR", "LPCA", "RPCA")) < 0 < way("RTS")[1]
    assert "ACOM" not in vessels or way("ACOM")[0] > 0
    assert all(vessels[name].flow_ml_s > 0 for name in ALWAYS)
    assert 7 < sum(vessels[name].flow_ml_s for name in ("LICA", "RICA", "BA")) < 16
    assert all(variant[3:] not in vessels for variant in adult.variants if variant[:3] == "no ")


def test_the_subjects_of_version_2_never_change():
    subject = simulate_subject(3000, SMALL)
    vessel = subject.truth.vessels[0]
    assert (vessel.flow_ml_s, vessel.pulsatility_index) == pytest.approx(
        (1.52197, 1.01492), rel=1e-4
    )
    assert subject.truth.blood_fraction.sum() == pytest.approx(595.59, rel=1e-3)
    assert subject.scan.read(1, slice(None))[0, 3, 17] == pytest.approx(-424.8 + 297.6j, rel=0.005)


def test_the_subjects_with_real_arteries_never_change(shared_data):
    adult = draw_adult(3000, replace(HEAD, artery_graphs=shared_data / "artery_graphs"))
    vessel = by_name(adult.named)["RMCA"]
    got = [len(adult.vessels), vessel.flow_ml_s, *vessel.point_mm, adult.pulse_wave_velocity_m_s]
    assert got == pytest.approx([188.0, 3.267, 18.3766, 22.5957, -10.5687, 7.4451], abs=1e-3)


@pytest.mark.parametrize("seed", range(1000, 1003))
def test_vessels_lie_and_flow_as_in_a_person(seed):
    check_anatomy(draw_adult(seed, HEAD))


def test_real_people_make_whole_heads_and_no_split_shares_one(shared_data):
    protocol = replace(HEAD, artery_graphs=shared_data / "artery_graphs")
    for seed in range(1000, 1004):
        check_anatomy(draw_adult(seed, protocol))
    splits = [
        {person_of(seed, protocol.artery_graphs_file) for seed in seeds[:200]}
        for seeds in (TRAINING_SEEDS, VALIDATION_SEEDS, TEST_SEEDS)
    ]
    assert sum(map(len, splits)) == len(set.union(*splits)) > 250


def test_arteries_keep_a_graphs_junctions_radii_and_missing_parts(graphs):
    adult = draw_adult(1, replace(HEAD, artery_graphs=graphs.parent))
    check_anatomy(adult)
    assert {"no LPCOM", "no RP1", "fetal RPCA"} <= set(adult.variants)
    left, right = (by_name(adult.named)[name] for name in ("LMCA", "RMCA"))
    assert math.dist(left.centreline_mm[-1], right.centreline_mm[-1]) == pytest.approx(70, abs=3)
    assert (left.radius_mm, right.radius_mm) == pytest.approx((1.6, 1.9), rel=0.1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "train.jsonl.gz"),
        (b"", "too few"),
        (b"{", "cannot be read"),
        (b'{"nodes": []}', "person 1: edges"),
        (b'{"nodes": [[0, 0, NaN, 1, "other"]], "edges": []}', "person 1: nodes"),
        (b'{"nodes": [], "edges": [[0, 1, 1, 1, "BA"]]}', "not listed"),
    ],
)
def test_unusable_graphs_are_refused_with_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "train.jsonl.gz").write_bytes(gzip.compress(content))
    with pytest.raises(InputError, match=cause):
        simulate_truth(0, replace(SMALL, artery_graphs=tmp_path))


def test_a_graph_that_was_stored_upside_down_is_turned_upright(graphs):
    person = json.loads(gzip.decompress(graphs.read_bytes()).splitlines()[0])
    person["nodes"] = [[-x, y, -z, *rest] for x, y, z, *rest in person["nodes"]]
    graphs.write_bytes(gzip.compress(10 * (json.dumps(person) + "\n").encode()))
    check_anatomy(draw_adult(1, replace(HEAD, artery_graphs=graphs)))


def test_a_protocol_is_known_by_its_graphs_contents(graphs, tmp_path):
    (moved := tmp_path / "moved.gz").write_bytes(graphs.read_bytes())
    first, second = (replace(SMALL, artery_graphs=path) for path in (graphs, moved))
    assert first.identity() == second.identity() != SMALL.identity()


def test_mean_flow_is_conserved_in_every_variant_of_the_circle():
    head, absent = Head(np.diag([80.0, 100, 76]), np.array([0, -14, 29.0])), set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        arteries = template.template_arteries(rng)
        veins = template.veins(rng, head, arteries)
        arteries += template.side_arteries(rng, head, arteries)
        set_flows(rng, arteries, veins)
        segments = all_segments(arteries + veins)
        absent |= {"ACOM", "LPCOM", "RP1", "RA1"} - {segment.name for segment in segments}
        for segment in (segment for segment in segments if segment.children):
            inflow = sum(s.flow_ml_s for s in segments if segment in (s, s.joins))
            assert sum(child.flow_ml_s for child in segment.children) == pytest.approx(inflow)
    assert len(absent) == 4


@pytest.mark.parametrize("name", ["LICA", "RICA", "BA", "LMCA", "RMCA"])
def test_the_velocities_carry_each_named_waveform(truth, name):
    vessel, blood = by_name(truth.vessels)[name], (truth.blood_fraction > 0) & ~truth.venous
    middle = len(vessel.centreline_mm) // 2
    tangent = vessel.centreline_mm[middle + 1] - vessel.centreline_mm[middle - 1]
    tangent /= np.linalg.norm(tangent)
    through = np.zeros((8, *blood.shape), np.float32)
    through[:, blood] = np.einsum("fav,a->fv", truth.velocity_at(blood, 8), tangent)
    disc = np.mgrid[-5:5:0.1, -5:5:0.1].reshape(2, -1).T
    disc = disc[np.hypot(*disc.T) < vessel.radius_mm + 1.2]
    points = vessel.point_mm + disc @ np.linalg.svd(tangent[None])[2][1:]
    index = ((points - truth.geometry.affine[:3, 3]) / 0.8).T[::-1]
    flow = [map_coordinates(frame, index, order=1).sum() * 1e-4 for frame in through]
    np.testing.assert_allclose(flow, vessel.flow_frames(8), rtol=0.04)


def test_pulses_differ_arrive_later_downstream_and_can_be_switched_off():
    adult = draw_adult(1002, HEAD)
    vessels = by_name(adult.named)
    carotid, middle, sinus = (vessels[name] for name in ("RICA", "RMCA", "SSS"))
    way_m = np.linalg.norm(np.diff(carotid.centreline_mm, axis=0), axis=1).sum() / 1e3
    assert way_m / np.ptp(carotid.arrival_s) == pytest.approx(
        adult.pulse_wave_velocity_m_s, rel=0.02
    )
    lag = np.angle(np.divide(*(np.fft.rfft(v.waveform_ml_s)[4] for v in (carotid, middle))))
    assert lag > 0
    assert sinus.peak_phase > carotid.peak_phase + 0.04
    assert sinus.pulsatility_index < 0.7 * carotid.pulsatility_index
    steady = draw_adult(1002, replace(HEAD, pulse_scale=0))
    assert max(np.ptp(vessel.waveform_ml_s) for vessel in steady.named) < 1e-9


def test_a_tilt_turns_the_same_person():
    level, tilted = (draw_adult(5, replace(HEAD, tilt_deg=t)) for t in ((0, 0, 0), (25, 0, -10)))
    before, after = (by_name(adult.named)["BA"].centreline_mm for adult in (level, tilted))
    turn = Rotation.from_euler("xyz", (25, 0, -10), degrees=True)
    np.testing.assert_allclose(turn.apply(before), after, atol=1e-6)


def test_each_spoke_sees_the_blood_of_its_own_instant():
    """Against the 3D transform of one pattern, which pulses at the 20th harmonic."""
    rng, protocol = np.random.default_rng(0), replace(SMALL, gradient_delays=(0.4, 0, -0.2))
    axis = fine_axis_mm(protocol) / protocol.fov_mm
    image = np.zeros((len(axis),) * 3, np.complex64)
    image[8:12, 20:25, 5:30] = rng.uniform(0.5, 1, (4, 5, 25))
    index, maps = np.flatnonzero(image), (1 + rng.random((2, 6, 6, 6)) * 1j).astype(np.complex64)
    changes = np.outer(image.ravel()[index], np.cos(2 * np.pi * 20 * np.arange(PHASES) / PHASES))
    cells = Cells(index, None, None, None, changes[:, None].astype(np.complex64))
    heart, k = Heart.draw(rng, 5), trajectory(protocol, protocol.gradient_delays)
    got = np.zeros((2, *k.shape[:2]), np.complex64)
    add_changes(got, cells, 0, np.ones(len(index)), maps, heart, k, protocol)
    phase = (heart.step_at(spoke_times_s(protocol)[0]) + 0.5) / PULSE_STEPS
    expected = Nufft(k, image.shape).forward(image, maps) * np.cos(2 * np.pi * 20 * phase)[:, None]
    expected *= np.exp(-2j * np.pi * k.sum(axis=-1) * axis[len(axis) // 2])
    assert np.linalg.norm(got - expected) < 0.02 * np.linalg.norm(expected)


def test_gated_frames_of_a_well_sampled_scan_show_the_true_pulse():
    subject = simulate_subject(1002, replace(SMALL, spokes=5000, snr=math.inf, venc_cm_s=150))
    result = recon.reconstruct(subject.scan, recon.Settings(frames=5, method="gridding"))
    full = subject.truth.blood_fraction > 0.9
    measured, true = np.asarray(result.velocity)[..., full], subject.truth.velocity_at(full, 5)
    assert np.polyfit(true.ravel(), measured.ravel(), 1)[0] == pytest.approx(1, abs=0.05)
    pulses = ((frames - frames.mean(axis=0)).ravel() for frames in (true, measured))
    assert np.polyfit(*pulses, 1)[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("order", ["golden", "interleaved", "random"])
def test_every_spoke_order_covers_the_sphere(order):
    ends = trajectory(replace(SMALL, spokes=3000, spoke_order=order))[:, 0] / 12
    np.testing.assert_allclose(ends.T @ ends / 3000, np.eye(3) / 3, atol=0.02)
    assert not np.allclose(ends, trajectory(replace(SMALL, spokes=3000))[:, 0] / 12)


def test_varied_protocols_span_their_ranges_and_keep_what_is_fixed():
    protocols = [varied_protocol(seed, venc_cm_s=70) for seed in range(300)]
    for name, limits in {
        "voxel_size_mm": (0.5, 1.5),
        "blood_contrast": (1, 12),
        "snr": (8, 100),
    }.items():
        values = [getattr(protocol, name) for protocol in protocols]
        assert (min(values), max(values)) == pytest.approx(limits, rel=0.06)
    assert {protocol.venc_cm_s for protocol in protocols} == {70}
    drawn = simulate_truth(3, Protocol(version=2, varied=True, matrix=16)).geometry
    assert drawn.voxel_size_mm[0] == pytest.approx(protocols[3].voxel_size_mm)
    typed = Protocol.from_settings(version=2, varied=True, matrix=16, voxel_size_mm=0.69)
    assert simulate_truth(3, typed).geometry.voxel_size_mm[0] == pytest.approx(0.69)


def test_too_much_blood_is_refused_before_it_is_filled_in():
    with pytest.raises(InputError, match="voxel_size_mm"):
        simulate_truth(1000, Protocol(version=2, matrix=384, voxel_size_mm=0.2))


def test_truth_of_version_2_survives_its_file(truth, tmp_path):
    write_truth(tmp_path / "truth.h5", truth)
    back, voxels = (
        read_truth(tmp_path / "truth.h5"),
        np.nonzero(truth.blood_fraction[:, :, :40] >= 0),
    )
    np.testing.assert_array_equal(back.velocity_at(voxels, 3), truth.velocity_at(voxels, 3))
    np.testing.assert_allclose(back.velocity_frames(3).mean(axis=0), truth.velocity, atol=0.02)
    np.testing.assert_array_equal(back.venous, truth.venous)
    np.testing.assert_array_equal(back.vessels[2].arrival_s, truth.vessels[2].arrival_s)
    assert back.vessels[2].pulsatility_index == truth.vessels[2].pulsatility_index
    assert back.pulse_wave_velocity_m_s == truth.pulse_wave_velocity_m_s
    assert back.variants == truth.variants


@pytest.mark.parametrize(
    "setting", [{"version": 3}, {"tilt_deg": (5, 0, 0)}, {"spoke_order": "x", "version": 2}]
)
def test_a_setting_that_its_version_lacks_is_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Protocol(**setting)
