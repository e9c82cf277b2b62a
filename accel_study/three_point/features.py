"""What physics says about each voxel before any network sees it.

A velocity splits into its common mode, the mean of vx, vy and vz, and each component's deviation
from that. The encodes' phase differences give the deviations exactly. Two things hint at the
common mode: the phase that the encodes share, which the background disturbs, and the
conservation of blood. The shared phase is also taken against a reference: encode 0 or its stand-in.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from accel_study.three_point.sparse import Neighbours, with_blank

CHANNELS = 24

REACH = 8
"""How many voxels away a voxel can still change another's features."""

DECAY = 0.92
"""Per voxel, of the sums along the diagonal, which would otherwise pile up noise."""


class Phases(NamedTuple):
    """What one voxel's demodulated encodes say. Axis 1 is the encode or component, or has size 1.

    Attributes:
        real, imaginary: the parts of each encode.
        mean_real, mean_imaginary: their means.
        magnitude: the encodes' root mean square.
        deviations: each component less the common mode, in venc.
        shared: the encodes' mean phase over π; −½ of the common mode, plus background.
    """

    real: Tensor
    imaginary: Tensor
    mean_real: Tensor
    mean_imaginary: Tensor
    magnitude: Tensor
    deviations: Tensor
    shared: Tensor

    @classmethod
    def of(cls, encodes: Tensor) -> Self:
        real, imaginary = encodes.real.contiguous(), encodes.imag.contiguous()
        mean_real, y = _mean(real), _mean(imaginary)
        magnitude = _mean(torch.addcmul(real * real, imaginary, imaginary)).sqrt_()
        # Phases are taken from a point between the encodes' mean, which fast flow shrinks into the
        # noise, and the background, which is wrong near air. They then hardly ever wrap.
        x = mean_real.add(magnitude, alpha=0.5)
        phases = (imaginary * x).addcmul_(real, -y).atan2_((real * x).addcmul_(imaginary, y))
        mean = _mean(phases)
        deviations = phases.sub_(mean).div_(math.pi)
        shared = torch.atan2(y, x).add_(mean).div_(math.pi)
        return cls(real, imaginary, mean_real, y, magnitude, deviations, shared)


class Features(NamedTuple):
    """What a sparse set of voxels says. All but the first are (channel, voxel).

    Attributes:
        channels: (voxel, `CHANNELS`), the network's inputs, each of the order of 1.
        deviations, shared_phase: as in `Phases`.
        flux: the deviations times the magnitude. Streaks of static tissue nearly cancel in it.
        conserving: roughly the common mode that makes the flow free of divergence, in venc.
        real, imaginary: the parts of each encode less their mean, compressed.
        referenced: (5, voxel), five ways in which the reference shows the common mode.
    """

    channels: Tensor
    deviations: Tensor
    shared_phase: Tensor
    flux: Tensor
    conserving: Tensor
    real: Tensor
    imaginary: Tensor
    referenced: Tensor


def describe(encodes: Tensor, presence: Tensor, neighbours: Neighbours) -> Features:
    """Work out the features of a sparse set of voxels.

    Args:
        encodes: (voxel, 4) complex, demodulated, with the reference last.
        presence: (voxel,), from 0 to 1: how much each voxel counts for its neighbours.
        neighbours: of the voxels.
    """
    phases = Phases(*(part[0] for part in Phases.of(encodes.T[None, :3])))
    flux, power = phases.deviations * phases.magnitude, phases.magnitude.square()
    divergence = _divergence(flux * presence, neighbours)
    before, after = (
        _diagonal_sum(divergence, presence, neighbours.along((step,) * 3)) for step in (-1, 1)
    )

    dimming = (1 + power).rsqrt()
    compression, trust = dimming.sqrt(), power / (power + 0.25)
    conserving = (after - before) * dimming
    real = (phases.real - phases.mean_real).mul_(2 * compression)
    imaginary = (phases.imaginary - phases.mean_imaginary).mul_(2 * compression)
    reference = encodes.T[3:]
    beyond = aliased(phases.shared - reference.angle() / math.pi)
    # Where a component wraps, the deviations jump and all three phases seem to turn by half a turn.
    folded = beyond - beyond.round()
    apart = [reference.real - phases.mean_real, reference.imag - phases.mean_imaginary]
    referenced = torch.cat(
        [
            4 * beyond,
            4 * folded,
            4 * beyond * phases.magnitude,
            *(2 * compression * torch.cat(apart))[:, None],
        ]
    )
    channels = [
        real,
        imaginary,
        phases.deviations * (4 * trust),
        2 * flux,
        phases.mean_real * compression - 0.8,
        phases.mean_imaginary * compression,
        0.7 * phases.magnitude - 0.7,
        2 * phases.shared * trust,
        2 * conserving,
        2 * (after + before - divergence) * dimming,
        referenced[:2] * trust,
        referenced[2:] * 0.7,
        2 * reference.abs() * compression - 1.2,
    ]
    table = torch.cat(channels).T.contiguous()
    return Features(
        table, phases.deviations, phases.shared, flux, conserving, real, imaginary, referenced
    )


def aliased(velocity: Tensor) -> Tensor:
    """Wrap into ±venc, as a phase difference does."""
    return velocity.sub((velocity / 2).round_(), alpha=2)


def _mean(encodes: Tensor) -> Tensor:
    first, second, third = encodes.split(1, dim=1)
    return (first + second).add_(third).div_(3)


def _divergence(flux: Tensor, neighbours: Neighbours) -> Tensor:
    """Central differences, in voxels, of a (3, voxel) flux with components (x, y, z)."""
    total = torch.zeros_like(flux[0])
    for component, (z, y, x) in zip(flux, [(0, 0, 1), (0, 1, 0), (1, 0, 0)], strict=True):
        values = with_blank(component)
        total += values[neighbours.along((z, y, x))] - values[neighbours.along((-z, -y, -x))]
    return total / 2


def _diagonal_sum(divergence: Tensor, presence: Tensor, following: Tensor) -> Tensor:
    """A fading sum over `REACH` voxels along ±(1, 1, 1), from each voxel by way of `following`.

    The common mode is a flow along that diagonal, and zero outside the vessel. So it is the
    integral from the wall of whatever divergence the deviations leave.
    """
    total = divergence
    for _ in range(REACH - 1):
        total = divergence.add(with_blank(total * presence).index_select(0, following), alpha=DECAY)
    return total
