"""One frame's encodes to its velocities, in the way that each kind of network needs."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from accel_study.networks.devices import autocast, on_the_cpu_if_need_be
from accel_study.networks.model_file import Model
from accel_study.networks.tiling import predict_two_tilings
from accel_study.three_point.channels import mean_absolute
from accel_study.three_point.paper_network import PaperDesign, as_channels
from accel_study.three_point.reference import with_encode_0
from accel_study.three_point.shared_moment import USUAL
from accel_study.three_point.stages import Prediction, predict_in_stages
from recon.device import require_memory

BYTES_PER_VOXEL = 80
"""Two copies of the encodes and of the answer."""


@on_the_cpu_if_need_be
@torch.inference_mode()
def predict(
    encodes: np.ndarray,
    model: Model,
    voxel_size_mm: ArrayLike = (1, 1, 1),
    *,
    mixed_precision: bool | None = None,
    prescaled: bool = False,
    moment: np.ndarray | None = USUAL,
    measured: tuple[np.ndarray, ...] = (),
) -> Prediction:
    """Turn (3, z, y, x) complex64 encodes into velocities.

    Args:
        encodes: 1 to 3, with no phase correction.
        model: from `load_model`.
        voxel_size_mm: along (z, y, x). Only the ratios matter.
        mixed_precision: use bfloat16 where the hardware gains from it. By default our own
            network does, and the paper's keeps the float32 that its authors ran it in.
        prescaled: the encodes already have the scale that the paper's network expects.
        moment: their `shared_moment`, as far as it is known.
        measured: for a model of four encodes, the (1, z, y, x) magnitude and the (3, z, y, x)
            4-point velocity in venc.
    """
    if isinstance(model.recipe.network, PaperDesign):
        scale = 1.0 if prescaled else mean_absolute(encodes)
        return Prediction(
            _predict_as_paper(encodes, scale, model, bool(mixed_precision)), None, moment
        )
    # Our network reads a vessel's direction from the grid, so it needs cubic voxels.
    shape = encodes.shape[1:]
    cubic = np.rint(np.multiply(shape, voxel_size_mm) / np.min(voxel_size_mm)).astype(int)
    require_memory(BYTES_PER_VOXEL * int(cubic.prod()), "3-point inference")
    if measured and (cubic != shape).any():
        measured = _interpolate_measured(encodes, measured[0], measured[1], cubic)
    mixed = mixed_precision is not False
    found = predict_in_stages(_interpolate(encodes, cubic), model, mixed, moment, measured)
    uncertainty = None if found.uncertainty is None else _coarsen(found.uncertainty, shape)
    return Prediction(_coarsen(found.velocity, shape), uncertainty, found.moment)


def _predict_as_paper(encodes: np.ndarray, scale: float, model: Model, mixed: bool) -> np.ndarray:
    def predict_block(block: Tensor) -> Tensor:
        with autocast(model.device, mixed):
            return model.network(as_channels(block[None].to(model.device) / scale))[0]

    velocity = np.empty(encodes.shape, np.float32)
    predict_two_tilings(predict_block, torch.from_numpy(encodes), velocity, model.recipe.block)
    return velocity


def _interpolate(encodes: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Interpolate to `shape` over the same field of view, by zero-filling k-space."""
    for axis, size in enumerate(shape, 1):
        if size != encodes.shape[axis]:
            from scipy.signal import resample  # slow to import, and seldom needed

            encodes = np.ascontiguousarray(resample(encodes, size, axis=axis), np.complex64)
    return encodes


def _interpolate_measured(
    encodes: np.ndarray, magnitude: np.ndarray, velocity: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate by way of the four complex images, since phases do not interpolate."""
    raw = torch.from_numpy(encodes)
    four = with_encode_0(raw, raw, torch.from_numpy(magnitude[0]), torch.from_numpy(velocity))
    fine = _interpolate(four.numpy(), shape)
    return np.abs(fine).mean(axis=0)[None], np.angle(fine[:3] * fine[3].conj()) / np.float32(np.pi)


def _coarsen(velocity: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undo `_interpolate`. The nearest voxel is taken, as aliased velocities do not average."""
    for axis, size in enumerate(shape, -3):
        if size != (fine := velocity.shape[axis]):
            velocity = velocity.take(np.rint(np.arange(size) * fine / size).astype(int), axis)
    return velocity
