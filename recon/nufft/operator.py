"""The NUFFT as users call it: one class for both devices."""

import copy
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from recon.geometry import Shape
from recon.nufft.grid import GridAxis
from recon.plumbing.arrays import Array, namespace
from recon.plumbing.errors import InputError

MAX_VOXELS_PER_AXIS = 1024
MAX_SAMPLES = 2**30


class Nufft:
    """A multi-coil 3D non-uniform Fourier transform, with the coil maps fused in.

    The forward transform is `samples[c] = Σ_r maps[c](r) · image(r) · exp(−2πi k·r)`, with r in
    FOVs from voxel `N // 2` and no scale factor. It runs where `k` lives: on the CPU for a NumPy
    array and on the GPU for a CuPy array. It keeps its work space between calls, so one instance
    serves one caller at a time.

    Coil maps are (coil, z, y, x) at any resolution over the same FOV. They are interpolated
    linearly as they are needed, with voxel `M // 2` at the centre. None means one uniform coil.

    Args:
        k: (..., 3), the samples' (kx, ky, kz) in cycles per FOV.
        shape: the image's voxels along (z, y, x).

    Attributes:
        sample_shape: the shape of `k` without its last axis.
        xp: `numpy` or `cupy`, the kind of array that the methods return.
    """

    def __init__(self, k: Array, shape: Shape) -> None:
        if len(shape) != 3 or not all(1 <= size <= MAX_VOXELS_PER_AXIS for size in shape):
            raise InputError(f"shape must be 3 sizes from 1 to {MAX_VOXELS_PER_AXIS}, not {shape}")
        self.shape = shape
        self.xp = namespace(k)
        self._transform = self._make_transform(tuple(GridAxis(int(size)) for size in shape))
        self._set_trajectory(k)

    def _make_transform(self, axes: tuple[GridAxis, ...]) -> Any:
        if self.xp is np:
            from recon.nufft.cpu.transform import CpuTransform

            return CpuTransform(axes)
        from recon.nufft.cuda.transform import CudaTransform

        return CudaTransform(axes)

    def _set_trajectory(self, k: Array) -> None:
        k = self.xp.asarray(k)
        if k.shape[-1:] != (3,) or k.size > 3 * MAX_SAMPLES:
            raise InputError(f"k must be (..., 3) with at most {MAX_SAMPLES} samples: {k.shape}")
        k = k.astype(np.float32, copy=False)
        # The kernels index memory by k, unchecked. NaN fails this comparison too.
        if k.size and not -1e6 < k.min() <= k.max() < 1e6:
            raise InputError("k must be finite, in cycles per FOV")
        self.sample_shape = k.shape[:-1]
        self._plan = self._transform.plan(k.reshape(-1, 3))

    def with_trajectory(self, k: Array) -> Self:
        """The same transform for other samples. The two share their work space."""
        other = copy.copy(self)
        other._set_trajectory(k)
        return other

    def release(self) -> None:
        """Hand back the shared work space. The next transform takes it again."""
        self._transform.release()

    def coil_groups(self, coil_count: int) -> Iterator[slice]:
        """The coils that are transformed together. Read a file by these to lose no speed."""
        start = 0
        for size in self._transform.group_sizes:
            while start + size <= coil_count:
                yield slice(start, start + size)
                start += size

    def forward(self, image: Array, maps: Array | None = None) -> Array:
        """Sample a (z, y, x) image; gives (coil, *sample_shape) complex64."""
        image, maps = self._complex(image, self.shape, "image"), self._maps(maps)
        samples = self.xp.empty((len(maps), math.prod(self.sample_shape)), np.complex64)
        for coils in self.coil_groups(len(maps)):
            self._transform.forward(self._plan, image, maps[coils], samples[coils])
        return samples.reshape(len(maps), *self.sample_shape)

    def adjoint(
        self,
        samples: Array,
        maps: Array | None = None,
        weights: Array | None = None,
        add_to: Array | None = None,
    ) -> Array:
        """Grid samples and combine the coils with conj(maps); gives (z, y, x) complex64.

        Args:
            samples: (coil, *sample_shape), or a list of the coils' arrays.
            maps: see the class.
            weights: real density weights that broadcast to `sample_shape`.
            add_to: a contiguous complex64 image to add to, for coils that arrive in groups.
        """
        maps = self._maps(maps)
        samples, weights = self._flat(samples, len(maps), weights)
        image = self.xp.zeros(self.shape, np.complex64) if add_to is None else add_to
        if self._complex(image, self.shape, "add_to") is not image:
            raise InputError("add_to must be a contiguous complex64 array on the same device")
        for coils in self.coil_groups(len(maps)):
            self._transform.adjoint(self._plan, samples[coils], weights, [(maps[coils], image)])
        return image

    def coil_images(self, samples: Array, weights: Array | None = None) -> Array:
        """Grid each coil by itself; gives (coil, z, y, x) complex64."""
        samples, weights = self._flat(samples, len(samples), weights)
        images = self.xp.zeros((len(samples), *self.shape), np.complex64)
        for coils in self.coil_groups(len(samples)):
            if self.xp is np:
                self._transform.coil_images(self._plan, samples[coils], weights, images[coils])
                continue
            only_one = self.xp.eye(len(images[coils]), dtype=np.complex64)[..., None, None, None]
            targets = zip(only_one, images[coils], strict=True)
            self._transform.adjoint(self._plan, samples[coils], weights, targets)
        return images

    def linop(self, maps: Array | None = None) -> Any:
        """This transform as a SigPy `Linop`, for SigPy's solvers and apps."""
        from recon.nufft.linop import NufftLinop

        return NufftLinop(self, self._maps(maps))

    def _maps(self, maps: Array | None) -> Array:
        if maps is None:
            return self.xp.ones((1, 1, 1, 1), np.complex64)
        if maps.ndim != 4 or not maps.size:
            raise InputError(f"maps must be (coil, z, y, x), not {maps.shape}")
        return self._complex(maps, maps.shape, "maps")

    def _flat(self, samples: Array, coil_count: int, weights: Array | None) -> tuple[Array, Array]:
        xp = self.xp
        weights = xp.asarray(1 if weights is None else weights, np.float32)
        weights = xp.ascontiguousarray(xp.broadcast_to(weights, self.sample_shape)).reshape(-1)
        if isinstance(samples, list) and len(samples) == coil_count:
            coils = [self._complex(coil, self.sample_shape, "a coil").ravel() for coil in samples]
            return (coils if xp is np else xp.stack(coils)), weights
        samples = self._complex(xp.asarray(samples), (coil_count, *self.sample_shape), "samples")
        return samples.reshape(coil_count, weights.size), weights

    def _complex(self, array: Array, shape: tuple[int, ...], name: str) -> Array:
        if tuple(array.shape) != tuple(shape):
            raise InputError(f"{name} must have shape {shape}, not {array.shape}")
        return self.xp.asarray(array, np.complex64, order="C")
