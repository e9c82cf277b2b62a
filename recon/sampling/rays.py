"""Spokes as straight lines through the centre of k-space."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Rays:
    """The lines of a set of spokes. Lengths are in cycles per FOV.

    Attributes:
        direction: (spoke, 3) unit vectors, each towards its spoke's far end.
        position: (spoke, sample) float32 along `direction`; negative before the centre.
        foci: (spoke, 2), the sum and product of the two positions where a spoke's neighbours
            cross it. Both are zero unless gradient delays make the spokes miss k = 0.
        are_radial: whether the spokes are straight and point at the centre.
    """

    direction: np.ndarray
    position: np.ndarray
    foci: np.ndarray
    are_radial: bool

    @classmethod
    def of(cls, k: np.ndarray) -> Self:
        """Describe (spoke, sample, 3) coordinates."""
        span = k[:, -1] - k[:, 0]
        sense = np.where(np.einsum("si,si->s", span, k[:, -1] + k[:, 0]) < 0, -1, 1)
        length = np.linalg.norm(span, axis=-1, keepdims=True)
        direction = (sense[:, None] * span / np.where(length > 0, length, 1)).astype(np.float32)
        position = (k @ direction[:, :, None])[..., 0].astype(np.float32, copy=False)
        probes = slice(None, None, max(1, k.shape[1] // 13))
        aside = k[:, probes] - position[:, probes, None] * direction[:, None]
        # Gradient delays move a spoke aside by a sample or two, but they hardly bend it.
        are_radial = length.any() and np.abs(aside).max() <= 2 + 0.03 * length.max()
        bend = np.linalg.norm(aside - aside[:, :1], axis=-1).max(axis=1)
        are_radial &= np.quantile(bend, 0.75) <= 0.5 + 0.004 * length.max()
        at_centre = aside[np.arange(len(k)), np.abs(position[:, probes]).argmin(axis=1)]
        foci = _foci(sense[:, None] * direction, at_centre)
        foci[:, 0] *= sense
        return cls(direction, position, foci, bool(are_radial))

    def volume(self, rows: slice) -> np.ndarray:
        """Return the (spoke, sample) volume per unit solid angle: t² · dt, if the foci are zero.

        It is negative between the foci, where the bundle folds over and covers k-space three times.
        """
        position, foci = self.position[rows], self.foci[rows]
        area = (position - foci[:, :1]) * position + foci[:, 1:]
        return area * np.abs(np.gradient(position, axis=1))

    @property
    def far(self) -> np.ndarray:
        """(spoke,) how far each spoke reaches along its direction."""
        return np.maximum(self.position[:, 0], self.position[:, -1])

    @property
    def near(self) -> np.ndarray:
        """(spoke,) how far each spoke reaches on the other side: 0 if it is centre-out."""
        return np.maximum(-np.minimum(self.position[:, 0], self.position[:, -1]), 0)


def _foci(heading: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Find the foci of lines with (spoke, 3) unit headings and sideways offsets from k = 0.

    Delays shift the line along u by S·u. The bundle around it then has the cross-section
    det(t + S − uᵀSu), taken in the plane across u, and the foci are its roots.
    """
    if np.abs(offset).max() < 0.01:
        return np.zeros((len(heading), 2), np.float32)
    along = heading[:, :, None] * heading[:, None].astype(float)
    across = np.eye(3) - along
    design = (across[..., None] * heading[:, None, None]).reshape(-1, 9)
    shift = np.linalg.lstsq(design, offset.ravel(), rcond=1e-4)[0].reshape(3, 3)
    spread = across @ shift @ across - np.einsum("sij,ij->s", along, shift)[:, None, None] * across
    total, product = -np.trace(spread, axis1=1, axis2=2), np.linalg.det(spread + along)
    return np.stack([total, product], axis=-1).astype(np.float32)
