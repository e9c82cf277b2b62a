"""The blocks and the loss that the shared training loop needs for segmentation."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from accel_study.networks.model_file import Model
from accel_study.networks.task import Task
from accel_study.networks.tiling import block_around, pad_to
from accel_study.segmentation import inference, subjects
from accel_study.segmentation.intensity import vessel_level
from accel_study.segmentation.recipe import SegmentationRecipe
from accel_study.segmentation.shapes import draw_noise, draw_shapes
from accel_study.segmentation.subjects import MaskedSubject
from recon.plumbing.console import progress

ZOOM_RANGE = (0.6, 2.0)
BRIGHTNESS_RANGE = (0.6, 1.7)
MAX_CENTRES = 20_000
_DICE_FLOOR_VOXELS = 300


@dataclass(frozen=True, eq=False)
class _Volumes:
    """A subject, unpacked to a temporary file so that memory does not grow with the cohort.

    Attributes:
        stack: (1 + example, z, y, x) float16: the mask, then angiograms in vessel levels.
        centres: (n, 3) some vessel voxels (z, y, x).
    """

    stack: np.ndarray
    centres: np.ndarray

    @classmethod
    def unpack(cls, subject: MaskedSubject) -> Self:
        angiograms, mask = subject.read()
        with tempfile.TemporaryFile() as file:
            stack = np.memmap(file, np.float16, "w+", shape=(1 + len(angiograms), *mask.shape))
        stack[0] = mask
        for target, angiogram in zip(stack[1:], angiograms, strict=True):
            target[:] = np.minimum(angiogram / (vessel_level(angiogram) or 1), 1e3)
        centres = np.argwhere(mask).astype(np.int16)
        return cls(stack, centres[:: 1 + len(centres) // MAX_CENTRES].copy())


class SegmentationTask(Task):
    """From an angiogram to a vessel mask."""

    recipe_type = SegmentationRecipe
    recipe: SegmentationRecipe

    def __init__(self, recipe: SegmentationRecipe, training: Sequence[MaskedSubject]) -> None:
        super().__init__(recipe, training)
        self._volumes = {one.name: _Volumes.unpack(one) for one in progress(training, "Reading")}

    @staticmethod
    def find_subjects(dataset: Path) -> Sequence[MaskedSubject]:
        return subjects.find_subjects(dataset)

    @classmethod
    def load_start(cls, name_or_path: str | Path) -> Model:
        return inference.load_segmenter(name_or_path, "cpu")

    def draw_block(
        self, subject: MaskedSubject, rng: np.random.Generator, augment: bool
    ) -> tuple[Tensor, ...]:
        """Return an angiogram and its mask, each (1, z, y, x)."""
        chance = rng.random() if augment else np.inf
        if chance < self.recipe.shape_share + self.recipe.noise_share:
            draw = draw_shapes if chance < self.recipe.shape_share else draw_noise
            angiogram, mask = draw(rng, self.recipe.block)
            pair = torch.from_numpy(np.array([mask, angiogram], np.float32))
        else:
            pair = self._cut(subject, rng, zoom=augment and rng.random() < self.recipe.zoom_share)
        if augment:
            pair = pair.permute(0, *(1 + rng.permutation(3)))
            pair = pair.flip([axis for axis in (1, 2, 3) if rng.random() < 0.5]).contiguous()
            pair[1] *= _log_uniform(rng, BRIGHTNESS_RANGE)
        return pair[1:], pair[:1]

    def _cut(self, subject: MaskedSubject, rng: np.random.Generator, zoom: bool) -> Tensor:
        """Return (2, z, y, x): a block of the subject's mask and of one of its angiograms."""
        if subject.name not in self._volumes:
            self._volumes[subject.name] = _Volumes.unpack(subject)
        volumes, block = self._volumes[subject.name], self.recipe.block
        shape = volumes.stack.shape[1:]
        if len(volumes.centres) and rng.random() < self.recipe.vessel_share:
            centre = rng.choice(volumes.centres) + rng.integers(-block // 3, block // 3, 3)
        else:
            centre = rng.integers(shape)
        side = round(block / _log_uniform(rng, ZOOM_RANGE)) if zoom else block
        window = block_around(centre, shape, side)
        chosen = volumes.stack[:, *window][[0, int(rng.integers(1, len(volumes.stack)))]]
        pair = pad_to(torch.from_numpy(chosen).float(), (side,) * 3)
        return _resized(pair, block, rng) if zoom else pair

    def loss(self, network: nn.Module, *batch: Tensor) -> Tensor:
        """Cross-entropy plus each block's 1 − soft Dice, which gives thin vessels their weight."""
        logits, mask = network(batch[0]).float().flatten(1), batch[1].flatten(1)
        likely = logits.sigmoid()
        wrong = (likely * (1 - mask) + mask * (1 - likely)).sum(dim=1)
        dice_loss = wrong / ((likely + mask).sum(dim=1) + _DICE_FLOOR_VOXELS)
        return 5 * nn.functional.binary_cross_entropy_with_logits(logits, mask) + dice_loss.mean()


def _log_uniform(rng: np.random.Generator, limits: tuple[float, float]) -> float:
    return float(np.exp(rng.uniform(*np.log(limits))))


def _resized(pair: Tensor, block: int, rng: np.random.Generator) -> Tensor:
    """Resample a cube to `block` voxels a side, half the time with thinner voxels along z."""
    depth = round(block * max(1.0, rng.uniform(0, 2)))
    resized = nn.functional.interpolate(pair[None], (depth, block, block), mode="trilinear")[0]
    return resized[:, (depth - block) // 2 :][:, :block]
