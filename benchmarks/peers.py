"""Other NUFFT libraries behind `Nufft`'s interface, each set up to be as fast as it can."""

import math

import numba
import numpy as np

from recon.geometry import Shape
from recon.nufft.grid import GridAxis
from recon.plumbing.arrays import Array, namespace
from recon.plumbing.threads import thread_count


def map_positions(shape: Shape, maps: Array) -> tuple[np.ndarray, ...]:
    return tuple(GridAxis(n).map_positions(m) for n, m in zip(shape, maps.shape[-3:], strict=True))


@numba.njit(parallel=True, fastmath=True, cache=True)
def _apply_map(
    source: np.ndarray, coarse: np.ndarray, positions: tuple, target: np.ndarray, is_adjoint: bool
) -> None:
    """target += source · conj(map), or target = source · map, expanding the map row by row."""
    along_z, along_y, along_x = positions
    for z in numba.prange(len(source)):
        z0 = min(int(along_z[z]), len(coarse) - 2)
        plane = coarse[z0] + (coarse[z0 + 1] - coarse[z0]) * np.float32(along_z[z] - z0)
        rows = np.empty((len(plane), len(along_x)), np.complex64)
        for x, position in enumerate(along_x):
            x0 = min(int(position), plane.shape[1] - 2)
            for y in range(len(plane)):
                step = plane[y, x0 + 1] - plane[y, x0]
                rows[y, x] = plane[y, x0] + step * np.float32(position - x0)
        for y, position in enumerate(along_y):
            y0 = min(int(position), len(rows) - 2)
            low, high, share = rows[y0], rows[y0 + 1], np.float32(position - y0)
            values, out = source[z, y], target[z, y]
            if is_adjoint:
                for x in range(len(out)):
                    out[x] += values[x] * (low[x] + (high[x] - low[x]) * share).conjugate()
            else:
                for x in range(len(out)):
                    out[x] = values[x] * (low[x] + (high[x] - low[x]) * share)


class Peer:
    """Plans once, reuses its buffers, and combines coils in one fused, threaded pass.

    Attributes:
        settings: to try from the fastest to the most accurate.
        batch: coils per call.
    """

    settings: tuple[float, ...]
    batch = 1

    def __init__(self, k: Array, shape: Shape, setting: float, coils: int) -> None:
        self.xp, self.shape, self.sample_shape = namespace(k), shape, k.shape[:-1]
        self.batch = math.gcd(self.batch, coils)
        self.images = self.xp.empty((self.batch, *shape), np.complex64)
        self._full_maps: dict[int, Array] = {}
        self.plan(self.xp.ascontiguousarray(k.reshape(-1, 3)[:, ::-1]), setting)

    def plan(self, k_zyx: Array, setting: float) -> None:
        raise NotImplementedError

    def to_images(self, samples: Array) -> Array:
        raise NotImplementedError

    def to_samples(self, images: Array, samples: Array) -> None:
        raise NotImplementedError

    def radians(self, k_zyx: Array) -> Array:
        return k_zyx * self.xp.asarray(2 * np.pi / np.array(self.shape), np.float32)

    def coil_groups(self, coil_count: int) -> list[slice]:
        return [slice(start, start + self.batch) for start in range(0, coil_count, self.batch)]

    def adjoint(self, samples: Array, maps: Array, weights: Array, add_to: Array = None) -> Array:
        image = self.xp.zeros(self.shape, np.complex64) if add_to is None else add_to
        for coils in self.coil_groups(len(maps)):
            images = self.to_images((samples[coils] * weights).reshape(self.batch, -1))
            for coil_image, coarse in zip(images, maps[coils], strict=True):
                self._apply(coil_image, coarse, image, is_adjoint=True)
        return image

    def forward(self, image: Array, maps: Array) -> Array:
        samples = self.xp.empty((len(maps), math.prod(self.sample_shape)), np.complex64)
        for coils in self.coil_groups(len(maps)):
            for coil_image, coarse in zip(self.images, maps[coils], strict=True):
                self._apply(image, coarse, coil_image, is_adjoint=False)
            self.to_samples(self.images, samples[coils])
        return samples.reshape(len(maps), *self.sample_shape)

    def _apply(self, source: Array, coarse: Array, target: Array, is_adjoint: bool) -> None:
        if self.xp is np:
            _apply_map(source, coarse, map_positions(self.shape, coarse), target, is_adjoint)
            return
        # A large card has room for full-size maps. They are made in the untimed first run.
        if coarse.data.ptr not in self._full_maps:
            from cupyx.scipy.ndimage import map_coordinates

            axes = map(self.xp.asarray, map_positions(self.shape, coarse))
            points = self.xp.stack(self.xp.meshgrid(*axes, indexing="ij"))
            self._full_maps[coarse.data.ptr] = map_coordinates(
                coarse, points, order=1, mode="nearest"
            )
        operation = "out += a * conj(b)" if is_adjoint else "out = a * b"
        fused = self.xp.ElementwiseKernel("T a, T b", "T out", operation, f"map_{is_adjoint}")
        fused(source, self._full_maps[coarse.data.ptr], target)


class Ducc(Peer):
    settings = (4e-2, 3e-2, 2e-2, 1.5e-2, 1e-2, 3e-3)

    def plan(self, k_zyx: Array, setting: float) -> None:
        from ducc0.nufft import plan

        options = {"grid_shape": self.shape, "epsilon": setting, "nthreads": thread_count()}
        coord = self.radians(k_zyx)
        self._plans = [plan(nu2u=nu2u, coord=coord, **options) for nu2u in (True, False)]

    def to_images(self, samples: Array) -> Array:
        return self._plans[0].nu2u(forward=False, points=samples, out=self.images)

    def to_samples(self, images: Array, samples: Array) -> None:
        self._plans[1].u2nu(forward=True, grid=images, out=samples)


class Finufft(Peer):
    settings = (1e-2, 6e-3, 3e-3, 2e-3, 1e-3, 3e-4)
    batch = 2

    def plan(self, k_zyx: Array, setting: float) -> None:
        options = {"n_trans": self.batch, "eps": setting, "dtype": "complex64", "upsampfac": 1.25}
        if self.xp is np:
            from finufft import Plan

            options["nthreads"] = thread_count()
        else:
            from cufinufft import Plan
        self._plans = [
            Plan(1, self.shape, isign=1, **options),
            Plan(2, self.shape, isign=-1, **options),
        ]
        self._points = self.xp.ascontiguousarray(self.radians(k_zyx).T)
        for plan in self._plans:
            plan.setpts(*self._points)

    def to_images(self, samples: Array) -> Array:
        self._plans[0].execute(samples, out=self.images)
        return self.images

    def to_samples(self, images: Array, samples: Array) -> None:
        self._plans[1].execute(images, out=samples)


class GpuFinufft(Finufft):
    batch = 8


class Sigpy(Peer):
    settings = (4.5, 5, 5.5, 6)

    def plan(self, k_zyx: Array, setting: float) -> None:
        self._options = {"coord": k_zyx, "oversamp": 1.25, "width": setting}

    def to_images(self, samples: Array) -> Array:
        from sigpy import nufft_adjoint

        images = nufft_adjoint(samples, oshape=self.images.shape, **self._options)
        return images * math.sqrt(math.prod(self.shape))

    def to_samples(self, images: Array, samples: Array) -> None:
        from sigpy import nufft

        samples[...] = nufft(images, **self._options) * math.sqrt(math.prod(self.shape))


PEERS: dict[str, dict[str, type[Peer]]] = {
    "cpu": {"ducc0": Ducc, "FINUFFT": Finufft, "SigPy": Sigpy},
    "cuda": {"cuFINUFFT": GpuFinufft, "SigPy": Sigpy},
}
