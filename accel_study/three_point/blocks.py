"""The blocks that a velocity network trains on, cut from subjects or made of tubes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from accel_study.networks.tiling import Window, block_around, pad_to
from accel_study.three_point.augmentation import Block
from accel_study.three_point.channels import to_encodes
from accel_study.three_point.demodulation import Demodulation
from accel_study.three_point.loss import (
    has_flow,
    speed_distribution,
    weight_image,
)
from accel_study.three_point.partial_volume import blood_share
from accel_study.three_point.phase_network import PhaseDesign
from accel_study.three_point.recipe import ThreePointRecipe
from accel_study.three_point.reference import rebuilt_encodes, with_encode_0
from accel_study.three_point.shapes import draw_tubes
from accel_study.three_point.training_set import Example, StoredSubject
from recon.geometry import Shape
from recon.plumbing.console import progress
from recon.plumbing.errors import InputError
from recon.velocity.static_tissue import find_tissue

VESSEL_SAMPLES = 4096

USUAL_FLOWING_VOXELS = 5000
"""A block with more weighs less per voxel, or one wide tube would outweigh several heads."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What drawing a block needs to know about the whole subject.

    Attributes:
        tissue_level: the typical magnitude of tissue.
        vessel_voxels: (`VESSEL_SAMPLES`, 3) as (z, y, x), more of them where flow is fast.
        is_true: the target is a simulator's truth.
    """

    tissue_level: float
    vessel_voxels: np.ndarray
    is_true: bool

    @classmethod
    def of(cls, magnitude: np.ndarray, velocity: np.ndarray, is_true: bool = False) -> Self:
        level = find_tissue(magnitude)[1] or 1.0
        if is_true:
            weight = np.linalg.norm(velocity, axis=0)
        else:
            weight = weight_image("vessel", magnitude / level, velocity)
        chances = np.cumsum(weight, dtype=np.float64)
        quantiles = (np.arange(VESSEL_SAMPLES) + 0.5) / VESSEL_SAMPLES
        indices = np.searchsorted(chances, quantiles * chances[-1])
        return cls(level, np.stack(np.unravel_index(indices, magnitude.shape), axis=1), is_true)


class Blocks:
    """Makes (encodes, velocity, maps). The maps are the loss's weight, and `has_flow`."""

    def __init__(self, recipe: ThreePointRecipe, training: Sequence[StoredSubject]) -> None:
        self.recipe = recipe
        self.demodulates = isinstance(recipe.network, PhaseDesign)
        self.distribution = None
        self._demodulations: dict[Example, Demodulation] = {}
        self._surveys: dict[str, Survey] = {}
        if recipe.loss_weight == "velocity":
            subjects = progress(training, "Pooling speeds", len(training))
            self.distribution = speed_distribution(map(_target, subjects))

    def prepare(self, subject: StoredSubject) -> None:
        self._survey(subject)
        for example in self.examples(subject) if self.demodulates else ():
            self._demodulation(example)

    def cut(
        self, subject: StoredSubject, example: Example, rng: np.random.Generator, rebuilt: bool
    ) -> Block:
        """A block of `example`. If `rebuilt`, its encodes come from its magnitude and velocity."""
        survey = self._survey(subject)
        window = self._draw_window(example.shape, survey, rng)
        is_true = survey.is_true and example.frames == 1
        names = ["image", "true_velocity" if is_true else "velocity", "magnitude"]
        names += ["measured_magnitude", "measured_velocity"] * (self.recipe.encodes == 4)
        image, velocity, magnitude, *measured = example.read_many(names, window)
        magnitude = magnitude[0] / survey.tissue_level
        maps = self._maps(magnitude, velocity, is_true)
        if self.recipe.loss_weight != "uncertainty":
            # Squared errors grow with the acceleration, and would otherwise drown those at 1×.
            maps[0] /= example.accel * example.frames
        if self.recipe.target == "voxel_mean" and not is_true:
            flat = magnitude.ravel(), np.square(velocity).sum(axis=0).ravel()
            share = blood_share(*flat, np.arange(magnitude.size), magnitude.shape)
            velocity = velocity * share.reshape(magnitude.shape)
        sides, volumes = (self.recipe.block,) * 3, (to_encodes(image), velocity, maps, *measured)
        encodes, target, guides, *four_point = (pad_to(torch.from_numpy(v), sides) for v in volumes)
        if rebuilt:
            encodes = _from_images(four_point[0][0], four_point[1])
        elif self.demodulates:
            raw, encodes = encodes, self._demodulation(example).apply(encodes, window)
            if four_point:
                encodes = with_encode_0(encodes, raw, four_point[0][0], four_point[1])
        return encodes, target, guides

    def tubes(self, rng: np.random.Generator, rebuilt: bool) -> Block:
        images, truth = draw_tubes(rng, self.recipe.block)
        raw, magnitude = torch.from_numpy(images[:3]), np.abs(images).mean(axis=0)
        velocity = np.angle(images[:3] * images[3].conj()) / np.float32(np.pi)
        measured = torch.from_numpy(magnitude), torch.from_numpy(velocity)
        encodes = _from_images(*measured) if rebuilt else _demodulated(raw)
        if self.recipe.encodes == 4 and not rebuilt:
            encodes = with_encode_0(encodes, raw, *measured)
        maps = self._maps(magnitude, truth, is_true=True)
        return encodes, torch.from_numpy(truth), torch.from_numpy(maps)

    def _maps(self, magnitude: np.ndarray, velocity: np.ndarray, is_true: bool) -> np.ndarray:
        kind = self.recipe.loss_weight
        weight = weight_image(kind, magnitude, velocity, self.distribution, is_true)
        flowing = has_flow(magnitude, velocity, is_true)
        if kind == "uncertainty":
            weight = weight / max(1, flowing.sum() / USUAL_FLOWING_VOXELS)
        return np.stack([weight, flowing], dtype=np.float32)

    def examples(self, subject: StoredSubject) -> list[Example]:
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
            has_truth = subject.examples[0].has("true_velocity")
            is_true = has_truth and self.recipe.target == "voxel_mean"
            self._surveys[subject.name] = Survey.of(*_target(subject, is_true), is_true)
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


def _target(subject: StoredSubject, is_true: bool = False) -> tuple[np.ndarray, np.ndarray]:
    names = ["magnitude", "true_velocity" if is_true else "velocity"]
    magnitude, velocity = subject.examples[0].read_many(names)
    return magnitude[0], velocity


def _demodulated(block: Tensor) -> Tensor:
    """Demodulate a block by itself. Its encodes agree in static tissue."""
    whole = tuple(slice(0, side) for side in block.shape[1:])
    return Demodulation.estimate(block.numpy(), fit_offsets=False).apply(block, whole)


def _from_images(magnitude: Tensor, velocity: Tensor) -> Tensor:
    raw = rebuilt_encodes(magnitude, velocity)
    return with_encode_0(_demodulated(raw), raw, magnitude, velocity)
