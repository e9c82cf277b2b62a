"""Array helpers. Most let one implementation of a stage serve NumPy and CuPy."""

import sys
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array, or a CuPy array on the GPU."""


def namespace(array: Array) -> ModuleType:
    """Return `numpy` or `cupy`, whichever made `array`."""
    return sys.modules["cupy"] if type(array).__module__.startswith("cupy") else np


def to_host(array: Array) -> np.ndarray:
    """Return `array` in main memory, copying only if it is on the GPU."""
    return np.asarray(array) if namespace(array) is np else array.get()


def host_voxels(images: Array, voxels: np.ndarray) -> np.ndarray:
    """Return (image, voxel) in main memory, from (image, z, y, x) on either device."""
    return to_host(images.reshape(len(images), -1)[:, namespace(images).asarray(voxels)])


def sum_of_products(left: Array, right: Array, axis: int) -> Array:
    """Return (left · right).sum(axis), on the CPU without holding the products."""
    if namespace(left) is not np:  # CuPy's einsum would make a tiny matrix product of each sum
        return (left * right).sum(axis=axis)
    axes = list(range(left.ndim))
    return np.einsum(left, axes, right, axes, [kept for kept in axes if kept != axes[axis]])


def phasor(angle: np.ndarray) -> np.ndarray:
    """Return exp(i · angle) as complex64, several times faster than `np.exp`."""
    angle = angle.astype(np.float32, copy=False)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1).view(np.complex64)[..., 0]


def unit(values: Array) -> Array:
    """Return complex values scaled to a magnitude of 1. Zero gives 1."""
    size = abs(values)
    is_zero = size == 0
    return (values + is_zero) / (size + is_zero)
