"""A stand-in for CuPy that computes with NumPy but is as strict about host and device arrays.

It finds the mistakes that only a GPU would otherwise show: mixing the two kinds in one operation,
or handing a device array to host code.
"""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.fft

from recon.nufft import Nufft
from recon.nufft.cpu.transform import CpuTransform


def _unwrap(value, strict=True):
    if isinstance(value, DeviceArray):
        return value.data
    if isinstance(value, np.ndarray) and strict:
        raise TypeError("a host array was used on the device")
    if type(value) in (list, tuple):
        return type(value)(_unwrap(item, strict) for item in value)
    return value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    return tuple(map(_wrap, value)) if type(value) is tuple else value


def _on_device(function, strict=True):
    def call(*arguments, **options):
        options = {name: _unwrap(value, strict) for name, value in options.items()}
        return _wrap(function(*_unwrap(arguments, strict), **options))

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    __module__ = "cupy"

    def __init__(self, data):
        self.data = data

    def get(self):
        return self.data.copy()

    def __array__(self, *arguments, **options):
        raise TypeError("a device array was used on the host")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return _on_device(getattr(ufunc, method))(*arguments, **options)

    def __array_function__(self, function, types, arguments, options):
        return _on_device(function)(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(self.data, name)
        return _on_device(value) if callable(value) else _wrap(value)

    def __getitem__(self, index):
        return _wrap(self.data[_unwrap(index, strict=False)])

    def __setitem__(self, index, value):
        self.data[_unwrap(index, strict=False)] = _unwrap(value)

    def __len__(self):
        return len(self.data)

    def __bool__(self):
        return bool(self.data)

    def __float__(self):
        return float(self.data)

    def __int__(self):
        return int(self.data)


class _DeviceModule(ModuleType):
    def __init__(self, host):
        super().__init__("cupy")
        self._host = host

    def __getattr__(self, name):
        value = getattr(self._host, name)
        if isinstance(value, ModuleType):
            return _DeviceModule(value)
        return _on_device(value) if callable(value) and not isinstance(value, type) else value


class _DeviceTransform(CpuTransform):
    """The CPU's kernels, for device arrays. The CUDA kernels have tests of their own."""

    def plan(self, k):
        return super().plan(_unwrap(k))

    def forward(self, ordered, *arrays):
        super().forward(ordered, *_unwrap(arrays))

    def adjoint(self, ordered, samples, weights, targets):
        super().adjoint(ordered, *_unwrap((samples, weights, list(targets))))


def _upload(array, *arguments, **options):
    data = np.asarray(_unwrap(array, strict=False), *arguments, **options)
    return array if isinstance(array, DeviceArray) and data is array.data else DeviceArray(data)


def install(monkeypatch):
    import sigpy  # noqa: F401  (it looks for CuPy once, and must not find this one)

    cupy = _DeviceModule(np)
    cupy.asarray = _upload
    cupy.cuda = SimpleNamespace(runtime=SimpleNamespace(memGetInfo=lambda: (8e10, 8e10)))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupyx.scipy.fft", _DeviceModule(scipy.fft))
    monkeypatch.setattr(
        Nufft,
        "_make_transform",
        lambda self, axes: (CpuTransform if self.xp is np else _DeviceTransform)(axes),
    )
