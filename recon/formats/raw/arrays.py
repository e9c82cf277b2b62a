"""Scans held as plain arrays, in memory or as views of files."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.formats.limits import MAX_NOISE_SAMPLES, check_size
from recon.formats.parameters.overrides import parse_overrides
from recon.formats.raw.assemble import assemble
from recon.formats.raw.contents import Contents
from recon.formats.raw.physiology import usable
from recon.formats.raw.trajectory import as_spokes, checked_spokes
from recon.plumbing.errors import InputError, reading_file
from recon.scan import RawScan, Spokes


def scan_from_arrays(
    samples: ArrayLike,
    k: ArrayLike,
    *,
    density: ArrayLike | None = None,
    noise: ArrayLike | None = None,
    ecg_s: ArrayLike | None = None,
    time_s: ArrayLike | None = None,
    name: str = "arrays",
    **parameters: Any,
) -> RawScan:
    """Make a scan from arrays in memory, with the checks that a file gets.

    Args:
        samples: ([encode,] coil, spoke, sample) complex. It is not copied.
        k: ([encode,] spoke, sample, 3) as (kx, ky, kz); SigPy's `coord[..., ::-1]`.
        density: ([encode,] spoke, sample) weights; computed if not given.
        noise: (coil, sample) complex, at the imaging bandwidth.
        ecg_s: ([encode,] spoke) time since the last cardiac trigger.
        time_s: ([encode,] spoke) time of acquisition.
        name: starts error messages.
        parameters: any key of the sidecar, such as `venc_cm_s` and `fov_mm`.
    """
    layers = {"arguments": parse_overrides(parameters, name)}
    given = {"k": k, "density": density, "noise": noise, "ecg_s": ecg_s, "time_s": time_s}
    with reading_file(name):
        data = np.asarray(samples)
        arrays = {key: np.asarray(array) for key, array in given.items() if array is not None}
        contents = array_contents("arrays", data.shape, data.dtype, lambda: data, **arrays)
    digest = hashlib.sha256()
    for key, array in {"samples": data, **arrays}.items():
        digest.update(repr((key, array.shape, array.dtype)).encode())
        for part in np.atleast_2d(array):
            digest.update(np.ascontiguousarray(part).data)
    return assemble(name, digest.hexdigest(), contents, layers)


def array_contents(
    format_name: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    view_samples: Callable[[], np.ndarray],
    k: np.ndarray,
    density: np.ndarray | None = None,
    noise: np.ndarray | None = None,
    ecg_s: np.ndarray | None = None,
    time_s: np.ndarray | None = None,
) -> Contents:
    """Describe arrays laid out as `scan_from_arrays` takes them, without touching the samples.

    `view_samples` gives the samples, which have this `shape` and `dtype`.
    """
    if len(shape) not in (3, 4) or dtype.kind != "c":
        expected = "complex, as ([encode,] coil, spoke, sample)"
        raise InputError(f"the samples must be {expected}, not {dtype} of shape {shape}")
    encodes, coils, spoke_count, length = (1, *shape)[-4:]
    check_size(encodes, coils, encodes * spoke_count * length)
    if k.shape[-1:] == (2,):
        raise InputError("the trajectory is 2D; 3D is needed")
    trajectories = _per_encode("the trajectory", k, encodes, (spoke_count, length, 3), as_spokes)
    lengths = [trajectory.shape[1] for trajectory in trajectories]
    densities = _per_encode(
        "the density", density, encodes, (spoke_count, length), lambda w: _weights(w, lengths[0])
    )
    ecgs, times = (
        _per_encode(
            what, stamps, encodes, (len(trajectories[0]),), lambda s: usable(s.astype(float))
        )
        for what, stamps in {"ecg_s": ecg_s, "time_s": time_s}.items()
    )
    spokes = [Spokes(*parts) for parts in zip(trajectories, densities, ecgs, times, strict=True)]

    def load(encode: int, numbers: range) -> list[np.ndarray]:
        by_coil = view_samples()[encode] if len(shape) == 4 else view_samples()
        return [by_coil[coil] for coil in numbers]

    load_noise = None if noise is None else lambda: noise[..., :MAX_NOISE_SAMPLES]
    return Contents(format_name, checked_spokes(spokes), coils, load, load_noise)


def _weights(density: np.ndarray, spoke_length: int) -> np.ndarray:
    return np.array(density, np.float32, order="C").reshape(-1, spoke_length)


def _per_encode(
    what: str, array: np.ndarray | None, encodes: int, shape: tuple[int, ...], convert: Callable
) -> list:
    """Return the converted array of each encode, given one for all or one for each."""
    if array is None:
        return [None] * encodes
    if array.dtype.kind not in "fiu":
        raise InputError(f"{what} must be real numbers, not {array.dtype}")
    if array.shape in (shape, (1, *shape)):
        return [convert(array.reshape(shape))] * encodes
    if array.shape != (encodes, *shape):
        expected = f"{shape} or {(encodes, *shape)}"
        raise InputError(f"{what} has shape {array.shape}, but the samples need {expected}")
    return [convert(part) for part in array]
