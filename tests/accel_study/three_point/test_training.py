import json

import h5py
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from accel_study import infer, load_model, train
from accel_study.cli import app
from accel_study.networks.recipe import read_recipe_fields
from accel_study.three_point.recipe import ThreePointRecipe
from accel_study.three_point.task import ThreePointTask
from accel_study.three_point.training_set import Example, find_subjects
from recon import InputError

QUICK = {"start_from": None, "epochs": 1, "batches_per_subject": 2, "validation_batches": 1}
QUICK |= {"batch": 2, "block": 12}


def recipe(name, **changes):
    return ThreePointRecipe.from_fields(read_recipe_fields(name) | changes, name)


def test_the_paper_recipe_is_the_papers():
    paper = recipe("paper")
    assert (paper.block, paper.batch, paper.batches_per_subject, paper.epochs) == (64, 8, 15, 400)
    assert (paper.optimiser, paper.learning_rate, paper.augmentation) == ("adam", 1e-4, "flips")
    assert sum(map(torch.numel, paper.network.build().parameters())) == pytest.approx(2e6, rel=0.02)


def test_the_loss_is_equation_1(dataset):
    task = ThreePointTask(recipe("paper", block=12), find_subjects(dataset))
    velocity, maps = torch.rand(2, 3, 12, 12, 12), torch.rand(2, 2, 12, 12, 12)
    encodes = torch.complex(torch.rand(2, 3, 12, 12, 12), velocity + 2)
    loss = task.loss(lambda channels: channels[:, 1::2], encodes, velocity, maps)
    assert loss.item() == pytest.approx(3 * 2**2 * maps[:, 0].mean().item())


@pytest.mark.parametrize(("name", "accels"), [("default-1x", {1}), ("large", {1, 4})])
def test_only_the_recipes_accelerations_are_read(dataset, tmp_path, monkeypatch, name, accels):
    seen, read_many = set(), Example.read_many
    monkeypatch.setattr(Example, "read_many", lambda e, *a: seen.add(e.accel) or read_many(e, *a))
    train(dataset, tmp_path, name, QUICK)
    assert seen == accels


def test_training_learns_the_common_mode(dataset, tube, tmp_path):
    small = {"kind": "phase", "cell_width": 32, "message_width": 12, "spacings": [1]}
    keys = QUICK | {"network": small, "batches_per_subject": 60, "learning_rate": 0.005}
    keys |= {"shape_share": 0, "unconserved_share": 0, "other_moment_share": 0}  # too few steps
    result = tube(direction=(1, 1, -1), seed=9)
    found = infer(result, train(dataset, tmp_path, "default", keys)).velocity[0].mean(axis=0)
    vessel, common = result.angiogram[0] > 0, result.velocity[0].mean(axis=0)
    assert np.abs(found - common)[vessel].mean() < 0.4 * np.abs(common)[vessel].mean()


def test_a_run_repeats_from_its_own_recipe_and_guards_its_folder(dataset, tmp_path):
    first = train(dataset, tmp_path / "a", "default", QUICK)
    again = train(dataset, tmp_path / "b", tmp_path / "a/recipe.yaml")
    assert torch.equal(first.network.scout.head.weight, again.network.scout.head.weight)
    assert train(dataset, tmp_path / "a", "default", QUICK).identity == first.identity
    with pytest.raises(InputError, match="other results"):
        train(dataset, tmp_path / "a", "default", QUICK | {"seed": 7})
    with pytest.raises(InputError, match="model to start from"):
        train(dataset, tmp_path / "a", "default", {"start_from": tmp_path / "a"}, overwrite=True)
    other = train(dataset, tmp_path / "a", "default", QUICK | {"seed": 7}, overwrite=True)
    assert not torch.equal(first.network.scout.head.weight, other.network.scout.head.weight)


def test_the_command_fine_tunes_on_the_authors_files(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index, subject in enumerate(find_subjects(dataset)):
        volumes = subject.examples[0].read_many(["image", "velocity", "magnitude"])
        image, velocity, weight = (np.moveaxis(volume, 0, -1) for volume in volumes)
        with h5py.File(f"Images_{index}.h5", "w") as file:
            file.update(IMAGE=image, VELOCITY=velocity, WEIGHT=weight[..., 0])
    flags = "train . --recipe fine-tune --start-from default-1x --epochs 1"
    flags += " --set batches_per_subject=1 --set validation_batches=1 --set learning_rate=1e-5"
    assert CliRunner().invoke(app, flags.split()).exit_code == 0
    tuned, start = load_model("model-fine-tune"), load_model("default-1x")
    assert tuned.notice == "Trained on simulation and scans. For research only."
    assert (
        0 < (tuned.network.scout.head.weight - start.network.scout.head.weight).abs().max() < 1e-4
    )
    split = json.loads((tmp_path / "model-fine-tune/split.json").read_text())
    assert [len(names) for names in split.values()] == [2, 1, 0]


@pytest.mark.parametrize("weight", ["magnitude", "angiogram", "velocity"])
def test_the_papers_network_trains_with_each_weight(dataset, tmp_path, weight):
    keys = QUICK | {"loss_weight": weight, "batches_per_subject": 1}
    assert train(dataset, tmp_path, "paper", keys).training["steps"] == 2


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"learning_rat": 1}, "did you mean learning_rate"),
        ({"block": 30}, "block: .*multiple of 4"),
        ({"border": 16}, "border must be"),
        ({"fold": 6}, "fold must be from 1 to 5"),
        ({"task": "cooking"}, "task must be one of"),
    ],
)
def test_bad_recipes_are_refused_before_any_output(dataset, tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        train(dataset, tmp_path / "out", "default", changes)
    assert not (tmp_path / "out").exists()
