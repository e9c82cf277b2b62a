"""The default network, which works only on the cells of 2³ voxels that may hold a vessel."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, pad

from accel_study.networks.recipe import Architecture
from accel_study.segmentation.features import CONTEXT_CHANNELS, PATCH_CHANNELS
from accel_study.three_point.sparse import SLOTS, Neighbours, SparseConv

_Width = Annotated[int, Field(ge=1, le=512)]


class CellDesign(Architecture, frozen=True):
    """The size of a `CellNetwork`.

    Attributes:
        voxel_width: the channels for each voxel.
        cell_width: the channels for each cell.
        message_width: how many of those a cell shows to its neighbours.
        spacings: for each exchange of messages, the distance in cells to those neighbours.
    """

    kind: Literal["cells"]
    voxel_width: _Width = 16
    cell_width: _Width = 96
    message_width: _Width = 16
    spacings: tuple[Annotated[int, Field(ge=1, le=4)], ...] = Field((1, 1, 2, 1, 1), max_length=16)

    def build(self) -> nn.Module:
        return CellNetwork(self)


class CellNetwork(nn.Module):
    """Works on voxels, then on cells, then on voxels again.

    Attributes:
        reach: how many cells away a cell can still change another's answer.
    """

    def __init__(self, design: CellDesign) -> None:
        super().__init__()
        voxel, cell = design.voxel_width, design.cell_width
        self.spacings, self.reach = design.spacings, sum(design.spacings)
        self.gate, self.value = _VoxelConv(voxel), _VoxelConv(voxel)
        self.down = nn.Linear(len(SLOTS) * voxel, cell)
        self.context = nn.Linear(CONTEXT_CHANNELS, cell)
        self.layers = nn.ModuleList(_Layer(cell, design.message_width) for _ in self.spacings)
        self.up_gate, self.up_value = (nn.Linear(cell, len(SLOTS) * voxel) for _ in range(2))
        self.head = nn.Linear(voxel, 1)
        for name, weight in self.named_parameters():
            if weight.ndim == 2:
                nn.init.kaiming_uniform_(weight, nonlinearity="linear")
                weight.data *= 0.3 if name.endswith(("update.weight", "head.weight")) else 1

    def forward(self, places: Tensor, patch: Tensor, context: Tensor) -> Tensor:
        """Return (cell, 2³) logits, for (cell, 4) places as (block, z, y, x) and their features."""
        count = len(places)
        # A CPU keeps compiled code for each count of rows that it meets, so the count is rounded.
        spare = -count % max(128, 2 ** (count.bit_length() - 5))
        around = {step: _neighbours(places, step, spare) for step in set(self.spacings)}
        kind = places.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else patch.dtype
        patch, context = (pad(x.flatten(1).to(dtype), (0, 0, 0, spare)) for x in (patch, context))

        gate, value = self.gate(patch), self.value(patch)
        cells = self.down(gate.relu() * value) + self.context(context)
        for layer, spacing in zip(self.layers, self.spacings, strict=True):
            cells = layer(cells, around[spacing])
        cells = _normalised(cells)
        voxels = (gate + self.up_gate(cells)).relu() * (value + self.up_value(cells))
        # One product for a whole cell is several times faster than one for each voxel.
        head = torch.block_diag(*[self.head.weight] * len(SLOTS))
        return 4 * (linear(voxels, head)[:count].float() + self.head.bias)


class _VoxelConv(nn.Linear):
    """The 3³ convolution of a cell's voxels, as one product with its flat patch."""

    def __init__(self, outputs: int) -> None:
        super().__init__(PATCH_CHANNELS * 3**3, outputs)

    def forward(self, patch: Tensor) -> Tensor:
        kernel = self.weight.view(-1, PATCH_CHANNELS, 3, 3, 3)
        shifted = [pad(kernel, (x, 1 - x, y, 1 - y, z, 1 - z)) for z, y, x in SLOTS.tolist()]
        return linear(patch, torch.cat(shifted).flatten(1), self.bias.repeat(len(SLOTS)))


class _Layer(nn.Module):
    """Each cell hears a short message from each neighbour, and updates its state."""

    def __init__(self, width: int, message_width: int) -> None:
        super().__init__()
        self.send = nn.Linear(width, message_width)
        self.receive = SparseConv(message_width, width // 2)
        self.gate, self.value = (nn.Linear(width + width // 2, width) for _ in range(2))
        self.update = nn.Linear(width, width)

    def forward(self, cells: Tensor, neighbours: Neighbours) -> Tensor:
        own = _normalised(cells)
        known = torch.cat([own, self.receive.convolve(self.send(own), neighbours)], 1)
        return cells + self.update(self.gate(known).relu() * self.value(known))


def _normalised(cells: Tensor) -> Tensor:
    return layer_norm(cells, cells.shape[1:]).to(cells)


def _neighbours(places: Tensor, spacing: int, spare: int) -> Neighbours:
    """The neighbours of `places`, and of `spare` more rows that have none."""
    rows, total = Neighbours.of_cells(places, spacing).rows, len(places) + spare
    return Neighbours(
        pad(rows.masked_fill(rows == len(places), total), (0, 0, 0, spare), value=total)
    )
