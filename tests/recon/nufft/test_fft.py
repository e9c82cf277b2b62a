import numba
import numpy as np
import pytest

from recon.nufft.cpu import fft
from recon.nufft.cpu.pack import empty_packs
from recon.nufft.grid import GridAxis
from recon.nufft.operator import MAX_VOXELS_PER_AXIS


@pytest.mark.parametrize("has_room", [True, False], ids=["AVX-512", "fewer registers"])
@pytest.mark.parametrize("voxels", [320, 345])  # 20 × 20, and 18 × 24
def test_both_kinds_of_code_give_numpys_fft(monkeypatch, has_room, voxels):
    monkeypatch.setattr(fft, "_HAS_ROOM", has_room)
    axis = GridAxis(voxels)
    length = axis.period
    cells, found, line = (empty_packs(length + 1) for _ in range(3))
    cells[:] = np.random.default_rng(0).standard_normal((length + 1, 16)).view(complex)
    expected = np.fft.ifft(cells[:length], axis=0, norm="forward")[axis.frequencies]
    transform = numba.njit(lambda route, a, b, c: fft._traced(length, route, a, b, a, c))
    transform(fft.to_voxels(axis, np.arange(1)), cells, found, line)
    assert np.abs(found[:voxels] - expected).max() < 1e-4


def test_every_allowed_size_has_its_passes():
    for period in {GridAxis(voxels).period for voxels in range(1, MAX_VOXELS_PER_AXIS + 1)}:
        assert np.prod(fft._radices(period)) == period
