"""The first moment that encodes 1 to 3 have in common.

It cancels in every 4-point velocity, so files seldom state it. But it decides what the shared
phase says: −½ of the common mode after (+,−,−), (−,+,−), (−,−,+), and all of it after +x, +y, +z.
A moment is (3,) along x, y and z, and None where the shared phase is of no use.
"""

import math

import numpy as np
import torch
from torch import Tensor

from accel_study.three_point.features import Phases, aliased
from accel_study.three_point.reference import turned
from recon.velocity.encoding import REFERENCED

USUAL = REFERENCED[1:].mean(axis=0)
"""What the networks learn on."""

COMPENSATED = np.full(3, 1 / 3)
"""Of encodes whose reference has no first moment."""

LEAST_GAIN = 0.25
"""Of the shared phase per common mode. Below it, the background drowns the flow."""

LEAST_VOXELS, LEAST_COMMON, LEAST_SURENESS = 40, 0.06, 0.35
"""The check takes voxels with so much common mode, in venc, on so sure a background."""

FEW, MOST = 0.15, 0.6
"""Of those voxels, the shares that refute a moment and that prove one."""


def as_usual(encodes: Tensor, moment: np.ndarray | None) -> Tensor:
    """Turn (4, z, y, x) demodulated encodes into those that the `USUAL` moment would give."""
    if moment is None:
        return torch.cat([encodes[:3], torch.zeros_like(encodes[3:])])
    if np.allclose(moment, USUAL, atol=0.01):
        return encodes
    shared, of_common = _shared_phases(encodes, moment)
    scale, background = USUAL.sum() / moment.sum(), encodes[3:].angle() / math.pi
    turns = (scale * of_common - shared).expand(3, -1, -1, -1), (scale - 1) * background
    return turned(encodes, torch.cat(turns))


def usable(moment: np.ndarray) -> np.ndarray | None:
    return moment if abs(moment.sum()) >= LEAST_GAIN else None


def checked(moment: np.ndarray, encodes: Tensor, velocity: Tensor) -> np.ndarray | None:
    """Keep `moment` unless the shared phase clearly contradicts it.

    Args:
        moment: as the scan states it.
        encodes: (4, z, y, x), demodulated.
        velocity: (3, z, y, x) in venc, from conservation and the vessels' directions alone.
    """
    common = velocity.mean(0)
    telling = (common.abs() > LEAST_COMMON) & (velocity.abs().amax(0) < 0.8)
    telling &= encodes[3].abs() > LEAST_SURENESS
    if telling.sum() < LEAST_VOXELS:
        return moment
    encodes = encodes[:, telling]
    phase = aliased(_shared_phases(encodes, moment)[1][0] - encodes[3].angle() / math.pi)

    def agreeing(candidate: np.ndarray) -> float:
        # Where conservation says little the common mode comes out too small, so any excess agrees.
        return float((phase / common[telling] / candidate.sum() > 0.4).float().mean())

    if agreeing(moment) > FEW:
        return moment
    return next((one for one in (COMPENSATED, USUAL) if agreeing(one) > MOST), None)


def _shared_phases(encodes: Tensor, moment: np.ndarray) -> tuple[Tensor, Tensor]:
    """(1, ...) in units of π: the shared phase, and what the deviations leave of it."""
    phases = Phases.of(encodes[None, :3])
    known = torch.tensordot(phases.shared.new_tensor(moment), phases.deviations[0], 1)
    return phases.shared[0], phases.shared[0] - known
