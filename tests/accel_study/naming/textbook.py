"""Vessels drawn from a textbook's proportions, which share nothing with the training data."""

import numpy as np

from accel_study.naming import VesselGraph

# Name, from, to, length over chord, radius in mm and flow in mL/s, for the right side.
_PAIRED = [
    ("ICA", (24, -6, -60), (12, 2, -5), 1.5, 2.3, 4.0),
    ("", (12, 2, -5), (15, 0, 0), 1.1, 2.0, 3.7),
    ("MCA", (15, 0, 0), (34, 6, 1), 1.1, 1.5, 2.4),
    ("", (34, 6, 1), (46, 4, 28), 1.4, 1.1, 1.3),
    ("", (34, 6, 1), (50, -25, 18), 1.4, 1.0, 1.1),
    ("A1", (15, 0, 0), (3, 7, 3), 1.1, 1.2, 1.3),
    ("ACA", (3, 7, 3), (3, 26, 26), 1.2, 1.2, 1.3),
    ("", (3, 26, 26), (3, 5, 50), 1.3, 0.9, 0.7),
    ("", (3, 26, 26), (7, 35, 52), 1.3, 0.8, 0.6),
    ("PCOM", (12, 2, -5), (9, -11, -2), 1.1, 0.7, 0.3),
    ("P1", (0, -13, -3), (9, -11, -2), 1.1, 1.1, 0.8),
    ("PCA", (9, -11, -2), (17, -40, 3), 1.3, 1.1, 1.1),
    ("", (17, -40, 3), (10, -70, 22), 1.3, 0.8, 0.6),
    ("", (17, -40, 3), (28, -68, -2), 1.3, 0.8, 0.5),
    ("VA", (13, -30, -58), (0, -17, -31), 1.2, 1.4, 0.8),
    ("TS", (0, -95, 0), (36, -22, -50), 1.6, 3.3, 3.5),
]
_SINGLE = [
    ("BA", (0, -17, -31), (0, -13, -3), 1.05, 1.7, 1.6),
    ("ACOM", (-3, 7, 3), (3, 7, 3), 1.0, 0.7, 0.1),
    ("", (0, 30, 78), (0, -55, 80), 1.1, 2.2, 2.5),
    ("", (35, -40, 65), (0, -55, 80), 1.2, 1.2, 0.8),
    ("SSS", (0, -55, 80), (0, -95, 0), 1.15, 3.2, 5.4),
    ("STR", (0, -48, 25), (0, -95, 0), 1.05, 1.9, 1.6),
]
AORTA = [
    ("", (0, 30, -60), (5, 20, 10), 1.1, 15, 85),
    ("", (5, 20, 10), (-5, 8, 18), 1.0, 13, 73),
    ("", (-5, 8, 18), (-14, -6, 17), 1.0, 12, 67),
    ("", (-14, -6, 17), (-15, -40, -150), 1.15, 11, 61),
    ("", (5, 20, 10), (22, 15, 48), 1.05, 6, 12),
    ("", (22, 15, 48), (25, 15, 100), 1.0, 3.5, 6),
    ("", (22, 15, 48), (75, 5, 60), 1.2, 4, 6),
    ("", (-5, 8, 18), (-22, 12, 100), 1.05, 3.5, 6),
    ("", (-14, -6, 17), (-72, 0, 62), 1.3, 4.2, 6),
    ("", (-18, 45, -40), (-15, 5, -18), 1.1, 13, 85),
    ("", (-15, 5, -18), (50, -5, -22), 1.05, 10, 45),
    ("", (-15, 5, -18), (-50, -20, -18), 1.05, 9, 40),
    ("", (35, 20, 40), (32, 15, -50), 1.0, 9, 30),
]


def head(without=()):
    """The rows of a whole head, less the vessels that are named in `without`."""
    rows = list(_SINGLE)
    for side, sign in (("L", -1), ("R", 1)):
        for name, start, end, *sizes in _PAIRED:
            ends = [(sign * x, y, z) for x, y, z in (start, end)]
            rows.append((name and side + name, *ends, *sizes))
    return [row for row in rows if row[0] not in without]


def arteries():
    return [row for row in head(("SSS", "STR", "LTS", "RTS")) if row[1][2] < 60]


def graph_of(rows):
    _, starts, ends, winding, radius, flow = map(np.array, zip(*rows, strict=True))
    nodes, numbers = np.unique(np.vstack([starts, ends]), axis=0, return_inverse=True)
    length = winding * np.linalg.norm(ends - starts, axis=1)
    return VesselGraph.straight(nodes.astype(float), numbers.reshape(2, -1).T, length, radius, flow)


def right_names(rows):
    return {row[0]: edge for edge, row in enumerate(rows) if row[0]}
