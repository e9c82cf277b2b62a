"""Random changes to a training block. Each takes and returns (encodes, velocity, maps).

They are (3, z, y, x) complex, (3, z, y, x) along x, y and z, and (map, z, y, x) of scalars.
"""

import math
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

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
    encodes, velocity = encodes[order], velocity[order]
    if rng.random() < 0.5:
        encodes, velocity, maps = (one.flip(1, 2, 3) for one in (encodes, velocity, maps))
    if rng.random() < 0.5:
        encodes, velocity = torch.conj_physical(encodes), -velocity
    return encodes, velocity, maps


def global_phase(block: Block, rng: np.random.Generator) -> Block:
    """A phase that all encodes share. Demodulated encodes have none left to vary."""
    encodes, velocity, maps = block
    return encodes * complex(np.exp(2j * math.pi * rng.random())), velocity, maps
