"""Blocks and loss for training a 3-point network."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from accel_study.networks.model_file import Model
from accel_study.networks.task import Task
from accel_study.networks.tiling import Window, block_around, pad_to
from accel_study.three_point import augmentation
from accel_study.three_point.channels import to_encodes
from accel_study.three_point.demodulation import Demodulation
from accel_study.three_point.loading import load_model
from accel_study.three_point.loss import (
    edge_fade,
    has_flow,
    scouting_loss,
    speed_distribution,
    squared_error,
    unaliased_error,
    weight_image,
)
from accel_study.three_point.paper_network import as_channels
from accel_study.three_point.phase_network import PhaseDesign
from accel_study.three_point.recipe import ThreePointRecipe
from accel_study.three_point.training_set import Example, StoredSubject, find_subjects
from recon.geometry import Shape
from recon.plumbing.console import progress
from recon.plumbing.errors import InputError
from recon.velocity.static_tissue import find_tissue

VESSEL_SAMPLES = 4096


@dataclass(frozen=True, eq=False)
class Survey:
    """What drawing a block needs to know about the whole subject.

    Attributes:
        tissue_level: the typical magnitude of tissue.
        vessel_voxels: (`VESSEL_SAMPLES`, 3) as (z, y, x), in proportion to the `vessel` weight.
    """

    tissue_level: float
    vessel_voxels: np.ndarray

    @classmethod
    def of(cls, magnitude: np.ndarray, velocity: np.ndarray) -> Self:
        level = find_tissue(magnitude)[1] or 1.0
        chances = np.cumsum(weight_image("vessel", magnitude / level, velocity), dtype=np.float64)
        quantiles = (np.arange(VESSEL_SAMPLES) + 0.5) / VESSEL_SAMPLES
        indices = np.searchsorted(chances, quantiles * chances[-1])
        return cls(level, np.stack(np.unravel_index(indices, magnitude.shape), axis=1))


class ThreePointTask(Task):
    """From encodes 1 to 3, at any acceleration, to the unaccelerated 4-point velocity."""

    recipe_type = ThreePointRecipe
    find_subjects = staticmethod(find_subjects)  # type: ignore[assignment]

    def __init__(self, recipe: ThreePointRecipe, training: Sequence[StoredSubject]) -> None:
        super().__init__(recipe, training)
        self.demodulates = isinstance(recipe.network, PhaseDesign)
        self.distribution = None
        self._demodulations: dict[Example, Demodulation] = {}
        self._surveys: dict[str, Survey] = {}
        if recipe.loss_weight == "velocity":
            subjects = progress(training, "Pooling speeds", len(training))
            self.distribution = speed_distribution(map(_target, subjects))
        # Done now, the loader processes of a GPU run share this instead of each repeating it.
        for subject in progress(training, "Preparing", len(training)) if self.demodulates else ():
            for example in self._examples(subject):
                self._demodulation(example)

    @classmethod
    def load_start(cls, name_or_path: str | Path) -> Model:
        return load_model(name_or_path, "cpu")

    def draw_block(
        self, subject: StoredSubject, rng: np.random.Generator, augment: bool
    ) -> tuple[Tensor, ...]:
        """Draw (encodes, velocity, maps). The maps are the loss's weight, and `has_flow`."""
        examples = self._examples(subject)
        example = examples[rng.integers(len(examples))]
        survey = self._survey(subject)
        window = self._draw_window(example.shape, survey, rng)
        image, velocity, magnitude = example.read_many(["image", "velocity", "magnitude"], window)
        magnitude = magnitude[0] / survey.tissue_level
        weight = weight_image(self.recipe.loss_weight, magnitude, velocity, self.distribution)
        # Squared errors grow with the acceleration, and would otherwise drown those at 1×.
        maps = np.stack(
            [weight / (example.accel * example.frames), has_flow(magnitude, velocity)],
            dtype=np.float32,
        )
        volumes = (to_encodes(image), velocity, maps)
        sides = (self.recipe.block,) * 3
        encodes, target, guides = (pad_to(torch.from_numpy(one), sides) for one in volumes)
        if self.demodulates:
            encodes = self._demodulation(example).apply(encodes, window)
        if not augment or self.recipe.augmentation == "none":
            return encodes, target, guides
        if self.recipe.augmentation == "flips":
            return augmentation.flips((encodes, target, guides), rng)
        block = augmentation.symmetries((encodes, target, guides), rng)
        return block if self.demodulates else augmentation.global_phase(block, rng)

    def loss(self, network: nn.Module, *batch: Tensor) -> Tensor:
        """Eq. 1 of the paper. Our network's scout also learns where blood moves."""
        encodes, velocity, maps = batch
        weight, flowing = maps.split(1, dim=1)
        weight = weight * edge_fade(self.recipe.block, self.recipe.border, weight.device)
        if not self.demodulates:
            return squared_error(network(as_channels(encodes)) - velocity, weight)
        predicted, log_odds = network(encodes)
        error = unaliased_error(predicted, velocity)
        return squared_error(error, weight) + scouting_loss(log_odds, flowing)

    def _examples(self, subject: StoredSubject) -> list[Example]:
        limit = self.recipe.max_accel
        if examples := [example for example in subject.examples if example.accel <= limit]:
            return examples
        raise InputError(f"{subject.examples[0].path}: is accelerated beyond max_accel {limit:g}")

    def _demodulation(self, example: Example) -> Demodulation:
        if example not in self._demodulations:
            self._demodulations[example] = Demodulation.estimate(to_encodes(example.read("image")))
        return self._demodulations[example]

    def _survey(self, subject: StoredSubject) -> Survey:
        if subject.name not in self._surveys:
            self._surveys[subject.name] = Survey.of(*_target(subject))
        return self._surveys[subject.name]

    def _draw_window(self, shape: Shape, survey: Survey, rng: np.random.Generator) -> Window:
        block = self.recipe.block
        if rng.random() < self.recipe.vessel_share:
            jitter = rng.integers(-(block // 8), block // 8, 3, endpoint=True)
            centre = rng.choice(survey.vessel_voxels) + jitter
        else:
            room = np.maximum(np.array(shape) - block, 0)
            centre = block // 2 + rng.integers(room, endpoint=True)
        return block_around(centre, shape, block)


def _target(subject: StoredSubject) -> tuple[np.ndarray, np.ndarray]:
    magnitude, velocity = subject.examples[0].read_many(["magnitude", "velocity"])
    return magnitude[0], velocity
