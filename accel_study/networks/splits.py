"""Which subjects train, validate and test."""

from collections.abc import Sequence

import numpy as np

from accel_study.networks.recipe import Recipe
from accel_study.networks.task import TrainingSubject
from recon.plumbing.errors import InputError


def split_subjects(
    subjects: Sequence[TrainingSubject], recipe: Recipe
) -> dict[str, list[TrainingSubject]]:
    """Group subjects under `train`, `validation` and `test`.

    With a `fold`, all subjects are dealt into `folds` groups, and that one is halved between
    validation and test (doi 10.1002/mrm.29469, section 2.4). Otherwise each keeps its own split;
    if none validates, a ninth of the training subjects do, as in that paper.
    """
    rng = np.random.default_rng(recipe.seed)
    shuffled = [subjects[index] for index in rng.permutation(len(subjects))]
    if recipe.fold is not None:
        if len(subjects) < 2 * recipe.folds:
            needed = f"{recipe.folds} folds need {2 * recipe.folds} subjects"
            raise InputError(f"{needed}, and the training set has {len(subjects)}")
        held_out = shuffled[recipe.fold - 1 :: recipe.folds]
        moved = {one.name: ("validation", "test")[i % 2] for i, one in enumerate(held_out)}
        split_of = {one.name: moved.get(one.name, "train") for one in subjects}
    else:
        split_of = {one.name: one.split for one in subjects}
        if "validation" not in split_of.values():
            training = [one.name for one in shuffled if one.split == "train"]
            split_of |= dict.fromkeys(training[::9], "validation")
    if "train" not in split_of.values():
        raise InputError("the training set needs a subject to train on and another to validate on")
    return {
        split: [one for one in subjects if split_of[one.name] == split]
        for split in ("train", "validation", "test")
    }
