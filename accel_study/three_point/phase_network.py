"""The default network: a small scout looks everywhere, and a deep refiner where blood moves."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from accel_study.networks.recipe import Architecture
from accel_study.three_point.refiner import Refiner
from accel_study.three_point.scout import FlowCells, Scout
from accel_study.three_point.sparse import STEPS, to_cells

Width = Annotated[int, Field(ge=1, le=512)]


class PhaseDesign(Architecture, frozen=True):
    """The size of a `PhaseNetwork`.

    Attributes:
        scout_width: the scout's channels.
        voxel_width: the refiner's channels for each voxel.
        cell_width: the refiner's channels for each cell of 2³ voxels.
        message_width: how many of those a cell shows to its neighbours.
        spacings: for each exchange of messages, the distance in cells to those neighbours.
    """

    kind: Literal["phase"] = "phase"
    scout_width: Width = 16
    voxel_width: Width = 32
    cell_width: Width = 128
    message_width: Width = 32
    spacings: tuple[Annotated[int, Field(ge=1, le=4)], ...] = Field(
        (1, 1, 2, 1, 2, 1), max_length=16
    )

    def build(self) -> nn.Module:
        return PhaseNetwork(self)

    def upgraded(self, weights: Mapping[str, Tensor], network: nn.Module) -> Mapping[str, Tensor]:
        """Format 1 had no reference and no uncertainty. They come last, and get zero weight."""
        wanted, upgraded = network.state_dict(), {}
        for name, weight in weights.items():
            shape = wanted[name].shape
            groups = (len(STEPS), -1) if name == "refiner.stem.weight" else None
            upgraded[name] = wider = weight.new_zeros(shape)
            if groups:
                weight, wider = weight.unflatten(1, groups), wider.unflatten(1, groups)
            wider[*map(slice, weight.shape)] = weight
        return upgraded


class PhaseNetwork(nn.Module):
    """Nothing is normalised over a block, so a velocity depends on its surroundings only."""

    def __init__(self, design: PhaseDesign) -> None:
        super().__init__()
        self.scout = Scout(design.scout_width)
        widths = (design.scout_width, design.voxel_width, design.cell_width, design.message_width)
        self.refiner = Refiner(*widths, design.spacings)

    def forward(self, encodes: Tensor) -> tuple[Tensor, Tensor]:
        """From demodulated encodes to `Scouting.estimate`, refined, and `Scouting.log_odds`."""
        scouting = self.scout(encodes)
        flow = FlowCells.select(encodes, scouting)
        to_cells(scouting.estimate)[flow.places.unbind(1)] = self.refiner(flow)
        return scouting.estimate, scouting.log_odds
