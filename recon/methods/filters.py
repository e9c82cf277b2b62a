"""Smoothing by FFT, on either device."""

from collections.abc import Callable
from importlib import import_module

import numpy as np

from recon.plumbing.arrays import Array, namespace
from recon.plumbing.threads import thread_count


def filtered(volumes: Array, response: Callable[[Array], Array]) -> Array:
    """Filter (..., z, y, x) volumes by `response(f²)`, with f in cycles per voxel; complex64."""
    xp, axes = namespace(volumes), (-3, -2, -1)
    z, y, x = (xp.asarray(np.fft.fftfreq(size) ** 2, np.float32) for size in volumes.shape[-3:])
    fft = import_module("scipy.fft" if xp is np else "cupyx.scipy.fft")
    options = {"workers": thread_count()} if xp is np else {}
    spectrum = fft.fftn(volumes, axes=axes, **options)
    spectrum *= response(z[:, None, None] + (y[:, None] + x))
    return fft.ifftn(spectrum, axes=axes, overwrite_x=True, **options)


def blurred(volumes: Array, sigma_voxels: float) -> Array:
    """A Gaussian blur; complex64."""
    rate = -2 * (np.pi * sigma_voxels) ** 2
    return filtered(volumes, lambda frequency2: namespace(volumes).exp(rate * frequency2))
