import numpy as np
import pandas as pd
import pytest
from scipy import stats

from accel_study.sweep.protocol import Requirement, advice, error_table, protocol_table
from recon.plumbing.errors import InputError


def flows(errors_by_accel, seeds=(0,)):
    """Two MCAs a subject, with these errors."""
    curve = {
        "reconstruction": "gridding",
        "method": "4-point",
        "model": "",
        "subsampling": "random",
    }
    return pd.DataFrame(
        curve
        | {"subject": n // 2, "branch": n % 2, "vessel": "LR"[n % 2] + "MCA", "seed": seed}
        | {"group": "small arteries", "measure": "net_flow_ml_s", "error_percent": error}
        | {"accel": accel, "scan_time": 1 / accel, "scan_minutes": 6 / accel}
        for accel, errors in errors_by_accel.items()
        for n, error in enumerate(errors)
        for seed in seeds
    )


def answer(table, tolerance=None, vessels=None):
    need = Requirement.of(tolerance, vessels)
    errors = error_table(need.sets(table), need.tolerance_percent)
    protocol = protocol_table(errors, need.tolerance_percent, "gridding")
    return protocol.iloc[0], "\n".join(advice(protocol, need))


def failing(count, error=-9.0, of=100):
    return np.where(np.isin(np.arange(of), 2 * np.arange(count)), error, 1.0)


def test_the_shortest_scan_is_the_last_before_one_that_fails():
    table = flows({2: failing(0), 3: failing(5), 4: failing(7), 5: failing(30), 6: failing(0)})
    row, words = answer(table)
    assert list(row[["accel_low", "accel", "accel_high", "scan_minutes"]]) == [2, 3, 4, 2]
    exact = stats.binomtest(95, 100).proportion_ci()
    assert list(row[["share_low", "share_high"]]) == pytest.approx(list(exact))
    assert "3× (33% of the time, 2 min)" in words
    assert answer(table, tolerance=10)[0]["accel"] == 6
    assert answer(table, vessels="rmca")[0]["accel"] == 6
    assert answer(table, vessels="mca")[0]["n"] == 100
    with pytest.raises(InputError, match="no subject has CA; they have LMCA, RMCA"):
        answer(table, vessels="CA")


def test_the_full_scan_is_no_answer_and_what_cannot_be_measured_has_failed():
    row, words = answer(flows({1: failing(0), 2: failing(40, np.nan)}))
    assert np.isnan(row["accel"])
    assert words.endswith("no tested acceleration does")


def test_more_seeds_do_not_make_a_few_vessels_sure():
    row, words = answer(flows({2: failing(0, of=20)}, seeds=range(10)))
    assert row["share_low"] == pytest.approx(0.025 ** (1 / 20))
    assert "too few to be sure" in words
