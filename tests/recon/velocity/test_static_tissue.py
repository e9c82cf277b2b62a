"""The order of the background fit, and the kinds of object that it must tell from flow."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recon import Geometry, Nufft, Settings, reconstruct
from recon.methods.gridding import Gridding
from recon.scan import RawScan, ScanParameters, Spokes
from recon.simulation import fields
from recon.velocity import cubic
from recon.velocity.background import fit_background
from recon.velocity.encoding import REFERENCED
from recon.velocity.measure import measure_velocity
from recon.velocity.quadric import on_grid
from tests.recon.corrections.faults import Scanner, scan_tubes, tube_anatomy

Z, Y, X = (np.mgrid[:40, :40, :40] - 20) / 40
BALL = X**2 + Y**2 + Z**2 < 0.43**2
EDDY = np.stack([0 * X, 0.05 + 0.1 * X, 0.2 * Y * Z - 0.04, 0.05 + 0.06 * Z + 0.1 * X * Y])


class KeepsImages(Gridding):
    def images(self, imaging, selections):
        self.kept = super().images(imaging, selections)
        return self.kept


def tube(width, direction=(0, 0, 1), order=2, peak=50):
    axis, place = np.array(direction) / np.linalg.norm(direction), np.stack([X, Y, Z], axis=-1)
    radius = np.linalg.norm(np.cross(place, axis), axis=-1) / (width / 2)
    return radius < 1, np.multiply.outer(peak * axis, 1 - np.minimum(radius, 1) ** order)


def fitted(magnitude, velocity, snr=20, offsets=EDDY, seed=0):
    phase = np.pi / 80 * np.tensordot(REFERENCED, velocity, 1) + offsets
    noise = np.random.default_rng(seed).normal(size=(*phase.shape, 2)) @ [1, 1j]
    images = (magnitude * np.exp(1j * phase) + noise / snr).astype(np.complex64)
    parameters = ScanParameters(Geometry.from_fov(X.shape, 200), REFERENCED, 80)
    background = fit_background(images, parameters)
    return background, measure_velocity(images, parameters, background).velocity


def error_rad(background, where):
    return np.sqrt(np.mean((background.phases(X.shape) - EDDY)[1:, where] ** 2))


@pytest.mark.parametrize("width", [0.1, 0.2, 0.3, 0.45])
@pytest.mark.parametrize(
    ("direction", "order", "peak", "snr"),
    [((0, 0, 1), 2, 50, 30), ((1, 0.7, 0.5), 9, 50, 4), ((0, 1, 0.2), 2, 12, 30)],
)
def test_a_bare_tube_keeps_its_flow(width, direction, order, peak, snr, slope):
    lumen, velocity = tube(width, direction, order, peak)
    background, found = fitted(lumen, velocity, snr, offsets=0)
    assert not background.is_fitted
    assert slope(found, velocity) == pytest.approx(1, abs=0.02)


def test_wide_bare_tubes_that_touch_and_flow_opposite_ways_keep_their_flow(slope):
    lumen, velocity = tube(0.35)
    velocity = np.roll(velocity, 6, -1) - np.roll(velocity, -7, -1)
    _, found = fitted(np.roll(lumen, 6, -1) | np.roll(lumen, -7, -1), velocity, offsets=0)
    assert slope(found, velocity) == pytest.approx(1, abs=0.02)


def test_plug_flow_in_a_wide_bare_tube_is_kept(slope):
    lumen, velocity = tube(0.35, (1, 0.3, 0.2), order=1000)
    assert slope(fitted(lumen, velocity, offsets=0)[1], velocity) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("body", ["thin sleeve", "thick sleeve", "dim"])
def test_a_tube_that_outweighs_its_surroundings_keeps_its_flow(body, slope):
    lumen, velocity = tube(0.3)
    around = {"thin sleeve": tube(0.38)[0], "thick sleeve": tube(0.55)[0], "dim": 0.15 * BALL}
    background, found = fitted(np.maximum(lumen, around[body]), velocity, snr=50, offsets=EDDY / 3)
    assert background.is_fitted or body == "thin sleeve"
    assert slope(found, velocity) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("width", "contrast"), [(0.12, 2), (0.2, 1)])
def test_a_large_vessel_in_a_small_noisy_body_keeps_its_flow(width, contrast, slope):
    """Noise alone moves the fit by about 5% of this slow flow."""
    body = X**2 + Y**2 + Z**2 < 0.21**2
    lumen, velocity = tube(width, (1, 0.5, 0.3), peak=25)
    magnitude = body * np.where(lumen, contrast, 1)
    fits = [fitted(magnitude, velocity, 3, seed=seed)[0].phases(X.shape) for seed in range(8)]
    taken = 80 / np.pi * (np.mean(fits, axis=0) - EDDY)[1:]
    assert slope(velocity - taken, velocity * body) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("seed", range(4))
def test_a_long_narrow_body_with_undeclared_maxwell_terms_is_no_tube(seed):
    rng = np.random.default_rng(seed)
    x, y, z = (axis - rng.normal(0, 0.1) for axis in (X, Y, Z))
    body = (X**2 + Y**2) / 0.2**2 + (Z / 0.48) ** (2 if seed % 2 else 20) < 1
    offsets = np.tensordot(rng.normal(0, 8, (4, 4)), [z * z, x * x + y * y, x * z, y * z], 1)
    found = fitted(body, 0 * np.stack([X, Y, Z]), offsets=offsets)[0].phases(X.shape)
    left = np.angle(np.exp(1j * (found - offsets + offsets[0])))
    assert np.sqrt(np.mean(left[1:, body] ** 2)) < 0.03


@pytest.mark.parametrize("snr", [5, 30])
@pytest.mark.parametrize("height", [Z, X, 0.8 * Z + 0.6 * X])
def test_a_slab_of_a_tenth_of_the_fov_is_fitted(height, snr):
    slab = BALL & (np.abs(height) < 0.05)
    background, _ = fitted(slab, tube(0.1, (1, 0, 1))[1], snr)
    assert background.is_fitted and error_rad(background, slab) < 0.1 / snr + 0.003


def test_a_slab_of_a_head_is_fitted(head):
    scan = head().scan
    whole = reconstruct(scan, Settings(method=(method := KeepsImages())))
    slab = method.kept * (np.abs(np.arange(48) - 24) < 2.4)[:, None, None]
    found = measure_velocity(slab, scan.parameters, fit_background(slab, scan.parameters))
    change = (found.velocity - whole.velocity[0])[:, 22:27, 14:34, 14:34]
    assert np.abs(change).mean() < 0.4


def test_the_streaks_of_bright_blood_are_not_taken_for_background(head):
    """Gridded from 180 spokes, tissue holds more of the blood's signal than of its own."""
    scan = head(version=2, blood_contrast=9, snr=60).scan
    images = [KeepsImages(), KeepsImages()]
    for accel, method in zip((1, 8), images, strict=True):
        reconstruct(scan, Settings(accel, method=method))
    full, sparse = (fit_background(m.kept, scan.parameters).phases((48,) * 3) for m in images)
    assert np.sqrt(np.mean((sparse - full)[1:, 12:36, 12:36, 12:36] ** 2)) < 0.05


def test_cubic_eddy_phase_round_tubes_is_fitted():
    sound, spoilt = (reconstruct(scan_tubes(Scanner(cubic_rad=size))) for size in (0, 0.5))
    second = reconstruct(scan_tubes(Scanner(cubic_rad=0.5)), Settings(background="second-order"))
    assert [r.attributes["background_order"] for r in (sound, spoilt, second)] == [2, 3, 2]
    body = tube_anatomy(32)[1]
    left = [
        np.sqrt(np.mean((r.velocity - sound.velocity)[..., body] ** 2)) for r in (second, spoilt)
    ]
    assert left[0] > 0.9 and left[1] < left[0] / 5


def test_cubic_eddy_phase_in_a_head_is_fitted(head, monkeypatch):
    eddy_phases, sound = fields.eddy_phases, head()

    def with_cubic(rng, protocol, axis):
        z, y, x = np.meshgrid(*[axis / 2] * 3, indexing="ij")
        more = [Scanner(cubic_rad=0.7).cubic_phase(encode, x, y, z) for encode in range(4)]
        return eddy_phases(rng, protocol, axis) + more

    monkeypatch.setattr(fields, "eddy_phases", with_cubic)
    scan, expected = head(noise_seed=0).scan, reconstruct(sound.scan).velocity
    found = (reconstruct(scan, Settings(background=fit)) for fit in ("second-order", "auto"))
    left = [np.abs(r.velocity - expected)[..., sound.truth.vessel_mask].mean() for r in found]
    assert left[0] > 0.9 and left[1] < left[0] / 3


def test_the_fit_can_be_switched_off(head):
    result = reconstruct(head().scan, Settings(background="off"))
    assert result.attributes["background_order"] == 0
    assert result.attributes["quality_static_offset_cm_s"] > 1


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_the_forms_of_a_polynomial_agree(seed):
    rng, shape = np.random.default_rng(seed), (5, 7, 6)
    terms, origin, unit = rng.normal(size=(20, 2)), rng.uniform(0, 5, 3), rng.uniform(2, 5, 3)
    cubics, voxels = cubic.of_terms(terms, origin, unit), np.arange(210)
    expected = terms.T @ cubic.monomials(((np.argwhere(np.ones(shape)) - origin) / unit).T)
    np.testing.assert_allclose(cubic.on_planes(cubics, shape).reshape(2, -1), expected, atol=1e-3)
    np.testing.assert_allclose(cubic.at_voxels(cubics, voxels, shape), expected, atol=1e-3)
    quadric = (half := rng.normal(size=(4, 4))) + half.T
    as_cubic = cubic.on_planes(cubic.of_quadrics(quadric[None]), shape)[0]
    np.testing.assert_allclose(as_cubic, on_grid(quadric, shape), atol=1e-3)


@pytest.mark.parametrize("accel", [1, 8])
def test_a_raw_scan_of_one_bare_tube_keeps_its_flow(accel, slope):
    lumen, velocity = tube(0.2, (0.2, 0.1, 1))
    images = (BALL & lumen) * np.exp(1j * np.pi / 80 * np.tensordot(REFERENCED, velocity, 1))
    k = Scanner(matrix=40, spokes=1500).trajectory()
    nufft, coil = Nufft(k, X.shape), np.ones((1, *X.shape), np.complex64)
    samples = [nufft.forward(image.astype(np.complex64), coil) for image in images]
    parameters = ScanParameters(Geometry.from_fov(X.shape, 200), REFERENCED, 80)
    scan = RawScan("tube", "", (Spokes(k),) * 4, 1, lambda e, coils: samples[e][coils], parameters)
    result = reconstruct(scan, Settings(accel))
    assert result.attributes["background_order"] == 0
    assert slope(result.velocity[0], velocity * BALL) == pytest.approx(1, abs=0.03)


def test_bare_tubes_from_very_few_spokes_keep_their_flow(slope):
    result = reconstruct(scan_tubes(Scanner(tissue=0)), Settings(accel=6))
    assert slope(result.velocity[0], tube_anatomy(32)[3]) == pytest.approx(1, abs=0.03)
