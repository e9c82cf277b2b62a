"""A cohort's flows at a glance: a figure, and a page that leads to each scan's own."""

from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from accel_study.figures.style import GREY, PALETTE, journal_style, new_figure
from accel_study.flow.page.build import PAGE, TEMPLATES
from accel_study.workflows.flow_tables import TOTALS, shown_flows
from recon.plumbing.outputs import atomic

SCANS = "scans"
_TITLES = dict(zip(("Total cerebral flow", "Venous outflow"), TOTALS, strict=False))


@journal_style()
def cohort_figure(table: pd.DataFrame) -> Figure:
    """Every scan's totals and flows, by group. Bars are medians, and flagged scans are rings."""
    figure, groups = new_figure(2.8), list(table.groupby("group", sort=False))
    panels = figure.subplots(1, 2, width_ratios=(1, 4))
    totals = {title.replace(" ", "\n", 1): column for title, column in _TITLES.items()}
    for axes, columns in zip(panels, (totals, shown_flows(table)), strict=True):
        for index, (group, rows) in enumerate(groups):
            colour, width = PALETTE[index % len(PALETTE)], 0.8 / len(groups)
            middle = np.arange(len(columns)) - 0.4 + (index + 0.5) * width
            flows = rows[list(columns.values())]
            x = middle + np.linspace(-0.3, 0.3, len(rows) + 2)[1:-1, None] * width
            faces = np.repeat(np.where(rows["flags"] == "", colour, "none"), len(columns))
            axes.scatter(x, flows, 7, edgecolors=colour, facecolors=faces, linewidths=0.5)
            axes.hlines(
                flows.median(), middle - 0.45 * width, middle + 0.45 * width, "black", lw=0.8
            )
            axes.plot([], "o", color=colour, label=f"{group or 'scans'} ({len(rows)})")
        axes.set_xticks(range(len(columns)), list(columns), fontsize=6)
        axes.set(xlim=(-0.6, len(columns) - 0.4), ylim=(0, None))
    panels[0].set_ylabel("Net flow (mL/s)")
    panels[1].plot([], "o", color=GREY, markerfacecolor="none", label="flagged")
    figure.legend(handles=panels[1].lines, loc="outside upper right", ncols=6, handletextpad=0)
    return figure


def write_index(path: Path, table: pd.DataFrame, failed: list[str], notice: str) -> None:
    """Write a page that lists the scans, flagged ones first."""
    columns = _TITLES | shown_flows(table) | {"Pulse wave (m/s)": TOTALS[2]}
    columns = {title: column for title, column in columns.items() if table[column].notna().any()}
    rows = [
        {
            **row,
            "link": quote(f"{SCANS}/{row['subject']}/{PAGE}"),
            "cells": ["" if pd.isna(row[at]) else f"{row[at]:.2f}" for at in columns.values()],
        }
        for row in table.sort_values("flags", key=lambda x: x == "", kind="stable").to_dict(
            "records"
        )
    ]
    page = TEMPLATES.get_template("cohort.html")
    with atomic(path) as partial:
        partial.write_text(
            page.render(rows=rows, titles=columns, failed=failed, notice=notice), "utf-8"
        )
