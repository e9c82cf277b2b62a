"""The training run."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from accel_study.naming.features import Features, describe
from accel_study.naming.network import Operations, layer_sizes, score
from accel_study.naming.training.examples import UNKNOWN, Example
from accel_study.naming.vessels import CIRCLE, KINDS, LANDMARKS, VESSELS
from accel_study.networks.optimiser import Optimiser
from accel_study.networks.recipe import Architecture, Recipe
from recon.plumbing.console import progress

BATCH, BATCHES_SORTED = 12, 24
RECIPE = Recipe.model_construct(
    task="naming",
    network=Architecture(),
    optimiser="muon",
    learning_rate=0.005,
    schedule="linear",
    weight_decay=0.05,
    max_gradient_norm=1.0,
)
LEAST_SHARE = 0.15
"""An edge is a vessel's if at least this share of its length is."""

TORCH = Operations(
    linear=functional.linear,
    relu=torch.relu,
    softmax=lambda x: x.softmax(-1),
    normalise=lambda x: functional.layer_norm(x, x.shape[-1:]),
    join=lambda *parts: torch.cat(parts, -1),
    log=torch.log,
    rows=lambda x, index: x.index_select(0, index),
    sum_rows=lambda x, index, count: x.new_zeros(count, x.shape[1]).index_add(0, index, x),
)


def fit(draw: Callable[[Generator], Example], steps: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Return the weights after `steps` batches from `draw`."""
    torch.manual_seed(seed)
    network = nn.ModuleDict({name: nn.Linear(*size) for name, size in layer_sizes().items()})
    nn.init.constant_(network.get_parameter("kinds.bias"), -4)
    weights, optimiser = dict(network.named_parameters()), Optimiser(network, RECIPE)
    batches = islice(_batches(np.random.default_rng(seed), draw), steps)
    for step, batch in enumerate(progress(batches, "Training", steps)):
        features = Features(*map(torch.from_numpy, describe([example.graph for example in batch])))
        optimiser.step(_loss(batch, *score(weights, features, TORCH)), step / steps)
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def _batches(rng: Generator, draw: Callable[[Generator], Example]) -> Iterator[list[Example]]:
    """Graphs of like size go together, which saves padding. Each comes again, mirrored."""
    drawn: list[Example] = []
    while True:
        again = [example.mirrored().turned(rng.normal(0, 3, 3)) for example in drawn]
        drawn = [draw(rng) for _ in range(BATCH * BATCHES_SORTED // 2)]
        pool = sorted(drawn + again, key=lambda example: len(example.landmarks))
        for first in BATCH * rng.permutation(len(pool) // BATCH):
            yield pool[first : first + BATCH]


def _loss(batch: list[Example], of_nodes: Tensor, of_edges: Tensor) -> Tensor:
    landmarks = np.full(of_nodes.shape[:2], UNKNOWN)
    kinds, weight = np.zeros((2, *of_edges.shape), np.float32)
    for row, example in enumerate(batch):
        landmarks[row, : len(example.landmarks)] = example.landmarks
        kinds[row, : len(example.kinds)] = example.kinds >= LEAST_SHARE
        has_territories = example.kinds[:, len(VESSELS) : -1].any()
        weight[row, : len(example.kinds)] = 1
        weight[row, :, len(VESSELS) : -1] *= 0.15 * has_territories
        weight[row, :, KINDS.index("vein")] *= 0.15
    importance = torch.ones(len(LANDMARKS))
    importance[1 : len(CIRCLE) + 1] = 2
    nodes = functional.cross_entropy(
        of_nodes.mT, torch.from_numpy(landmarks), importance, ignore_index=UNKNOWN, reduction="sum"
    )
    edges = functional.binary_cross_entropy_with_logits(
        of_edges, torch.from_numpy(kinds), torch.from_numpy(weight), reduction="sum"
    )
    return (nodes + edges) / len(batch)
