"""Trajectories as files hold them: finding spokes, refusing damage, measuring the reach."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from recon.formats.limits import MAX_MATRIX, MAX_SPOKE_LENGTH
from recon.plumbing.errors import InputError
from recon.scan import Spokes

_MIN_SPOKE_LENGTH = 4
_STRAY_FACTOR = 5
"""How far a spoke's longest step or its reach may exceed that of the median spoke."""
_OVERSHOOT = 0.05
"""Cycles per FOV that a spoke may end beyond the edge of its matrix."""
_BLOCK_POINTS = 2**15


def as_spokes(k: np.ndarray) -> np.ndarray:
    """Return (..., sample, 3) or flattened (point, 3) coordinates as (spoke, sample, 3) float32."""
    k = np.ascontiguousarray(k, np.float32)
    is_flat = sum(size > 1 for size in k.shape[:-1]) <= 1
    length = _spoke_length(k.reshape(-1, 3)) if is_flat else k.shape[-2]
    if not _MIN_SPOKE_LENGTH <= length <= MAX_SPOKE_LENGTH:
        limits = f"{_MIN_SPOKE_LENGTH} to {MAX_SPOKE_LENGTH:,}"
        raise InputError(f"the trajectory is not made of equal spokes of {limits} samples")
    return k.reshape(-1, length, 3)


def _spoke_length(points: np.ndarray) -> int:
    """Return the longest run that divides the points into straight lines, or 0."""
    lengths = np.arange(_MIN_SPOKE_LENGTH, MAX_SPOKE_LENGTH + 1)
    for length in lengths[len(points) % lengths == 0][::-1]:
        if are_straight(points.reshape(-1, length, 3)):
            return int(length)
    return 0


def are_straight(runs: np.ndarray) -> bool:
    """Tell whether nearly all of (run, point, 3) coordinates go straight from end to end."""
    runs = runs[:: len(runs) // 64 + 1].astype(float)
    path = np.linalg.norm(np.diff(runs, axis=1), axis=-1).sum(axis=1)
    return bool(np.mean(path < 1.5 * np.linalg.norm(runs[:, -1] - runs[:, 0], axis=-1)) > 0.9)


def checked_spokes(encodes: Iterable[Spokes]) -> tuple[Spokes, ...]:
    """Refuse damaged trajectories and weights, and let equal ones share one array."""
    done: list[Spokes] = []
    for encode, spokes in enumerate(encodes):
        k = _equal_among([earlier.k for earlier in done], spokes.k)
        if k is None:
            _check_coordinates(k := spokes.k, encode)
        density = _equal_among([earlier.density for earlier in done], spokes.density)
        if density is None and spokes.density is not None:
            density = _checked_density(spokes.density, encode)
        done.append(replace(spokes, k=k, density=density))
    return tuple(done)


def _equal_among(earlier: list, array: np.ndarray | None) -> np.ndarray | None:
    for other in earlier:
        if other is not None and array is not None and _equal(other, array):
            return other
    return None


def _equal(one: np.ndarray, other: np.ndarray) -> bool:
    return one is other or (np.array_equal(one[-1], other[-1]) and np.array_equal(one, other))


def _check_coordinates(k: np.ndarray, encode: int) -> None:
    if not k.size:
        return
    steps = _longest_steps(k)
    ends = np.linalg.norm(_far_ends(k), axis=-1)
    usual = np.median(np.nan_to_num([steps, ends]), axis=1) * _STRAY_FACTOR
    is_stray = ~(np.isfinite(steps) & (steps <= usual[0]) & (ends <= usual[1]))
    if is_stray.any():
        spoke = int(is_stray.argmax())
        sample = np.abs(k[spoke]).max(axis=-1).argmax()
        point = ", ".join(f"{value:g}" for value in k[spoke, sample])
        where = f"spoke {spoke} of encode {encode}"
        raise InputError(f"the trajectory has a stray coordinate in {where}, reaching ({point})")
    # In a (kx, ky, weight) trajectory the third column never turns negative.
    points = k[:: len(k) // 1000 + 1, :: k.shape[1] // 16 + 1].reshape(-1, 3).astype(float)
    points = np.concatenate([points, k[:, 0], k[:, -1]])
    spread = np.linalg.svd(points, compute_uv=False)
    if (points.min(axis=0) >= 0).any() or spread[-1] <= 1e-3 * spread[0]:
        raise InputError("the trajectory is 2D, as (kx, ky) or (kx, ky, weight); 3D is needed")


def _longest_steps(k: np.ndarray) -> np.ndarray:
    """Return each spoke's largest change of one coordinate from a sample to the next."""
    rows = k.reshape(len(k), -1)
    blocks = np.array_split(rows, k.size // (3 * _BLOCK_POINTS) + 1)
    return np.concatenate([np.abs(block[:, 3:] - block[:, :-3]).max(axis=1) for block in blocks])


def _far_ends(k: np.ndarray) -> np.ndarray:
    """Return (spoke, 3), the end of each spoke that lies further from the centre."""
    first, last = k[:, 0].astype(float), k[:, -1].astype(float)
    return np.where(((first**2).sum(axis=-1) > (last**2).sum(axis=-1))[:, None], first, last)


def _checked_density(density: np.ndarray, encode: int) -> np.ndarray | None:
    """Return the weights, or None where a constant stands in for them."""
    peaks = density.max(axis=1)
    lowest, highest = density.min(), peaks.max()
    if lowest == highest and np.isfinite(lowest):
        return None
    if not 0 <= lowest <= highest < np.inf or highest / 1000 > np.median(peaks[peaks > 0]):
        span = f"{lowest:g} to {highest:g}"
        raise InputError(f"the density weights of encode {encode} have stray values: {span}")
    return density


def reach(trajectories: Iterable[np.ndarray]) -> np.ndarray:
    """Return how far the spokes go along (z, y, x): one radius if they end on a sphere."""
    ends = np.concatenate([_far_ends(k) for k in trajectories])
    low, radius, high = np.percentile(np.linalg.norm(ends, axis=-1), [5, 50, 95])
    if high - low < 0.05 * radius:
        return np.full(3, radius)
    return np.abs(ends).max(axis=0)[::-1]


def sample_step(k: np.ndarray) -> float:
    """Return how far apart a spoke's samples are, beyond any ramp."""
    steps = np.linalg.norm(np.diff(k[:: len(k) // 64 + 1], axis=1), axis=-1)
    return float(np.percentile(steps, 80))


def fills(reach_cycles_per_fov: np.ndarray, matrix: np.ndarray) -> bool:
    """Tell whether spokes of this reach end near the edge of this matrix."""
    return bool(0.8 < (2 * reach_cycles_per_fov / matrix).max() < 1.1)


def matrix_for(reach_cycles_per_fov: np.ndarray) -> tuple[int, ...]:
    """Return the smallest even matrix that holds spokes of this reach."""
    matrix = 2 * np.ceil(reach_cycles_per_fov - _OVERSHOOT)
    if matrix.max() > 2 * MAX_MATRIX:
        found = f"the trajectory reaches {reach_cycles_per_fov.max():g} cycles per FOV"
        raise InputError(f"{found}, beyond the limit of {MAX_MATRIX}; check trajectory_units")
    return tuple(int(count) for count in matrix)
