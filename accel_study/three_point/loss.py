"""The weight images of the loss: Eq. 1 to 3 of doi 10.1002/mrm.29469, and our own."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from accel_study.three_point.sparse import CELL
from recon.velocity.angiogram import angiogram
from recon.velocity.static_tissue import find_tissue, smooth

LossWeight: TypeAlias = Literal["magnitude", "angiogram", "velocity", "vessel", "uncertainty"]

BINS = 100
TOP_SPEED = 0.3
"""In venc. `BINS` equal bins lie below it, and one more holds all higher speeds."""

STATIC_WEIGHT = 0.004
"""The `vessel` weight of tissue at rest, against 1 at venc."""

DARK = 0.45
"""Of the tissue's magnitude. The `vessel` weight is zero below it."""

LEAST_FLUX = 0.065
"""Velocity in venc times magnitude, averaged over 3³ voxels, that noise hardly ever reaches."""

LEAST_TRUE_SPEED = 0.009
"""In venc, averaged over 3³ voxels. A simulator's truth has no noise to stand out from."""

FLOW_RATE_SCALE = 5.0
"""Makes `flow_rate_error` about as large as `uncertain_error`."""

FLOW_WINDOW = 8
"""Voxels along each side of the stretch of vessel whose flow rate is scored."""

USUAL_LOSS = 4e-4
"""Of a block of a head, by `uncertain_error`."""

SCOUTING_WEIGHT = 1e-3
"""Makes the scout's loss about as large as the velocities' with the `vessel` weight."""


def speed_bins(velocity: np.ndarray) -> np.ndarray:
    """The histogram bin of each voxel of a (3, z, y, x) velocity in venc."""
    return np.minimum(np.linalg.norm(velocity, axis=0) * (BINS / TOP_SPEED), BINS).astype(np.intp)


def speed_distribution(volumes: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """p(v) of Eq. 3, pooled over the tissue of each (magnitude, velocity in venc)."""
    counts = np.zeros(BINS + 1)
    for magnitude, velocity in volumes:
        counts += np.bincount(speed_bins(velocity)[find_tissue(magnitude)[0]], minlength=BINS + 1)
    # A speed that only validation subjects have must not get an infinite weight.
    counts = np.maximum(counts, 1)
    return counts / counts.sum()


def weight_image(
    kind: LossWeight,
    magnitude: np.ndarray,
    velocity: np.ndarray,
    distribution: np.ndarray | None = None,
    is_true: bool = False,
) -> np.ndarray:
    """W of Eq. 1, as (z, y, x) float32.

    Args:
        kind: `magnitude` is M, `angiogram` is Eq. 2, and `velocity` is Eq. 3, M / p(v). `vessel`
            is the squared sine of Eq. 2, and zero in the dark: the random velocities of air and
            bone are large and cannot be predicted, so they drown the vessels in the other three.
            `uncertainty` counts slow vessels too, and `uncertain_error` adds the rest.
        magnitude: M, (z, y, x), as a share of the typical magnitude of tissue.
        velocity: (3, z, y, x) in venc.
        distribution: from `speed_distribution`, for `velocity`.
        is_true: the velocity is a simulator's, and so means something in the dark too.
    """
    if kind == "magnitude":
        return magnitude
    if kind == "angiogram":
        return angiogram(magnitude, velocity, 1.0)
    if kind == "velocity":
        assert distribution is not None
        return (magnitude / distribution[speed_bins(velocity)]).astype(np.float32)
    if kind == "uncertainty":
        # The best guess in noise is too slow, which weight on truly fast voxels makes up for.
        speed = np.interp(np.linalg.norm(velocity, axis=0), (0, 0.05, 0.7), (0.015, 0.04, 0.12))
        weight = 0.0015 + has_flow(magnitude, velocity, is_true) * speed
        return weight * (is_true | (magnitude > DARK))
    signal = np.clip(magnitude - DARK, 0, 1) ** 2
    return signal * (angiogram(np.float32(1), velocity, 1.0) ** 2 + STATIC_WEIGHT)


def edge_fade(block: int, border: int, device: torch.device) -> Tensor:
    """(z, y, x) weights that rise from 0 to 1 over `border` voxels, which lack context."""
    steps = torch.arange(block, device=device)
    depth = torch.minimum(steps, steps.flip(0))
    ramp = (depth / border).clamp(max=1) if border else torch.ones_like(depth)
    return ramp[:, None, None] * ramp[:, None] * ramp


def squared_error(error: Tensor, weight: Tensor) -> Tensor:
    """Eq. 1, of a (batch, 3, z, y, x) error and a (batch, 1, z, y, x) weight."""
    return (weight * error.square()).sum() / weight.numel()


def uncertain_error(error: Tensor, sd: Tensor, weight: Tensor) -> Tensor:
    """(batch,) like `squared_error`, over the (batch, 1, z, y, x) `sd` that the network expects.

    Noisy places thus do not drown clean ones. A second term is least where `sd` is the RMS error.
    """
    squares = error.square().mean(1, keepdim=True)
    expected = sd.detach().clamp(0.008, 0.04)  # with no upper limit, it gives up on what is hard
    return (weight * (squares / expected + 0.3 * (squares.detach() / sd + sd))).flatten(1).mean(1)


def flow_rate_error(error: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """(batch,) the squared errors of the flow and of the slope, in short stretches of vessel.

    Voxel by voxel, the best guess in noise is too slow in the lumen, and spills beyond it.
    `weight` must be even across a vessel, or flow would be cheaper in its rim than in its lumen.
    """

    def summed(voxels: Tensor) -> Tensor:
        cells = functional.avg_pool3d((voxels * weight).sum(1, keepdim=True), FLOW_WINDOW // 2)
        return functional.avg_pool3d(cells, 2, stride=1)

    def along(pattern: Tensor, floor: float) -> Tensor:
        return summed(error * pattern).square() / (summed(pattern.square()) + floor)

    direction = functional.normalize(_blurred(_blurred(target)), dim=1, eps=LEAST_TRUE_SPEED / 3)
    return (along(direction, 1e-4) + 2 * along(target, 1e-5)).flatten(1).mean(1)


def tempered(losses: Tensor) -> Tensor:
    """The mean of the blocks' losses, in which the hardest few do not outweigh all the others."""
    return USUAL_LOSS * torch.log1p(losses / USUAL_LOSS).mean()


def _blurred(volumes: Tensor) -> Tensor:
    """Average over 3³ voxels."""
    for axis in (2, 3, 4):
        volumes = volumes + volumes.roll(1, axis) + volumes.roll(-1, axis)
    return volumes / 27


def unaliased_error(predicted: Tensor, target: Tensor) -> Tensor:
    """The difference in venc, taking a fast target of the opposite sign to have aliased."""
    error, side = predicted - target, target.sign()
    return error + 2 * side * ((error * side < -1) & (target.abs() > 0.6))


def has_flow(magnitude: np.ndarray, velocity: np.ndarray, is_true: bool = False) -> np.ndarray:
    """(z, y, x) bool, where blood moves and a voxel around. The arguments are `weight_image`'s."""
    if is_true:
        return smooth(np.linalg.norm(velocity, axis=0)) > LEAST_TRUE_SPEED
    flux = smooth(np.multiply(velocity, magnitude * (magnitude > DARK), order="C"))
    return np.einsum("czyx,czyx->zyx", flux, flux) > LEAST_FLUX**2


def scouting_loss(log_odds: Tensor, flowing: Tensor, eagerness: float = 1) -> Tensor:
    """How badly the scout finds the cells in which any voxel of (batch, 1, z, y, x) is 1."""
    cells = functional.max_pool3d(flowing, CELL)[:, 0]
    weight = cells.new_tensor(eagerness)
    return SCOUTING_WEIGHT * functional.binary_cross_entropy_with_logits(
        log_odds, cells, pos_weight=weight
    )
