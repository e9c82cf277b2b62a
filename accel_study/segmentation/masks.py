"""The segmentation as users call it."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from accel_study.segmentation import intensity
from accel_study.segmentation.orientation import from_standard, to_standard
from recon.geometry import Geometry
from recon.plumbing.errors import InputError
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
    volume, _ = to_standard(checked(angiogram, geometry), geometry)
    if is_threshold(model):
        mask = intensity.threshold(volume)
    else:
        from accel_study.segmentation.inference import load_segmenter, predict_mask

        loaded = load_segmenter(model, device) if isinstance(model, str | Path) else model
        mask = predict_mask(volume, loaded)
    return from_standard(_without_islands(mask), geometry)


def segment_result(
    result: Result, model: "str | Path | Model" = "default", device: str = "auto"
) -> np.ndarray:
    """Return the (z, y, x) bool mask of the vessels in a result's time average.

    The other arguments are those of `segment`.
    """
    if result.angiogram is None:
        raise InputError("has no angiogram, which needs a scan with velocities")
    return segment(result.time_average.volumes["angiogram"][0], result.geometry, model, device)


def is_threshold(model: object) -> bool:
    return isinstance(model, str) and model.lower() == "threshold"


def checked(angiogram: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Return an angiogram as non-negative float32, or refuse it."""
    volume = np.asarray(angiogram)
    if volume.shape != tuple(geometry.shape):
        raise InputError(f"the angiogram has shape {volume.shape}, its grid {geometry.shape}")
    if np.iscomplexobj(volume) or not np.isfinite(volume).all():
        raise InputError("the angiogram holds complex, NaN or infinite values")
    return np.maximum(volume, 0, dtype=np.float32)


def _without_islands(mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    members = labels[mask]
    mask[mask] = np.bincount(members)[members] >= MIN_ISLAND_VOXELS
    return mask
