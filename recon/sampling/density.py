"""Density compensation: the volume of k-space that each sample stands for.

A sample at distance t along a spoke of solid angle Ω stands for Ω · t² · dt. Unlike the volume of
a shell, t² · dt is an exact quadrature for an object inside the FOV, so it leaves no halo.
"""

from typing import NamedTuple

import numpy as np

from recon.plumbing.errors import InputError
from recon.plumbing.threads import in_threads
from recon.sampling.rays import Rays
from recon.sampling.solid_angle import SPHERE, even_out, spacing
from recon.scan import Spokes

CENTRE_WIDTH = 3.0
"""Cycles per FOV. A file's weights are scaled by their integral of a Gaussian of this width."""

FINE_REACH, FINE_PASSES = 2.0, 8
BROAD_REACH, BROAD_PASSES = 8.0, 2
"""Blur radii, in mean spacings between directions, that see single gaps and the overall design."""

FINE_UNTIL, BROAD_FROM = 0.7, 2.0
"""Distances between spokes, in cycles per FOV. Where spokes are close, filling each gap removes
streaks; where they are far apart it only adds noise."""

ECHO_RAMP = 2.0
"""Cycles per FOV over which a partial echo's long side takes over from its short side."""

SPOKES_PER_TASK = 256


class _Cover(NamedTuple):
    """The (side, spoke) solid angles, far side first, of half-spokes that cover the sphere.

    `fine` fills every gap between them; `broad` follows only their overall spread.
    """

    fine: np.ndarray
    broad: np.ndarray

    def at(self, rows: slice, position: np.ndarray) -> np.ndarray:
        """Return the solid angles of some spokes' samples."""
        gap = np.abs(position) * spacing(self.fine.size)
        closeness = np.clip((BROAD_FROM - gap) / (BROAD_FROM - FINE_UNTIL), 0, 1)
        fine, broad = (
            np.where(position > 0, sides[0, rows, None], sides[-1, rows, None]) for sides in self
        )
        return broad + closeness * (fine - broad)


def density_weights(spokes: Spokes, kept: np.ndarray) -> np.ndarray:
    """Return (kept, sample) float32 weights in (cycles per FOV)³, from the kept spokes alone.

    The weighted adjoint of a signal then has one brightness for any matrix and choice of spokes.
    """
    k = spokes.k[kept]
    stored = None if spokes.density is None else np.asarray(spokes.density[kept], np.float32)
    # Writers fill the field with 0 or 1 when they have no weights.
    if stored is None or stored.min() == stored.max():
        return _radial_weights(Rays.of(k))
    if len(kept) < len(spokes.k) and (rays := Rays.of(k)).are_radial:
        stored = _radial_weights(rays, stored)
    return _to_volume(stored, k)


def limit_noise(weights: np.ndarray, accel: float) -> np.ndarray:
    """Cap (spoke, sample) weights at the largest that the unaccelerated scan has.

    This gives up some sharpness for much less noise. It suits a scan that is only looked at; in a
    flow scan it would blur vessels into their walls, and lower their velocities.
    """
    if accel == 1:
        return weights
    # A sample that stands for less than one cell of the grid is not undersampled.
    return np.minimum(weights, max(1.0, float(np.median(weights.max(axis=1))) / accel))


def _radial_weights(rays: Rays, stored: np.ndarray | None = None) -> np.ndarray:
    """Compute weights, or adapt a file's to the gaps that dropped spokes leave."""
    if not rays.are_radial:
        raise InputError("the spokes are not lines through k = 0, so they need density weights")
    near, far = rays.near, rays.far
    one_sided, two_sided = np.median(near) < 0.9 * np.median(far), np.median(near) > 0.5
    # A partial echo needs both covers: two sides near the centre, and one further out.
    counts = [sides for sides, needed in ((1, one_sided), (2, two_sided)) if needed]
    covers = in_threads(lambda sides: _cover(rays, sides, stored), counts)
    weights = np.empty_like(rays.position)

    def fill(start: int) -> None:
        rows = slice(start, start + SPOKES_PER_TASK)
        position = rays.position[rows]
        angles = [cover.at(rows, position) for cover in covers]
        if one_sided and stored is None:
            angles[0] *= position > 0
        if one_sided and two_sided:
            overlap = np.clip((near[rows, None] - np.abs(position)) / ECHO_RAMP, 0, 1)
            angles[0] += overlap * (angles[1] - angles[0])
        weights[rows] = angles[0] * (rays.volume(rows) if stored is None else stored[rows])

    in_threads(fill, range(0, len(weights), SPOKES_PER_TASK))
    return weights


def _cover(rays: Rays, sides: int, stored: np.ndarray | None) -> _Cover:
    """Return the solid angles of one or both sides, as multiples of the file's if it has any."""
    directions = np.concatenate([rays.direction, -rays.direction][:sides]).astype(float)
    gap = spacing(len(directions))
    if stored is None:
        used = np.tile(rays.far > 0, sides).astype(float)
        broad = even_out(directions, used, BROAD_REACH * gap, BROAD_PASSES)
    else:
        # A spoke's weights sum to its solid angle times the cube of its length.
        shares = (
            np.abs(stored).sum(axis=1, dtype=float) / np.where(rays.far > 0, rays.far, np.inf) ** 3
        )
        broad = np.tile(shares * (SPHERE / sides / shares.sum()), sides)
    angles = np.stack([even_out(directions, broad, FINE_REACH * gap, FINE_PASSES), broad])
    if stored is not None:
        angles /= np.where(broad > 0, broad, 1)
    return _Cover(*angles.reshape(2, sides, -1).astype(np.float32))


def _to_volume(weights: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Scale by the centre of k-space, which sets the brightness; files often taper the edge."""
    radius2 = np.einsum("...i,...i->...", k, k)
    width2 = min(CENTRE_WIDTH**2, float(radius2.max()) / 25)
    centre = radius2 < 25 * width2
    integral = weights[centre] @ np.exp(-radius2[centre] / (2 * width2), dtype=float)
    if not integral > 0:
        raise InputError("the density weights are not positive at the centre of k-space")
    return weights * np.float32((2 * np.pi * width2) ** 1.5 / integral)
