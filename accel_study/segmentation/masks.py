"""The segmentation as users call it."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from accel_study.segmentation import intensity
from accel_study.segmentation.images import Images
from accel_study.segmentation.orientation import from_standard
from recon.geometry import Geometry
from recon.result import Result

if TYPE_CHECKING:
    from accel_study.networks.model_file import Model

MIN_ISLAND_VOXELS = 12


def segment(
    angiogram: np.ndarray,
    geometry: Geometry,
    model: "str | Path | Model" = "default",
    device: str = "auto",
) -> np.ndarray:
    """Return the (z, y, x) bool mask of the vessels.

    Args:
        angiogram: (z, y, x), on any scale. Negative values count as zero.
        geometry: its grid, in any orientation and with any voxel size.
        model: `default`, `threshold`, a model file, a training folder, or a loaded model.
        device: `auto`, `cpu` or `cuda`, for a model that is not loaded yet.
    """
    return segment_images(Images.of_angiogram(angiogram, geometry), geometry, model, device)


def segment_result(
    result: Result, model: "str | Path | Model" = "default", device: str = "auto"
) -> np.ndarray:
    """Return the (z, y, x) bool mask of the vessels in a result's time average.

    Its velocity and magnitude make this mask better than that of its angiogram alone.
    The other arguments are those of `segment`.
    """
    return segment_images(Images.of_result(result), result.geometry, model, device)


def segment_images(
    images: Images, geometry: Geometry, model: "str | Path | Model", device: str = "auto"
) -> np.ndarray:
    images = images.in_standard_order(geometry)
    if is_threshold(model):
        mask = sure = intensity.threshold(images.angiogram)
    else:
        from accel_study.segmentation.inference import load_segmenter, predict_mask

        loaded = load_segmenter(model, device) if isinstance(model, str | Path) else model
        mask, sure = predict_mask(images, loaded)
    return from_standard(_without_islands(mask, sure), geometry)


def is_threshold(model: object) -> bool:
    return isinstance(model, str) and model.lower() == "threshold"


def _without_islands(mask: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """Drop the pieces that are small, or that have no sure voxel."""
    labels, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    members = labels[mask]
    is_vessel = (np.bincount(members) >= MIN_ISLAND_VOXELS) & (np.bincount(members, sure[mask]) > 0)
    mask[mask] = is_vessel[members]
    return mask
