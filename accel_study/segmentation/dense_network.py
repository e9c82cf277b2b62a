"""A 3D U-Net whose levels are dense blocks."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from accel_study.networks.recipe import Architecture

_Layers = Annotated[int, Field(ge=1, le=12)]


class DenseDesign(Architecture, frozen=True):
    """The growth rate and dropout default to the paper's, which does not give its depths.

    Attributes:
        growth: the channels that each layer adds.
        dropout: after every convolution of a dense block.
        layers: in the dense blocks at full, half and quarter resolution.
    """

    growth: int = Field(default=12, ge=1, le=64)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    layers: tuple[_Layers, _Layers, _Layers] = (2, 3, 4)

    def build(self) -> nn.Module:
        return DenseUNet(self)


class DenseBlock(nn.Module):
    """Layers of batch normalisation, ReLU and convolution, each appended to its own input."""

    def __init__(self, inputs: int, count: int, design: DenseDesign) -> None:
        super().__init__()
        self.outputs = inputs + count * design.growth
        self.layers = nn.ModuleList(
            nn.Sequential(
                *_activation(width),
                nn.Conv3d(width, design.growth, 3, padding=1, bias=False),
                nn.Dropout(design.dropout),
            )
            for width in range(inputs, self.outputs, design.growth)
        )

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = torch.cat([features, layer(features)], dim=1)
        return features


class DenseUNet(nn.Module):
    """From (batch, 1, z, y, x), in units of the vessel level, to logits of the same shape.

    The sides must be multiples of 4.
    """

    def __init__(self, design: DenseDesign) -> None:
        super().__init__()
        growth = design.growth
        self.stem = nn.Conv3d(2, growth, 3, padding=1, bias=False)
        self.down, self.lift, self.up = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        widths = [growth]
        for count in design.layers:
            self.down.append(block := DenseBlock(widths[-1], count, design))
            widths.append(block.outputs)
        width = widths.pop()
        for level in (1, 0):
            lifted = growth << level
            self.lift.append(nn.Sequential(*_activation(width), nn.Conv3d(width, lifted, 1)))
            self.up.append(block := DenseBlock(widths.pop() + lifted, level + 1, design))
            width = block.outputs
        self.head = nn.Sequential(*_activation(width), nn.Conv3d(width, 1, 1))

    def forward(self, angiogram: Tensor) -> Tensor:
        # The logarithm shows a faint vessel's edge as it shows a bright one's.
        features = torch.cat([angiogram, torch.log(angiogram + 0.02) / 4], dim=1)
        features = self.stem(features.contiguous(memory_format=torch.channels_last_3d))
        skips: list[Tensor] = []
        for block in self.down:
            features = block(nn.functional.max_pool3d(features, 2) if skips else features)
            skips.append(features)
        for lift, block, skip in zip(self.lift, self.up, skips[-2::-1], strict=True):
            lifted = nn.functional.interpolate(lift(features), scale_factor=2)
            features = block(torch.cat([skip, lifted], dim=1))
        return self.head(features)


def _activation(width: int) -> tuple[nn.Module, nn.Module]:
    return nn.BatchNorm3d(width), nn.ReLU(inplace=True)
