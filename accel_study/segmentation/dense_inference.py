"""Runs a dense U-Net over an angiogram, tile by tile."""

import numpy as np
import torch
from torch import Tensor

from accel_study.networks.model_file import Model
from accel_study.networks.tiling import STRIDE, Window, cover, predict_tiled
from accel_study.segmentation.intensity import background_and_noise, vessel_level

TILE, MARGIN = 72, 8
_CANDIDATE_SDS = 4.0
_SURELY_BRIGHT = 0.4


def predict_densely(angiogram: np.ndarray, model: Model) -> np.ndarray:
    """Return the likely vessel voxels of a non-negative (z, y, x) angiogram."""
    mask = np.zeros((1, *angiogram.shape), bool)
    if not (level := vessel_level(angiogram)):
        return mask[0]
    # Zeros beside noise would look like a vessel's wall, so the volume is mirrored instead.
    padded = np.pad(angiogram, [(0, -size % STRIDE) for size in angiogram.shape], "symmetric")
    volume = torch.from_numpy(np.divide(padded, level, order="C"))[None, None]

    def predict(window: Window) -> Tensor:
        return model.network(volume[0, 0][window][None, None].to(model.device))[0] > 0

    predict_tiled(predict, mask, cover(_candidates(volume), TILE, MARGIN))
    return mask[0]


def _candidates(volume: Tensor) -> np.ndarray:
    """Return the cells of `STRIDE`³ voxels that are brighter than noise, or next to one that is."""
    pool = torch.nn.functional
    cells = pool.avg_pool3d(volume, STRIDE)
    background, noise = background_and_noise(cells[0, 0].numpy())
    bright = cells > min(background + _CANDIDATE_SDS * noise, _SURELY_BRIGHT)
    return pool.max_pool3d(bright.float(), 3, stride=1, padding=1)[0, 0].numpy() > 0
