"""Arteries through the junctions and radii of real people, who are split as the seeds are."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from recon.plumbing.errors import InputError
from recon.plumbing.identity import file_identity
from recon.simulation.adult.graph import Graph, read_graphs
from recon.simulation.adult.segments import Segment
from recon.simulation.adult.tracing import Incomplete, Tracing
from recon.simulation.protocol import TEST_SEEDS, VALIDATION_SEEDS

FOLDS = 10
_LOSS_CHANCES = {"A1_L": 0.07, "A1_R": 0.1, "P1_L": 0.15, "P1_R": 0.15}


def person_of(seed: int, path: Path) -> int:
    """Return the line of the file, from 0, whose arteries a seed has.

    Of every ten lines the last two are for test seeds, and the one before for validation seeds.
    """
    folds = (8, 9) if seed in TEST_SEEDS else (7,) if seed in VALIDATION_SEEDS else range(7)
    lines = [line for line in _people(path, file_identity(path)) if line % FOLDS in folds]
    if not lines:
        raise InputError(f"{path}: has too few whole artery graphs to spare one for seed {seed}")
    return int(np.random.default_rng(0).permutation(lines)[seed % 1000 % len(lines)])


def traced_arteries(rng: np.random.Generator, seed: int, path: Path) -> list[Segment]:
    """Return the arteries of a seed's person, by their roots in the neck."""
    graph = _people(path, file_identity(path))[person_of(seed, path)]
    # People who lack an A1 or a P1 seldom have the junctions that are needed here, so some lose
    # one now, if a communicating artery can stand in for it.
    lost = [label for label, chance in _LOSS_CHANCES.items() if rng.random() < chance]
    try:
        kept = [edge for edge in graph.edges if edge[4] not in lost]
        return Tracing(graph.model_copy(update={"edges": kept})).arteries(rng)
    except Incomplete:
        return Tracing(graph).arteries(rng)


@lru_cache(maxsize=1)
def _people(path: Path, identity: str) -> dict[int, Graph]:
    """Return, by line, the graphs that can be made into a head."""
    people, rng = {}, np.random.default_rng(0)
    for line, graph in enumerate(read_graphs(path)):
        with suppress(Incomplete):
            Tracing(graph).arteries(rng)
            people[line] = graph
    return people
