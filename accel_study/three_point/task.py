"""What the training loop needs for a velocity network: augmented blocks, and their loss."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from accel_study.networks.model_file import Model
from accel_study.networks.task import Task
from accel_study.three_point import augmentation
from accel_study.three_point.blocks import Blocks
from accel_study.three_point.loading import load_model
from accel_study.three_point.loss import (
    FLOW_RATE_SCALE,
    edge_fade,
    flow_rate_error,
    scouting_loss,
    squared_error,
    tempered,
    unaliased_error,
    uncertain_error,
)
from accel_study.three_point.paper_network import as_channels
from accel_study.three_point.recipe import ThreePointRecipe
from accel_study.three_point.training_set import StoredSubject, find_subjects


class ThreePointTask(Task):
    """From three or four encodes, at any acceleration, to the unaccelerated velocity."""

    recipe_type = ThreePointRecipe
    find_subjects = staticmethod(find_subjects)  # type: ignore[assignment]

    def __init__(self, recipe: ThreePointRecipe, training: Sequence[StoredSubject]) -> None:
        super().__init__(recipe, training)
        self.blocks = Blocks(recipe, training)

    @classmethod
    def load_start(cls, name_or_path: str | Path) -> Model:
        return load_model(name_or_path, "cpu")

    def prepare(self, subject: StoredSubject) -> None:
        self.blocks.prepare(subject)

    def voxel_count(self, subject: StoredSubject) -> int:
        return math.prod(subject.examples[0].shape)

    def draw_block(
        self, subject: StoredSubject, rng: np.random.Generator, augment: bool
    ) -> tuple[Tensor, ...]:
        """Draw one of `Blocks`."""
        recipe = self.recipe

        def happens(share: float) -> bool:
            return augment and rng.random() < share

        rebuilt = recipe.encodes == 4 and happens(recipe.rebuilt_share)
        is_unconserved = happens(recipe.unconserved_share)
        if happens(recipe.shape_share):
            block = self.blocks.tubes(rng, rebuilt)
        else:  # under an accelerated scan's streaks, an added flow would be mere label noise
            examples = self.blocks.examples(subject)[: 1 if is_unconserved else None]
            block = self.blocks.cut(subject, examples[rng.integers(len(examples))], rng, rebuilt)
        if is_unconserved:
            block = augmentation.unconserved(block, rng, recipe.encodes == 4)
        if happens(recipe.other_moment_share) and not rebuilt:
            block = augmentation.other_moment(block, rng, recipe.encodes == 4)
        if not augment or recipe.augmentation == "none":
            return block
        if recipe.augmentation == "flips":
            return augmentation.flips(block, rng)
        block = augmentation.symmetries(block, rng)
        return block if self.blocks.demodulates else augmentation.global_phase(block, rng)

    def loss(self, network: nn.Module, *batch: Tensor) -> Tensor:
        """Eq. 1 of the paper. Our network also learns where blood moves, and how sure it is."""
        encodes, velocity, maps = batch
        weight, flowing = maps.split(1, dim=1)
        fade = edge_fade(self.recipe.block, self.recipe.border, weight.device)
        weight = weight * fade
        if not self.blocks.demodulates:
            return squared_error(network(as_channels(encodes)) - velocity, weight)
        estimate, log_odds = network(encodes)
        error, sd = unaliased_error(estimate[:, :3], velocity), estimate[:, 3:]
        if self.recipe.loss_weight != "uncertainty":
            return squared_error(error, weight) + scouting_loss(log_odds, flowing)
        of_flows = flow_rate_error(error, velocity, fade * (weight > 0))
        of_flows = FLOW_RATE_SCALE * self.recipe.flow_rate_weight * of_flows
        # Faint vessels count here, and a scout that guessed at them all would mark mere noise.
        scouting = scouting_loss(log_odds, flowing, eagerness=0.6)
        return tempered(uncertain_error(error, sd, weight) + of_flows) + scouting
