"""Coils that are switched off or broken."""

import numpy as np


def dead_coils(k: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return the indices of coils with no echo: no more power near k = 0 than far from it.

    Args:
        k: (spoke, sample, 3), of a few spokes.
        samples: (coil, spoke, sample), in main memory.
    """
    radius = np.linalg.norm(k, axis=-1)
    centre, edge = (
        np.square(np.abs(samples[:, part]), dtype=float).mean(axis=1)
        for part in (radius <= radius.min() + 2, radius >= radius.max() / 2)
    )
    return np.flatnonzero(centre <= 2 * edge)
