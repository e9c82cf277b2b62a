import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recon.plumbing.errors import InputError
from recon.sampling.subsample import kept_spokes, subsample
from recon.scan import RawScan, Spokes
from recon.settings import Settings


@given(st.integers(100, 5000), st.floats(1, 8), st.floats(1, 8), st.integers(0, 2**32))
def test_spokes_are_nested_sorted_and_as_many_as_asked(count, accel, further, seed):
    kept = kept_spokes(count, accel, seed)
    assert abs(len(kept) - count / accel) <= 0.5
    assert (np.diff(kept) > 0).all()
    assert np.isin(kept_spokes(count, accel * further, seed), kept).all()


def test_spokes_come_from_the_whole_scan_and_depend_on_the_seed():
    kept = kept_spokes(8000, 4, 0)
    assert np.histogram(kept, 4, (0, 8000))[0] == pytest.approx(500, abs=70)
    assert np.isin(kept_spokes(8000, 4, 1), kept).mean() == pytest.approx(0.25, abs=0.05)


def test_encodes_with_a_few_more_spokes_keep_the_same_ones():
    assert len(np.setxor1d(kept_spokes(1000, 4, 0), kept_spokes(1003, 4, 0))) <= 6


@pytest.mark.parametrize("accel", [0.5, np.nan, np.inf, 1000])
def test_impossible_accelerations_are_refused(accel):
    with pytest.raises(InputError, match="accel"):
        kept_spokes(100, accel, 0)


@pytest.mark.parametrize("time_s, first", [(None, [0, 1]), (np.array([5, 3, 1, 4, 2, 6]), [2, 4])])
def test_stopping_early_keeps_the_first_spokes_in_time(time_s, first):
    scan = RawScan("scan", "", (Spokes(np.zeros((6, 2, 3)), time_s=time_s),), 1, None, None)
    assert subsample(scan, Settings(accel=3, subsampling="first")).spokes[0].used.tolist() == first
