"""A cohort's flows as one table, in which an odd scan stands out."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from accel_study.cohort.subject import Subject
from accel_study.naming import MAIN_VESSELS, VESSELS
from accel_study.statistics import compare_groups

TOTALS = ("total_cerebral_flow_ml_s", "venous_outflow_ml_s", "pulse_wave_velocity_m_s")
COMPARED = ("net_flow_ml_s", "pulsatility_index")
PER_VESSEL = (*COMPARED, "net_flow_uncertainty_ml_s", "peak_velocity_cm_s", "damping_factor")

WATCHED = {
    "quality_snr": -1,
    "quality_vessel_noise_cm_s": 1,
    "quality_static_offset_cm_s": 1,
    "quality_conservation_misfit": 1,
    "junction_imbalance_percent": 1,
}
"""Figures that each scan is compared with the others in, and the way in which they get worse."""

MIN_SCANS = 5
USUAL_SHARE = 0.75
"""A vessel that so many of the scans have is missed in the others."""
MAX_DEVIATIONS = 4.5
MIN_DEVIATION = 0.15
"""Of the logarithm. Scans that are much alike must not make a small difference look large."""

_TEXT = ("vessel", "upstream", "flags", "pulse_wave_withheld", "venous_outflow_from")
_EMPTY_IS_NAN = {"keep_default_na": False, "na_values": [""]}


def gathered(folders: Sequence[Path], subjects: Sequence[Subject], name: str) -> pd.DataFrame:
    """Join the table `name` of each subject's folder, behind the columns subject and group."""
    tables = []
    for folder, subject in zip(folders, subjects, strict=True):
        table = pd.read_csv(folder / name, dtype=dict.fromkeys(_TEXT, str), **_EMPTY_IS_NAN)
        table = table.fillna(dict.fromkeys(_TEXT, "")).rename(columns={"group": "vessel_group"})
        table.insert(0, "subject", subject.name)
        table.insert(1, "group", subject.group or "")
        tables.append(table)
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def cohort_table(scans: pd.DataFrame, vessels: pd.DataFrame) -> pd.DataFrame:
    """A row per subject: its flags and totals, the figures of each vessel, and its quality."""
    spelling = {name.upper(): name for name in (*vessels["vessel"].unique()[::-1], *VESSELS)}
    vessels = vessels.assign(vessel=vessels["vessel"].map(lambda name: spelling[name.upper()]))
    found, scans = set(vessels["vessel"]), scans.set_index("subject")
    names = [name for name in VESSELS if name in found] + sorted(found - set(VESSELS))
    wide: dict[str, pd.Series] = {}
    for measure in filter(vessels.__contains__, PER_VESSEL):
        table = vessels.pivot(index="subject", columns="vessel", values=measure)
        wide |= {f"{name}_{measure}": table[name] for name in names if table[name].notna().any()}
    per_vessel = pd.DataFrame(wide, index=scans.index)
    flags = {subject: [text] if text else [] for subject, text in scans["flags"].items()}
    for subject, text in (*_oddities(scans), *_absences(per_vessel, names)):
        flags[subject].append(text)
    scans["flags"] = ["; ".join(texts) for texts in flags.values()]
    first, last = scans[["group", "flags"]], scans.filter(regex="^quality_")
    totals = scans.drop(columns=[*first, *last])
    return pd.concat([first, totals, per_vessel, last], axis=1).reset_index()


def group_table(table: pd.DataFrame, subjects: Sequence[Subject]) -> pd.DataFrame:
    """Compare the totals, and the flow and pulsatility of each vessel, between the groups."""
    people = [("person", s.person.casefold()) if s.person else ("scan", s.name) for s in subjects]
    grouped = table.assign(person=list(map(repr, people))).query("group != ''")
    return compare_groups(grouped, [*TOTALS, *(name for name in table if name.endswith(COMPARED))])


def shown_flows(table: pd.DataFrame) -> dict[str, str]:
    """The flow columns of the main vessels and of the user's own, by the vessel's name."""
    end = f"_{COMPARED[0]}"
    columns = {name.removesuffix(end): name for name in table if name.endswith(end)}
    return {name: at for name, at in columns.items() if name in MAIN_VESSELS or name not in VESSELS}


def _oddities(scans: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Quality figures that lie far from those of the other scans, and totals unlike theirs."""
    for name, worse in WATCHED.items():
        values = scans[name][scans[name] > 0]
        if len(values) >= MIN_SCANS:
            excess = worse * np.log(values / values.median())  # scans differ by factors
            deviation = max(1.4826 * excess.abs().median(), MIN_DEVIATION)
            for subject, value in values[excess > MAX_DEVIATIONS * deviation].items():
                figure = f"{name.removeprefix('quality_')} is {value:.3g}"
                yield subject, f"{figure}, against {values.median():.3g} in the median scan"
    sources = scans["venous_outflow_from"][scans["venous_outflow_from"] != ""]
    for subject, source in sources[sources != np.append(sources.mode(), "")[0]].items():
        yield str(subject), f"venous outflow is from {source}, unlike that of most scans"


def _absences(per_vessel: pd.DataFrame, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    found = per_vessel[[f"{name}_{COMPARED[0]}" for name in names]].notna().set_axis(names, axis=1)
    usual = [name for name in shown_flows(per_vessel) if found[name].mean() >= USUAL_SHARE]
    for subject, row in found[usual].iterrows():
        if not row.all():
            yield str(subject), f"{', '.join(row.index[~row])} not named"
