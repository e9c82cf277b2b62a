"""The CUDA kernels: in Numba's simulator, through the compiler, and on a GPU if there is one."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from recon.device import gpu_fault, nufft_error

SIMULATED = """
import numpy as np, pytest
from recon.device import nufft_error
from recon.nufft import Nufft
from tests.recon import mock_cupy

card = mock_cupy.install(pytest.MonkeyPatch(), cuda_kernels=True)
import cupy
from recon.nufft.cuda import kernels, transform

transform.BLOCK_THREADS, transform.MAX_BLOCKS, transform.CENTRE_PARTS, kernels.RUN = 1, 2, 3, 7
# The simulator's wrappers of device functions and of casts would take most of the time.
for name, value in list(vars(kernels).items()):
    if getattr(value, "_device", False):
        setattr(kernels, name, value.fn)
    elif name in ("complex64", "float32", "int32", "uint32", "uint64"):
        setattr(kernels, name, getattr(np, name))
launch = transform._launch
transform._launch = lambda *arguments: launch(*mock_cupy._unwrap(arguments))

rng, shape = np.random.default_rng(0), (2, 4, 9)
corners = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
k = np.concatenate([rng.uniform(-0.7, 0.7, (30, 3)), corners, rng.normal(0, 0.02, (20, 3))])
maps = np.exp(2j * np.pi * rng.random((8, 2, 3, 4)))
image, weights = rng.standard_normal(shape), rng.random(len(k))

def both_ways(xp):
    nufft = Nufft(xp.asarray(k * shape[::-1]), shape)
    samples = nufft.forward(image, maps)
    return samples, nufft.adjoint(samples, maps, weights)

pairs = zip(both_ways(np), both_ways(cupy))
print(nufft_error(cupy), *(abs(a - b.get()).max() / abs(a).max() for a, b in pairs))

empty = Nufft(cupy.zeros((0, 3)), (320, 320, 320))
for card.free_bytes, sizes in (8e10, [8, 2, 1]), (6e9, [4, 4, 2, 1]), (1e8, [1] * 11):
    assert [group.stop - group.start for group in empty.coil_groups(11)] == sizes
empty = Nufft(cupy.zeros((0, 3)), shape)
assert not empty.adjoint(empty.forward(image, maps), maps).any()
"""

needs_gpu = pytest.mark.skipif(gpu_fault() is not None, reason="no working GPU")


def test_simulated_kernels_match_the_exact_sum_and_the_cpu():
    pytest.importorskip("numba_cuda")
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, "-c", SIMULATED]
    output = subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[3])
    against_exact, *against_cpu = map(float, output.split())
    assert against_exact < 2e-3
    assert max(against_cpu) < 1e-4


@pytest.mark.parametrize(
    "name", ["gather_cells", "interpolate_samples", "combine_coils", "expand_coils"]
)
def test_kernels_compile_for_sm_90_in_single_precision_and_in_registers(name):
    pytest.importorskip("numba_cuda")
    from benchmarks.gpu_kernels import compile_for_h100

    ptx = compile_for_h100(name)
    assert ".target sm_90" in ptx
    assert ".f64" not in ptx
    assert ".local" not in ptx


@needs_gpu
def test_the_gpu_matches_the_exact_sum():
    import cupy

    assert nufft_error(cupy) < 2e-3


@needs_gpu
@pytest.mark.parametrize("coils", [1, 13])
def test_the_gpu_matches_the_cpu(coils):
    import cupy

    from recon.nufft import Nufft

    rng, shape = np.random.default_rng(0), (63, 80, 96)
    k = rng.standard_normal((100_000, 3)) * 12
    maps, image = np.exp(1j * rng.random((coils, 9, 9, 9))), rng.standard_normal(shape)
    cpu, gpu = Nufft(k, shape), Nufft(cupy.asarray(k), shape)
    samples = cpu.forward(image, maps)
    for ours, expected in [
        (gpu.forward(image, maps), samples),
        (gpu.adjoint(samples, maps), cpu.adjoint(samples, maps)),
    ]:
        assert np.linalg.norm(ours.get() - expected) < 1e-4 * np.linalg.norm(expected)
