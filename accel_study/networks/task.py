"""What the training loop needs to know about the job a network is for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from torch import Tensor, nn
from torch.utils.data import default_collate

from accel_study.networks.model_file import Model, read_model
from accel_study.networks.recipe import Recipe


class TrainingSubject(Protocol):
    """One person, real or simulated. Splits and folds never divide a subject."""

    @property
    def name(self) -> str: ...

    @property
    def split(self) -> str:
        """`train`, `validation` or `test`."""

    @property
    def simulated(self) -> bool: ...

    @property
    def identity(self) -> str:
        """Changes with the subject's data, so that a run never resumes on other data."""


class Task(ABC):
    """Turns subjects into blocks, and blocks into a loss."""

    recipe_type: ClassVar[type[Recipe]]

    def __init__(self, recipe: Any, training: Sequence[Any]) -> None:
        """Prepare for a run. Pooled statistics may come from the `training` subjects only."""
        self.recipe = recipe

    @staticmethod
    @abstractmethod
    def find_subjects(dataset: Path) -> Sequence[TrainingSubject]:
        """List the subjects of a training set, in a fixed order, without reading their images."""

    @classmethod
    def load_start(cls, name_or_path: str | Path) -> Model:
        """Load a model to fine-tune."""
        return read_model(name_or_path, cls.recipe_type, "cpu")

    @abstractmethod
    def prepare(self, subject: Any) -> None:
        """Work out, once, what drawing blocks needs to know of a whole subject."""

    @abstractmethod
    def voxel_count(self, subject: Any) -> int:
        """The size of a subject's images."""

    @abstractmethod
    def draw_block(
        self, subject: Any, rng: np.random.Generator, augment: bool
    ) -> tuple[Tensor, ...]:
        """Draw one block's tensors, with `rng` as the only source of chance."""

    def collate(self, blocks: list[tuple[Tensor, ...]]) -> list[Tensor]:
        """Join blocks into a batch."""
        return default_collate(blocks)

    @abstractmethod
    def loss(self, network: nn.Module, *batch: Any) -> Tensor:
        """The mean loss of a batch from `collate`. It runs under autocast."""
