"""The figures and tables that close a job."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from accel_study.figures import files
from accel_study.jobs.products import Product, remove_products


def write_results(
    folder: Path, figures: Mapping[str, Figure], tables: Mapping[str, pd.DataFrame]
) -> None:
    """Save figures and tables under their stems, in place of all that the last call saved there.

    So no earlier file is left among newer ones, even after a kill.
    """
    names = [f"{stem}.{kind}" for stem in figures for kind in ("png", "pdf")]
    names += [f"{stem}.csv" for stem in tables]
    remove_products(folder, keep=())
    with Product(tuple(folder / name for name in names), key="").writing():
        for stem, figure in figures.items():
            files.save_figure(figure, folder / stem)
        for stem, table in tables.items():
            files.write_csv(table, folder / f"{stem}.csv")
