"""Reads the Keras 2 checkpoints of `uwmri/ThreePoint4DFlow`, without TensorFlow."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor, nn

from accel_study.networks.model_file import Model, checksum, load_network
from accel_study.three_point.paper_network import PaperDesign
from accel_study.three_point.recipe import ThreePointRecipe
from recon.plumbing.errors import InputError

MAX_ARRAY_SIZE = 50_000_000

_STAGE = ["Conv3D", "BatchNormalization", "relu"] * 2
_SEQUENCE = (
    [*_STAGE, "MaxPooling3D"] * 2
    + _STAGE
    + ["Conv3DTranspose", "Concatenate", *_STAGE] * 2
    + ["Conv3D"]
)
_ARRAYS = {
    "Conv3D": {"weight": "kernel", "bias": "bias"},
    "Conv3DTranspose": {"weight": "kernel", "bias": "bias"},
    "BatchNormalization": {
        "weight": "gamma",
        "bias": "beta",
        "running_mean": "moving_mean",
        "running_var": "moving_variance",
    },
}


def read_keras_model(path: Path, device: str = "auto") -> Model:
    """Load a whole-model checkpoint of the paper's U-Net, of any widths."""
    try:
        with h5py.File(path, "r") as file:
            if "model_config" not in file.attrs:
                raise InputError(f"{path}: is an HDF5 file, but holds no Keras model")
            layers = json.loads(file.attrs["model_config"])["config"]["layers"]
            recipe = ThreePointRecipe.from_fields({"network": _design(path, layers)}, path)
            weights = _weights(file["model_weights"], layers, recipe.network)
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is a damaged Keras model: {error}") from error
    network = load_network(recipe, weights, path, device)
    return Model(network, recipe, path, checksum(weights), ("the data of a Keras checkpoint",))


def _design(path: Path, layers: list[dict[str, Any]]) -> dict[str, Any]:
    steps = [
        layer["config"]["activation"]
        if layer["class_name"] == "Activation"
        else layer["class_name"]
        for layer in layers
    ]
    if [step for step in steps if step not in ("InputLayer", "linear")] != _SEQUENCE:
        raise InputError(f"{path}: is a Keras model, but not the 3-point paper's U-Net")

    def settings(kind: str, key: str) -> list[Any]:
        return [layer["config"][key] for layer in layers if layer["class_name"] == kind]

    filters = settings("Conv3D", "filters")
    pairs = [filters[first : first + 2] for first in range(0, 10, 2)]
    # Keras stores the axis as a number, and tf.keras as a list of one.
    by_plane = np.all(np.equal(settings("BatchNormalization", "axis"), 1))
    return {
        "kind": "paper",
        "encoder": pairs[:3],
        "upsampling": settings("Conv3DTranspose", "filters"),
        "decoder": pairs[3:],
        "normalise": "planes" if by_plane else "channels",
    }


def _weights(stored: h5py.Group, layers: list[dict[str, Any]], design: Any) -> dict[str, Tensor]:
    """Pair the layers that have weights with ours, in running order."""
    assert isinstance(design, PaperDesign)
    with torch.device("meta"):
        modules = design.build().named_modules()
    kinds = (nn.Conv3d, nn.ConvTranspose3d, nn.BatchNorm3d)
    ours = [name for name, module in modules if isinstance(module, kinds)]
    theirs = [layer for layer in layers if layer["class_name"] in _ARRAYS]
    weights = {}
    for name, layer in zip(ours, theirs, strict=True):
        group = stored[layer["name"]]
        paths = np.asarray(group.attrs["weight_names"]).astype(str)
        arrays = {path.rsplit("/")[-1].removesuffix(":0"): group[path] for path in paths}
        for our_key, their_key in _ARRAYS[layer["class_name"]].items():
            weights[f"{name}.{our_key}"] = _tensor(arrays[their_key])
    return weights


def _tensor(dataset: h5py.Dataset) -> Tensor:
    if dataset.size > MAX_ARRAY_SIZE:
        raise ValueError(f"an array has {dataset.size} numbers")
    values = torch.from_numpy(dataset[()].astype(np.float32))
    # Keras puts a kernel's two channel axes last, in the opposite order to PyTorch's.
    return values.permute(4, 3, 0, 1, 2).contiguous() if values.ndim == 5 else values
