"""Gradient delays, estimated from the centre of the imaging spokes themselves.

A delay moves each sample by D · step, where step is the move in k from one sample to the next and
D is a 3 × 3 matrix in samples. The right D is the one under which the spokes agree: see `centre`.
"""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from recon.corrections.centre import RADIUS, SOFTEST, Centre, Model
from recon.sampling.rays import Rays
from recon.scan import Spokes

MAX_STEPS = 12
MAX_MISFIT = 0.5
STIFFEST = 0.1
CLEARLY = 4.0
"""Standard errors."""

MAX_DELAY = 5.0
PRECISE, MAX_UNCERTAINTY = 0.01, 0.1
WITHIN_REACH = 0.25
NEGLIGIBLE = 0.02
"""These are all in samples."""

NO_DELAYS = np.zeros((3, 3))


class Estimate(NamedTuple):
    """One encode's delays.

    Attributes:
        delays: (3, 3) in samples. The diagonal holds those of x, y and z.
        model: of the centre of k-space under them; None if there can be none.
        obstacle: why they could not be estimated, in which case they are the expected ones.
    """

    delays: np.ndarray
    model: Model | None
    obstacle: str | None = None


def estimate_delays(
    centre: Centre, fov_xyz: np.ndarray, expected: np.ndarray = NO_DELAYS
) -> Estimate:
    """Return the `expected` delays themselves, unless the spokes clearly ask for others."""
    if obstacle := centre.obstacle:
        return Estimate(expected, None, obstacle)
    centre, directions = centre.some(), _directions(fov_xyz)
    first, rays = Model.simplest(centre.delayed(expected)), Rays.of(centre.k)
    if not centre.is_radial or np.median(rays.near) < 0.75 * RADIUS:
        return Estimate(expected, first, "the spokes do not run straight through k = 0")
    step, error = first.delay_step(directions)
    guess = _from_echo_peaks(rays, centre.samples, directions)
    is_near = max(np.abs(guess - expected).max(), np.abs(step).max()) <= WITHIN_REACH
    if is_near and error.max() <= PRECISE and not _is_clear(step, error):
        return Estimate(expected, first)
    # From further off a step can stall. Stiff images then lead, which cannot bend to wrong delays.
    start = (expected, SOFTEST) if is_near else (guess, STIFFEST)
    delays, error = _refine(centre, directions, *start, has_gains=True)
    if error.max() > PRECISE:
        # With few coils, or spokes from one hemisphere, free gains can pass for delays.
        plain = _refine(centre, directions, *start, has_gains=False)
        delays, error = plain if plain[1].max() < error.max() else (delays, error)
    if error.max() <= MAX_UNCERTAINTY:
        model = Model.simplest(centre.delayed(delays))
        if np.median(model.compare(model.centre).misfit) <= MAX_MISFIT:
            change = np.linalg.lstsq(directions.reshape(-1, 9).T, (delays - expected).ravel(), -1)
            is_clear = _is_clear(change[0], error)
            return Estimate(delays, model) if is_clear else Estimate(expected, first)
    return Estimate(expected, first, "no delay makes the spokes agree")


def correct_delays(spokes: Spokes, delays: np.ndarray) -> Spokes:
    """Move spokes to where (3, 3) delays put them. A file's weights no longer fit, and go."""
    if not delays.any():
        return spokes
    k = np.gradient(spokes.k, axis=1).reshape(-1, 3) @ delays.T.astype(np.float32)
    k += spokes.k.reshape(-1, 3)
    return replace(spokes, k=k.reshape(spokes.k.shape), density=None)


def _refine(
    centre: Centre, directions: np.ndarray, delays: np.ndarray, stiffness: float, has_gains: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Improve (3, 3) delays until they settle. Their standard errors are infinite if they don't."""
    for _ in range(MAX_STEPS):
        if not np.abs(np.diagonal(delays)).max() <= MAX_DELAY:
            break
        step, error = Model(centre.delayed(delays), stiffness, has_gains).delay_step(directions)
        delays = delays + np.tensordot(step, directions, 1)
        if stiffness == SOFTEST and (np.abs(step) < np.maximum(0.002, 0.3 * error)).all():
            return delays, error
        stiffness = max(stiffness / 5, SOFTEST)
    return delays, np.full(len(directions), np.inf)


def _is_clear(change: np.ndarray, error: np.ndarray) -> bool:
    return bool((np.abs(change) > np.maximum(NEGLIGIBLE, CLEARLY * error)).any())


def _directions(fov_xyz: np.ndarray) -> np.ndarray:
    """The (6, 3, 3) ways in which delays can differ: in 1/m they are symmetric, at any tilt."""
    directions = np.zeros((6, 3, 3))
    for direction, (a, b) in zip(
        directions, combinations_with_replacement(range(3), 2), strict=True
    ):
        direction[a, b] = direction[b, a] = 1
    return directions * fov_xyz[:, None] / fov_xyz


def _from_echo_peaks(rays: Rays, samples: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Guess the (3, 3) delays: the echo of a spoke along u comes uᵀDu samples early."""
    sharpened = np.square(np.abs(samples), dtype=float).sum(axis=2) ** 2
    peak = (sharpened * rays.position).sum(axis=1) / (sharpened.sum(axis=1) + 1e-30)
    early = -peak / np.median(np.diff(rays.position, axis=1), axis=1)
    design = np.einsum("si,dij,sj->sd", rays.direction, directions, rays.direction)
    # The object's own phase moves the echo too, by an amount that changes sign with u.
    terms = np.linalg.lstsq(np.hstack([design, rays.direction]), early, rcond=1e-2)[0]
    return np.tensordot(terms[: len(directions)], directions, 1)
