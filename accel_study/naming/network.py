"""The network, written once for NumPy, which runs it, and PyTorch, which trains it.

Each layer passes messages along the vessels. Every second one also lets each node attend to all
others and learn where they lie from it, which bridges gaps and finds the circle in a whole head.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from accel_study.naming.features import NODE_FEATURES, WAY_FEATURES, Features
from accel_study.naming.vessels import KINDS, LANDMARKS

LAYERS, WIDTH, HEADS = 6, 64, 4


class Operations(NamedTuple):
    """What the two libraries spell differently. Each acts on the last axis."""

    linear: Callable[..., Any]
    relu: Callable[..., Any]
    softmax: Callable[..., Any]
    normalise: Callable[..., Any]
    join: Callable[..., Any]
    log: Callable[..., Any]
    rows: Callable[..., Any]
    sum_rows: Callable[..., Any]


def _sum_rows(rows: np.ndarray, index: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, rows.shape[1]), rows.dtype)
    np.add.at(sums, index, rows)
    return sums


NUMPY = Operations(
    linear=lambda x, weight, bias: x @ weight.T + bias,
    relu=lambda x: np.maximum(x, 0),
    softmax=lambda x: softmax(x, axis=-1),
    normalise=lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
    join=lambda *parts: np.concatenate(parts, axis=-1),
    log=np.log,
    rows=lambda x, index: x[index],
    sum_rows=_sum_rows,
)


def layer_sizes() -> dict[str, tuple[int, int]]:
    """The inputs and outputs of each linear map."""
    sizes = {
        "node": (NODE_FEATURES, WIDTH),
        "way": (WAY_FEATURES, WIDTH),
        "landmarks": (WIDTH, len(LANDMARKS)),
        "kinds": (WIDTH, len(KINDS)),
    }
    for layer in range(LAYERS + 1):
        sizes[f"{layer}_ends"] = (WIDTH, 2 * WIDTH)
        sizes[f"{layer}_way"] = (WAY_FEATURES, WIDTH)
    for layer in range(LAYERS):
        sizes[f"{layer}_widen"] = (2 * WIDTH, 2 * WIDTH)
        sizes[f"{layer}_update"] = (2 * WIDTH, WIDTH)
    for layer in range(1, LAYERS, 2):
        sizes[f"{layer}_attend"] = (WIDTH, 3 * WIDTH)
        sizes[f"{layer}_gather"] = (WIDTH + 4 * HEADS, WIDTH)
    return sizes | {"edge": (WIDTH, WIDTH)}


def score(weights: Mapping[str, Any], graphs: Features, ops: Operations = NUMPY) -> tuple[Any, Any]:
    """Logits of each node's `LANDMARKS` and of each edge's `KINDS`, as (graph, item, class)."""
    count, nodes, _ = graphs.nodes.shape
    edges = graphs.start.shape[1] // 2
    start = graphs.start.reshape(-1)
    end = ops.join(graphs.start[:, edges:], graphs.start[:, :edges]).reshape(-1)
    ways = graphs.ways.reshape(-1, WAY_FEATURES)
    # Padding is summed into one spare row.
    receiver = start + (ways[:, 0] == 0) * (count * nodes - start)

    def linear(name: str, x: Any) -> Any:
        return ops.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def messages(layer: int, state: Any) -> Any:
        halves = linear(f"{layer}_ends", state).reshape(-1, WIDTH)
        from_ends = ops.rows(halves, 2 * start) + ops.rows(halves, 2 * end + 1)
        return ops.relu(from_ends + linear(f"{layer}_way", ways))

    def received(sent: Any) -> Any:
        return ops.sum_rows(sent, receiver, count * nodes + 1)[:-1].reshape(count, nodes, -1)

    position = graphs.position[:, None]
    squares = (position**2).sum(-1)[..., None]
    apart = squares + squares.mT - 2 * position @ position.mT
    nearness = -ops.log(ops.relu(apart) + 0.003) / 2
    padding = 1e4 * (graphs.nodes[:, None, None, :, 0] - 1)
    # The first head looks at the whole head alike, and the later ones ever nearer.
    bias = ops.join(*((head * nearness + padding).reshape(count, -1) for head in range(HEADS)))
    bias = bias.reshape(count, HEADS, nodes, nodes)

    def attended(layer: int, state: Any) -> Any:
        parts = linear(f"{layer}_attend", state).reshape(count, nodes, 3 * HEADS, -1).swapaxes(1, 2)
        query, key, value = (parts[:, n * HEADS : (n + 1) * HEADS] for n in range(3))
        attention = ops.softmax((query / 4) @ key.mT + bias)
        offset = attention @ position - position
        distance = ((offset**2).sum(-1)[..., None] + 0.003) ** 0.5
        found = ops.join(attention @ value, offset / distance, ops.log(distance) + 1)
        return linear(f"{layer}_gather", found.swapaxes(1, 2).reshape(count, nodes, -1))

    state = linear("node", graphs.nodes) + received(ops.relu(linear("way", ways)))
    for layer in range(LAYERS):
        if layer % 2:
            state = state + attended(layer, ops.normalise(state))
        level = ops.normalise(state)
        hidden = linear(f"{layer}_widen", ops.join(level, received(messages(layer, level))))
        state = state + linear(f"{layer}_update", ops.relu(hidden))
    state = ops.normalise(state)
    both_ways = messages(LAYERS, state).reshape(count, 2, edges, -1).sum(1)
    return linear("landmarks", state), linear("kinds", ops.relu(linear("edge", both_ways)))
