"""Version 2's blood, against closed forms and independent solutions."""

from dataclasses import replace

import numpy as np
import pytest

from recon.nufft.exact import exact_forward
from recon.simulation import Protocol
from recon.simulation.acquisition import trajectory
from recon.simulation.adult.blood import Blood
from recon.simulation.adult.lesions import narrowed
from recon.simulation.adult.projection import Projector
from recon.simulation.adult.pulses import HARMONICS, PHASES, RINGS, VISCOSITY_MM2_S, profiles
from recon.simulation.adult.vessel import Vessel
from recon.simulation.truth import frame_weights

GRID = Protocol(version=2, matrix=32, voxel_size_mm=0.6, pulsatile=True)
ALONG = np.arange(-14, 14, 0.5)
PHASE = np.arange(PHASES) / PHASES


def tube(points=None, mean=3.0, swing=0.0, harmonic=1, **details):
    even = np.ones(len(ALONG))
    flow = mean * (HARMONICS == 0) + swing / 2 * (harmonic == HARMONICS) + 0j
    plain = Vessel(
        points_mm=np.outer(ALONG, (0, 0, 1)) if points is None else points,
        radius_mm=2 * even,
        flow_ml_s=np.outer(even, flow),
        lobes=np.zeros((len(even), 2), complex),
        bluntness=2 * even,
        swirl=0 * even,
        jet=0 * even,
        freshness=even,
    )
    return replace(plain, **{name: np.multiply.outer(even, x) for name, x in details.items()})


def blood(vessel, lag_ms=0.0):
    return Blood([vessel], GRID, 1.0, np.full(3, lag_ms), lambda x, y, z: np.isfinite(x))


def field(vessel, lag_ms=0.0):
    """(z, y, x, 3, phase)."""
    cells = blood(vessel, lag_ms).velocities()
    dense = np.zeros((GRID.matrix**3, 3, PHASES))
    dense[cells.index] = cells.mean[..., None] + cells.changes
    return dense.reshape(*GRID.geometry.shape, 3, PHASES)


def flow_through_planes(velocity):
    return velocity[..., 2, :].sum(axis=(1, 2)) * GRID.voxel_size_mm**2 / 100


@pytest.mark.parametrize(("mean", "swing", "harmonic"), [(3, 1, 1), (0, 2, 2), (1, 2, 14)])
def test_every_plane_of_a_lobed_lumen_carries_the_waveform(mean, swing, harmonic):
    velocity = field(tube(None, mean, swing, harmonic, lobes=(0.2, 0.15j), swirl=1.0))
    expected = mean + swing * np.cos(2 * np.pi * harmonic * PHASE)
    np.testing.assert_allclose(flow_through_planes(velocity) - expected, 0, atol=0.03)
    widths = np.linalg.eigvalsh(np.cov(np.nonzero(velocity[16].any(axis=(2, 3)))))
    assert widths[1] > 1.5 * widths[0]


def test_a_harmonic_has_the_profile_that_the_navier_stokes_equation_gives():
    """Solves iωu − ν∇²u = 1 by finite volumes, with u = 0 on the wall."""
    radius, count, harmonic = 2.5, 300, 3
    faces = np.linspace(0, radius, count + 1)
    centres, step = (faces[1:] + faces[:-1]) / 2, radius / count
    laplacian = np.diag(faces[1:-1], 1) + np.diag(faces[1:-1], -1) - np.diag(2 * centres)
    laplacian[-1, -1] -= radius
    laplacian /= centres[:, None] * step**2
    operator = 2j * np.pi * harmonic * np.eye(count) - VISCOSITY_MM2_S * laplacian
    speed = np.linalg.solve(operator, np.ones(count))
    speed /= np.average(speed, weights=centres)
    profile = profiles(np.array([radius]), np.array([2.0]), 1.0)[0, :-1, harmonic]
    expected = np.interp(radius * np.sqrt(RINGS[:-1]), centres, speed)
    np.testing.assert_allclose(profile, expected, atol=0.02)


def test_beyond_a_stenosis_a_jet_carries_the_flow_and_the_rest_runs_backwards():
    velocity = field(narrowed(tube(), site=18, narrowing=0.5))
    np.testing.assert_allclose(flow_through_planes(velocity), 3, rtol=0.04)
    before, beyond = velocity[0, ..., 2, 0], velocity[20, ..., 2, 0]
    assert before.min() == 0
    assert beyond.min() < -5
    assert beyond.max() > 2 * before.max()


def test_on_a_bend_the_encoded_velocity_points_where_the_blood_was_heading():
    bend_mm, lag_ms = 10, 1.2
    angle = ALONG / bend_mm
    vessel = tube(bend_mm * np.c_[np.cos(angle) - 1, 0 * angle, np.sin(angle)])
    prompt, late = (field(vessel, lag)[16, 16, 16, :, 0] for lag in (0, lag_ms))
    turned = prompt[2] * 0.01 * lag_ms / bend_mm  # radians, as 1 cm/s is 0.01 mm/ms
    np.testing.assert_allclose(late - prompt, (prompt[2] * turned, 0, 0), atol=0.1)
    assert prompt[2] * turned > 2


def test_the_signal_between_its_instants_is_that_of_the_velocity_then():
    """A tube whose sharp pulse reaches 1.8 venc, against one that beats half a step earlier."""
    flow = 3 * np.exp(-((HARMONICS / 7) ** 2)) * np.where(HARMONICS, 0.2, 1)
    earlier = flow * np.exp(1j * np.pi * HARMONICS / PHASES)
    now, later = (blood(tube(flow_ml_s=f)).signals(0.3) for f in (flow + 0j, earlier))
    assert field(tube(flow_ml_s=flow + 0j)).max() > 1.5 * GRID.venc_cm_s
    assert np.abs(now.changes).max() > 1
    half_step_on = frame_weights(9 * PHASES, PHASES)[4]
    assert np.abs(now.changes @ half_step_on - later.changes[..., 0]).max() < 0.01


def test_frames_are_means_over_their_part_of_the_cycle():
    edges = 2 * np.pi * 5 * np.arange(8) / 7
    expected = np.diff(np.sin(edges)) / np.diff(edges)
    frames = frame_weights(7, PHASES) @ np.cos(2 * np.pi * 5 * PHASE)
    np.testing.assert_allclose(frames, expected, atol=1e-6)


@pytest.mark.parametrize(("coils", "delays"), [(1, (0, 0, 0)), (11, (0.8, -0.4, 0.2))])
def test_projection_gives_the_exact_fourier_transform(coils, delays):
    rng, side = np.random.default_rng(1), 24
    k = trajectory(Protocol(matrix=16, spokes=12), delays)
    index = np.unique(rng.integers(4, 20, (400, 3)), axis=0)
    maps, weights = (
        rng.normal(size=(len(index), 2 * n)).astype(np.float32).view(np.complex64)
        for n in (coils, 1)
    )
    got = Projector(index, (np.arange(side) - side // 2) / side, maps).forward(weights.ravel(), k)
    for coil in {0, coils - 1}:
        image = np.zeros((side,) * 3, complex)
        image[tuple(index.T[::-1])] = maps[:, coil] * weights[:, 0]
        exact = exact_forward(image, k).reshape(k.shape[:2])
        assert np.linalg.norm(got[coil] - exact) < 0.015 * np.linalg.norm(exact)
