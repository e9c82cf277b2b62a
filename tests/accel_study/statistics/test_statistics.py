"""Published worked examples, and properties that hold for any data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from accel_study.statistics import (
    agreement_table,
    bland_altman,
    icc,
    interval_table,
    mean_interval,
    regress,
    rmse,
)
from recon.plumbing.errors import InputError

# Bland and Altman, Lancet 1986, Table 1: peak expiratory flow by two meters, in L/min.
WRIGHT = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
# Shrout and Fleiss, 1979: four judges rate six targets.
JUDGES = [[9, 6, 8, 7, 10, 6], [2, 1, 4, 1, 5, 2], [5, 3, 6, 2, 6, 4], [8, 2, 8, 6, 9, 7]]
# NIST Statistical Reference Datasets, "Norris".
NORRIS_X = """0.2 337.4 118.2 884.6 10.1 226.5 666.3 996.3 448.6 777.0 558.2 0.4 0.6 775.5 666.9
338.0 447.5 11.6 556.0 228.1 995.8 887.6 120.2 0.3 0.3 556.8 339.1 887.2 999.0 779.0 11.1 118.3
229.2 669.1 448.9 0.5"""
NORRIS_Y = """0.1 338.8 118.1 888.0 9.2 228.1 668.5 998.5 449.1 778.9 559.2 0.3 0.1 778.1 668.8
339.3 448.9 10.8 557.7 228.3 998.0 888.8 119.6 0.3 0.6 557.6 339.3 888.0 998.5 778.9 10.2 117.6
228.9 668.4 449.2 0.2"""


def test_regression_gives_nists_certified_values():
    line = regress(*(np.array(text.split(), float) for text in (NORRIS_X, NORRIS_Y)))
    t = stats.t.ppf(0.975, 34)
    assert line.slope == approx(1.00211681802045, rel=1e-12)
    assert line.intercept == approx(-0.262323073774029, rel=1e-9)
    assert line.r_squared == approx(0.999993745883712, rel=1e-12)
    assert line.slope_high - line.slope == approx(t * 0.000429796848199937, rel=1e-9)
    assert line.intercept - line.intercept_low == approx(t * 0.23281823430153, rel=1e-9)


def test_bland_altman_gives_the_papers_values():
    limits = bland_altman(MINI, WRIGHT)
    assert (limits.bias, limits.sd) == approx((-2.1, 38.8), abs=0.05)
    assert (limits.bias_low, limits.bias_high) == approx((-22.0, 17.8), abs=0.06)
    assert (limits.limit_low, limits.limit_high) == approx((-78.1, 73.9), abs=0.05)
    assert limits.limits_percent == approx(100 * 78.1 / np.mean(MINI), abs=0.05)


def test_icc_gives_shrout_and_fleiss_values():
    assert icc(*JUDGES) == approx((0.29, 0.019, 0.76), abs=0.002)


@given(st.integers(0, 2**31), st.integers(3, 40))
def test_p_values_and_intervals_match_scipy(seed, count):
    x, noise = np.random.default_rng(seed).normal(size=(2, count))
    line = regress(x, 0.7 * x + noise)
    assert line.p_value == approx(stats.linregress(x, 0.7 * x + noise).pvalue)
    assert line.p_unit_slope == approx(stats.linregress(x, -0.3 * x + noise).pvalue)
    assert mean_interval(x)[1:] == approx(tuple(stats.ttest_1samp(x, 0).confidence_interval()))


def test_identical_methods_agree_perfectly_and_a_bias_lowers_the_icc():
    line = regress(WRIGHT, WRIGHT)
    assert (line.slope, line.r_squared, line.p_value, line.p_unit_slope) == (1, 1, 0, 1)
    assert icc(WRIGHT, WRIGHT) == (1, 1, 1)
    assert icc(WRIGHT, np.add(WRIGHT, 100)).icc < 0.75
    assert rmse(WRIGHT, np.add(WRIGHT, 100)) == 100


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([1, 2], [1, 2], "3 or more"),
        ([1, 2, 3], [1, 2], "one shape"),
        ([1, 2, np.nan], [1, 2, 3], "NaN"),
        ([1, 1, 1], [1, 2, 3], "differ"),
    ],
)
def test_unusable_samples_are_refused(x, y, cause):
    with pytest.raises(InputError, match=cause):
        regress(x, y)


def test_agreement_table_has_a_row_per_group_that_is_large_enough():
    pairs = pd.DataFrame({"group": ["a"] * 15 + ["b"] * 2, "reference": MINI, "estimate": WRIGHT})
    (row,) = agreement_table(pairs, ["group"]).itertuples()
    assert (row.group, row.n, row.icc_form) == ("a", 15, "ICC(2,1)")
    assert row.slope == regress(MINI[:15], WRIGHT[:15]).slope
    assert row.limit_high == bland_altman(MINI[:15], WRIGHT[:15]).limit_high
    assert row.icc_low == icc(MINI[:15], WRIGHT[:15]).icc_low


def test_intervals_count_subjects_not_rows():
    table = pd.DataFrame({"accel": 1, "subject": list("aabbcc"), "slope": [0, 2, 1, 3, 2, 4]})
    (row,) = interval_table(table, ["accel"], ["slope"]).itertuples()
    assert (row.subjects, row.slope) == (3, 2)
    assert row.slope_high == approx(2 + 4.303 / 3**0.5, abs=1e-3)
