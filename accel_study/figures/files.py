"""Writing figures and tables, atomically."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from accel_study.figures.style import journal_style
from recon.plumbing.outputs import atomic

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@journal_style()
def save_figure(figure: Figure, stem: Path, formats: Sequence[str] = ("png", "pdf")) -> None:
    """Write `stem.png` and `stem.pdf`. The same figure always gives the same bytes."""
    if layout := figure.get_layout_engine():  # once for all formats: it costs more than drawing
        layout.execute(figure)
        figure.set_layout_engine(None)
    for kind in formats:
        with atomic(stem.with_name(f"{stem.name}.{kind}")) as partial:
            figure.savefig(
                partial, format=kind, metadata={"CreationDate": None} if kind == "pdf" else None
            )


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index. Text that a spreadsheet would run gets a leading `'`."""
    text = {name: table[name].map(_inert) for name in table.select_dtypes(exclude="number")}
    inert = table.assign(**text).rename(columns=_inert)
    with atomic(path) as partial:
        inert.to_csv(partial, index=False, float_format="%.6g", lineterminator="\n")


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
