"""Chooses between the CPU and a GPU, and puts a scan there."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from threading import Lock
from types import ModuleType
from typing import Self, TypeVar

import numpy as np

from recon.nufft import Nufft
from recon.nufft.cuda.layout import Layout
from recon.nufft.exact import exact_adjoint, exact_forward
from recon.nufft.grid import GridAxis
from recon.plumbing import gpu
from recon.plumbing.arrays import Array, to_host
from recon.plumbing.errors import InputError, is_out_of_memory
from recon.plumbing.memory import memory_limit_bytes
from recon.scan import RawScan
from recon.settings import Device, Settings

Outcome = TypeVar("Outcome")

OLDEST_CAPABILITY = 75
"""Turing. CUDA 13 compiles for no older card."""

UPLOADERS = 3
"""While one thread reads, the others copy to the card."""


class Placement:
    """A scan on the device that suits it. As a context, it hands the card's memory back.

    Args:
        scan: with its samples in a file or in main memory.
        settings: its device and its frames count.
        volumes: the most complex volumes that the method holds at once.
    """

    def __init__(self, scan: RawScan, settings: Settings, volumes: int) -> None:
        self._scan, self._device = scan, settings.device
        self._xp = array_module(settings.device)
        self._placed: tuple[RawScan, Nufft] | None = None
        self._uploaders = ThreadPoolExecutor(UPLOADERS)
        self._keeps_samples = False
        if self._xp is not np:
            least, ample = (gpu_bytes(scan, settings.frames, volumes, coils) for coils in (1, 8))
            free = gpu.free_gpu_bytes()
            self._keeps_samples = ample + scan.sample_bytes < free
            if least > free:
                sizes = f"{least / 1e9:.1f} GB, and the GPU has {free / 1e9:.1f} free"
                self._xp = _cpu_instead(self._device, f"the scan needs about {sizes}")

    def run(self, work: Callable[[RawScan, Nufft], Outcome]) -> Outcome:
        """Call `work` with the scan, and the transform whose work space all its images share.

        If the card runs out of memory under `auto`, the work starts again on the CPU.
        """
        try:
            outcome = work(*self._place())
        except Exception as error:
            if self._xp is np or self._device == "cuda" or not is_out_of_memory(error):
                raise
        else:
            _hand_back(self._xp)  # a network may run before the next call
            return outcome
        self.__exit__()
        self._xp = _cpu_instead(self._device, "the GPU ran out of memory")
        return work(*self._place())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._uploaders.shutdown(cancel_futures=True)
        self._placed = None
        _hand_back(self._xp)

    def _place(self) -> tuple[RawScan, Nufft]:
        if self._placed is None:
            xp, scan = self._xp, self._scan
            work_space = Nufft(xp.zeros((0, 3)), scan.parameters.geometry.shape)
            if xp is not np:
                scan = replace(scan, read=self._upload() if self._keeps_samples else self._pass_on)
            self._placed = scan, work_space
        return self._placed

    def _pass_on(self, encode: int, coils: slice) -> Array:
        return self._xp.asarray(self._scan.read(encode, coils))

    def _upload(self) -> Callable[[int, slice], Array]:
        """Start to upload all samples. The `read` that this returns waits for no later ones."""
        xp, scan, reading = self._xp, self._scan, Lock()
        samples = [xp.empty((scan.coil_count, *s.k.shape[:2]), np.complex64) for s in scan.spokes]
        xp.cuda.Device().synchronize()  # queued kernels may still use the pool's freed blocks

        def upload(encode: int, coils: slice) -> None:
            with reading:
                values = np.asarray(scan.read(encode, coils), np.complex64)
            stream = xp.cuda.Stream(non_blocking=True)  # beside the kernels, not behind them
            samples[encode][coils].set(values, stream)
            stream.synchronize()

        uploads = [
            [(coils, self._uploaders.submit(upload, e, coils)) for coils in scan.coil_batches()]
            for e in range(len(samples))
        ]

        def read(encode: int, coils: slice) -> Array:
            for batch, done in uploads[encode]:
                if batch.start <= max(range(scan.coil_count)[coils], default=-1):
                    done.result()
            return samples[encode][coils]

        return read


def gpu_bytes(scan: RawScan, frames: int, volumes: int, coils: int) -> int:
    """About the memory to reconstruct `coils` at a time, from samples that pass through."""
    shape = scan.parameters.geometry.shape
    layout = Layout(tuple(map(GridAxis, shape)))
    counts = [spokes.k.size // 3 for spokes in scan.spokes]
    # Gradient delays can give each encode a trajectory of its own, with its k and its weights.
    plans: float = sum(layout.plan_bytes(count) + 16 * count for count in counts)
    plans *= 1 if frames == 1 else 2 + frames / 8  # one frame's, or all frames' at half the matrix
    passing = 2 * 8 * min(scan.coil_count, 8) * max(counts)
    centres, maps = scan.sample_bytes / 8, 3 * scan.coil_count / 64
    images = 8 * (volumes + maps) * math.prod(shape)
    return int(images + plans + passing + centres + layout.work_bytes(min(coils, scan.coil_count)))


def require_memory(size_bytes: int, job: str) -> None:
    """Refuse a job that is larger than all the main memory that it may have."""
    if size_bytes > (total := memory_limit_bytes()):
        sizes = f"{size_bytes / 1e9:.1f} GB, but this process may have {total / 1e9:.1f}"
        raise InputError(f"{job} needs about {sizes}")


def array_module(device: Device) -> ModuleType:
    """Return `cupy` if `device` allows a GPU and it works, else `numpy`."""
    if device == "cpu":
        return np
    if fault := gpu_fault():
        return _cpu_instead(device, fault)
    import cupy

    return cupy


def _cpu_instead(device: Device, reason: str) -> ModuleType:
    if device == "cuda":
        raise InputError(f"device cuda cannot be used: {reason}")
    gpu.say_why_cpu(reason)
    return np


def _hand_back(xp: ModuleType) -> None:
    """Give the card what CuPy holds unused, since PyTorch has a pool of its own."""
    if xp is not np:
        xp.fft.config.get_plan_cache().clear()
        xp.get_default_memory_pool().free_all_blocks()


@cache
def gpu_fault() -> str | None:
    """Say why the GPU cannot be used, or return None if it reproduces the exact sum."""
    if not gpu.has_driver():
        return gpu.NO_DRIVER
    try:
        import cupy

        if (capability := int(cupy.cuda.Device().compute_capability)) < OLDEST_CAPABILITY:
            return f"the GPU's compute capability is {capability / 10}, and CUDA 13 needs 7.5"
        cupy.matmul(*cupy.ones((2, 2, 2), np.complex64))  # cuBLAS loads only when it is called
        error = nufft_error(cupy)
    except ModuleNotFoundError as missing:
        return f"{missing}; install radial-flow with its `gpu` extra"
    except Exception as failure:  # drivers and compilers fail in ways of their own
        return gpu.describe(failure)
    return None if error < 2e-3 else f"the GPU's NUFFT is off the exact sum by {error:.1e}"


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
