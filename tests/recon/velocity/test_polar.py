import numpy as np
import pytest
from scipy import ndimage

from recon.velocity.polar import polar
from recon.velocity.static_tissue import over_neighbours, smooth


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_polar_is_as_exact_as_float32(scale):
    parts = np.random.default_rng(0).standard_normal((2, 9, 20, 30, 2)) * scale
    parts[0, 0, 0, :9] = np.indices((3, 3)).reshape(2, -1).T - 1
    values = (parts @ [1, 1j]).astype(np.complex64)[:, ::2]
    size, phase = polar(values)
    np.testing.assert_allclose(size, np.abs(values.astype(complex)), rtol=4e-7)
    np.testing.assert_allclose(phase, np.angle(values.astype(complex)), atol=4e-7)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 5, 2), (2, 3, 1, 4), (3, 4, 5, 6)])
def test_neighbourhoods_are_scipy_s(shape):
    volumes, axes = np.random.default_rng(0).random(shape), (-3, -2, -1)
    np.testing.assert_allclose(smooth(volumes), ndimage.uniform_filter(volumes, 3, axes=axes))
    least = ndimage.minimum_filter(volumes, 3, axes=axes)
    np.testing.assert_array_equal(over_neighbours(np.minimum, volumes), least)
