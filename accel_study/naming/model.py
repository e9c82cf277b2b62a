"""The trained network, which needs only NumPy."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from scipy.special import expit, log_softmax

from accel_study.naming.features import describe
from accel_study.naming.graph import VesselGraph
from accel_study.naming.network import score
from accel_study.naming.vessels import MIRRORED_KINDS, MIRRORED_LANDMARKS
from accel_study.shipped import shipped_path
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.outputs import atomic

FORMAT_VERSION = 1
SHIPPED = "models/naming/model.safetensors"
MAX_EDGES = 300
"""Attention grows with the square of a graph, so only this many of the largest edges are seen."""


@dataclass(frozen=True, eq=False)
class NamingModel:
    weights: Mapping[str, np.ndarray]

    def beliefs(self, graph: VesselGraph) -> tuple[np.ndarray, np.ndarray]:
        """Judge a graph and its mirror image, and take the mean.

        Returns:
            (node, landmark) log probabilities, and (edge, kind) probabilities. One edge can be of
            several kinds, as where a carotid runs on into its MCA with no fork between.
        """
        size = np.abs(graph.flow_ml_s) if graph.flow_ml_s.any() else graph.radius_mm
        edges = np.sort(np.argsort(-size, kind="stable")[:MAX_EDGES])
        nodes = np.full((len(graph.nodes_mm), len(MIRRORED_LANDMARKS)), -np.inf)
        nodes[:, 0] = 0
        kinds = np.zeros((len(graph.ends), len(MIRRORED_KINDS)))
        if edges.size:
            seen, numbers = graph.subset(edges)
            of_nodes, of_edges = score(self.weights, describe([seen, seen.mirrored()]))
            nodes[numbers] = log_softmax(
                of_nodes[0] / 2 + of_nodes[1][:, MIRRORED_LANDMARKS] / 2, 1
            )
            kinds[edges] = expit(of_edges[0] / 2 + of_edges[1][:, MIRRORED_KINDS] / 2)
        return nodes, kinds

    def write(self, path: Path, about: Mapping[str, Any]) -> None:
        """Save in half precision, with `about` as JSON."""
        tensors = {name: weight.astype(np.float16) for name, weight in self.weights.items()}
        text = json.dumps({"format_version": FORMAT_VERSION, **about}, sort_keys=True)
        with atomic(path) as partial:
            partial.write_bytes(safetensors.numpy.save(tensors, {"radial_flow_naming": text}))


def read_model(path: Path) -> NamingModel:
    """Read what `NamingModel.write` saved."""
    with reading_file(path):
        try:
            with safetensors.safe_open(path, "numpy") as file:
                about = (file.metadata() or {}).get("radial_flow_naming")
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise InputError(f"is not a model file, or is damaged: {error}") from error
        if not about:
            raise InputError("is not a naming model")
        if (version := json.loads(about)["format_version"]) != FORMAT_VERSION:
            raise InputError(f"has format version {version}; upgrade radial-flow to read it")
    return NamingModel({name: weight.astype(np.float32) for name, weight in weights.items()})


@cache
def shipped_model() -> NamingModel:
    return read_model(shipped_path(SHIPPED))
