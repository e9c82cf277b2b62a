"""How well two methods agree. All intervals are two-sided 95% intervals."""

from accel_study.statistics.agreement import ICC_FORM, BlandAltman, Icc, bland_altman, icc
from accel_study.statistics.groups import compare_groups
from accel_study.statistics.intervals import Interval, mean_interval
from accel_study.statistics.regression import Regression, regress, rmse
from accel_study.statistics.tables import agreement_table, interval_table

__all__ = [
    "ICC_FORM",
    "BlandAltman",
    "Icc",
    "Interval",
    "Regression",
    "agreement_table",
    "bland_altman",
    "compare_groups",
    "icc",
    "interval_table",
    "mean_interval",
    "regress",
    "rmse",
]
