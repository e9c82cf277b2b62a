"""Cuts training blocks out of a subject."""

import tempfile
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from accel_study.networks.chance import log_uniform
from accel_study.networks.tiling import block_around
from accel_study.segmentation.images import Images
from accel_study.segmentation.subjects import MaskedSubject
from accel_study.segmentation.survey import Levels, Survey
from recon.velocity.angiogram import angiogram

ZOOM_RANGE = (0.7, 2.2)
MAX_CENTRES = 20_000


class Block(NamedTuple):
    """Images with their velocity in venc, their (z, y, x) mask, and their volume's levels."""

    images: Images
    mask: np.ndarray
    levels: Levels


@dataclass(frozen=True, eq=False)
class UnpackedSubject:
    """A subject in temporary files, so that memory does not grow with the cohort.

    Attributes:
        mask: (z, y, x).
        examples: each (1 or 5, z, y, x): the volumes of `Images`, in vessel levels and venc.
        levels: of each example.
        true_velocity: (3, z, y, x) in venc, of a simulated subject.
        centres: (n, 3) some vessel voxels (z, y, x).
    """

    mask: np.ndarray
    examples: list[np.ndarray]
    levels: list[Levels]
    true_velocity: np.ndarray | None
    centres: np.ndarray

    @classmethod
    def of(cls, subject: MaskedSubject) -> Self:
        known, examples, levels = subject.read(), [], []
        for images in known.examples:
            vessel, tissue = Survey.of(images).levels
            scale = vessel or 1
            volumes = [images.angiogram / scale]
            if images.velocity is not None and images.magnitude is not None:
                volumes += [images.magnitude / scale, *images.velocity / images.venc]
            examples.append(_on_disk(np.clip(volumes, -1e3, 1e3)))
            levels.append(Levels(1, tissue / scale))
        true_velocity = None if known.true_velocity is None else _on_disk(known.true_velocity)
        centres = np.argwhere(known.mask).astype(np.int16)
        centres = centres[:: 1 + len(centres) // MAX_CENTRES].copy()
        return cls(_on_disk(known.mask), examples, levels, true_velocity, centres)

    def cut(
        self, rng: np.random.Generator, side: int, *, at_vessel: bool, zoom: bool, denoise: bool
    ) -> Block:
        """Cut a cube out of one of the examples.

        Args:
            rng: the only source of chance.
            side: in voxels.
            at_vessel: cut near a vessel, instead of anywhere.
            zoom: resample it to another voxel size.
            denoise: draw the velocity towards the truth, as a network or a solver would.
        """
        centre = rng.integers(self.mask.shape)
        if at_vessel and len(self.centres):
            centre = rng.choice(self.centres) + rng.integers(-side // 3, side // 3, 3)
        width = round(side / log_uniform(rng, *ZOOM_RANGE)) if zoom else side
        window, chosen = (
            block_around(centre, self.mask.shape, width),
            rng.integers(len(self.levels)),
        )
        stack = _floats(
            np.concatenate([self.mask[window][None], self.examples[chosen][:, *window]])
        )
        if denoise and self.true_velocity is not None and len(stack) > 2:
            truth = _floats(self.true_velocity[:, *window])
            error = stack[3:] - truth
            stack[3:] = truth + rng.random() ** 2 * (error - 2 * np.round(error / 2))
            stack[1] = angiogram(stack[2], stack[3:], 1)
        stack = np.pad(stack, [(0, 0), *((0, width - n) for n in stack.shape[1:])], "symmetric")
        stack = _resized(stack, side, rng) if zoom else stack
        flow = (stack[2], stack[3:]) if len(stack) > 2 else ()
        return Block(Images(stack[1], *flow), stack[0], self.levels[chosen])


def _on_disk(volume: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryFile() as file:
        stored = np.memmap(file, np.float16, "w+", shape=volume.shape)
    stored[:] = volume
    return stored


def _floats(halves: np.ndarray) -> np.ndarray:
    return torch.from_numpy(np.array(halves)).float().numpy()  # far faster than NumPy's cast


def _resized(stack: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Resample a cube to `side` voxels a side, half the time with thinner voxels along z."""
    depth = round(side * max(1.0, rng.uniform(0, 2)))
    batch = torch.from_numpy(stack)[None]
    resized = torch.nn.functional.interpolate(batch, (depth, side, side), mode="trilinear")[0]
    return resized[:, (depth - side) // 2 :][:, :side].numpy()
