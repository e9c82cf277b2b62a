"""The density weights and the samples, checked against the trajectory in cycles per FOV."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from recon.formats.raw.trajectory import sample_step
from recon.plumbing.errors import InputError
from recon.sampling.rays import Rays
from recon.scan import Spokes, trajectory_groups

_PROBED_SPOKES = 1000
_LARGEST_GAP = 0.2
"""Cycles per FOV by which a spoke's innermost sample may lie further out than one step."""
_WEIGHT_TOLERANCE = 1.4
"""Weights of |k|, or the root of the true ones, are off by a factor of 2 in the test below."""
_ECHO_CONTRAST = 25
"""In power. Noise alone gives about 3."""


def checked_sampling(encodes: Sequence[Spokes]) -> tuple[tuple[Spokes, ...], list[str]]:
    """Refuse a gap at the centre, and drop weights that are no volumes. Also returns notes."""
    groups, wrong = trajectory_groups(encodes), set()
    for group in set(groups):
        spokes = encodes[group]
        probes = slice(None, None, len(spokes.k) // _PROBED_SPOKES + 1)
        k = spokes.k[probes]
        rays, radius, step = Rays.of(k), np.linalg.norm(k, axis=-1), sample_step(k)
        # A delay moves a spoke aside, and leaves no gap along it.
        gap = np.median((np.abs(rays.position) if rays.are_radial else radius).min(axis=1))
        if gap > step + _LARGEST_GAP:
            found = f"the spokes start {gap:.2g} cycles per FOV from the centre of k-space"
            raise InputError(f"{found}; that gap must be filled first, or tissue comes out dark")
        if (
            spokes.density is not None
            and step < 2
            and not _are_volumes(spokes.density[probes], radius)
        ):
            if not rays.are_radial:
                raise InputError(
                    "the density weights are not the volumes of the trajectory's samples"
                )
            wrong.add(group)
    pairs = zip(encodes, groups, strict=True)
    checked = tuple(replace(own, density=None) if group in wrong else own for own, group in pairs)
    note = "the density weights do not grow as k² at the centre, so computed ones replace them"
    return checked, [note] if wrong else []


def _are_volumes(weights: np.ndarray, radius: np.ndarray) -> bool:
    """Tell whether the weights integrate a narrow and a wide Gaussian alike.

    Both lie near the centre, since good weights often level off or taper further out.
    """
    wide = min(3.0, float(radius.max()) / 3.5)
    inner, outer = (
        np.sum(weights * np.exp(-0.5 * (radius / width) ** 2), dtype=float) / width**3
        for width in (wide / 2, wide)
    )
    return bool(outer / _WEIGHT_TOLERANCE < inner < outer * _WEIGHT_TOLERANCE)


def check_echoes(k: np.ndarray, samples: Iterable[np.ndarray]) -> None:
    """Refuse (coil, spoke, sample) samples that peak far from where `k` passes the centre."""
    probes = slice(None, None, len(k) // 32 + 1)
    radius = np.linalg.norm(k[probes], axis=-1)
    power = np.square(np.abs([coil[probes] for coil in samples]), dtype=float).sum(axis=0)
    is_central = radius <= radius.min(axis=1, keepdims=True) + max(3, 0.1 * radius.max())
    if np.mean(power.max(axis=1) > _ECHO_CONTRAST * (power * is_central).max(axis=1)) > 0.75:
        peak, centre = int(np.median(power.argmax(axis=1))), int(np.median(radius.argmin(axis=1)))
        found = f"the echoes peak at sample {peak}, but the spokes pass k = 0 at sample {centre}"
        raise InputError(f"{found}; check trajectory")
