"""Branches, junctions, spurs, neighbours and names."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage

from accel_study.flow import measure_flow
from accel_study.flow.names import vessel_group
from recon import Geometry, InputError
from tests.accel_study.flow.tubes import Tube, grid, helix, line, scan, through


def flow_at(flow, name):
    return flow.branches["net_flow_ml_s"][flow.tree.names[name] - 1]


def test_a_fork_gives_three_branches_and_conserves_flow(fork):
    tubes, result, mask = fork
    flow = measure_flow(result, mask)
    expected = [tube.flow_ml_s for tube in tubes]
    assert flow.branches["net_flow_ml_s"].to_numpy() == approx(expected, rel=0.02)
    (junction,) = flow.junctions.itertuples()
    assert (junction.branches_in, junction.branches_out) == ("1", "2 3")
    assert abs(junction.imbalance_percent) < 2
    assert np.linalg.norm([junction.x_mm, junction.y_mm, junction.z_mm]) < 4
    assert not flow.branches.isna().any(axis=None)


def test_a_junction_that_loses_flow_shows_it(fork):
    tubes = [replace(fork[0][0], peak_cm_s=2 * fork[0][0].peak_cm_s), *fork[0][1:]]
    flow = measure_flow(*scan(tubes, fork[1].geometry))
    assert flow.junctions["imbalance_percent"].item() == approx(50, abs=2)
    assert flow.imbalance_percent == approx(50, abs=2)


@given(st.integers(0, 2**31))
def test_bumps_pinholes_and_specks_make_no_branches(seed):
    tube = Tube(through((1, 0.4, 2)), 3.5)
    result, mask = scan([tube], grid(28), subsamples=1)
    chance = np.random.default_rng(seed).random(mask.shape)
    bumps = ndimage.binary_dilation(ndimage.binary_dilation(mask) & (chance < 0.01))
    flow = measure_flow(result, (mask | bumps | (chance < 0.002)) & (chance < 0.98))
    assert flow.branches["net_flow_ml_s"].item() == approx(tube.flow_ml_s, rel=0.03)


def test_a_flattened_vessel_is_one_branch():
    result, _ = scan([])
    _, y, x = np.indices(result.geometry.shape) - 15.7
    profile = (1 - (x / 7.5) ** 2 - (y / 2.5) ** 2).clip(0)
    result.velocity[0, 2] = 40 * profile
    flow = measure_flow(result, profile > 0)
    assert flow.branches["net_flow_ml_s"].item() == approx(np.pi * 7.5 * 2.5 * 0.2, rel=0.03)


def test_a_ring_is_traced_all_round():
    tube = Tube(helix(11, turns=1), 2.2)
    (branch,) = measure_flow(*scan([tube])).branches.itertuples()
    assert branch.net_flow_ml_s == approx(tube.flow_ml_s, rel=0.03)
    assert branch.length_mm > 0.9 * 2 * np.pi * 11


@pytest.mark.parametrize("gap", [-0.2, 1, 2])
@pytest.mark.parametrize("way", [1, -1])
def test_a_neighbour_is_left_out_even_if_it_touches(gap, way):
    direction, places = np.array([0, 0.3, 1]), {"a": (-3, 0, 0), "b": (2.5 + gap, 0, 0)}
    tubes = [
        Tube(through(direction, places["a"]), 3, 70),
        Tube(through(way * direction, places["b"]), 2.5, 30),
    ]
    flow = measure_flow(
        *scan(tubes), {name: place + 8 * direction for name, place in places.items()}
    )
    expected = [tube.flow_ml_s for tube in tubes]
    # Touching tubes share voxels, which no rule can split exactly.
    tolerance = 0.03 if gap > 0 else 0.05
    assert [flow_at(flow, "a"), flow_at(flow, "b")] == approx(expected, rel=tolerance)


def test_a_stenosis_does_not_cut_its_vessel():
    result, _ = scan([])
    z, y, x = np.indices(result.geometry.shape) - 15.8
    radius = 3.5 - 1.9 * np.exp(-((z / 2.5) ** 2))
    profile = (1 - (x**2 + y**2) / radius**2).clip(0)
    result.velocity[0, 2] = 20 * profile * (3.5 / radius) ** 2
    flow = measure_flow(result, profile > 0)
    assert flow.branches["net_flow_ml_s"].item() == approx(np.pi * 3.5**2 / 10, rel=0.03)
    assert flow.planes["area_mm2"].min() < 0.35 * flow.branches["area_mm2"].item()


def test_a_neighbour_that_the_mask_lacks_is_left_out():
    tube, other = Tube(through((0, 0.3, 1)), 2.5, 30), Tube(through((0, 0.3, 1), (7, 0, 0)), 3, 70)
    flow = measure_flow(scan([tube, other])[0], scan([tube])[1])
    assert flow.branches["net_flow_ml_s"].item() == approx(tube.flow_ml_s, rel=0.03)


def test_the_limbs_of_a_hairpin_are_kept_apart():
    bend = helix(3.2, turns=0.5)
    axis = [line((-30, -3.2, 0), bend[0])[:-1], bend, line(bend[-1], (-30, 3.2, 0))[1:]]
    tube = Tube(np.concatenate(axis), 2.3)
    flow = measure_flow(*scan([tube]))
    assert len(flow.branches) == 1
    assert flow.planes["flow_ml_s"].to_numpy() == approx(tube.flow_ml_s, rel=0.06)


def test_vessels_are_named_by_number_by_point_and_by_centreline(fork):
    tubes, result, mask = fork
    names = {"BA": 1.0, "LPCA": (-6, 1, 11), "RPCA": tubes[2].axis_mm, "far": (15, 15, -15)}
    flow = measure_flow(result, mask, names)
    assert flow.branches["vessel"].tolist() == ["BA", "LPCA", "RPCA"]
    assert flow.branches["group"].tolist() == ["large arteries", *["small arteries"] * 2]
    assert flow.missing == ("far",)
    with pytest.raises(InputError, match="BA: no branch 4; they run from 1 to 3"):
        measure_flow(result, mask, {"BA": 4})


@pytest.mark.parametrize(
    ("names", "group"),
    [
        (["LICA", "ica_left", "R ICA", "Basilar"], "large arteries"),
        (["RMCA", "aca2", "Left posterior cerebral"], "small arteries"),
        (["SSS", "LTS", "STR", "sigmoid sinus"], "sinuses"),
        (["", "aorta", "vertical graft", "bypass"], "other"),
    ],
)
def test_names_give_their_groups(names, group):
    assert {vessel_group(name) for name in names} == {group}


@pytest.mark.parametrize(
    ("gain", "levels"),
    [
        (lambda z: 1.5 + 0.5 * np.clip(z / 14, -1, 1), [1, 2]),
        (lambda z: 1.5 + z / 80, [1.5]),
        (lambda z: 2 - np.exp(-((z / 5) ** 2)), [2]),
    ],
    ids=["a side vessel merges unseen", "a taper", "a dip"],
)
def test_a_branch_is_split_only_where_its_flow_steps(gain, levels):
    tube, geometry = (
        Tube(through((0, 0, 1)), 2.5, 30),
        Geometry.from_fov((80, 16, 16), (80, 16, 16)),
    )
    result, mask = scan([tube], geometry, noise_cm_s=3)
    along = gain(np.arange(80, dtype=np.float32) - 40)[:, None, None]
    result = replace(result, velocity=result.velocity * along)
    flow = measure_flow(result, mask)
    found = flow.branches["net_flow_ml_s"]
    assert sorted(found / tube.flow_ml_s) == approx(levels, rel=0.05)
    assert len(flow.junctions) == len(levels) - 1
    again = measure_flow(result, mask, tree=flow.tree).branches["net_flow_ml_s"]
    assert again.to_numpy() == approx(found.to_numpy(), rel=1e-3)
