"""Flow against closed forms, and against the truth of another program's scan."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

import recon
from accel_study.flow import measure_flow
from accel_study.segmentation import segment
from tests.accel_study.flow.tubes import VENC_CM_S, Tube, grid, helix, scan, through

AXES = {
    "on the voxel centres": through((0, 0, 1)),
    "between the voxels": through((0, 0, 1), (0.5, 0.5, 0)),
    "diagonal": through((1, 1, 1)),
    "oblique": through((1, 0.4, 2)),
    "bend": helix(9),
    "helix": helix(7, 14, 1.3),
}


@pytest.mark.parametrize("voxel_mm", [(1, 1, 1), (1, 0.6, 0.8)])
@pytest.mark.parametrize("axis", AXES)
def test_a_tube_two_voxels_in_radius_is_one_branch_with_its_flow(axis, voxel_mm):
    tube = Tube(AXES[axis], 2)
    flow = measure_flow(*scan([tube], grid(26, voxel_mm), tissue=0.4))
    assert flow.branches["net_flow_ml_s"].item() == approx(tube.flow_ml_s, rel=0.03)
    assert flow.planes["flow_ml_s"].to_numpy() == approx(tube.flow_ml_s, rel=0.05)


@given(st.integers(0, 2**31), st.floats(2, 4), st.sampled_from([2, 9]), st.floats(0.4, 1))
def test_any_straight_tube_on_any_oblique_grid(seed, radius, power, tissue):
    rng = np.random.default_rng(seed)
    axes = Rotation.from_quat(rng.normal(size=4)).as_matrix() * rng.choice([-1, 1])
    geometry = grid(26, rng.uniform(0.7, 1, 3), axes=axes, centre_mm=(30, -20, 10))
    direction = rng.normal(size=3)
    tube = Tube(through(direction, geometry.centre_mm + rng.uniform(-1, 1, 3)), radius, power=power)
    flow = measure_flow(*scan([tube], geometry, tissue=tissue))
    assert flow.branches["net_flow_ml_s"].item() == approx(tube.flow_ml_s, rel=0.03)
    normals = flow.planes[["normal_x", "normal_y", "normal_z"]].to_numpy()
    assert np.median(normals @ direction) > 0.995 * np.linalg.norm(direction)


def test_planes_lie_on_the_axis_a_millimetre_apart_and_give_area_and_velocities():
    tube = Tube(through((0.6, 0.3, 1), (0.3, 0.4, 0)), 3)
    flow = measure_flow(*scan([tube], grid(26, (0.7, 0.7, 0.7))))
    points = flow.planes[["x_mm", "y_mm", "z_mm"]].to_numpy()
    assert np.linalg.norm(np.diff(points, axis=0), axis=1) == approx(1, abs=0.01)
    off_axis = np.cross(points - (0.3, 0.4, 0), (0.6, 0.3, 1)) / np.linalg.norm((0.6, 0.3, 1))
    assert np.linalg.norm(off_axis, axis=1).max() < 0.2
    (branch,) = flow.branches.itertuples()
    assert branch.area_mm2 == approx(tube.area_mm2, rel=0.03)
    assert branch.peak_velocity_cm_s == approx(50, rel=0.03)
    assert branch.mean_velocity_cm_s == approx(25, rel=0.03)
    assert branch.net_flow_q1_ml_s <= branch.net_flow_ml_s <= branch.net_flow_q3_ml_s


@pytest.mark.parametrize("change", [ndimage.binary_erosion, ndimage.binary_dilation])
def test_a_mask_that_is_a_voxel_too_tight_or_too_wide_gives_the_same_flow(change):
    tube = Tube(through((1, 0.4, 2)), 3)
    result, mask = scan([tube], tissue=0.5)
    flow = measure_flow(result, change(mask))
    assert flow.branches["net_flow_ml_s"].item() == approx(tube.flow_ml_s, rel=0.03)


def test_the_random_phase_of_air_round_a_vessel_adds_no_flow():
    tube = Tube(through((1, 0.4, 2)), 2.5)
    result, mask = scan([tube], tissue=0.03)
    noise = np.random.default_rng(0).uniform(-100, 100, result.velocity.shape)
    velocity = np.where(result.magnitude < 0.04, noise, result.velocity)
    flow = measure_flow(replace(result, velocity=velocity), ndimage.binary_dilation(mask))
    assert flow.planes["flow_ml_s"].to_numpy() == approx(tube.flow_ml_s, rel=0.05)
    assert flow.planes["peak_velocity_cm_s"].max() <= 50


def test_a_mask_bounds_flow_that_has_no_wall():
    result, mask = scan([Tube(through((0, 0, 1)), 3)])
    velocity = np.zeros_like(result.velocity)
    velocity[:, 2] = 40
    flow = measure_flow(replace(result, velocity=velocity), mask)
    assert flow.branches["net_flow_ml_s"].item() == approx(0.4 * mask[0].sum(), rel=0.005)


def test_pulsatile_flow_gives_its_waveform_and_indices():
    tube, pulse = Tube(through((0, -1, -2)), 3), np.array([1, 1.8, 1.3, 0.8, 0.5, 0.6])
    flow = measure_flow(*scan([tube], pulse=pulse, noise_cm_s=1, cardiac_cycle_s=0.9))
    assert flow.waveforms["flow_ml_s"].to_numpy() == approx(tube.flow_ml_s * pulse, rel=0.02)
    assert flow.waveforms["time_s"].iloc[1] == approx(0.225)
    (branch,) = flow.branches.itertuples()
    assert branch.net_flow_ml_per_beat == approx(0.9 * tube.flow_ml_s, rel=0.01)
    assert branch.pulsatility_index == approx(1.3, rel=0.02)
    assert branch.resistivity_index == approx(1.3 / 1.8, rel=0.02)
    assert branch.peak_velocity_cm_s == approx(90, rel=0.04)
    assert len(flow.planes) == 6 * branch.planes


def test_noisy_frames_do_not_inflate_the_peak_velocity():
    tube = Tube(through((0, 0.3, 1)), 4, 30, power=6)
    flow = measure_flow(*scan([tube], pulse=np.linspace(0.8, 1.2, 20), noise_cm_s=10))
    assert flow.branches["peak_velocity_cm_s"].item() == approx(36, rel=0.2)


def test_flow_that_reverses_keeps_its_sign():
    tube = Tube(through((0, 0, 1)), 3)
    flow = measure_flow(*scan([tube], pulse=(1, -0.4)))
    backward = flow.planes[flow.planes["frame"] == 1]
    assert backward["flow_ml_s"].to_numpy() == approx(-0.4 * tube.flow_ml_s, rel=0.01)
    assert backward["peak_velocity_cm_s"].to_numpy() == approx(-20, rel=0.03)


def test_the_uw_phantom_gives_its_true_flows_with_any_mask(shared_data):
    folder = shared_data / "uw_flow_phantom"
    result, truth = recon.reconstruct(folder / "MRI_Raw.h5"), np.load(folder / "truth.npz")
    automatic = segment(result.angiogram[0], result.geometry, "threshold")
    for mask in (automatic, truth["core"], truth["velocity"].any(axis=0)):
        flows = measure_flow(result, mask).branches["net_flow_ml_s"]
        assert sorted(flows) == approx(sorted(truth["flow_ml_s"]), rel=0.03)


def through_k_space(tubes, contrast, noise, rng, side=16, finer=3):
    """Four encodes of bright blood, cut to a ball of k-space as a radial scan's are, with noise."""
    fine = grid(side, (1 / finer,) * 3)
    result, blood = scan(tubes, fine, subsamples=1)
    phase = np.pi / VENC_CM_S * np.concatenate([0 * result.velocity[0, :1], result.velocity[0]])
    signal = (np.where(blood, 1, 1 / contrast) * np.exp(1j * phase)).astype(np.complex64)
    k = np.fft.fftfreq(side, 1 / side).astype(int)
    spectra = fft.fftn(signal, axes=(1, 2, 3), norm="forward")[np.ix_(range(4), k, k, k)]
    spectra *= np.linalg.norm(np.meshgrid(k, k, k), axis=0) <= side / 2
    images = fft.ifftn(spectra, axes=(1, 2, 3), norm="forward")
    images += noise * rng.normal(size=(*images.shape, 2)) @ (1, 1j)
    velocity = np.angle(images[1:] * images[0].conj()) * VENC_CM_S / np.pi
    coarse = recon.Result(grid(side), abs(images).mean(axis=0)[None], velocity[None])
    return replace(coarse, venc_cm_s=VENC_CM_S), scan(
        [replace(t, radius_mm=t.radius_mm + 0.4) for t in tubes], grid(side)
    )[1]


@pytest.mark.parametrize("contrast", [1, 3, 8])
@pytest.mark.parametrize("radius", [0.8, 1.1])
def test_a_vessel_with_no_voxel_of_pure_blood_has_its_flow(radius, contrast):
    tube = Tube(through((1, 0.4, 2), (0.3, 0.1, 0)), radius, 30)
    flow = measure_flow(*through_k_space([tube], contrast, 0, np.random.default_rng(0)))
    assert flow.branches["net_flow_ml_s"].item() == approx(tube.flow_ml_s, rel=0.15)


def test_the_uncertainty_covers_the_truth_and_is_not_idle():
    rng, shares = np.random.default_rng(0), []
    for _ in range(20):
        axis = through(rng.normal(size=3), rng.uniform(-0.5, 0.5, 3))
        tube = Tube(axis, rng.uniform(1, 3), rng.uniform(25, 60), rng.uniform(2, 6))
        made = through_k_space([tube], rng.uniform(1, 5), rng.uniform(0.01, 0.06), rng)
        branch = measure_flow(*made).branches.iloc[0]
        error = branch["net_flow_ml_s"] - tube.flow_ml_s
        shares.append(abs(error) / branch["net_flow_uncertainty_ml_s"])
    assert np.mean(np.less(shares, 1)) >= 0.9
    assert np.median(shares) > 0.1
