"""Training a network from a recipe and a training set, into a folder."""

import json
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import yaml

from accel_study.figures.files import write_csv
from accel_study.networks.devices import choose_device
from accel_study.networks.loop import Trainer
from accel_study.networks.model_file import MODEL_FILE, Model, read_model, write_model
from accel_study.networks.recipe import Recipe, read_recipe_fields
from accel_study.networks.splits import split_subjects
from accel_study.networks.task import Task, TrainingSubject
from recon.plumbing.console import progress
from recon.plumbing.errors import InputError
from recon.plumbing.locks import reserved_folder
from recon.plumbing.outputs import RUN_RECORD, atomic, claim_folder

TASKS = {
    "three_point": "accel_study.three_point.task:ThreePointTask",
    "segmentation": "accel_study.segmentation.task:SegmentationTask",
}
CHECKPOINT_FILE = "checkpoint.safetensors"


def train(
    dataset: str | Path,
    output: str | Path,
    recipe: str | Path = "default",
    changes: Mapping[str, Any] | None = None,
    *,
    device: str = "auto",
    overwrite: bool = False,
) -> Model:
    """Train a network, or go on with the same run if `output` holds an interrupted one.

    Args:
        dataset: a training set's folder.
        output: gets model.safetensors, recipe.yaml, split.json and history.csv.
        recipe: a shipped recipe's name, or a YAML file.
        changes: keys of the recipe to set, such as `{"start_from": "default"}` or `{"fold": 2}`.
        device: `auto`, `cpu` or `cuda`.
        overwrite: allows replacing another run in `output`.
    """
    output, chosen_device = Path(output), choose_device(device)
    task_type, settings, start = _resolve(recipe, changes or {})
    if start and start.path.resolve() == (output / MODEL_FILE).resolve():
        raise InputError(f"{output}: holds the model to start from; train into another folder")
    splits = split_subjects(task_type.find_subjects(Path(dataset)), settings)
    with reserved_folder(output):
        _claim(output, settings, splits, start, overwrite)
        if not (output / MODEL_FILE).exists():
            task = task_type(settings, splits["train"])
            # Done now, the loader processes of a GPU run share this instead of each repeating it.
            for subject in progress([*splits["train"], *splits["validation"]], "Preparing"):
                task.prepare(subject)
            with torch.random.fork_rng():
                torch.manual_seed(settings.seed)
                network = start.network if start else settings.network.build()
                trainer = Trainer(task, network, splits, chosen_device, output / CHECKPOINT_FILE)
                trainer.run()
            _write_outcome(output, trainer, splits["train"], start)
    return read_model(output, task_type.recipe_type, device)


def _resolve(
    name: str | Path, changes: Mapping[str, Any]
) -> tuple[type[Task], Recipe, Model | None]:
    """Find a recipe's task, its validated fields and the model it starts from."""
    fields = read_recipe_fields(name) | dict(changes)
    if (task_name := str(fields.setdefault("task", "three_point"))) not in TASKS:
        raise InputError(f"{name}: task must be one of {', '.join(TASKS)}, not {task_name!r}")
    task_type: type[Task] = pkgutil.resolve_name(TASKS[task_name])
    start = None
    if fields.get("start_from") is not None:
        fields["start_from"] = str(fields["start_from"])
        start = task_type.load_start(fields["start_from"])
        fields["network"] = start.recipe.network
        fields = {key: getattr(start.recipe, key) for key in start.recipe.inherited} | fields
    return task_type, task_type.recipe_type.from_fields(fields, name), start


def _claim(
    output: Path,
    recipe: Recipe,
    splits: Mapping[str, Sequence[TrainingSubject]],
    start: Model | None,
    overwrite: bool,
) -> None:
    """Reserve `output` for this run, and clear away what another run left there."""
    fields = recipe.model_dump(mode="json")
    run = {
        "command": "train",
        "recipe": fields | {"start_from": start.identity if start else None},
        "data": {split: [one.identity for one in members] for split, members in splits.items()},
    }
    record = output / RUN_RECORD
    earlier = record.read_bytes() if record.is_file() else None
    claim_folder(output, run, overwrite=overwrite)
    if record.read_bytes() != earlier:
        for name in (MODEL_FILE, CHECKPOINT_FILE, "history.csv"):
            (output / name).unlink(missing_ok=True)
    names = {split: [one.name for one in members] for split, members in splits.items()}
    with atomic(output / "split.json") as partial:
        partial.write_text(json.dumps(names, indent=2) + "\n", encoding="utf-8")
    with atomic(output / "recipe.yaml") as partial:
        partial.write_text(yaml.safe_dump(fields, sort_keys=False), encoding="utf-8")


def _write_outcome(
    output: Path, trainer: Trainer, subjects: Sequence[TrainingSubject], start: Model | None
) -> None:
    record = trainer.record
    sources = {"simulation" if one.simulated else "scans" for one in subjects}
    trained_on = tuple(sorted(sources.union(start.trained_on if start else ()), reverse=True))
    summary = {
        "subjects": len(subjects),
        "steps": record.step,
        "cpu_s": round(record.cpu_s, 1),
        "best_epoch": record.best["epoch"],
        "validation_loss": record.best["validation_loss"],
        "starting_validation_loss": record.starting_loss,
        "started_from": start.identity if start else None,
    }
    write_csv(pd.DataFrame(record.history), output / "history.csv")
    write_model(output / MODEL_FILE, trainer.best_weights, trainer.recipe, trained_on, summary)
    trainer.checkpoint.unlink()
