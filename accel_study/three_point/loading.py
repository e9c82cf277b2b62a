"""Loading a 3-point model of either origin."""

from pathlib import Path

import h5py

from accel_study.networks.model_file import Model, read_model
from accel_study.networks.recipe import find_shipped
from accel_study.three_point.keras_file import read_keras_model
from accel_study.three_point.recipe import ThreePointRecipe


def load_model(name_or_path: str | Path = "default", device: str = "auto") -> Model:
    """Load a shipped model, a model file, a training folder or the authors' Keras checkpoint.

    Args:
        name_or_path: `default`, `four-point`, `default-1x`, or a path.
        device: `auto`, `cpu` or `cuda`.
    """
    path = find_shipped(name_or_path, ".safetensors")
    if h5py.is_hdf5(path):
        return read_keras_model(path, device)
    return read_model(path, ThreePointRecipe, device)
