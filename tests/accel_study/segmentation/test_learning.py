import nibabel
import numpy as np
import pytest
import torch

import recon
from accel_study import train
from accel_study.networks.recipe import read_recipe_fields
from accel_study.segmentation import cross_validate, dice, segment
from accel_study.segmentation.recipe import SegmentationRecipe
from accel_study.segmentation.subjects import find_subjects
from accel_study.segmentation.task import SegmentationTask
from accel_study.three_point.training_set import write_subject
from recon.formats.nifti import write_nifti
from recon.simulation import Protocol, simulate_subject
from recon.velocity.angiogram import angiogram

BRIEF = {"block": 16, "batch": 2, "epochs": 1, "validation_batches": 1, "batches_per_subject": 1}


@pytest.fixture
def pairs(tube, tmp_path):
    """Four subjects, whose masks another program saved in another orientation."""
    angiogram, truth, geometry = tube
    for number in range(4):
        shifted, mask = np.roll(angiogram, number, 0), np.roll(truth, number, 0)
        write_nifti(tmp_path / "set" / f"s{number}.nii.gz", shifted, geometry)
        image = nibabel.Nifti1Image(255 * mask.T.astype(np.uint8), geometry.affine)
        turned = image.as_reoriented(np.array([[1, -1], [0, -1], [2, 1]]))
        nibabel.save(turned, tmp_path / "set" / f"S{number}_Mask.nii")
    return tmp_path / "set"


def test_the_paper_recipe_has_the_papers_settings():
    recipe = SegmentationRecipe.from_fields(read_recipe_fields("segmentation-paper"), "paper")
    assert (recipe.optimiser, recipe.learning_rate, recipe.folds) == ("adam", 1e-4, 10)
    block = recipe.network.build().down[1]
    norm, relu, convolution, dropout = block.layers[0]
    assert (type(norm), type(relu)) == (torch.nn.BatchNorm3d, torch.nn.ReLU)
    assert (convolution.out_channels, dropout.p) == (12, 0.1)
    features = torch.rand(1, norm.num_features, 4, 4, 4)
    assert torch.equal(block(features)[:, : norm.num_features], features)


def test_augmented_blocks_keep_mask_and_angiogram_together(pairs):
    recipe = SegmentationRecipe(block=24, vessel_share=1, zoom_share=0.5, shape_share=0.2)
    subjects, rng = find_subjects(pairs), np.random.default_rng(0)
    task = SegmentationTask(recipe, subjects)
    for _ in range(40):
        angiogram, mask = task.draw_block(subjects[0], rng, augment=True)
        assert angiogram.shape == mask.shape == (1, 24, 24, 24)
        if not mask.any():
            continue
        assert angiogram[mask > 0.5].mean() > 1.5 * angiogram[mask < 0.5].mean()


def test_a_network_learns_users_masks_from_random_weights(pairs, tube, tmp_path):
    changes = BRIEF | {"batches_per_subject": 10, "shape_share": 0}
    model = train(pairs, tmp_path / "model", "segmentation", changes)
    assert model.trained_on == ("scans",)
    assert dice(segment(tube[0], tube[2], tmp_path / "model"), tube[1]) > 0.85


def test_cross_validation_scores_each_subject_once(pairs, tmp_path):
    changes = BRIEF | {"folds": 2, "start_from": "default", "learning_rate": 1e-5}
    table = cross_validate(pairs, tmp_path / "folds", changes=changes)
    assert sorted(table.subject) == ["s0", "s1", "s2", "s3"]
    assert table.dice.min() > 0.8
    assert (tmp_path / "folds" / "dice.csv").exists()


def test_a_simulated_training_set_brings_its_true_masks(tmp_path):
    subject = simulate_subject(1000, Protocol(matrix=32, coils=2))
    results = list(recon.reconstruct_accelerations(subject.scan, (1, 2), recon.Settings()))
    truth = subject.truth.vessel_mask
    write_subject(tmp_path, "one", "train", results, simulated=True, vessel_mask=truth)
    (found,) = find_subjects(tmp_path)
    examples, mask, _ = found.read()
    assert found.simulated
    np.testing.assert_array_equal(mask, truth)
    for images, result in zip(examples, results, strict=True):
        np.testing.assert_allclose(images.velocity * result.venc_cm_s, result.velocity[0], atol=0.1)
        np.testing.assert_allclose(
            images.angiogram, angiogram(images.magnitude, images.velocity, 1), rtol=0.01, atol=1e-3
        )


def test_a_released_training_set_gives_its_angiograms(shared_data):
    examples, mask, _ = find_subjects(shared_data / "release_1" / "dataset")[0].read()
    assert examples[0].velocity is None
    assert examples[0].angiogram[mask].mean() > 2 * examples[0].angiogram.mean()


def test_fine_tuning_on_results_reports_the_starting_model_s_loss(ball, tmp_path, capsys):
    for number in range(2):
        result, mask = ball(radius=3 + number)
        recon.write_result(tmp_path / "set" / f"s{number}.h5", result)
        write_nifti(tmp_path / "set" / f"s{number}_mask.nii.gz", mask, result.geometry)
    changes = BRIEF | {"start_from": "default", "learning_rate": 1e-12}
    losses = train(tmp_path / "set", tmp_path / "model", "segmentation", changes).training
    assert losses["starting_validation_loss"] == pytest.approx(losses["validation_loss"], rel=0.01)
    assert f"{losses['starting_validation_loss']:.4g}" in "".join(capsys.readouterr())


def test_the_paper_s_network_learns_too(pairs, tube, tmp_path):
    changes = BRIEF | {"batches_per_subject": 15, "learning_rate": 0.01, "network": {"growth": 4}}
    model = train(pairs, tmp_path / "model", "segmentation-paper", changes)
    assert dice(segment(tube[0], tube[2], model), tube[1]) > 0.8


def test_a_missing_or_misplaced_mask_is_named(pairs, tube):
    angiogram, truth, geometry = tube
    write_nifti(pairs / "new.nii", angiogram, geometry)
    with pytest.raises(recon.InputError, match=r"new\.nii: has no partner"):
        find_subjects(pairs)
    elsewhere = recon.Geometry.from_fov(truth.shape, 30, centre_mm=(200, 0, 0))
    write_nifti(pairs / "new_mask.nii", truth, elsewhere)
    with pytest.raises(recon.InputError, match=r"new_mask\.nii: lies .*outside"):
        find_subjects(pairs)[0].read()
