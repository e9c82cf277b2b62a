"""One scan in one row: its totals, its pulse wave velocity and its quality."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from accel_study.flow.measure import Flow
from recon.quality.table import quality_row

INFLOWS = (("LICA", "RICA", "BA"), ("LICA", "RICA", "LVA", "RVA"))
OUTFLOWS = (("LTS", "RTS"), ("SSS", "STR"))
"""Each total is the sum over the first of its sets whose vessels are all named."""

MAX_IMBALANCE_PERCENT = 25


def scan_summary(flow: Flow) -> dict[str, Any]:
    """The row of `scan.csv`. Its `flags` say in words what to check, and are empty if nothing."""
    quality, wave = quality_row(flow.attributes), flow.pulse_wave
    return {
        **_total(
            flow, "total_cerebral_flow", INFLOWS[::-1] if _misses_confluence(flow) else INFLOWS
        ),
        **_total(flow, "venous_outflow", OUTFLOWS),
        "pulse_wave_velocity_m_s": wave.velocity_m_s,
        "pulse_wave_velocity_low_m_s": wave.low_m_s,
        "pulse_wave_velocity_high_m_s": wave.high_m_s,
        "pulse_wave_withheld": wave.withheld,
        "junction_imbalance_percent": flow.imbalance_percent,
        "flags": "; ".join(filter(None, [str(quality.pop("quality_flags")), *_flags(flow)])),
        **quality,
    }


def _total(flow: Flow, title: str, choices: Sequence[Sequence[str]]) -> dict[str, Any]:
    vessels = flow.vessels.set_index(flow.vessels["vessel"].str.upper())
    parts = next((list(names) for names in choices if set(names) <= set(vessels.index)), [])
    rows = vessels.loc[parts].drop_duplicates("branch")
    # The vessels of one scan share most of their errors, so the uncertainties add up in full.
    total, reach = rows[["net_flow_ml_s", "net_flow_uncertainty_ml_s"]].sum().astype(float)
    return {
        f"{title}_ml_s": total if parts else np.nan,
        f"{title}_uncertainty_ml_s": reach if parts else np.nan,
        f"{title}_from": "+".join(parts),
    }


def _misses_confluence(flow: Flow) -> bool:
    """Whether the BA is one branch with just one of two vertebral arteries, so lacks the other."""
    branch = dict(zip(flow.vessels["vessel"].str.upper(), flow.vessels["branch"], strict=True))
    vertebral = {branch[name] for name in ("LVA", "RVA") if name in branch}
    return len(vertebral) == 2 and branch.get("BA") in vertebral


def _flags(flow: Flow) -> list[str]:
    flags, named = [], set(flow.vessels["vessel"].str.upper())
    if flow.missing:
        flags.append(f"no branch lies at the point given for {', '.join(flow.missing)}")
    if named & set(INFLOWS[0]) and not any(named >= set(names) for names in INFLOWS):
        absent = ", ".join(name for name in INFLOWS[0] if name not in named)
        flags.append(f"no total cerebral flow without {absent}")
    if _misses_confluence(flow):
        flags.append("BA shares its branch with one vertebral artery, so its flow may be too low")
    if (flow.imbalance_percent or 0) > MAX_IMBALANCE_PERCENT:
        flags.append(f"inflow and outflow differ by {flow.imbalance_percent:.0f}% at the junctions")
    return flags
