import csv

import pandas as pd

from accel_study.figures.files import save_figure, write_csv
from accel_study.figures.style import journal_style, new_figure
from accel_study.jobs.results import write_results


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    table = pd.DataFrame({"name": ["=1+1", "@a", "ICA, left"], "flow": [-1.5, 1 / 3, 2.0]})
    write_csv(table, tmp_path / "table.csv")
    rows = list(csv.reader((tmp_path / "table.csv").read_text().splitlines()))
    assert rows == [["name", "flow"], ["'=1+1", "-1.5"], ["'@a", "0.333333"], ["ICA, left", "2"]]


def test_a_figure_with_any_title_saves_to_the_same_bytes_twice(tmp_path):
    for stem in ("first.1", "second.1"):
        with journal_style():
            figure = new_figure(1, 1)
            figure.subplots().set_title(r"$\not{maths$")
        save_figure(figure, tmp_path / stem)
    for kind, magic in {"png": b"\x89PNG", "pdf": b"%PDF"}.items():
        first = (tmp_path / f"first.1.{kind}").read_bytes()
        assert first.startswith(magic)
        assert first == (tmp_path / f"second.1.{kind}").read_bytes()


def test_new_results_replace_all_earlier_ones_and_nothing_else(tmp_path):
    table = pd.DataFrame({"a": [1]})
    (tmp_path / "notes.csv").write_text("mine")
    write_results(tmp_path, {}, {"old": table, "both": table})
    write_results(tmp_path, {}, {"both": table})
    assert sorted(path.name for path in tmp_path.glob("*.csv")) == ["both.csv", "notes.csv"]
