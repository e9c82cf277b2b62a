from dataclasses import replace

import numpy as np
import pytest

from recon import Settings, reconstruct
from recon.coils.dead import dead_coils
from recon.geometry import Geometry
from recon.quality.figures import flow_quality, summarise
from recon.quality.summary import summary
from recon.quality.table import quality_flags, quality_row
from recon.scan import ScanParameters
from recon.simulation import Protocol, simulate_subject
from recon.velocity.background import fit_background
from recon.velocity.encoding import BALANCED, REFERENCED
from recon.velocity.measure import measure_velocity


def quality(moments=REFERENCED, snr=20, peak=60, offset=0, brightness=1):
    """Measure a ball with a parabolic tube, at a venc of 80 cm/s, leaving any offset in."""
    z, y, x = np.mgrid[-20:20, -20:20, -20:20]
    profile = np.maximum(1 - (x**2 + y**2) / 36, 0)
    velocity = np.multiply.outer([0, 0, peak], profile) + offset
    noise = np.random.default_rng(0).normal(size=(len(moments), *x.shape, 2)) @ [1, 1j] / snr
    signal = np.exp(1j * np.pi / 80 * np.tensordot(moments, velocity, 1))
    images = brightness * ((x**2 + y**2 + z**2 < 19**2) * signal + noise)
    parameters = ScanParameters(Geometry.from_fov(x.shape, 200), moments, 80)
    images = images.astype(np.complex64)
    background = replace(
        fit_background(images), quadrics=np.zeros((len(moments), 4, 4)), cubics=None
    )
    return flow_quality(
        measure_velocity(images, parameters, background), parameters, background.tissue
    )


@pytest.mark.parametrize(("moments", "snr"), [(REFERENCED, 8), (REFERENCED, 40), (BALANCED, 20)])
def test_a_sound_scan(moments, snr):
    figures = quality(moments, snr)
    assert figures["quality_snr"] == pytest.approx(snr, rel=0.1)
    assert figures["quality_aliased_share"] == 0
    assert figures["quality_static_offset_cm_s"] < figures["quality_velocity_noise_cm_s"] / 5


def test_an_offset_is_reported():
    assert quality(offset=2)["quality_static_offset_cm_s"] == pytest.approx(2, abs=0.1)


def test_aliasing_is_reported():
    # A third of a parabolic lumen is faster than two thirds of its peak.
    assert quality(peak=120)["quality_aliased_share"] == pytest.approx(1 / 3, abs=0.07)


def test_an_empty_image_has_no_snr():
    assert quality(brightness=0) == {"quality_aliased_share": 0}


def test_silent_and_noise_only_coils_are_dead_but_a_weak_one_is_not():
    rng = np.random.default_rng(0)
    k = np.linspace(-16, 16, 64)[:, None] * np.ones((50, 1, 3)) / np.sqrt(3)
    echo = np.exp(-(k**2).sum(axis=-1))
    noise = rng.normal(size=(4, 50, 64)) * np.array([1, 0, 500, 1e-3])[:, None, None]
    samples = np.multiply.outer([100, 0, 0, 0.1], echo) + noise
    assert dead_coils(k, samples.astype(np.complex64)).tolist() == [1, 2]


def test_the_summary_names_what_is_known():
    attributes = {"quality_snr": 12.34, "quality_aliased_share": 0.021, "seed": 3}
    assert summarise(attributes) == "SNR 12.3, aliased vessel voxels 2.1%"
    assert "no static tissue" in summarise({"quality_background_fitted": False})


@pytest.fixture(scope="module")
def subject():
    return simulate_subject(2000, Protocol(matrix=40, voxel_size_mm=1.4, coils=3, spokes=1400))


@pytest.mark.parametrize("method", ["gridding", "sense"])
def test_the_noise_holds_for_vessels_whatever_the_method(method, subject):
    result = reconstruct(subject.scan, Settings(accel=4, method=method))
    error = (result.velocity[0] - subject.truth.velocity)[:, subject.truth.vessel_mask]
    rmse, figures = np.sqrt(np.mean(error**2)), result.attributes
    assert figures["quality_vessel_noise_cm_s"] == pytest.approx(rmse, rel=0.25)
    assert figures["quality_snr"] == pytest.approx(np.sqrt(2) * 80 / np.pi / rmse, rel=0.3)


def test_a_sound_scan_has_its_heart_rate_and_no_flag(subject):
    result = reconstruct(subject.scan)
    assert f"Heart rate: {60 / result.attributes['cardiac_cycle_s']:.0f}" in summary(result)
    row = quality_row(result.attributes)
    assert row["quality_flags"] == "" and row["quality_vnr"] > 3
    assert row.keys() == quality_row({}).keys()


@pytest.mark.parametrize(
    ("attributes", "flags"),
    [
        ({}, []),
        ({"quality_vnr": 0.0}, ["noisy vessels"]),
        ({"quality_aliased_share": 0.03, "unwrap": True}, []),
        ({"quality_aliased_share": 0.03, "unwrap": False}, ["aliased"]),
        ({"quality_aliased_share": 0.3, "unwrap": True}, ["venc far too low"]),
        ({"quality_static_offset_cm_s": 2, "quality_velocity_noise_cm_s": 4}, ["static offset"]),
        ({"quality_background_fitted": False}, ["no static tissue"]),
        ({"quality_background_fitted": False, "background": "off"}, []),
        ({"encoding_check": "contradicted"}, ["flow not conserved"]),
        (
            {"quality_heart_rate_bpm": 31, "quality_moved_share": 0.2},
            ["motion", "unusual heart rate"],
        ),
        ({"heart_rate_note": "most beats are irregular"}, ["unreliable triggers"]),
    ],
)
def test_flags(attributes, flags):
    assert quality_flags(attributes) == flags
