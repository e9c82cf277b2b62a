"""The default network's second stage: a deep residual network on the cells with flow alone."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from accel_study.three_point.features import CHANNELS, REACH, Features, describe
from accel_study.three_point.scout import FlowCells, uncertainty
from accel_study.three_point.sparse import CELL, SLOTS, Neighbours, SparseConv

OUTPUT_SCALE = 0.1
"""Corrections are small; this lets the head share the other layers' learning rate."""

OUTPUTS = (3, 3, 1, 1, 1, 1, 1, 1, 5, 1)
"""The sizes of the head's outputs, which `_combine` names."""


class Exchange(nn.Module):
    """Each cell hears a short message from each neighbour, and updates its state."""

    def __init__(self, width: int, message_width: int) -> None:
        super().__init__()
        self.send = nn.Linear(width, message_width)
        self.receive = SparseConv(message_width, 2 * message_width)
        self.expand = nn.Linear(width + 2 * message_width, 2 * width)
        self.update = nn.Linear(width, width)

    def forward(self, state: Tensor, presence: Tensor, neighbours: Neighbours) -> Tensor:
        own = layer_norm(state, state.shape[1:]).to(state)
        heard = self.receive.convolve(self.send(own) * presence, neighbours)
        return state + self.update(_gated(self.expand(torch.cat([own, heard], 1))))


class Refiner(nn.Module):
    """Works on voxels, then on cells, then on voxels again. See `PhaseDesign` for its sizes.

    Attributes:
        reach: how many cells away a cell can still change another's velocity.
    """

    def __init__(
        self, context: int, voxel: int, cell: int, message: int, spacings: Sequence[int]
    ) -> None:
        super().__init__()
        self.spacings = spacings
        self.reach = sum(spacings) + -(-(REACH + 1) // CELL)
        self.stem = SparseConv(CHANNELS, voxel)
        self.before = nn.Linear(voxel + CHANNELS, 2 * voxel)
        self.down = nn.Linear(len(SLOTS) * voxel + context, cell)
        exchanges = [Exchange(cell, message) for _ in spacings]
        self.exchanges = nn.ModuleList(exchanges)
        self.up = nn.Linear(cell, len(SLOTS) * voxel)
        self.after = nn.Linear(voxel + CHANNELS, 4 * voxel)
        self.head = nn.Linear(2 * voxel, sum(OUTPUTS))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
        for exchange in exchanges:
            exchange.update.weight.data *= 0.3
        self.after.bias.data[2 * voxel :] += 1
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, flow: FlowCells) -> Tensor:
        """Improve on `flow.estimate`, (cell, 2, 2, 2, 4) in venc."""
        if not len(flow.places):
            return flow.estimate
        around = {step: Neighbours.of_cells(flow.places, step) for step in {1, *self.spacings}}
        around_voxels = around[1].of_voxels()
        presence = flow.presence.repeat_interleave(len(SLOTS), 0)
        features = describe(flow.encodes.flatten(0, -2), presence[:, 0], around_voxels)

        voxels = self.stem.convolve(features.channels * presence, around_voxels)
        channels = features.channels.to(voxels)
        voxels = voxels + _gated(self.before(torch.cat([voxels, channels], 1)))
        cells = self.down(torch.cat([voxels.view(len(flow.places), -1), flow.context], 1))
        for exchange, spacing in zip(self.exchanges, self.spacings, strict=True):
            cells = exchange(cells, flow.presence.to(cells), around[spacing])
        voxels = voxels + self.up(cells).view_as(voxels)
        outputs = self.head(_gated(self.after(torch.cat([voxels, channels], 1))))

        estimate = _combine(features, outputs.T.contiguous().float() * OUTPUT_SCALE)
        return flow.estimate.flatten(0, -2).lerp(estimate.T, presence).view_as(flow.estimate)


def _gated(features: Tensor) -> Tensor:
    """Multiply one half of the channels by the other: the physics is made of products."""
    gate, value = features.chunk(2, dim=1)
    return silu(gate) * value


def _combine(features: Features, outputs: Tensor) -> Tensor:
    """Weight the features as the network says. They bypass it, and so keep their precision."""
    offset, lean, of_phase, of_conserving, *others = outputs.split(OUTPUTS)
    damping, of_flux, of_real, of_imaginary, of_referenced, doubt = others
    # Blood follows its vessel, so the vessel's direction ties the common mode to the deviations.
    common = (lean * features.deviations).sum(0, keepdim=True)
    common = common.addcmul(of_phase, features.shared_phase)
    common = common.addcmul(of_conserving, features.conserving)
    common = common + (of_referenced * features.referenced).sum(0, keepdim=True)
    deviations = ((1 + damping) * features.deviations).addcmul(of_flux, features.flux)
    # A streak adds one number to all encodes, and so turns each by a mix of its two parts.
    streak = (of_real * features.real).addcmul(of_imaginary, features.imaginary)
    return torch.cat([deviations + streak + offset + common, uncertainty(doubt / OUTPUT_SCALE)])
