"""Coils that are switched off or broken."""

import numpy as np

PROBED_SPOKES = 200


def dead_coils(k: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return the indices of coils with no echo: no more power near k = 0 than far from it.

    Args:
        k: (spoke, sample, 3).
        samples: (coil, spoke, sample), in main memory.
    """
    some = slice(None, None, 1 + len(k) // PROBED_SPOKES)
    radius = np.linalg.norm(k[some], axis=-1)
    centre, edge = (
        np.square(np.abs(samples[:, some][:, part]), dtype=float).mean(axis=1)
        for part in (radius <= radius.min() + 2, radius >= radius.max() / 2)
    )
    return np.flatnonzero(centre <= 2 * edge)
