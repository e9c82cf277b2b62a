import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel_study import vessel_mask
from recon.plumbing.errors import InputError


def test_the_brightest_tenth_of_a_percent_stays_unless_isolated():
    angiogram = np.random.default_rng(0).random((20, 20, 20))
    vessel = np.zeros(angiogram.shape, bool)
    vessel[range(7), range(7), range(7)] = True
    angiogram[vessel] = 5
    angiogram[15, 3, 9] = 9
    np.testing.assert_array_equal(vessel_mask(angiogram), vessel)


@given(st.floats(1e-6, 0.1), st.integers(0, 99))
def test_masks_grow_with_the_fraction_and_never_exceed_it(fraction, seed):
    angiogram = np.random.default_rng(seed).random((9, 10, 11))
    small, large = vessel_mask(angiogram, fraction), vessel_mask(angiogram, 2 * fraction)
    assert small.sum() <= round(fraction * angiogram.size)
    assert not (small & ~large).any()


@pytest.mark.parametrize("fraction", [0, -1, 1, np.nan])
def test_a_fraction_out_of_range_is_refused(fraction):
    with pytest.raises(InputError, match="fraction"):
        vessel_mask(np.ones((4, 4, 4)), fraction)
