"""The arteries of the neck, which a whole-head scan shows and the angiograms' slabs cut off."""

import numpy as np
from numpy.random import Generator

from accel_study.naming.graph import VesselGraph
from accel_study.naming.training.examples import UNKNOWN, Example, one_hot
from accel_study.naming.vessels import LANDMARKS

EXTERNAL_CAROTID_ML_S = 1.8


def with_neck(rng: Generator, person: Example) -> Example:
    """Lead each carotid and vertebral artery down to about 11 cm below the circle."""
    level_mm = rng.uniform(-115, -75)
    for name, side in (("ICA", "L"), ("ICA", "R"), ("VA", "L"), ("VA", "R")):
        is_root = person.landmarks == LANDMARKS.index(f"{name}Root_{side}")
        edge, end = np.nonzero((is_root & (person.graph.degree == 1))[person.graph.ends])
        if len(edge) != 1:
            continue
        graph = person.graph
        root, outward = graph.ends[edge, end][0], (-1, 1)[side == "R"]
        flow, radius = abs(graph.flow_ml_s[edge[0]]), graph.radius_mm[edge[0]]
        top = graph.nodes_mm[root]
        fork = np.array(
            [outward * (27 if name == "ICA" else 20), top[1], min(level_mm, top[2] - 10)]
        )
        if name == "ICA":
            # The common carotid, and the external one up to its own fork behind the jaw.
            offsets = np.array([(0, 0, 0), (0, 0, -40), (18, 8, 40), (28, 2, 100), (-5, 40, 58)])
            ends = [(1, 0), (2, 1), (1, 3), (3, 4), (3, 5)]
            outer = EXTERNAL_CAROTID_ML_S * rng.lognormal(0, 0.3)
            flows = np.array([flow, flow + outer, outer, 0.3 * outer, 0.5 * outer])
        else:
            offsets, ends, flows = np.zeros((1, 3)), [(1, 0)], np.array([flow])
        nodes = fork + offsets * (outward, 1, 1) + rng.normal(0, 5, offsets.shape)
        nodes = np.vstack([top, nodes])
        chords = np.linalg.norm(np.diff(nodes[ends], axis=1)[:, 0], axis=1)
        radii = radius * (flows / (flow + 0.01)) ** 0.4
        neck = VesselGraph.straight(
            nodes, np.array(ends), chords * rng.uniform(1, 1.4), radii, flows
        )
        kinds = one_hot([side + name] + [""] * (len(ends) - 1))
        person += Example(neck, kinds, np.full(len(nodes), UNKNOWN))
        person = person.merged(np.array([[root, len(graph.nodes_mm)]]))
    return person
