"""A model of the centre of k-space, against which each spoke is judged.

Near k = 0 the spokes oversample a function that has few degrees of freedom, because the object is
bounded. So one small image per coil must explain all of them, once each spoke is given its own
complex gain and is moved to where the gradient delays put it. This carries the idea of RING
(Rosenzweig et al., doi 10.1002/mrm.27506), that spokes must agree where they meet, to 3D, where
delayed spokes do not meet.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky, eigh, solve, solve_triangular

from recon.plumbing.arrays import to_host
from recon.sampling.rays import Rays
from recon.sampling.survey import Survey
from recon.scan import Spokes

RADIUS = 2.0
"""Cycles per FOV: the part of k-space that is modelled."""

COARSE_STEP, COARSE_RADIUS = 0.8, 2.5
"""Samples further apart are too few within `RADIUS` to tell delays from gains."""

OBJECT_RADIUS = 0.8
"""In FOVs."""

MIN_SPOKES, FITTED_SPOKES = 30, 160
SAMPLES_PER_SPOKE = 7
VIRTUAL_COILS = 4
SOFTEST = 1e-3
"""The least penalty on the images' energy, per sample."""

EVEN = 0.005
"""The spread of gains that need no model."""

SPOKES_PER_CHUNK = 256


@dataclass(frozen=True, eq=False)
class Centre:
    """The central samples of one encode's used spokes.

    Attributes:
        k: (spoke, sample, 3) in cycles per FOV.
        step: (spoke, sample, 3), the move in k from one sample to the next.
        samples: (spoke, sample, coil) complex64, of the strongest virtual coils, on a scale of 1.
        radius: of the model, in cycles per FOV.
        is_radial: whether the spokes are straight further out too, as cones are not.
    """

    k: np.ndarray
    step: np.ndarray
    samples: np.ndarray
    radius: float
    is_radial: bool = True

    @classmethod
    def of(cls, spokes: Spokes, survey: Survey, extent: np.ndarray) -> Self:
        """Take for the FOV one that is `extent` (x, y, z) times the scan's."""
        k, used = spokes.k[:, survey.columns], spokes.used
        radius = np.linalg.norm(k[used[:: 1 + len(used) // 50]] * extent, axis=-1).min(axis=0)
        near = np.flatnonzero(radius <= 3)
        part = slice(max(near[0] - 3, 0), near[-1] + 4) if len(near) else slice(None)
        samples = to_host(survey.centre[:, :, part]).take(used, axis=1)
        centre = cls.from_samples(k[used, part] * extent, samples)
        return replace(centre, is_radial=Rays.of(survey.probed_k).are_radial)

    @classmethod
    def from_samples(cls, k: np.ndarray, samples: np.ndarray) -> Self:
        """Take (spoke, sample, 3) coordinates and (coil, spoke, sample) samples."""
        some = samples[:, _some(len(k))].reshape(len(samples), -1).astype(complex)
        powers, modes = np.linalg.eigh(some @ some.conj().T / min(len(k), FITTED_SPOKES))
        mixing = modes[:, -VIRTUAL_COILS:].conj() / (np.sqrt(powers[-1]) or 1)
        mixed = samples.reshape(len(samples), -1).T @ mixing.astype(np.complex64)
        step = np.gradient(k := k.astype(np.float32), axis=1)
        is_coarse = np.median(np.linalg.norm(step[:FITTED_SPOKES], axis=-1)) > COARSE_STEP
        mixed = mixed.astype(np.complex64).reshape(*k.shape[:2], -1)
        return cls(k, step, mixed, COARSE_RADIUS if is_coarse else RADIUS)

    @property
    def obstacle(self) -> str | None:
        """Why these spokes cannot be modelled, if they cannot."""
        if len(self.k) < MIN_SPOKES:
            return f"there are fewer than {MIN_SPOKES} spokes"
        radius = np.linalg.norm(self.some().k, axis=-1)
        if np.quantile(radius.min(axis=1), 0.9) > 1 or np.median((radius <= RADIUS).sum(1)) < 2:
            return "the spokes do not sample the centre of k-space"
        return None if self.some().samples.any() else "the samples are all zero"

    def some(self) -> Self:
        """As many spokes as a fit needs."""
        rows = _some(len(self.k))
        return replace(self, k=self.k[rows], step=self.step[rows], samples=self.samples[rows])

    def delayed(self, delays: np.ndarray) -> Self:
        """Move the samples by (3, 3) delays, and keep a few of each spoke within `radius`."""
        k = self.k + self.step @ delays.T.astype(np.float32)
        distance2 = np.einsum("sni,sni->sn", k, k)
        count = max(int(np.quantile((distance2 <= self.radius**2).sum(axis=1), 0.1)), 2)
        nearest = np.sort(np.argsort(distance2, axis=1, kind="stable")[:, :count], axis=1)
        picks = np.linspace(0, count - 1, min(count, SAMPLES_PER_SPOKE)).round().astype(int)
        chosen = np.arange(len(k))[:, None], nearest[:, picks]
        return replace(self, k=k[chosen], step=self.step[chosen], samples=self.samples[chosen])


class Agreement(NamedTuple):
    """How each spoke compares with the images.

    Attributes:
        gain: (spoke,) complex, on a scale and phase common to all.
        misfit: (spoke,) what the gain leaves unexplained, over the size of the signal.
        shift: (spoke, 3) the move of the object, in FOVs, that explains most of that, times
            `leverage`. One spoke sees only the move along itself.
        leverage: (spoke, 3, 3).
    """

    gain: np.ndarray
    misfit: np.ndarray
    shift: np.ndarray
    leverage: np.ndarray


class Model:
    """The images and the gains that best explain a few spokes, as `Centre.delayed` gives them.

    With the images projected out, the misfit is a quadratic form in the inverse gains. Those are
    therefore its least eigenvector, which needs no first guess, however the phases scatter.
    Without `has_gains`, all spokes have the same gain.
    """

    def __init__(self, centre: Centre, stiffness: float = SOFTEST, has_gains: bool = True) -> None:
        self.centre, self.waves, self.form = centre, _waves(centre.k, centre.radius), None
        spokes, length, _ = centre.samples.shape
        flat = self.waves.reshape(spokes * length, -1)
        normal = flat.T @ flat + np.float32(stiffness * len(flat)) * np.eye(len(flat.T), dtype="f")
        factor = cholesky(normal, lower=True, check_finite=False)
        self.basis = solve_triangular(factor, flat.T, lower=True, check_finite=False).T
        size = np.linalg.norm(centre.samples, axis=(1, 2))
        # A spoke with no signal must not pass for the one that fits best.
        self.unit = centre.samples / np.where(size > 0, size, 1)[:, None, None]
        self.inverse_gain = size / np.linalg.norm(size)
        if has_gains:
            parts = _times(self.basis.reshape(spokes, length, -1).swapaxes(1, 2), self.unit)
            # The squared residual, as in `delay_step`. With the penalty in it, steps overshoot.
            taken = (2 * parts - _times(self.basis.T @ self.basis, parts)).reshape(spokes, -1)
            self.form = np.eye(spokes) - parts.reshape(spokes, -1).conj() @ taken.T
            self.inverse_gain = eigh(self.form, subset_by_index=(0, 0))[1][:, 0]
        self.signal = (self.inverse_gain[:, None, None] * self.unit).astype(np.complex64)
        explained = _times(self.basis.T, self.signal.reshape(len(flat), -1))
        self.images = np.ascontiguousarray(solve_triangular(factor.T, explained))

    @classmethod
    def simplest(cls, centre: Centre) -> Self:
        """Give the spokes their own gains only if they need them, as gains can hide much else."""
        plain = cls(centre, has_gains=False)
        gain, misfit, *_ = plain.compare(centre)
        is_even = np.std(gain) <= max(EVEN, np.median(misfit) / 2) * np.abs(gain.mean())
        return plain if is_even else cls(centre)

    def delay_step(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a Gauss-Newton step along (direction, 3, 3) delays, and its standard errors."""
        cosines, sines = np.split(self.images, 2)
        slopes = [
            _times(self.waves, np.vstack([rate * sines, -rate * cosines]))
            for rate in _rates(self.centre.radius)[..., None]
        ]
        moves = np.einsum("dij,snj->snid", directions.astype(np.float32), self.centre.step)
        effects = self._unexplained(np.stack(slopes, axis=-1) @ moves)
        residual = self._unexplained(self.signal).ravel()
        by_gains = np.einsum("snc,sncd->sd", self.unit.conj(), self._unexplained(effects))
        effects = effects.reshape(-1, len(directions)).astype(complex)
        normal = effects.conj().T @ effects
        if self.form is not None:  # what the gains can mimic says nothing of the delays
            scaled = self.form + np.outer(self.inverse_gain, self.inverse_gain.conj())
            normal -= by_gains.conj().T @ solve(scaled, by_gains)
        inverse = np.linalg.inv(normal.real + 1e-9 * np.eye(len(normal)))
        # Spokes err as wholes, as when the blood pulses, so each is one observation.
        scores = (effects.conj() * residual[:, None]).real.reshape(len(by_gains), -1, len(normal))
        steps = scores.sum(axis=1) @ inverse
        freedom = max(1 - np.square(self.basis).sum() / len(self.basis), 0.1)
        return steps.sum(axis=0), np.linalg.norm(steps, axis=0) / freedom

    def compare(self, centre: Centre) -> Agreement:
        """Judge any of the encode's spokes, as `Centre.delayed` gives them."""
        starts = range(0, len(centre.k), SPOKES_PER_CHUNK)
        waves = (_waves(centre.k[at : at + SPOKES_PER_CHUNK], centre.radius) for at in starts)
        expected = np.concatenate([_times(chunk, self.images) for chunk in waves])
        power = np.square(np.abs(expected)).sum(axis=2) + 1e-30
        size = np.sqrt(power.sum(axis=1))
        expected, power = expected / size[:, None, None], power / size[:, None] ** 2
        gain = np.einsum("snc,snc->s", expected.conj(), centre.samples)
        error = centre.samples / np.where(gain == 0, 1, gain)[:, None, None] - expected
        # A move by r multiplies the samples by exp(−2πi k·r), whose mean went into the gain.
        rates = -2 * np.pi * (centre.k - power[:, None] @ centre.k)
        turn = (expected.conj() * error).sum(axis=2).imag
        leverage = (rates * power[..., None]).swapaxes(1, 2) @ rates
        misfit = np.linalg.norm(error, axis=(1, 2))
        return Agreement(gain / size, misfit, (turn[:, None] @ rates)[:, 0], leverage)

    def _unexplained(self, values: np.ndarray) -> np.ndarray:
        flat = values.reshape(len(self.basis), -1)
        return (flat - _times(self.basis, _times(self.basis.T, flat))).reshape(values.shape)


def _some(count: int) -> np.ndarray:
    # A regular stride could alias with the interleaving, and pick only a few directions.
    return np.sort(np.random.default_rng(0).permutation(count)[:FITTED_SPOKES])


def _times(real: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The matrix product of float32 and complex arrays, without making the first complex."""
    parts = np.ascontiguousarray(values, np.complex64).view(np.float32)
    return (real @ parts).view(np.complex64)


def _waves(k: np.ndarray, radius: float) -> np.ndarray:
    """Return (..., wave) for (..., 3): the cosine and sine of each pair of opposite voxels."""
    angle = (k.reshape(-1, 3) @ _rates(radius)).reshape(*k.shape[:-1], -1)
    return np.concatenate([np.cos(angle), np.sin(angle)], axis=-1)


@cache
def _rates(radius: float) -> np.ndarray:
    """2π times the (3, voxel) positions in FOVs of half a body-centred lattice.

    That lattice describes a ball of k-space with the fewest voxels.
    """
    pitch = np.sqrt(2) / (2 * radius + 1.5)
    corners = np.mgrid[-5:6, -5:6, -5:6].reshape(3, -1)
    voxels = pitch * np.hstack([corners, corners + 0.5])
    half = (np.linalg.norm(voxels, axis=0) <= OBJECT_RADIUS) & ((1e4, 1e2, 1) @ voxels >= 0)
    return (2 * np.pi * voxels[:, half]).astype(np.float32)
