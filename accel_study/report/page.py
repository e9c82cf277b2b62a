"""The report's sections, and saving them as files and as one self-contained page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from accel_study.flow.compare import MEASURES
from accel_study.jobs.results import write_results
from accel_study.report.published import Published
from recon.plumbing.outputs import atomic

PAGE = "report.html"

_HEADINGS = {
    "accel": "R",
    "accel_3_point": "3-point R",
    "accel_4_point": "4-point R",
    "angle_deg": "Median angle (°)",
    "ICC": "ICC",
    "icc": "ICC(2,1)",
    "limits_percent": "Limits of agreement (%)",
    "mean_absolute_correction_venc": "Mean absolute correction (venc)",
    "mean_correction_venc": "Mean correction (venc)",
    "n": "n",
    "p_value": "p",
    "r2": "R²",
    "r_squared": "R²",
    "rmse_venc": "RMSE (venc)",
    "residual_venc": "RMSE about the line (venc)",
    "scan_minutes": "Minutes",
    "share": "Share within",
    "rmse_3_point_venc": "3-point RMSE (venc)",
    "rmse_4_point_venc": "4-point RMSE (venc)",
    "centreline_dice": "Centreline Dice",
}


@dataclass(frozen=True, eq=False)
class Table:
    """A table that is saved whole, and shown with the columns `shown`, or with all of them.

    The page puts the columns NAME_low and NAME_high in brackets behind NAME.
    """

    frame: pd.DataFrame
    caption: str
    shown: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Section:
    """A part of the page.

    Attributes:
        title: its heading.
        text: what it shows.
        figures: by the stem of their files.
        tables: by the stem of their files.
        details: tables that are only linked to, by the stem of their files.
        published: what the paper found.
        lacking: what is needed to complete it.
        commands: that supply what is lacking.
    """

    title: str
    text: str
    figures: Mapping[str, Figure] = field(default_factory=dict)
    tables: Mapping[str, Table] = field(default_factory=dict)
    details: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    published: Published | None = None
    lacking: str = ""
    commands: Sequence[str] = ()


def without_constants(table: pd.DataFrame) -> pd.DataFrame:
    """Name the reconstruction, the subsampling and the model only where there are several."""
    names = ("reconstruction", "subsampling", "model")
    return table.drop(columns=[name for name in names if len(set(table[name]) - {""}) < 2])


def write_page(folder: Path, sections: Sequence[Section], facts: Mapping[str, Any]) -> None:
    """Save the sections' figures and tables, and then the page that holds them."""
    figures: dict[str, Figure] = {}
    tables: dict[str, pd.DataFrame] = {}
    for section in sections:
        figures |= section.figures
        tables |= {stem: table.frame for stem, table in section.tables.items()}
        tables |= section.details
    write_results(folder, figures, tables)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("accel_study", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["readable"] = readable
    templates.filters["embedded"] = lambda name: b64encode((folder / name).read_bytes()).decode()
    page = templates.get_template("page.html").render(sections=sections, **facts)
    with atomic(folder / PAGE) as partial:
        partial.write_bytes(page.encode())


def readable(frame: pd.DataFrame, shown: Sequence[str] = ()) -> pd.DataFrame:
    """Return text under headings for people, with each interval behind its value."""
    names = shown or [name for name in frame if not name.endswith(("_low", "_high"))]
    rows = [[_cell(name, row) for name in names] for row in frame.to_dict("records")]
    headings = [_HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in names]
    return pd.DataFrame(rows, columns=headings)


def _cell(name: str, row: Mapping[str, Any]) -> str:
    text = _text(name, row[name])
    low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
    return (
        text
        if pd.isna(low) and pd.isna(high)
        else f"{text} [{_text(name, low)}, {_text(name, high)}]"
    )


def _text(name: str, value: Any) -> str:
    if isinstance(value, float) and pd.isna(value):
        return "none"
    if not isinstance(value, float) and not name.startswith("accel"):
        return MEASURES.get(value, str(value)) if name == "measure" else str(value)
    if name.startswith("accel"):
        return f"{value:.3g}×"
    if name == "p_value" and value < 0.001:
        return "< 0.001"
    decimals = 4 if name.endswith("_venc") else 1 if name.endswith(("_deg", "_percent")) else 3
    return f"{value:z.{decimals}f}".replace("-", "−")
