"""`accel-study train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from recon.plumbing.console import say
from recon.plumbing.errors import InputError


def train(
    dataset: Annotated[Path, typer.Argument(help="A training set, as make-dataset writes it.")],
    recipe: Annotated[
        str, typer.Option(help="default, fine-tune, paper, large, segmentation or a YAML file.")
    ] = "default",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The model's folder.", show_default="model-RECIPE"),
    ] = None,
    start_from: Annotated[
        str | None, typer.Option(help="Fine-tune this model: a shipped name, a file or a folder.")
    ] = None,
    fold: Annotated[
        int | None, typer.Option(help="Cross-validate: hold out this group of subjects, from 1.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="The most epochs to train for.")] = None,
    cpu_minutes: Annotated[
        float | None, typer.Option(help="Fit the run into this much processor time.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Of the weights, blocks and folds.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe's key; may be repeated."),
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another run in the folder.")
    ] = False,
) -> None:
    """Train or fine-tune a network. The same command again resumes an interrupted run."""
    from accel_study.networks import training

    flags = {"start_from": start_from, "fold": fold, "seed": seed}
    flags |= {"epochs": epochs, "cpu_minutes": cpu_minutes}  # type: ignore[dict-item]
    fields = dict(map(_parse_change, changes or []))
    fields |= {key: value for key, value in flags.items() if value is not None}
    output = output or Path(f"model-{Path(recipe).stem}" + (f"-fold-{fold}" if fold else ""))
    model = training.train(dataset, output, recipe, fields, device=device, overwrite=overwrite)
    say(
        "Kept epoch {best_epoch}, with a validation loss of {validation_loss:.4g}, "
        "after {steps} steps on {subjects} subjects.".format(**model.training)
    )
    if (before := model.training.get("starting_validation_loss")) is not None:
        is_better = model.training["validation_loss"] < before
        advice = "" if is_better else " It is no worse, so keep using it, or lower learning_rate."
        say(f"The starting model had {before:.4g}.{advice}")
    say(f"The model is in {output}; use it with --model {output}. {model.notice}")


def _parse_change(text: str) -> tuple[str, Any]:
    from recon.plumbing.yaml_file import parse_yaml

    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: must have the form KEY=VALUE")
    return key.strip().lower(), parse_yaml(value.encode(), f"--set {text}")
