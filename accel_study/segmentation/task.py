"""The blocks and the loss that the shared training loop needs for segmentation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from accel_study.networks.chance import log_uniform
from accel_study.networks.model_file import Model
from accel_study.networks.task import Task
from accel_study.segmentation import disturbances, inference, shapes, subjects
from accel_study.segmentation.blocks import Block, UnpackedSubject
from accel_study.segmentation.cell_network import CellDesign
from accel_study.segmentation.features import cube_indices, describe
from accel_study.segmentation.images import Images
from accel_study.segmentation.recipe import SegmentationRecipe
from accel_study.segmentation.subjects import MaskedSubject
from accel_study.segmentation.survey import Survey

LEVEL_RANGE = (0.6, 2.0)
"""Brighter or fainter vessels elsewhere in a volume change its vessel level by this much."""

_OWN_LEVEL_SHARE = 0.12
_DICE_FLOOR_VOXELS = 300


class SegmentationTask(Task):
    """From an angiogram, with any velocity and magnitude, to a vessel mask."""

    recipe_type = SegmentationRecipe
    recipe: SegmentationRecipe

    def __init__(self, recipe: SegmentationRecipe, training: Sequence[MaskedSubject]) -> None:
        super().__init__(recipe, training)
        self._in_cells = isinstance(recipe.network, CellDesign)
        self._unpacked: dict[str, UnpackedSubject] = {}

    @staticmethod
    def find_subjects(dataset: Path) -> Sequence[MaskedSubject]:
        return subjects.find_subjects(dataset)

    @classmethod
    def load_start(cls, name_or_path: str | Path) -> Model:
        return inference.load_segmenter(name_or_path, "cpu")

    def prepare(self, subject: MaskedSubject) -> None:
        self._unpack(subject)

    def voxel_count(self, subject: MaskedSubject) -> int:
        return self._unpack(subject).mask.size

    def _unpack(self, subject: MaskedSubject) -> UnpackedSubject:
        if subject.name not in self._unpacked:
            self._unpacked[subject.name] = UnpackedSubject.of(subject)
        return self._unpacked[subject.name]

    def draw_block(
        self, subject: MaskedSubject, rng: np.random.Generator, augment: bool
    ) -> tuple[Tensor, ...]:
        """Return the network's inputs and then the mask: rows of cells, or (1, z, y, x) each."""
        images, mask, levels = self.draw_images(subject, rng, augment)
        if not self._in_cells:
            return torch.from_numpy(images.angiogram / levels.vessel)[None], torch.tensor(mask)[
                None
            ]
        # The whole of a small volume, or of an empty one, may be no more than this block.
        is_alone = augment and rng.random() < _OWN_LEVEL_SHARE and np.ptp(images.angiogram) > 0.05
        survey = Survey.of(images, None if is_alone else levels)
        places = np.argwhere(survey.candidates)
        if not len(places):
            survey, places = Survey.of(images, levels), np.zeros((1, 3), int)
        target = mask.take(cube_indices(2 * places, 2, mask.shape))
        return tuple(map(torch.from_numpy, (places, *describe(images, survey, places), target)))

    def draw_images(self, subject: MaskedSubject, rng: np.random.Generator, augment: bool) -> Block:
        """Return a cube of a subject. With `augment` it may be changed, or made of shapes."""
        if not augment:
            return self._cut(subject, rng, augment)
        recipe, chance = self.recipe, rng.random()
        has_flow = self._in_cells and rng.random() >= recipe.angiogram_share
        if chance >= recipe.shape_share + recipe.noise_share:
            images, mask, levels = self._cut(subject, rng, augment)
        elif has_flow:
            images, mask, levels = shapes.draw_flow(rng, recipe.block, chance < recipe.shape_share)
        else:
            draw = shapes.draw_angiogram if chance < recipe.shape_share else shapes.draw_noise
            images, mask, levels = draw(rng, recipe.block)
        if rng.random() < recipe.disturbed_share:
            if images.velocity is not None and (has_flow or rng.random() < 0.3):
                images = disturbances.with_offset(images, rng)
            else:
                images = disturbances.with_background(images, levels.vessel, rng)
        order = (rng.permutation(3) - 3).tolist()
        flips = tuple(axis for axis in (-3, -2, -1) if rng.random() < 0.5)

        def turned(volume: np.ndarray) -> np.ndarray:
            return np.flip(np.moveaxis(volume, (-3, -2, -1), order), flips).copy()

        images = (images if has_flow else Images(images.angiogram)).map(turned)
        vessel = float(levels.vessel) * log_uniform(rng, *LEVEL_RANGE)
        return Block(images, turned(mask), levels._replace(vessel=vessel))

    def _cut(self, subject: MaskedSubject, rng: np.random.Generator, augment: bool) -> Block:
        return self._unpack(subject).cut(
            rng,
            self.recipe.block,
            at_vessel=rng.random() < self.recipe.vessel_share,
            zoom=augment and rng.random() < self.recipe.zoom_share,
            denoise=augment and rng.random() < self.recipe.denoised_share,
        )

    def collate(self, blocks: list[tuple[Tensor, ...]]) -> list[Tensor]:
        """Stack the blocks, or else join their rows, with its block's number before each place."""
        if not self._in_cells:
            return super().collate(blocks)
        numbered = [
            (nn.functional.pad(places, (1, 0), value=number), *rest)
            for number, (places, *rest) in enumerate(blocks)
        ]
        return [torch.cat(rows) for rows in zip(*numbered, strict=True)]

    def loss(self, network: nn.Module, *batch: Tensor) -> Tensor:
        """Cross-entropy plus 1 − soft Dice, block by block, which gives thin vessels weight."""
        *inputs, mask = batch
        logits = network(*inputs).float()
        counts = inputs[0][:, 0].bincount().tolist() if self._in_cells else 1
        pairs = zip(logits.split(counts), mask.split(counts), strict=True)
        return torch.stack([self._block_loss(*pair) for pair in pairs]).mean()

    def _block_loss(self, logits: Tensor, mask: Tensor) -> Tensor:
        likely = logits.sigmoid()
        wrong = (likely * (1 - mask) + mask * (1 - likely)).sum()
        entropy = nn.functional.binary_cross_entropy_with_logits(logits, mask, reduction="sum")
        if self._in_cells:
            return (entropy / 2 + wrong) / (2 * mask.sum() + _DICE_FLOOR_VOXELS)
        return 5 * entropy / mask.numel() + wrong / ((likely + mask).sum() + _DICE_FLOOR_VOXELS)
