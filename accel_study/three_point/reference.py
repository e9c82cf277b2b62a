"""Encode 0 for the networks that take it, from what a 4-point result holds.

A result keeps encodes 1 to 3, the mean magnitude and the velocity, and those determine encode 0.
Its phase comes from the velocity, so every correction of the reconstruction is in it.
"""

import math

import torch
from torch import Tensor

from recon.velocity.encoding import REFERENCED

MOMENTS = torch.from_numpy(REFERENCED[[1, 2, 3, 0]]).float()
"""(4, 3) in the networks' order, which has the reference last."""


def turned(encodes: Tensor, half_turns: Tensor) -> Tensor:
    """Add phases, in units of π."""
    angles = math.pi * half_turns
    return encodes * torch.complex(angles.cos(), angles.sin())


def rebuilt_encodes(magnitude: Tensor, velocity: Tensor) -> Tensor:
    """(3, z, y, x) encodes 1 to 3 with this (z, y, x) magnitude and this velocity in venc.

    They serve where a result has none: after other encodings, and in other programs' images.
    """
    return turned(magnitude, torch.tensordot(MOMENTS[:3].to(velocity), velocity, 1))


def with_encode_0(demodulated: Tensor, raw: Tensor, magnitude: Tensor, velocity: Tensor) -> Tensor:
    """Return (4, z, y, x) demodulated encodes whose last is encode 0 itself.

    Args:
        demodulated: (4, z, y, x), from `Demodulation.apply`.
        raw: (3, z, y, x), what that was given.
        magnitude: (z, y, x), the mean over all four encodes, on the scale of `raw`.
        velocity: (3, z, y, x) in venc.
    """
    sizes, differences = _size(demodulated[:3]), turned(torch.ones(()), velocity)
    share = (4 * magnitude / (_size(raw).sum(0) + 1e-30) - 1).clamp_(0, 10)
    agreed = (demodulated[:3] * differences.conj()).sum(0)
    direction = agreed / (_size(agreed) + 1e-12)
    return torch.cat([sizes * differences, (share * sizes.sum(0))[None]]) * direction


def _size(values: Tensor) -> Tensor:
    """`abs`, which PyTorch computes several times more slowly."""
    return torch.hypot(values.real.contiguous(), values.imag.contiguous())
