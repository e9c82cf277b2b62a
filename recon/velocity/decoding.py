"""From phase differences to velocity, for any first moments."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recon.plumbing.arrays import Array, namespace
from recon.plumbing.errors import InputError
from recon.velocity.encoding import gives_velocity

MAX_SPEED = 2.0
"""In venc. Wraps that only faster blood would cause are not considered."""

MISFIT_WEIGHT = 16.0
"""What a squared misfit between redundant encodes (in π) costs, beside squared speed in venc."""

SEARCH_SIZE = 1 << 20


@dataclass(frozen=True, eq=False)
class Decoder:
    """Turns phase differences to the first encode, in units of π, into velocity in venc.

    Differences are known only up to multiples of 2. Of all the velocities that explain them the
    slowest is taken, which gives each encoding its whole unaliased range.

    Attributes:
        matrix: (3, difference), the least-squares solution.
        cost: (difference, difference), the quadratic form of speed plus weighted misfit.
        wraps: (wrap, difference), the multiples of 2 that are worth adding. The first is zero.
    """

    matrix: np.ndarray
    cost: np.ndarray
    wraps: np.ndarray

    @classmethod
    def of(cls, moments: np.ndarray) -> Self:
        """Prepare for (encode, 3) first moments."""
        if not gives_velocity(moments):
            raise InputError("encoding: these first moments do not determine three components")
        matrix = least_squares(moments)
        misfit = _centring(len(moments)) - (moments - moments.mean(axis=0)) @ matrix
        cost = matrix.T @ matrix + MISFIT_WEIGHT * misfit.T @ misfit
        is_orthogonal = np.allclose(cost, np.diag(np.diag(cost)))
        wraps = np.zeros((1, len(cost))) if is_orthogonal else _wraps(moments[1:] - moments[0])
        return cls(*(part.astype(np.float32) for part in (matrix, cost, wraps)))

    def velocity(self, differences: Array, has_signal: Array) -> Array:
        """Return (3, voxel) velocities for (difference, voxel) values, which are overwritten.

        Args:
            differences: in units of π, wrapped or not.
            has_signal: (voxel,) marks the voxels that are worth a search for the best wrap.
        """
        xp = namespace(differences)
        differences -= 2 * xp.rint(differences * 0.5)
        if len(self.wraps) > 1:
            self._choose_wraps(differences, has_signal)
        return xp.asarray(self.matrix) @ differences

    def _choose_wraps(self, differences: Array, has_signal: Array) -> None:
        xp = namespace(differences)
        cost, wraps = xp.asarray(self.cost), xp.asarray(self.wraps)
        own_cost = ((wraps @ cost) * wraps).sum(axis=1)
        # No wrap can help a voxel that lies within half of the shortest one.
        in_doubt = ((cost @ differences) * differences).sum(axis=0) > own_cost[1:].min() / 4
        voxels = xp.flatnonzero(in_doubt & has_signal)
        step = SEARCH_SIZE // len(wraps)
        for start in range(0, len(voxels), step):
            some = voxels[start : start + step]
            added_cost = differences[:, some].T @ (2 * cost @ wraps.T) + own_cost
            differences[:, some] += wraps[added_cost.argmin(axis=1)].T


def least_squares(moments: np.ndarray) -> np.ndarray:
    """Return the (..., 3, difference) matrices from phase differences in π to velocity in venc."""
    centred = moments - moments.mean(axis=-2, keepdims=True)
    return np.linalg.pinv(centred) @ _centring(moments.shape[-2])


def _centring(encodes: int) -> np.ndarray:
    """Take out the phase that all encodes share, which treats the first like the rest."""
    return (np.eye(encodes) - 1 / encodes)[:, 1:]


def _wraps(differences: np.ndarray) -> np.ndarray:
    """Return every wrap that (difference, 3) moments undergo below `MAX_SPEED`, the least first."""
    axis = np.linspace(-MAX_SPEED, MAX_SPEED, 33)
    velocities = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    velocities = velocities[np.linalg.norm(velocities, axis=1) <= MAX_SPEED]
    wraps = np.unique(2 * np.rint(velocities @ differences.T / 2), axis=0)
    return wraps[np.argsort(np.abs(wraps).sum(axis=1), kind="stable")]
