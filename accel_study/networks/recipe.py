"""Recipes: everything that decides what a training run gives, but for its data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field
from torch import Tensor, nn

from accel_study.shipped import shipped_path
from recon.plumbing.errors import InputError
from recon.plumbing.yaml_file import load_yaml, validated


class Architecture(pydantic.BaseModel, extra="forbid", frozen=True):
    """The layers and widths of a network."""

    def build(self) -> nn.Module:
        """Make the network, with random weights."""
        raise NotImplementedError

    def upgraded(self, weights: Mapping[str, Tensor], network: nn.Module) -> Mapping[str, Tensor]:
        """Make the weights of a file of format 1 fit today's `network`, with the same outputs."""
        return weights


class Recipe(pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    """How to train. Each task adds its own fields, and narrows `network` to its own designs.

    Attributes:
        task: what the network is for.
        network: its design. Fine-tuning takes the starting model's instead.
        start_from: a model's name or path, to fine-tune it.
        seed: of the first weights, the blocks, their augmentation and the folds.
        block: voxels along each side of a training block.
        batch: blocks per step.
        batches_per_subject: an epoch has this many steps for each training subject.
        mix_subjects: draw each block from any subject, instead of taking them in turn.
        epochs: the most to train for.
        cpu_minutes: stop, and finish the schedule, when this much processor time is spent.
        patience: stop after this many epochs with no better validation loss.
        validation_batches: per validation subject. They are the same in every epoch.
        optimiser: `muon` orthogonalises the steps of the kernels, and leaves the rest to Adam.
        learning_rate: at its peak.
        weight_decay: decoupled, as in AdamW.
        schedule: `linear` warms up briefly and then falls to zero at the end.
        max_gradient_norm: longer gradients are scaled down to it.
        folds: the number of groups for cross-validation.
        fold: the group to hold out, from 1; None keeps the training set's own splits.
    """

    inherited: ClassVar[tuple[str, ...]] = ()
    """The fields that fine-tuning takes from the starting model, unless they are given."""

    format_version: int = Field(1, ge=1, le=1)
    task: str
    network: Architecture
    start_from: str | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    # At 8 the coarsest level is 2³, where PyTorch's bfloat16 CPU gradients are garbage at random.
    block: int = Field(64, ge=12, le=256, multiple_of=4)
    batch: int = Field(8, ge=1, le=1024)
    batches_per_subject: int = Field(15, ge=1, le=10**6)
    mix_subjects: bool = False
    epochs: int = Field(400, ge=1, le=10**6)
    cpu_minutes: float | None = Field(None, gt=0)
    patience: int | None = Field(None, ge=1)
    validation_batches: int = Field(4, ge=1, le=10**4)
    optimiser: Literal["adam", "muon"] = "adam"
    learning_rate: float = Field(1e-4, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    schedule: Literal["constant", "linear"] = "constant"
    max_gradient_norm: float | None = Field(None, gt=0)
    folds: int = Field(5, ge=2)
    fold: int | None = Field(None, ge=1)

    @pydantic.model_validator(mode="after")
    def _check_fold(self) -> Self:
        if self.fold is not None and self.fold > self.folds:
            raise ValueError(f"fold must be from 1 to {self.folds}, not {self.fold}")
        return self

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any], origin: str | Path) -> Self:
        """Validate `fields`, which came from the file or name `origin`."""
        return validated(cls, fields, origin)


def find_shipped(name_or_path: str | Path, suffix: str) -> Path:
    """Return the shipped recipe or model of this name, or else the path, which must exist."""
    shipped = {path.stem: path for path in shipped_path("models").glob(f"*{suffix}")}
    if isinstance(name_or_path, str) and name_or_path.lower() in shipped:
        return shipped[name_or_path.lower()]
    if not Path(name_or_path).exists():
        names = ", ".join(sorted(shipped))
        raise InputError(f"{name_or_path}: no such file, and not one of the shipped {names}")
    return Path(name_or_path)


def read_recipe_fields(name_or_path: str | Path) -> dict[str, Any]:
    """Read a recipe's YAML, with every value as text, before its task validates it."""
    path = find_shipped(name_or_path, ".yaml")
    if not isinstance(fields := load_yaml(path), dict):
        raise InputError(f"{path}: is not a recipe, which is a short YAML file of keys and values")
    return {str(key).lower(): value for key, value in fields.items()}
