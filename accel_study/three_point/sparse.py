"""Convolution on a sparse set of cells, each of 2³ voxels, whose features are rows of a table."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

CELL = 2
"""Voxels along each side of a cell."""

SLOTS = torch.tensor(list(itertools.product(range(CELL), repeat=3)))
"""(8, 3), the (z, y, x) of each voxel within its cell."""

STEPS = torch.tensor(list(itertools.product((-1, 0, 1), repeat=3)))
"""(27, 3), the (z, y, x) of each neighbour. Reversing their order reverses each step."""

ROWS_AT_ONCE = 2048
"""The neighbours of so many rows fit in a processor's cache."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Which row lies one step from each row.

    Attributes:
        rows: (row, 27) int32, in the order of `STEPS`. Where there is none it is the row count.
    """

    rows: Tensor

    @classmethod
    def of_cells(cls, cells: Tensor, spacing: int = 1) -> Self:
        """For (row, 4) cells as (batch, z, y, x), with steps of `spacing` cells."""
        cells = cells - cells.amin(0) + cells.new_tensor([0, spacing, spacing, spacing])
        shape = cells.amax(0) + cells.new_tensor([1, spacing + 1, spacing + 1, spacing + 1])
        grid = torch.full(shape.tolist(), len(cells), dtype=torch.int32, device=cells.device)
        strides = cells.new_tensor(grid.stride())
        places = (cells * strides).sum(1)
        grid.view(-1)[places] = torch.arange(len(cells), dtype=torch.int32, device=cells.device)
        steps = (STEPS.to(cells.device) * strides[1:]).sum(1) * spacing
        return cls(grid.take(places[:, None] + steps))

    def of_voxels(self) -> Self:
        """The neighbours of these cells' voxels, which are listed cell by cell as in `SLOTS`."""
        reached = SLOTS[:, None] + STEPS
        step = ((reached // CELL + 1) * torch.tensor([9, 3, 1])).sum(2).flatten()
        slot = (reached % CELL * torch.tensor([4, 2, 1])).sum(2).flatten().to(self.rows)
        rows = self.rows[:, step].mul_(len(SLOTS)).add_(slot).view(-1, len(STEPS))
        return type(self)(rows.clamp_(max=len(rows)))

    def along(self, step: tuple[int, ...]) -> Tensor:
        """(row,), the neighbour at a (z, y, x) step."""
        return self.rows[:, STEPS.tolist().index(list(step))].contiguous()


def with_blank(table: Tensor) -> Tensor:
    """Append the row of zeros that absent neighbours point to."""
    return torch.cat([table, table.new_zeros(1, *table.shape[1:])])


class SparseConv(nn.Linear):
    """A 3³ convolution of (row, channel) features, in which absent neighbours count as zero."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(len(STEPS) * inputs, outputs)

    def convolve(self, table: Tensor, neighbours: Neighbours) -> Tensor:
        if torch.is_autocast_enabled(kind := table.device.type):
            table = table.to(torch.get_autocast_dtype(kind))
        if torch.is_grad_enabled():
            return self(_Gather.apply(table, neighbours.rows))
        table = with_blank(table)
        parts = neighbours.rows.split(ROWS_AT_ONCE * (1 if kind == "cpu" else 64))
        return torch.cat([self(_gather(table, rows)) for rows in parts])


def _gather(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.flatten()).view(len(rows), -1)


class _Gather(torch.autograd.Function):
    """Lists each row's neighbours side by side.

    A row is its neighbour's neighbour at the opposite step, so the gradient is a gather too.
    PyTorch's own is a scatter, which is slow, and on a GPU adds in no fixed order.
    """

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> Tensor:
        context.save_for_backward(rows)
        return _gather(with_blank(table), rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (rows,) = context.saved_tensors
        count = len(STEPS)
        opposite = torch.arange(count - 1, -1, -1, dtype=rows.dtype, device=rows.device)
        present = rows < len(rows)
        return nn.functional.embedding_bag(
            (rows * count + opposite) * present,
            gradient.reshape(len(rows) * count, -1),
            mode="sum",
            per_sample_weights=present.to(gradient.dtype),
        ), None


def to_cells(volumes: Tensor) -> Tensor:
    """View (batch, channel, z, y, x) as (batch, z, y, x of the cell, 2, 2, 2, channel)."""
    for axis in (4, 3, 2):
        volumes = volumes.unflatten(axis, (-1, CELL))
    return volumes.permute(0, 2, 4, 6, 3, 5, 7, 1)
