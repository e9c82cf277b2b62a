"""Random changes to a training block. Each takes and returns (encodes, velocity, maps).

They are (3, z, y, x) complex, (3, z, y, x) along x, y and z, and (map, z, y, x) of scalars.
Demodulated encodes have the reference as a fourth.
"""

import math
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from accel_study.networks.chance import log_uniform, random_field
from accel_study.three_point.reference import MOMENTS, turned
from recon.velocity.static_tissue import smooth

Block: TypeAlias = tuple[Tensor, Tensor, Tensor]


def flips(block: Block, rng: np.random.Generator) -> Block:
    """The paper's mirror images, after which blood no longer moves along an oblique vessel."""
    axes = [axis for axis in (1, 2, 3) if rng.random() < 0.5]
    encodes, velocity, maps = (volume.flip(axes) for volume in block)
    return encodes, velocity, maps


def symmetries(block: Block, rng: np.random.Generator) -> Block:
    """The changes that keep blood moving along its vessel, and the encodes true to its velocity.

    These are a permutation of the axes with their encodes and components, a reflection through
    the centre, and a reversal of every phase and velocity.
    """
    order = rng.permutation(3).tolist()
    axes = [3 - component for component in reversed(order)]
    encodes, velocity, maps = (volume.permute(0, *axes) for volume in block)
    encodes, velocity = encodes[order + [3] * (len(encodes) - 3)], velocity[order]
    if rng.random() < 0.5:
        encodes, velocity, maps = (one.flip(1, 2, 3) for one in (encodes, velocity, maps))
    if rng.random() < 0.5:
        encodes, velocity = torch.conj_physical(encodes), -velocity
    return encodes, velocity, maps


def global_phase(block: Block, rng: np.random.Generator) -> Block:
    """A phase that all encodes share. Demodulated encodes have none left to vary."""
    encodes, velocity, maps = block
    return encodes * complex(np.exp(2j * math.pi * rng.random())), velocity, maps


def unconserved(block: Block, rng: np.random.Generator, has_encode_0: bool) -> Block:
    """Add a random flow in the vessels, smooth or rough, as measured fields have."""
    encodes, velocity, maps = block
    speed, side = velocity.norm(dim=0).numpy(), velocity.shape[-1]
    # Up to the wall, but not beyond it.
    envelope = np.minimum(2 * speed, smooth(smooth(speed)) + speed / 2) * rng.uniform(0.15, 0.45)
    length = log_uniform(rng, 0.6, 6)
    extra = torch.from_numpy(
        envelope * np.stack([random_field(rng, side, length) for _ in range(3)])
    )
    phases = torch.tensordot(MOMENTS, extra, 1)
    phases[3] *= has_encode_0
    return turned(encodes, phases), velocity + extra, maps


def other_moment(block: Block, rng: np.random.Generator, has_encode_0: bool) -> Block:
    """Give all encodes a further first moment. A stand-in for encode 0 then says: unknown."""
    encodes, velocity, maps = block
    moment = rng.uniform(-0.2, 0.65) + rng.normal(0, 0.15, 3)
    encodes = turned(encodes, torch.tensordot(torch.from_numpy(moment).float(), velocity, 1))
    encodes[3] *= has_encode_0
    return encodes, velocity, maps
