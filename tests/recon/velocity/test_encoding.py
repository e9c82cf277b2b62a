from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recon.plumbing.errors import InputError
from recon.velocity.encoding import (
    BALANCED,
    FIVE_POINT,
    REFERENCED,
    first_moments,
    gives_velocity,
    three_point_encodes,
    three_point_gains,
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (None, REFERENCED),
        (None, REFERENCED[1:]),
        (None, FIVE_POINT),
        (None, np.zeros((1, 3))),
        ("4pt-referenced", REFERENCED),
        ("4-point Balanced", BALANCED),
        (" Hadamard", BALANCED),
        ("five_point", FIVE_POINT),
        ("5pt", FIVE_POINT),
        ([[0, 0, 0], [0, 0, 1]], [[0, 0, 0], [0, 0, 1]]),
    ],
)
def test_names_and_matrices(name, expected):
    np.testing.assert_array_equal(first_moments(name, len(expected)), expected)


@pytest.mark.parametrize(
    ("encoding", "count"),
    [
        (None, 2),
        ("balanced", 5),
        ("spiral", 4),
        ("", 4),
        ([[1, 2], [3, 4]], 2),
        ([[1, 2, 3], [4]], 2),
        ([[np.nan, 0, 0]], 1),
        ([[90, 0, 0]], 1),
    ],
)
def test_bad_encodings_are_refused(encoding, count):
    with pytest.raises(InputError, match="encoding"):
        first_moments(encoding, count)


def test_venc_is_the_speed_that_turns_a_phase_difference_by_pi():
    np.testing.assert_array_equal(REFERENCED[1:] - REFERENCED[0], np.eye(3))
    assert [np.linalg.norm(a - b) for a, b in combinations(BALANCED, 2)] == pytest.approx([1] * 6)
    assert np.linalg.norm(FIVE_POINT[1:] - FIVE_POINT[0], axis=1) == pytest.approx(1)


def test_what_each_encoding_offers():
    assert three_point_encodes(REFERENCED) == (1, 2, 3)
    assert three_point_encodes(REFERENCED[1:]) == (0, 1, 2)
    assert three_point_encodes(REFERENCED[::-1]) == (2, 1, 0)
    assert three_point_encodes(BALANCED) == (3, 2, 1)
    assert three_point_encodes(REFERENCED[:3]) is None
    assert three_point_encodes(REFERENCED[:2]) is None
    assert three_point_encodes(np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]])) is None
    assert all(map(gives_velocity, [REFERENCED, BALANCED, FIVE_POINT]))
    assert not any(map(gives_velocity, [REFERENCED[1:], np.zeros((1, 3)), REFERENCED * [1, 1, 0]]))


@given(
    gains=st.tuples(*[st.sampled_from([-1, -0.5, 0.53, 1, 1.2])] * 3),
    shared=st.tuples(*[st.floats(-1, 1)] * 3),
    order=st.permutations(range(4)),
)
def test_the_three_point_input_is_found_by_the_differences_alone(gains, shared, order):
    moments = (REFERENCED * gains + shared)[order]
    assert three_point_encodes(moments) == tuple(map(order.index, (1, 2, 3)))
    np.testing.assert_allclose(three_point_gains(moments), gains, atol=1e-9)
