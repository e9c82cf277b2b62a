"""What the network learns from, and in which shares."""

from numpy.random import Generator

from accel_study.naming.training.damage import as_angiogram, as_traced, reshaped
from accel_study.naming.training.decoys import forest, not_a_head
from accel_study.naming.training.examples import Example
from accel_study.naming.training.heads import STEP_MM
from accel_study.naming.training.people import completed

SHARES = {"angiogram": 0.36, "person": 0.32, "simulated": 0.26, "decoy": 0.06}


class Mixture:
    """Draws examples without end."""

    def __init__(self, people: list[Example], heads: list[Example]) -> None:
        self.people = [completed(person) for person in people]
        self.arteries = [person.divided(1.5 * STEP_MM) for person in self.people]
        self.heads = heads
        self.veins = [head.subset(head.of_kind("vein")) for head in heads]

    def __call__(self, rng: Generator) -> Example:
        while True:
            example = self.draw(rng, rng.choice(list(SHARES), p=list(SHARES.values())))
            if len(example.kinds):
                return example

    def draw(self, rng: Generator, source: str) -> Example:
        def any_of(examples: list[Example]) -> Example:
            return examples[rng.integers(len(examples))]

        if source == "angiogram":
            return as_angiogram(rng, any_of(self.people))
        if source == "decoy":
            return not_a_head(rng)
        if source == "simulated":
            head = any_of(self.heads)
            # Users paint the arteries alone, or the veins.
            veins = head.of_kind("vein")
            head = head.subset([veins, ~veins, veins | True][rng.choice(3, p=(0.05, 0.1, 0.85))])
        else:
            head = any_of(self.arteries)
            if rng.random() < 0.7:
                head += reshaped(rng, any_of(self.veins), 2).turned(rng.normal(0, (7, 2, 2)))
        head = reshaped(rng, head)
        if rng.random() < 0.5:
            head += forest(rng, rng.integers(1, 10), 1, rng.uniform(0.6, 1.6), 40)
        return as_traced(rng, head)
