"""What the network learns from, and in which shares."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from accel_study.naming.training.damage import as_angiogram, as_traced, reshaped
from accel_study.naming.training.decoys import forest, not_a_head
from accel_study.naming.training.examples import UNKNOWN, Example
from accel_study.naming.training.heads import STEP_MM, adult_head, scaled_head
from accel_study.naming.training.neck import with_neck
from accel_study.naming.training.people import completed, read_people
from recon.plumbing.console import progress
from recon.simulation import TRAINING_SEEDS

SHARES = {
    "angiogram": 0.19,
    "person": 0.27,
    "adult": 0.42,
    "scaled": 0.05,
    "decoy": 0.05,
    "misplaced": 0.02,
}
MISPLACED_DEG = 80
"""A head that is turned this far has wrong axes in its file, so its sides cannot be told."""


class Mixture:
    """Draws examples without end.

    Args:
        folder: holds `train.jsonl.gz`.
        heads: the number of simulated adults, two thirds of them with those people's arteries.
    """

    def __init__(self, folder: Path, heads: int) -> None:
        rng, seeds = np.random.default_rng(0), TRAINING_SEEDS[:heads]
        self.people = [completed(person) for person in read_people(folder, "train")]
        self.arteries = self.people + [with_neck(rng, person) for person in self.people]
        self.arteries = [person.bent(rng, 0.12).divided(1.3 * STEP_MM) for person in self.arteries]
        self.adults = [
            adult_head(seed, folder if seed % 3 else None) for seed in progress(seeds, "Heads")
        ]
        self.scaled = [scaled_head(seed) for seed in seeds[::8]]
        self.veins = [head.subset(head.of_kind("vein")) for head in self.adults]

    def __call__(self, rng: Generator) -> Example:
        while True:
            example = self.draw(rng, rng.choice(list(SHARES), p=list(SHARES.values())))
            if len(example.kinds):
                return example

    def draw(self, rng: Generator, source: str) -> Example:
        """An example from one of `SHARES`. Damage may have left nothing of it."""
        if source == "angiogram":
            return as_angiogram(rng, _any(rng, self.people))
        if source == "decoy":
            return not_a_head(rng)
        if source == "misplaced":
            return _misplaced(rng, self.draw(rng, rng.choice(["person", "adult", "scaled"])))
        if source == "person":
            head = _any(rng, self.arteries)
            if rng.random() < 0.7:
                head += reshaped(rng, _any(rng, self.veins), 2).turned(rng.normal(0, (7, 2, 2)))
        else:
            head = _any(rng, self.adults if source == "adult" else self.scaled)
            # Users paint the arteries alone, or the veins.
            veins = head.of_kind("vein")
            head = head.subset([veins, ~veins, veins | True][rng.choice(3, p=(0.04, 0.08, 0.88))])
        head = reshaped(rng, head)
        if rng.random() < 0.4:
            head += forest(rng, int(rng.integers(1, 10)), 1, rng.uniform(0.6, 1.6), 40)
        return as_traced(rng, head)


def _any(rng: Generator, examples: list[Example]) -> Example:
    return examples[rng.integers(len(examples))]


def _misplaced(rng: Generator, head: Example) -> Example:
    turns = Rotation.create_group("O").as_rotvec(degrees=True)
    turned = head.turned(rng.choice(turns[np.linalg.norm(turns, axis=1) > MISPLACED_DEG]))
    return replace(turned, kinds=0 * head.kinds, landmarks=np.full_like(head.landmarks, UNKNOWN))
