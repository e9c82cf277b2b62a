"""`python -m accel_study.naming.training FOLDER -o model.safetensors`."""

from pathlib import Path
from typing import Annotated

import torch
import typer

from accel_study.naming.decoding import find_landmarks
from accel_study.naming.model import NamingModel
from accel_study.naming.training.fit import fit
from accel_study.naming.training.mixture import Mixture
from accel_study.naming.training.people import read_people, score_landmarks
from recon.plumbing.console import run, say
from recon.plumbing.identity import file_identity
from recon.plumbing.outputs import claim_file
from recon.simulation import TRAINING_SEEDS

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def train(
    folder: Annotated[Path, typer.Argument(help="Holds train.jsonl.gz and validation.jsonl.gz.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file.")],
    steps: Annotated[int, typer.Option(min=1, help="Gradient steps.")] = 3600,
    heads: Annotated[int, typer.Option(min=1, max=len(TRAINING_SEEDS), help="To simulate.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="Of the first weights and the examples.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Train the network that names vessels."""
    claim_file(output, overwrite=overwrite, inputs=folder.glob("*.jsonl.gz"))
    people = read_people(folder, "validation")
    torch.set_num_threads(1)  # the graphs are too small to share out
    model = NamingModel(fit(Mixture(folder, heads), steps, seed))
    scores = score_landmarks(people, (find_landmarks(person.graph, model) for person in people))
    about = {"steps": steps, "heads": heads, "seed": seed, "validation_percent": scores}
    model.write(output, about | {"people": file_identity(folder / "train.jsonl.gz")})
    say("Validation: {nodes:.1f}% of nodes and {circles:.1f}% of circles.".format(**scores))


if __name__ == "__main__":
    run(app)
