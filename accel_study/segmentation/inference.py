"""Runs a segmentation model over a volume."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from accel_study.networks.devices import autocast
from accel_study.networks.model_file import Model, read_model
from accel_study.networks.tiling import STRIDE, Window, cover, predict_tiled
from accel_study.segmentation.intensity import background_and_noise, vessel_level
from accel_study.segmentation.recipe import SegmentationRecipe

SHIPPED_MODEL = "segmentation"
TILE, MARGIN = 72, 8
_CANDIDATE_SDS = 4.0
_SURELY_BRIGHT = 0.4


def load_segmenter(name_or_path: str | Path = "default", device: str = "auto") -> Model:
    """Load the shipped segmentation model, a model file, or the model in a training folder."""
    is_default = isinstance(name_or_path, str) and name_or_path.lower() == "default"
    return read_model(SHIPPED_MODEL if is_default else name_or_path, SegmentationRecipe, device)


def predict_mask(angiogram: np.ndarray, model: Model) -> np.ndarray:
    """Return the likely vessel voxels of a non-negative (z, y, x) angiogram."""
    mask = np.zeros((1, *angiogram.shape), bool)
    if not (level := vessel_level(angiogram)):
        return mask[0]
    # Zeros beside noise would look like a vessel's wall, so the volume is mirrored instead.
    padded = np.pad(angiogram, [(0, -size % STRIDE) for size in angiogram.shape], "symmetric")
    volume = torch.from_numpy(np.divide(padded, level, order="C"))[None, None]

    def predict(window: Window) -> Tensor:
        return model.network(volume[0, 0][window][None, None].to(model.device))[0] > 0

    with torch.inference_mode(), autocast(model.device):
        predict_tiled(predict, mask, cover(_candidates(volume), TILE, MARGIN))
    return mask[0]


def _candidates(volume: Tensor) -> np.ndarray:
    """Return the cells of `STRIDE`³ voxels that are brighter than noise, or next to one that is."""
    pool = torch.nn.functional
    cells = pool.avg_pool3d(volume, STRIDE)
    background, noise = background_and_noise(cells[0, 0].numpy())
    bright = cells > min(background + _CANDIDATE_SDS * noise, _SURELY_BRIGHT)
    return pool.max_pool3d(bright.float(), 3, stride=1, padding=1)[0, 0].numpy() > 0
