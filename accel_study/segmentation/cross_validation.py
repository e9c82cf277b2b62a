"""Scores every subject with a network that was not trained on it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from accel_study.figures.files import write_csv
from accel_study.networks.model_file import Model
from accel_study.networks.recipe import read_recipe_fields
from accel_study.networks.splits import split_subjects
from accel_study.networks.training import train
from accel_study.segmentation.masks import segment_images
from accel_study.segmentation.overlap import centreline_dice, dice
from accel_study.segmentation.recipe import SegmentationRecipe
from accel_study.segmentation.subjects import MaskedSubject, find_subjects
from recon.geometry import Geometry


def cross_validate(
    dataset: str | Path,
    output: str | Path,
    recipe: str | Path = "segmentation",
    changes: Mapping[str, Any] | None = None,
    *,
    device: str = "auto",
    overwrite: bool = False,
) -> pd.DataFrame:
    """Train each fold into `output/fold-K`, unless it is there, and write `output/dice.csv`.

    The arguments are those of `accel_study.train`. The table has a row for each subject, whose
    `role` is `validation` if it helped to pick its fold's epoch, and `test` if not.
    """
    changes = dict(changes or {})
    folds = SegmentationRecipe.from_fields(read_recipe_fields(recipe) | changes, recipe).folds
    subjects = find_subjects(Path(dataset))
    rows: list[dict[str, Any]] = []
    for fold in range(1, folds + 1):
        folder, held_out = Path(output) / f"fold-{fold}", changes | {"fold": fold}
        model = train(dataset, folder, recipe, held_out, device=device, overwrite=overwrite)
        rows += _held_out_scores(subjects, model)
    table = pd.DataFrame(rows)
    write_csv(table, Path(output) / "dice.csv")
    return table


def _held_out_scores(subjects: list[MaskedSubject], model: Model) -> Iterator[dict[str, Any]]:
    splits = split_subjects(subjects, model.recipe)
    for role in ("validation", "test"):
        for subject in (one for one in subjects if one in splits[role]):
            examples, truth, _ = subject.read()
            mask = segment_images(examples[0], Geometry.from_fov(truth.shape, truth.shape), model)
            scores = {"dice": dice(mask, truth), "centreline_dice": centreline_dice(mask, truth)}
            yield {"subject": subject.name, "fold": model.recipe.fold, "role": role} | scores
