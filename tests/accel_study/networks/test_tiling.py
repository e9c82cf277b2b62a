import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from accel_study.networks.tiling import (
    block_around,
    cover,
    crop,
    predict_tiled,
    predict_two_tilings,
)

shapes = st.tuples(*[st.integers(1, 30)] * 3)


def blur(volume):
    return ndimage.uniform_filter(np.asarray(volume), (1, 9, 9, 9), mode="constant")


@given(shapes)
def test_tiles_with_enough_margin_equal_the_whole_volume(shape):
    volume = torch.rand(2, *shape)
    out = np.zeros((2, *shape), np.float32)
    tiles = cover(np.ones([-(-size // 4) for size in shape], bool), tile=8, margin=4)
    predict_tiled(lambda w: torch.from_numpy(blur(crop(volume, w))), out, tiles)
    np.testing.assert_allclose(out, blur(volume), atol=1e-6)


def test_only_wanted_cells_cost_time():
    wanted = np.zeros((16, 16, 16), bool)
    wanted[1, 1, 1] = wanted[14, 14, 13] = True
    windows = []

    def predict(window):
        windows.append(window)
        return crop(torch.ones(1, 64, 64, 64), window)

    out = np.zeros((1, 64, 64, 64), np.float32)
    predict_tiled(predict, out, cover(wanted, tile=16, margin=4))
    assert [[side.stop - side.start for side in window] for window in windows] == [[12] * 3] * 2
    np.testing.assert_array_equal(out[0], np.kron(wanted, np.ones((4, 4, 4))))


def test_two_tilings_are_half_a_block_apart_and_wrap_round():
    ramp = torch.arange(16.0).expand(1, 8, 8, 16)
    out = np.empty((1, 8, 8, 16), np.float32)
    predict_two_tilings(lambda block: block.mean().expand_as(block), ramp, out, 8)
    plain = np.repeat([3.5, 11.5], 8)
    np.testing.assert_allclose(out[0, 3, 5], (plain + 7.5) / 2)


@given(shapes)
def test_two_tilings_cover_any_shape(shape):
    volume, out = torch.rand(2, *shape), np.empty((2, *shape), np.float32)
    predict_two_tilings(lambda block: block, volume, out, 16)
    np.testing.assert_array_equal(out, volume)


def test_blocks_stay_inside_the_volume():
    window = block_around(np.array([0, 39, 3]), (40, 40, 6), 8)
    assert window == (slice(0, 8), slice(32, 40), slice(0, 8))
