"""Chooses between the CPU and a GPU."""

from dataclasses import replace
from functools import cache
from types import ModuleType

import numpy as np

from recon.nufft import Nufft
from recon.nufft.exact import exact_adjoint, exact_forward
from recon.plumbing.arrays import to_host
from recon.plumbing.errors import InputError
from recon.plumbing.memory import memory_limit_bytes
from recon.scan import RawScan
from recon.settings import Device


def array_module(device: Device) -> ModuleType:
    """Return `cupy` if `device` allows a GPU and it works, else `numpy`."""
    if device == "cpu":
        return np
    if fault := gpu_fault():
        if device == "cuda":
            raise InputError(f"device cuda cannot be used: {fault}")
        return np
    import cupy

    return cupy


def on_device(scan: RawScan, xp: ModuleType) -> RawScan:
    """The scan with its samples uploaded as they are read. A large card keeps them all."""
    if xp is np:
        return scan
    uploading = replace(scan, read=lambda encode, coils: xp.asarray(scan.read(encode, coils)))
    free_bytes, _ = xp.cuda.runtime.memGetInfo()
    return uploading.in_memory() if 4 * scan.sample_bytes < free_bytes else uploading


def require_memory(size_bytes: int, job: str, xp: ModuleType = np) -> None:
    """Refuse a job that is larger than all the memory that it may have on `xp`'s device."""
    total = memory_limit_bytes() if xp is np else xp.cuda.runtime.memGetInfo()[1]
    if size_bytes > total:
        sizes = f"{size_bytes / 1e9:.1f} GB, but {'this process' if xp is np else 'the GPU'}"
        raise InputError(f"{job} needs about {sizes} may have {total / 1e9:.1f}")


@cache
def gpu_fault() -> str | None:
    """Say why the GPU cannot be used, or return None if it reproduces the exact sum."""
    try:
        import cupy

        error = nufft_error(cupy)
    except ModuleNotFoundError as missing:
        return f"{missing}; install radial-flow with its `gpu` extra"
    except Exception as failure:  # drivers and compilers fail in ways of their own
        return " ".join(f"{type(failure).__name__}: {failure}".split())
    return None if error < 2e-3 else f"its NUFFT is off the exact sum by {error:.1e}"


def nufft_error(xp: ModuleType) -> float:
    """The larger relative error of a tiny forward and adjoint transform on `xp`'s device."""
    rng, shape = np.random.default_rng(0), (6, 7, 8)
    k = rng.uniform(-3, 3, (60, 3))
    maps = np.exp(2j * np.pi * rng.random((2, *shape)))
    image = rng.standard_normal(shape)
    samples = np.stack([exact_forward(image * coil, k) for coil in maps])
    combined = sum(exact_adjoint(samples[c], k, shape) * maps[c].conj() for c in range(len(maps)))
    nufft = Nufft(xp.asarray(k), shape)
    pairs = (nufft.forward(image, maps), samples), (nufft.adjoint(samples, maps), combined)
    errors = [np.linalg.norm(to_host(ours) - true) / np.linalg.norm(true) for ours, true in pairs]
    return float(np.max(errors))
