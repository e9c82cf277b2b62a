"""Scans held as plain arrays, in memory or as views of files."""

import hashlib
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recon.formats.limits import MAX_NOISE_SAMPLES, MAX_TRAJECTORY_POINTS, check_size
from recon.formats.parameters.overrides import parse_overrides
from recon.formats.raw.assemble import assemble
from recon.formats.raw.contents import Contents, Request, no_coordinates
from recon.formats.raw.layout import in_order, spoke_major
from recon.formats.raw.physiology import usable
from recon.formats.raw.pulseq import FlowSequence
from recon.formats.raw.trajectory import as_spokes, checked_spokes
from recon.plumbing.errors import InputError, reading_file
from recon.scan import RawScan, Spokes

_ARGUMENTS = {"dcf": "density", "noise": "noise", "ecg_s": "ecg_s", "time_s": "time_s"}
ARRAY_NAMES = ("ksp", "coord", "traj", *_ARGUMENTS)


class LazyArray(NamedTuple):
    """An array in a file: its shape, its type, and a function that gives it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    view: Callable[[], np.ndarray]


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
        parameters: keys of the sidecar, such as `venc_cm_s` and `fov_mm`.
    """
    layers = {"arguments": parse_overrides(parameters, name)}
    if for_files := parameters.keys() & {"trajectory", "select", "encode_counter"}:
        raise InputError(
            f"{name}: {min(for_files)} applies to files; give the arrays that you want"
        )
    given = {"k": k, "density": density, "noise": noise, "ecg_s": ecg_s, "time_s": time_s}
    with reading_file(name):
        data = np.asarray(samples)
        arrays = {key: np.asarray(array) for key, array in given.items() if array is not None}
        contents = array_contents(
            "arrays", LazyArray(data.shape, data.dtype, lambda: data), **arrays
        )
    digest = hashlib.sha256()
    for key, array in {"samples": data, **arrays}.items():
        digest.update(repr((key, array.shape, array.dtype)).encode())
        for part in np.atleast_2d(array):
            digest.update(np.ascontiguousarray(part).data)
    return assemble(name, digest.hexdigest(), contents, layers)


def named_contents(format_name: str, arrays: Mapping[str, LazyArray], request: Request) -> Contents:
    """Describe a file's arrays, by `ARRAY_NAMES`, in NumPy's order of axes or in MATLAB's."""
    wanted = {name: arrays[name] for name in ARRAY_NAMES[1:] if name in arrays}
    for name, array in wanted.items():
        if math.prod(array.shape) > 3 * MAX_TRAJECTORY_POINTS:
            raise InputError(f"{name} has shape {array.shape}, which is beyond the size limit")
    k = None
    if request.trajectory is None and (stored := wanted.get("coord", wanted.get("traj"))):
        k = spoke_major(np.atleast_1d(stored.view()))
        k = k[..., ::-1] if "coord" in wanted else k
    others = {_ARGUMENTS[name]: wanted[name].view() for name in _ARGUMENTS if name in wanted}
    samples = _coil_major(arrays["ksp"], request.trajectory if k is None else k)
    return array_contents(format_name, samples, k, **others)


def _coil_major(samples: LazyArray, trajectory: np.ndarray | FlowSequence | None) -> LazyArray:
    """Turn samples that are (sample, spoke[, coil[, encode]]) round."""
    shape = samples.shape
    if isinstance(trajectory, FlowSequence):
        is_turned = shape[-1:] != shape[:1] == (trajectory.length,)
    elif trajectory is not None:
        is_turned = shape[-2:] != trajectory.shape[-3:-1] == shape[:2][::-1]
    else:  # there are fewer coils and encodes than spokes and samples
        is_turned = math.prod(shape[:2]) > math.prod(shape[-2:])
    if not is_turned:
        return samples
    turned = shape[::-1] if len(shape) > 2 else (1, *shape[::-1])
    return LazyArray(turned, samples.dtype, lambda: samples.view().T.reshape(turned))


def array_contents(
    format_name: str,
    samples: LazyArray,
    k: np.ndarray | None,
    density: np.ndarray | None = None,
    noise: np.ndarray | None = None,
    ecg_s: np.ndarray | None = None,
    time_s: np.ndarray | None = None,
) -> Contents:
    """Describe arrays laid out as `scan_from_arrays` takes them, without touching the samples."""
    shape = samples.shape
    if len(shape) not in (3, 4) or samples.dtype.kind != "c":
        expected = "complex, as ([encode,] coil, spoke, sample)"
        raise InputError(f"the samples must be {expected}, not {samples.dtype} of shape {shape}")
    encodes, coils, spoke_count, length = (1, *shape)[-4:]
    if k is not None and k.shape[-1:] == (2,):
        raise InputError("the trajectory is 2D; 3D is needed")
    if k is not None and k.ndim > 2 and k.shape[-3:-1] != (spoke_count, length):
        orders = "([encode,] coil, spoke, sample), or the reverse in a file"
        raise InputError(f"the trajectory has shape {k.shape}; samples {shape} must be {orders}")
    check_size(encodes, coils, encodes * spoke_count * length)
    trajectories = [no_coordinates(spoke_count, length)] * encodes
    if k is not None:
        trajectories = _per_encode(
            "the trajectory", k, encodes, (spoke_count, length, 3), as_spokes
        )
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
        by_coil = samples.view()[encode] if len(shape) == 4 else samples.view()
        return [by_coil[coil] for coil in numbers]

    if noise is not None and noise.ndim == 2 and len(noise) != coils == noise.shape[1]:
        noise = noise.T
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
    array = in_order(array, shape, (1, *shape), (encodes, *shape))
    if array.shape in (shape, (1, *shape)):
        return [convert(array.reshape(shape))] * encodes
    if array.shape != (encodes, *shape):
        expected = f"{shape} or {(encodes, *shape)}"
        raise InputError(f"{what} has shape {array.shape}, but the samples need {expected}")
    return [convert(part) for part in array]
