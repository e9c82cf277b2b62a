"""Model files: safetensors that hold the weights, their recipe and a checksum of both."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from accel_study.networks.devices import choose_device, place
from accel_study.networks.recipe import Recipe, find_shipped
from recon.plumbing.errors import InputError
from recon.plumbing.outputs import atomic

FORMAT_VERSION = 2
"""Version 1 has a 3-point network with fewer inputs and outputs."""
MODEL_FILE = "model.safetensors"


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network, ready to predict.

    Attributes:
        network: in evaluation mode, on its device.
        recipe: how it was trained.
        path: its file.
        identity: SHA-256 of the weights and their description.
        trained_on: `simulation`, `scans` or both, over every round of fine-tuning.
        training: the steps, processor time and validation loss of the last round.
    """

    network: nn.Module
    recipe: Any
    path: Path
    identity: str
    trained_on: tuple[str, ...]
    training: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name of its file, or of its training folder."""
        return self.path.absolute().parent.name if self.path.name == MODEL_FILE else self.path.stem

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def notice(self) -> str:
        """What every output of this model must say."""
        return f"Trained on {' and '.join(self.trained_on)}. For research only."


def write_tensors(path: Path, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    """Write tensors and a JSON description atomically, with a checksum."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps({"format_version": FORMAT_VERSION, **about}, sort_keys=True)
    metadata = {"radial_flow": text, "sha256": checksum(tensors, text)}
    with atomic(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read what `write_tensors` wrote. The description gains the checksum, as `sha256`."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "radial_flow" not in metadata:
                raise InputError(f"{path}: is a safetensors file, but not a radial-flow model")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: is not a model file, or is damaged: {error}") from error
    if checksum(tensors, metadata["radial_flow"]) != metadata.get("sha256"):
        raise InputError(f"{path}: is damaged: its contents do not match their checksum")
    about = json.loads(metadata["radial_flow"])
    if (version := about["format_version"]) not in (1, FORMAT_VERSION):
        raise InputError(f"{path}: has format version {version}; upgrade radial-flow to read it")
    return tensors, about | {"sha256": metadata["sha256"]}


def checksum(tensors: Mapping[str, Tensor], text: str = "") -> str:
    """SHA-256 of a text and of the tensors' names, shapes and values."""
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write_model(
    path: Path,
    weights: Mapping[str, Tensor],
    recipe: Recipe,
    trained_on: tuple[str, ...],
    training: Mapping[str, Any],
) -> None:
    """Write a model file. See `Model` for the arguments."""
    fields = recipe.model_dump(mode="json")
    if recipe.start_from is not None:
        fields["start_from"] = Path(recipe.start_from).name  # folders can name patients
    write_tensors(path, weights, {"recipe": fields, "trained_on": trained_on, "training": training})


def read_model(name_or_path: str | Path, recipe_type: type[Recipe], device: str = "auto") -> Model:
    """Load a shipped model, a model file, or the model in a training folder.

    Args:
        name_or_path: which of them.
        recipe_type: the recipe class of the task that the model must be for. Its `task` field
            has that task's name as its default.
        device: `auto`, `cpu` or `cuda`.
    """
    found = find_shipped(name_or_path, ".safetensors")
    path = found / MODEL_FILE if found.is_dir() else found
    if not path.is_file():
        raise InputError(f"{found}: holds no {MODEL_FILE}; has its training finished?")
    weights, about = read_tensors(path)
    if "recipe" not in about:
        raise InputError(f"{path}: is a checkpoint of unfinished training, not a model")
    task, wanted = about["recipe"]["task"], recipe_type.model_fields["task"].default
    if task != wanted:
        raise InputError(f"{path}: is a {task} model, and a {wanted} model is needed")
    recipe = recipe_type.from_fields(about["recipe"], path)
    network = load_network(recipe, weights, path, device, about["format_version"])
    trained_on = tuple(about["trained_on"])
    return Model(network, recipe, path, about["sha256"], trained_on, about["training"])


def load_network(
    recipe: Recipe,
    weights: Mapping[str, Tensor],
    origin: Path,
    device: str,
    version: int = FORMAT_VERSION,
) -> nn.Module:
    """Build the recipe's network around `weights`, which came from the file `origin`."""
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{origin}: is damaged: some of its weights are not finite")
    with torch.random.fork_rng(devices=[]):
        network = recipe.network.build()
    try:
        network.load_state_dict(
            recipe.network.upgraded(weights, network) if version == 1 else weights
        )
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{origin}: its weights do not fit the network it describes") from error
    return place(network, choose_device(device)).eval()
