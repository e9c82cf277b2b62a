from dataclasses import replace

import numpy as np
import pytest

from recon import Geometry, InputError, Result
from recon.quality.imported import checked, review
from recon.velocity.angiogram import angiogram
from tests.recon.corrections.faults import tube_anatomy

(X, Y, Z), BODY, _, FLOW = tube_anatomy(32)
TRUE = np.multiply.outer([0.6, 1, 2, 1.2, 0.7], FLOW)


def stored(velocity, magnitude, venc=80.0, vencs=None, voxel_mm=2):
    """What a scanner would show: wrapped, and noisy."""
    limit = np.reshape(vencs or [venc] * 3, (3, 1, 1, 1))
    noisy = velocity + np.random.default_rng(0).normal(0, venc / 50, velocity.shape)
    wrapped = ((noisy + limit) % (2 * limit) - limit).astype(np.float32)
    magnitude = np.broadcast_to(magnitude, wrapped[:, 0].shape).astype(np.float32)
    geometry = Geometry.from_fov(magnitude.shape[1:], voxel_mm * np.array(magnitude.shape[1:]))
    return Result(geometry, magnitude, wrapped, angiogram(magnitude, wrapped, venc), venc_cm_s=venc)


@pytest.mark.parametrize("vencs", [None, (80, 120, 80)])
def test_offsets_wraps_and_the_order_of_components_are_put_right(vencs):
    spoilt = (TRUE + 2 + 6 * X * Y)[:, [2, 0, 1]] * np.reshape([1, -1, 1], (3, 1, 1, 1))
    result = checked(stored(spoilt, BODY, vencs=vencs), vencs_cm_s=vencs)
    assert np.abs(result.velocity - TRUE)[..., BODY].max() < 10
    assert np.abs((result.velocity - TRUE)[..., BODY].mean()) < 0.1
    assert result.attributes["encoding_change"] == "components in the order (z, −x, y)"
    assert result.attributes["quality_aliased_share"] > 0.05


def test_planes_are_corrected_like_whole_frames():
    result = stored(TRUE[:, ::-1] + 3 * Z, BODY)
    found, frame = review(result), result.velocity[2]
    part = found.velocity(frame[:, 9:14], 2, slice(9, 14))
    np.testing.assert_allclose(part, found.velocity(frame, 2)[:, 9:14], atol=1e-4)


def test_a_declared_order_is_refused_and_every_step_can_be_switched_off():
    result = stored(TRUE[:, ::-1], BODY)
    with pytest.raises(InputError, match=r"fit components in the order \(z, y, x\)"):
        review(result, declared=True)
    same = checked(result, check_encoding=False, unwrap=False, background="off")
    np.testing.assert_array_equal(same.velocity, result.velocity)
    with pytest.raises(InputError, match="venc"):
        review(replace(result, venc_cm_s=None))


def test_a_single_slice_is_left_undecided():
    result = checked(stored(TRUE[:, :, 16:17], BODY[16:17]))
    assert result.attributes["encoding_check"] == "undecided"


@pytest.mark.parametrize(
    ("order", "tissue"), [([0, 1, 2], 0), ([0, 1, 2], 0.4), ([2, 1, 0], 0.4), ([1, 2, 0], 0.15)]
)
def test_another_programs_simulation_of_a_wide_vessel(order, tissue, shared_data):
    cfd = np.load(shared_data / "other_anatomy" / "cfd_flow.npz")
    true, lumen = cfd["velocity"][None], cfd["mask"]
    result = checked(stored(true[:, order], np.maximum(lumen, tissue), venc=80.0, voxel_mm=0.6))
    assert (
        np.sqrt(np.mean((result.velocity - true)[..., lumen > 0] ** 2)) < 1.1 * 80 / 50
    )  # the noise
