"""A stand-in for CuPy that computes with NumPy but is as strict about host and device arrays.

It finds the mistakes that only a GPU would otherwise show: mixing the two kinds in one operation,
handing a device array to host code, or using a function or a keyword that CuPy lacks.

It offers only the calls below, with CuPy's own parameters. Before adding one, read CuPy's source
for it. `test_device.py` compares these tables with CuPy where that is installed; it needs no card.
"""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.fft

from recon.nufft import Nufft
from recon.nufft.cpu.transform import CpuTransform
from recon.plumbing import gpu

# `einsum` is left out on purpose: CuPy's makes a tiny matrix product of each sum.
FUNCTIONS = {
    "angle": "z",
    "arange": "start stop step dtype",
    "argsort": "a axis",
    "ascontiguousarray": "a dtype",
    "broadcast_to": "array shape",
    "clip": "a a_min a_max out",
    "concatenate": "tup axis",
    "copy": "a",
    "empty": "shape dtype",
    "empty_like": "prototype dtype",
    "eye": "N M k dtype",
    "flatnonzero": "a",
    "linalg.norm": "x ord axis keepdims",
    "nonzero": "a",
    "ones": "shape dtype",
    "quantile": "a q axis",
    "searchsorted": "a v side",
    "stack": "tup axis",
    "tile": "A reps",
    "where": "condition x y",
    "zeros": "shape dtype",
    "zeros_like": "a dtype",
}
FFTS = dict.fromkeys(("fft", "ifft"), "x n axis norm overwrite_x")
FFTS |= dict.fromkeys(("fftn", "ifftn"), "x s axes norm overwrite_x")
METHODS = {
    **dict.fromkeys(("all", "any", "max", "min"), "axis out keepdims"),
    **dict.fromkeys(("mean", "sum"), "axis dtype out keepdims"),
    **dict.fromkeys(("argmax", "argmin"), "axis"),
    **dict.fromkeys(("conj", "copy", "ravel"), ""),
    "astype": "dtype order casting subok copy",
    "fill": "value",
    "reshape": "shape",
    "take": "indices axis out",
    "view": "dtype",
}
ATTRIBUTES = ("T", "dtype", "flags", "imag", "itemsize", "nbytes", "ndim", "real", "shape", "size")
UFUNCS = {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
UFUNCS -= {"isnat", "matvec", "spacing", "vecdot", "vecmat"}


def _unwrap(value, strict=True):
    if isinstance(value, DeviceArray):
        return value._values
    if isinstance(value, np.ndarray) and strict:
        raise TypeError("a host array was used on the device")
    if type(value) in (list, tuple):
        return type(value)(_unwrap(item, strict) for item in value)
    return value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    return tuple(map(_wrap, value)) if type(value) is tuple else value


def _on_device(function, parameters):
    def call(*arguments, **options):
        if unknown := set(options) - set(parameters.split()):
            raise TypeError(f"CuPy's {function.__name__} is not known to take {unknown}")
        if isinstance(function, np.ufunc) and any(type(a) in (list, tuple) for a in arguments):
            raise TypeError("CuPy's ufuncs take no sequences")
        options = {name: _unwrap(value) for name, value in options.items()}
        return _wrap(function(*_unwrap(arguments), **options))

    return call


def _listed(host, table, name):
    if name not in table:
        raise AttributeError(f"{name} is not among the calls checked against CuPy: see {__file__}")
    return _on_device(getattr(host, name.rpartition(".")[2]), table[name])


def _ufunc(name):
    return _listed(np, dict.fromkeys(UFUNCS, "out dtype casting"), name)


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    __module__ = "cupy"

    def __init__(self, values):
        self._values = values

    def get(self):
        return self._values.copy()

    def set(self, arr, stream=None):
        own = self._values
        assert isinstance(arr, np.ndarray) and own.flags.c_contiguous
        assert (arr.shape, arr.dtype) == (own.shape, own.dtype)
        # The copy is asynchronous: the values arrive only for one who waits.
        own[...] = np.nan
        stream.queue.append(lambda: np.copyto(own, arr))

    def __array__(self, *arguments, **options):
        raise TypeError("a device array was used on the host")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        return _ufunc(name)(*arguments, **options)

    def __array_function__(self, function, types, arguments, options):
        return _listed(np, FUNCTIONS, function.__name__)(*arguments, **options)

    def __getattr__(self, name):
        if name in ATTRIBUTES:
            return _wrap(getattr(self._values, name))
        return _listed(self._values, METHODS, name)

    def __getitem__(self, index):
        return _wrap(self._values[_unwrap(index, strict=False)])

    def __setitem__(self, index, value):
        self._values[_unwrap(index, strict=False)] = _unwrap(value)

    def __len__(self):
        return len(self._values)

    def __bool__(self):
        return bool(self._values)

    def __float__(self):
        return float(self._values)

    def __int__(self):
        return int(self._values)


class _Stream:
    def __init__(self, non_blocking=False):
        self.queue = []

    def synchronize(self):
        while self.queue:
            self.queue.pop(0)()


class _DeviceTransform(CpuTransform):
    """The CPU's kernels, for device arrays. The CUDA kernels have tests of their own."""

    def plan(self, k):
        return super().plan(_unwrap(k))

    def forward(self, ordered, *arrays):
        super().forward(ordered, *_unwrap(arrays))

    def adjoint(self, ordered, samples, weights, targets):
        super().adjoint(ordered, *_unwrap((samples, weights, list(targets))))


def _upload(array, dtype=None, order=None):
    values = np.asarray(_unwrap(array, strict=False), dtype, order)
    if isinstance(array, DeviceArray):
        return array if values is array._values else DeviceArray(values)
    return DeviceArray(values.copy(order="K"))


def _module(name, look_up, **members):
    module = ModuleType(name)
    vars(module).update(members, __getattr__=look_up)
    return module


def _numpy_member(name):
    if isinstance(kind := getattr(np, name, None), type) and issubclass(kind, np.generic):
        return kind
    return _ufunc(name) if name in UFUNCS else _listed(np, FUNCTIONS, name)


def install(monkeypatch, cuda_kernels=False):
    """Return the card, whose `free_bytes` and `compute_capability` a test may change.

    With `cuda_kernels` the NUFFT is the GPU's own, which takes Numba's simulator.
    """
    card = SimpleNamespace(free_bytes=8e10, compute_capability="90", synchronize=lambda: None)
    card.handed_back = []
    pool = SimpleNamespace(
        free_bytes=lambda: 0, free_all_blocks=lambda: card.handed_back.append("pool")
    )
    plans = SimpleNamespace(clear=lambda: card.handed_back.append("plans"))
    runtime = SimpleNamespace(memGetInfo=lambda: (card.free_bytes, 8e10))
    cupy = _module(
        "cupy",
        _numpy_member,
        asarray=_upload,
        linalg=_module("linalg", lambda name: _listed(np.linalg, FUNCTIONS, f"linalg.{name}")),
        cuda=SimpleNamespace(runtime=runtime, Device=lambda: card, Stream=_Stream),
        fft=SimpleNamespace(config=SimpleNamespace(get_plan_cache=lambda: plans)),
        get_default_memory_pool=lambda: pool,
    )
    fft = _module("cupyx.scipy.fft", lambda name: _listed(scipy.fft, FFTS, name))
    if not cuda_kernels:
        import sigpy  # noqa: F401  (it looks for CuPy once, and must not find this one)

        transform = {np: CpuTransform, cupy: _DeviceTransform}
        monkeypatch.setattr(Nufft, "_make_transform", lambda self, axes: transform[self.xp](axes))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupyx.scipy", SimpleNamespace(fft=fft))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.fft", fft)
    monkeypatch.setattr(gpu, "has_driver", lambda: True)
    return card
