"""The sparse convolution against PyTorch's dense one, and the refiner's locality."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import conv3d

from accel_study.three_point import sparse
from accel_study.three_point.scout import FlowCells
from accel_study.three_point.sparse import Neighbours, SparseConv, to_cells

shapes = st.tuples(st.integers(1, 2), *[st.integers(1, 5)] * 3)
seeds = st.integers(0, 1000)


def random_mask(shape, seed):
    torch.manual_seed(seed)
    noise = torch.rand(shape)
    return noise <= noise.median()


def dense(layer, volume, spacing=1):
    """The layer's convolution of a (batch, channel, z, y, x) volume."""
    kernel = layer.weight.unflatten(1, (3, 3, 3, -1)).movedim(-1, 1)
    return conv3d(volume, kernel, layer.bias, padding=spacing, dilation=spacing)


@given(shapes, st.integers(1, 3), seeds)
def test_cells_and_their_gradients_equal_a_dense_convolution(shape, spacing, seed):
    mask = random_mask(shape, seed)
    layer, table = SparseConv(3, 2), torch.randn(int(mask.sum()), 3, requires_grad=True)
    volume = torch.zeros(*shape, 3).index_put((mask,), table).movedim(-1, 1)
    expected = dense(layer, volume, spacing).movedim(1, -1)[mask]
    found = layer.convolve(table, Neighbours.of_cells(mask.nonzero(), spacing))
    torch.testing.assert_close(found, expected)
    direction = torch.randn_like(found)
    gradients = [
        torch.autograd.grad(y, [table, layer.weight], direction) for y in (found, expected)
    ]
    torch.testing.assert_close(*gradients)


@given(shapes, seeds)
def test_voxels_equal_a_dense_convolution_in_any_number_of_parts(shape, seed):
    mask = random_mask(shape, seed)
    layer, volume = SparseConv(3, 2), torch.randn(shape[0], 3, *(2 * side for side in shape[1:]))
    to_cells(volume)[~mask] = 0
    neighbours = Neighbours.of_cells(mask.nonzero()).of_voxels()
    with torch.no_grad(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse, "ROWS_AT_ONCE", 50)
        found = layer.convolve(to_cells(volume)[mask].flatten(0, -2), neighbours)
        torch.testing.assert_close(found, to_cells(dense(layer, volume))[mask].flatten(0, -2))


def random_flow(places, presence):
    cells = (len(places), 2, 2, 2, 4)
    encodes = 1 + 0.5 * torch.randn(cells, dtype=torch.complex64)
    return FlowCells(places, presence, encodes, torch.randn(cells), torch.randn(len(places), 16))


@torch.no_grad()
def test_a_cell_that_is_barely_present_barely_matters(model):
    places = random_mask((1, 6, 6, 6), 0).nonzero()
    present = torch.rand(len(places)) < 0.7
    flow = random_flow(places, torch.where(present, 1, 1e-7)[:, None])
    refined = model.network.refiner(flow)
    alone = model.network.refiner(flow.take(present))
    torch.testing.assert_close(refined[present], alone, atol=1e-4, rtol=0)
    torch.testing.assert_close(refined[~present], flow.estimate[~present])


def test_the_refiner_sees_no_further_than_it_says(model):
    refiner = model.network.refiner
    places = torch.arange(refiner.reach + 3)[:, None] * torch.tensor([0, 1, 1, 1])
    flow = random_flow(places, torch.ones(len(places), 1, requires_grad=True))
    (influence,) = torch.autograd.grad(refiner(flow)[0].sum(), flow.presence)
    assert refiner.reach - 1 <= influence.nonzero()[:, 0].max() <= refiner.reach
