import pytest

from accel_study.networks.recipe import Recipe, read_recipe_fields
from recon import InputError


def read(tmp_path, text):
    (path := tmp_path / "own.yaml").write_text(f"task: any\nnetwork: {{}}\n{text}")
    return Recipe.from_fields(read_recipe_fields(path), path)


def test_numbers_mean_what_people_mean(tmp_path):
    recipe = read(tmp_path, "epochs: 010\nBatch: 4.0\nlearning_rate: 1e-3\nformat_version: 1\n")
    assert (recipe.epochs, recipe.batch, recipe.learning_rate) == (10, 4, 0.001)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epochs: 1\nEpochs: 2", "line 4: .* epochs is given twice"),
        ("epochs: 1:30", "epochs: should be a valid integer"),
        ("epochs: yes", "epochs: should be a valid integer"),
        ("epoch: 3", "did you mean epochs"),
    ],
)
def test_a_recipe_is_as_strict_as_a_manifest(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"own.yaml: .*{cause}"):
        read(tmp_path, text)
