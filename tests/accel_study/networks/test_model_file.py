import contextlib

import numpy as np
import pytest
import safetensors.torch
import torch

from accel_study.networks import model_file
from accel_study.networks.devices import choose_device
from accel_study.networks.model_file import read_model, write_model
from accel_study.three_point import load_model
from recon import InputError


@pytest.fixture
def saved(toy, tmp_path):
    recipe = toy(start_from="/data/Jane Doe/earlier").recipe
    weights = recipe.network.build().state_dict()
    path = tmp_path / "toy.safetensors"
    write_model(path, weights, recipe, ("simulation",), {"steps": 3})
    return path, type(recipe), weights


def test_round_trip(saved):
    path, recipe_type, weights = saved
    model = read_model(path, recipe_type, "cpu")
    torch.testing.assert_close(model.network.state_dict(), weights, rtol=0, atol=0)
    assert (model.name, model.training, model.network.training) == ("toy", {"steps": 3}, False)
    assert model.notice == "Trained on simulation. For research only."
    assert b"Jane" not in path.read_bytes()


def test_damage_is_refused_or_harmless(saved):
    path, recipe_type, _ = saved
    whole, identity = path.read_bytes(), read_model(path, recipe_type).identity
    for position in np.random.default_rng(0).integers(len(whole), size=150):
        path.write_bytes(whole[:position])
        with pytest.raises(InputError, match="damaged"):
            read_model(path, recipe_type)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with contextlib.suppress(InputError):
            assert read_model(path, recipe_type).identity == identity
            assert whole[position : position + 1] == b" "


def test_wrong_files_are_named(saved, tmp_path):
    safetensors.torch.save_file({"a": torch.ones(1)}, tmp_path / "foreign")
    torch.save({}, tmp_path / "pickled")
    causes = {
        saved[0]: "is a toy model",
        tmp_path / "foreign": "not a radial-flow model",
        tmp_path / "pickled": "not a model file",
        tmp_path: "holds no model.safetensors",
        "defualt": "not one of the shipped default",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load_model(path)


def test_a_later_format_is_refused(saved, monkeypatch):
    monkeypatch.setattr(model_file, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="upgrade"):
        read_model(*saved[:2])


def test_a_missing_gpu_is_explained(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="cuda cannot be used"):
        choose_device("cuda")
