"""Batches that depend on nothing but the seed and their number, so that a run can resume."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from accel_study.networks.task import Task, TrainingSubject
from recon.plumbing.threads import thread_count

MAX_LOADERS = 8


class Batches(Dataset[list[Tensor]]):
    """The endless series of training batches, or the fixed validation batches."""

    def __init__(self, task: Task, subjects: Sequence[TrainingSubject], training: bool) -> None:
        self.task, self.subjects, self.training = task, subjects, training
        recipe = task.recipe
        self.per_subject = recipe.batches_per_subject if training else recipe.validation_batches
        self.per_epoch = self.per_subject * len(subjects)
        # A whole head has far more vessels to learn from than a crop, but is still one person.
        sizes = np.sqrt([task.voxel_count(subject) for subject in subjects])
        self.chances = sizes / sizes.sum()

    def __getitem__(self, number: int) -> list[Tensor]:
        recipe = self.task.recipe
        rng = np.random.default_rng([recipe.seed, self.training, number])
        if self.training and recipe.mix_subjects:
            chosen = rng.choice(len(self.subjects), recipe.batch, p=self.chances)
        else:
            epoch, step = divmod(number, self.per_epoch)
            order = np.random.default_rng([recipe.seed, 2, epoch]).permutation(len(self.subjects))
            chosen = np.full(recipe.batch, order[step // self.per_subject])
        blocks = [self.task.draw_block(self.subjects[i], rng, self.training) for i in chosen]
        return self.task.collate(blocks)

    def load(self, numbers: Iterable[int], device: torch.device) -> Iterator[list[Tensor]]:
        """Yield batches on `device`. Beside a GPU, other processes draw them ahead of time."""
        gpu = device.type == "cuda"
        workers = min(MAX_LOADERS, thread_count() - 1) if gpu else 0
        for batch in DataLoader(self, None, sampler=numbers, num_workers=workers, pin_memory=gpu):
            yield [tensor.to(device, non_blocking=True) for tensor in batch]
