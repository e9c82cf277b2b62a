"""The default network's first stage. It looks at all tissue, and finds the cells with flow."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.backends import mkldnn

from accel_study.networks.tiling import Window
from accel_study.three_point.features import Phases
from accel_study.three_point.sparse import CELL, to_cells

REACH = 2 * CELL
"""How many voxels beyond its own cell the scout looks."""

CLOSED = -2.0
"""Log-odds of flow below which a cell is left to the scout. It is wholly refined from 1 more."""

ROUND_TO = 128
"""Training takes a multiple of so many cells: a CPU compiles its products for each new shape."""

LEAST_SD, USUAL_SD = 0.002, 0.02
"""In venc. A network that has learnt nothing of its error reports their sum."""


def uncertainty(output: Tensor) -> Tensor:
    """Turn a network's output into the RMS error of a component, in venc."""
    return output.clamp(max=4).exp() * USUAL_SD + LEAST_SD


class Scouting(NamedTuple):
    """What the scout makes of a block.

    Attributes:
        estimate: (batch, 4, z, y, x) in venc, the velocity and then its `uncertainty`. It is good
            where little or nothing flows.
        log_odds: (batch, z, y, x) per cell, that blood moves in it or beside it.
        context: (batch, z, y, x, channel) per cell, the scout's last features.
    """

    estimate: Tensor
    log_odds: Tensor
    context: Tensor

    def cropped(self, window: Window) -> Self:
        """The part in a window of voxels that is made of whole cells."""
        cells = [slice(side.start // CELL, side.stop // CELL) for side in window]
        per_cell = (self.log_odds[:, *cells], self.context[:, *cells])
        return type(self)(self.estimate[:, :, *window], *per_cell)


class _Conv(nn.Conv3d):
    """Left to itself, PyTorch convolves a lone float32 tile without oneDNN, five times slower."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, volumes: Tensor) -> Tensor:
        if not (volumes.is_cpu and mkldnn.is_available()) or torch.is_autocast_enabled("cpu"):
            return super().forward(volumes)
        ones = (1, 1, 1)
        return torch.mkldnn_convolution(volumes, self.weight, self.bias, ones, ones, ones, 1)


class Scout(nn.Module):
    """Two convolutions at half resolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _Conv(12, width),
            nn.SiLU(inplace=True),
            _Conv(width, width),
            nn.SiLU(inplace=True),
        )
        self.head = nn.Linear(width, 4)
        nn.init.zeros_(self.head.weight)
        # Flow is rare, and an untrained scout that reported it everywhere would be slow.
        self.head.bias.data = torch.tensor([-0.75, 0.0, 0.0, 0.0])

    def forward(self, encodes: Tensor) -> Scouting:
        """Look at demodulated encodes, (batch, 4, z, y, x) complex with even sides."""
        phases, reference = Phases.of(encodes[:, :3]), encodes[:, 3:]
        beyond = (phases.mean_imaginary * reference.real).addcmul_(
            phases.mean_real, reference.imag, value=-1
        )
        # Against encode 0 this grows with the square of the brightness.
        beyond /= 1 + phases.magnitude / 4
        mean_reference = _cell_means(reference)
        flux = phases.deviations * phases.magnitude
        x, y, z = flux.split(1, dim=1)
        strength = (x * x).addcmul_(y, y).addcmul_(z, z).sqrt_()
        channels = [
            8 * _cell_means(flux),
            6 * _cell_means(strength) - 0.5,
            _cell_means(phases.mean_real) - 1,
            2 * _cell_means(phases.mean_imaginary),
            _cell_means(phases.magnitude) - 1,
            4 * _cell_means(phases.shared),
            4 * _cell_means(beyond),
            4 * _cell_means(beyond.abs()) - 0.5,
            mean_reference.real - 0.8,
            2 * mean_reference.imag,
        ]
        inputs = torch.cat(channels, 1).contiguous(memory_format=torch.channels_last_3d)
        context = self.body(inputs).movedim(1, -1)
        evidence, damping, of_phase, doubt = self.head(context).float().unbind(-1)
        common = _per_voxel(of_phase) * phases.shared
        velocity = common.addcmul(_per_voxel(1 + damping), phases.deviations)
        estimate = torch.cat([velocity, _per_voxel(uncertainty(doubt))], 1)
        return Scouting(estimate, 4 * evidence, context)


class FlowCells(NamedTuple):
    """The cells that the scout passes on, a row for each.

    Attributes:
        places: (cell, 4) as (batch, z, y, x), in cells.
        presence: (cell, 1), from 0 to 1. It scales all that a cell changes, so that the
            velocities have no step where refining begins.
        encodes: (cell, 2, 2, 2, 4) complex.
        estimate: (cell, 2, 2, 2, 4), the scout's.
        context: (cell, channel), the scout's.
    """

    places: Tensor
    presence: Tensor
    encodes: Tensor
    estimate: Tensor
    context: Tensor

    @classmethod
    def select(cls, encodes: Tensor, scouting: Scouting, allowed: Tensor | bool = True) -> Self:
        """Take the cells in which blood may move, of those `allowed` by a (z, y, x) mask."""
        log_odds = scouting.log_odds.detach()
        chosen = (log_odds > CLOSED) & allowed
        if scouting.log_odds.requires_grad:  # the cells that this adds have no presence
            count = min(math.ceil(chosen.sum() / ROUND_TO) * ROUND_TO, chosen.numel())
            chosen.view(-1)[log_odds.flatten().topk(count, sorted=False).indices] = True
        places = chosen.nonzero()
        index = places.unbind(1)
        presence = (log_odds[index] - CLOSED).clamp_(0, 1)[:, None]
        tables = (to_cells(encodes), to_cells(scouting.estimate), scouting.context)
        return cls(places, presence, *(table[index] for table in tables))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, rows: Tensor) -> Self:
        return type(self)(*(table[rows] for table in self))


def _cell_means(volumes: Tensor) -> Tensor:
    """Average over cells. On a CPU this is several times faster than `avg_pool3d`."""
    volumes = volumes[:, :, ::2] + volumes[:, :, 1::2]
    volumes = volumes[..., ::2, :] + volumes[..., 1::2, :]
    return (volumes[..., ::2] + volumes[..., 1::2]).div_(CELL**3)


def _per_voxel(cells: Tensor) -> Tensor:
    return nn.functional.interpolate(cells[:, None].contiguous(), scale_factor=CELL)
