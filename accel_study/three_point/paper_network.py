"""The U-Net of Kim et al., doi 10.1002/mrm.29469: six raw channels in, three velocities out."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from accel_study.networks.recipe import Architecture

BLOCK = 64
"""Voxels along each side of the blocks that the paper trains and predicts on."""

Width = Annotated[int, Field(ge=1, le=1024)]


class PaperDesign(Architecture, frozen=True):
    """The defaults are the widths in the authors' code.

    Attributes:
        encoder: filters of the two convolutions at each level, from fine to coarse.
        upsampling: filters of the transposed convolutions, from coarse to fine.
        decoder: filters of the two convolutions after each of those.
        normalise: `planes` is what the authors' checkpoints do: their batch normalisation runs
            over z instead of the channels, which ties them to blocks of 64³.
    """

    kind: Literal["paper"] = "paper"
    encoder: tuple[tuple[Width, Width], tuple[Width, Width], tuple[Width, Width]] = (
        (30, 60),
        (60, 120),
        (120, 240),
    )
    upsampling: tuple[Width, Width] = (16, 32)
    decoder: tuple[tuple[Width, Width], tuple[Width, Width]] = ((32, 32), (64, 64))
    normalise: Literal["channels", "planes"] = "channels"

    def build(self) -> nn.Module:
        return PaperNetwork(self)


def as_channels(encodes: Tensor) -> Tensor:
    """Turn (batch, 3, z, y, x) complex into (batch, 6, z, y, x), real and imaginary interleaved."""
    return torch.view_as_real(encodes.movedim(1, -1).contiguous()).flatten(-2).movedim(-1, 1)


class PlaneNorm(nn.BatchNorm3d):
    """Batch normalisation with one mean and variance for each z plane."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.transpose(1, 2)).transpose(1, 2)


class PaperNetwork(nn.Module):
    """Maps (batch, 6, z, y, x) to (batch, 3, z, y, x) in venc. Sides are multiples of 4.

    Layers are declared in the order in which they run, which the Keras importer relies on.
    """

    def __init__(self, design: PaperDesign) -> None:
        super().__init__()
        fine, middle, coarse = design.encoder
        up_middle, up_fine = design.upsampling

        def stage(inputs: int, widths: tuple[int, int], planes: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for before, after in zip((inputs, widths[0]), widths, strict=True):
                by_plane = design.normalise == "planes"
                norm = PlaneNorm(planes, 1e-3) if by_plane else nn.BatchNorm3d(after, 1e-3)
                layers += [nn.Conv3d(before, after, 3, padding=1), norm, nn.ReLU(inplace=True)]
            return nn.Sequential(*layers)

        self.encode_fine = stage(6, fine, BLOCK)
        self.encode_middle = stage(fine[1], middle, BLOCK // 2)
        self.encode_coarse = stage(middle[1], coarse, BLOCK // 4)
        self.up_middle = nn.ConvTranspose3d(coarse[1], up_middle, 2, stride=2)
        self.decode_middle = stage(up_middle + middle[1], design.decoder[0], BLOCK // 2)
        self.up_fine = nn.ConvTranspose3d(design.decoder[0][1], up_fine, 2, stride=2)
        self.decode_fine = stage(up_fine + fine[1], design.decoder[1], BLOCK)
        self.head = nn.Conv3d(design.decoder[1][1], 3, 1)

    def forward(self, channels: Tensor) -> Tensor:
        fine = self.encode_fine(channels.contiguous(memory_format=torch.channels_last_3d))
        middle = self.encode_middle(nn.functional.max_pool3d(fine, 2))
        coarse = self.encode_coarse(nn.functional.max_pool3d(middle, 2))
        middle = self.decode_middle(torch.cat([self.up_middle(coarse), middle], 1))
        fine = self.decode_fine(torch.cat([self.up_fine(middle), fine], 1))
        return self.head(fine).float()
