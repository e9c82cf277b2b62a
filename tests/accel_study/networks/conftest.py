"""A toy task, learning to double a volume, that exercises the shared code in milliseconds."""

from dataclasses import dataclass
from typing import Literal

import pytest
import torch
from torch import nn

from accel_study.networks.recipe import Architecture, Recipe
from accel_study.networks.task import Task


class ToyDesign(Architecture, frozen=True):
    def build(self):
        layers = [nn.Conv3d(1, 12, 3, padding=1), nn.BatchNorm3d(12), nn.Dropout(0.1)]
        return nn.Sequential(*layers, nn.Conv3d(12, 1, 1))


class ToyRecipe(Recipe, frozen=True):
    task: Literal["toy"] = "toy"
    network: ToyDesign = ToyDesign()


@dataclass(frozen=True)
class ToySubject:
    name: str
    split: str = "train"
    simulated: bool = True
    identity: str = ""


class ToyTask(Task):
    recipe_type = ToyRecipe
    interrupt_at = None
    validation_gain = 2

    def __init__(self, recipe, training=()):
        super().__init__(recipe, training)
        self.drawn = []

    @staticmethod
    def find_subjects(dataset):
        return [ToySubject(f"s{index}") for index in range(dataset)]

    def prepare(self, subject):
        pass

    def voxel_count(self, subject):
        return 64

    def draw_block(self, subject, rng, augment):
        if len(self.drawn) == self.interrupt_at:
            raise KeyboardInterrupt
        self.drawn.append(subject.name)
        block = torch.from_numpy(rng.standard_normal((1, 4, 4, 4))).float()
        return block, block * (2 if augment else self.validation_gain)

    def loss(self, network, block, target):
        return (network(block).float() - target).square().mean()


@pytest.fixture
def toy():
    """Makes a toy task from the keys of its recipe."""
    defaults = {"batch": 2, "batches_per_subject": 3, "validation_batches": 1, "epochs": 4}
    return lambda **keys: ToyTask(ToyRecipe(**{"learning_rate": 0.02} | defaults | keys))
