from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import recon
from accel_study import infer, infer_file, load_model, shipped_path, vessel_mask
from accel_study.cli import app
from accel_study.networks.recipe import read_recipe_fields
from accel_study.three_point import prediction, stages
from accel_study.three_point.recipe import ThreePointRecipe
from recon import InputError
from recon.simulation import Protocol, simulate_subject
from recon.velocity.cine import join_frames


def predict(encodes, model):
    return prediction.predict(encodes, model, mixed_precision=False).velocity


@pytest.fixture(scope="module")
def head():
    """A simulated subject at 1× and 6×."""
    scan = simulate_subject(2050, Protocol(matrix=64, voxel_size_mm=1.0)).scan
    return list(recon.reconstruct_accelerations(scan, [1, 6]))


@contextmanager
def inputs_of(module):
    seen = []
    with module.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments)):
        yield seen


def vessel_rmse(result, reference):
    vessel = reference.angiogram[0] > 0.5
    return np.sqrt(np.mean((result.velocity - reference.velocity)[0][:, vessel] ** 2)) / 80


@pytest.mark.parametrize("name", ["default", "four-point", "default-1x"])
def test_shipped_models_are_small_and_come_with_their_recipe(name):
    model = load_model(name, "cpu")
    assert model.path.stat().st_size <= 10e6
    assert model.recipe == ThreePointRecipe.from_fields(read_recipe_fields(name), name)
    assert model.identity[:12] in shipped_path(f"models/{name}.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("direction", [(0, 0, 1), (2, 1, -2), (1, 2, 3), (-1, -1, 0)])
def test_poiseuille_flow_that_no_simulator_made(tube, model, direction):
    result = tube((41, 38, 39), direction)
    assert vessel_rmse(infer(result, model), result) < 0.045


def test_voxels_need_not_be_cubes(tube, model):
    result = tube((20, 40, 40), (1, 1, 2), voxel=(2, 1, 1))
    assert vessel_rmse(infer(result, model), result) < 0.06


def test_a_simulated_subject(head, model):
    full, fast = head
    mask = vessel_mask(full.angiogram[0], 0.002)

    def error(result):
        return np.abs(result.velocity - full.velocity)[0][:, mask].mean() / 80

    assert error(infer(full, model)) < 0.03
    assert error(infer(fast, model)) < error(fast)


def test_the_phantom_of_another_program(shared_data, model):
    folder = shared_data / "uw_flow_phantom"
    truth = np.load(folder / "truth.npz")
    result = infer(recon.reconstruct(folder / "MRI_Raw.h5"), model)
    error = (result.velocity[0] - truth["velocity"]) / result.venc_cm_s
    assert np.sqrt(np.mean(error[:, truth["core"]] ** 2)) < 0.04
    assert np.sqrt(np.mean(error[:, truth["static"]] ** 2)) < 0.015


@pytest.mark.parametrize("factor", [1j, 3e-9 * np.exp(2j), -7e11])
def test_global_phase_and_scale_change_nothing(tube, model, factor):
    result = tube()
    encodes, head = result.three_point_input[0], result.magnitude[0] > 0
    changed = predict(np.complex64(factor * encodes), model)
    np.testing.assert_allclose(changed[:, head], predict(encodes, model)[:, head], atol=1e-4)


def test_reversing_all_phases_reverses_the_flow(tube, model):
    encodes = tube().three_point_input[0]
    np.testing.assert_allclose(predict(encodes.conj(), model), -predict(encodes, model), atol=1e-4)


def test_a_jet_beyond_venc_aliases_instead_of_averaging_out():
    plain, conjugate = torch.tensor([[1.08, 0.98, 0.2, 0.1], [0.88, 0.98, -0.4, 0.3]])
    torch.testing.assert_close(
        stages._reconciled(plain, conjugate).abs(), torch.tensor([0.9, 1, 0.3, 0.2])
    )


def test_pieces_leave_no_seams(head, model, monkeypatch):
    encodes = head[0].three_point_input[0]
    with inputs_of(model.network.scout) as blocks, inputs_of(model.network.refiner) as parts:
        whole = predict(encodes, model)
        assert len(blocks) == len(parts) == 2  # the first checks the shared moment
        monkeypatch.setattr(stages, "TILE", 20)
        monkeypatch.setattr(stages, "CELLS_AT_ONCE", 3000)
        pieced = predict(encodes, model)
    assert min(len(blocks), len(parts)) > 6
    assert np.abs((pieced - whole + 1) % 2 - 1).max() < 1e-4


def test_air_is_skipped_and_only_flow_is_refined(tube, model):
    result = tube((40, 40, 200))
    with inputs_of(model.network.scout) as blocks, inputs_of(model.network.refiner) as parts:
        velocity = predict(result.three_point_input[0], model)
    assert sum(block[0, :3].numel() for block in blocks[1:]) < 0.4 * velocity.size
    assert not velocity[..., :70].any()
    vessel_cells = np.count_nonzero(result.angiogram) / 8
    assert vessel_cells < sum(len(part.places) for part in parts[1:]) < 4 * vessel_cells


def test_streaks_do_not_pass_for_tissue(tube, model):
    result = tube((40, 40, 200))
    streaks = np.random.default_rng(0).normal(0, 0.5, (40, 40, 200, 2)) @ [1, 1j]
    seen = predict(np.complex64(result.three_point_input[0] + streaks), model).any(axis=0)
    assert seen[result.magnitude[0] > 0].all()
    assert not seen[..., :60].any()


def test_a_bare_tube_in_air_is_not_skipped(tube, model):
    result = tube(direction=(1, 0, -1))
    vessel = result.angiogram[0] > 0
    assert predict(result.three_point_input[0] * vessel, model).any(axis=0)[vessel].all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu(head, model):
    on_gpu = infer(head[0], load_model("default", "cuda"))
    assert vessel_rmse(on_gpu, infer(head[0], model)) < 0.005


@pytest.mark.parametrize("shape", [(2, 2, 2), (3, 17, 5)])
@pytest.mark.parametrize("value", [0, 1])
def test_tiny_and_empty_images(model, shape, value):
    velocity = predict(np.full((3, *shape), value, np.complex64), model)
    assert velocity.shape == (3, *shape)
    assert np.abs(velocity).max() < 0.1


def test_background_correction_and_unwrapping_are_applied(tube, model, monkeypatch):
    result = tube(direction=(1, 0, 0))
    fast = result.velocity[0] / 80 * 1.8
    aliased = (fast + 0.05 + 1) % 2 - 1
    monkeypatch.setattr(
        "accel_study.three_point.inference.predict",
        lambda *_, **__: stages.Prediction(aliased.copy()),
    )
    found = infer(replace(result, attributes={"unwrap": True}), model, correct_background=True)
    head = result.magnitude[0] > 0
    np.testing.assert_allclose(found.velocity[0][:, head] / 80, fast[:, head], atol=0.01)


def test_the_command_takes_every_frame_of_a_true_3_point_scan(tube, model, tmp_path, monkeypatch):
    frames = [tube(direction=direction) for direction in [(1, 0, 0), (0, 1, -1)]]
    result = replace(join_frames(frames, len(frames)), velocity=None, angiogram=None)
    monkeypatch.chdir(tmp_path)
    recon.write_result("scan.h5", result)
    for _ in range(2):  # the same command again needs no --overwrite
        assert CliRunner().invoke(app, ["infer", "scan.h5", "--device", "cpu"]).exit_code == 0
    written = recon.read_result("scan_3pt.h5")
    expected = np.concatenate([infer(frame, model).velocity for frame in frames])
    np.testing.assert_array_equal(written.velocity, expected)
    assert written.attributes["model_identity"] == model.identity
    assert written.attributes["model_notice"] == "Trained on simulation. For research only."
    with pytest.raises(InputError, match="different result"):
        infer_file("scan.h5", "scan_3pt.h5", model, correct_background=True)
    with pytest.raises(InputError, match="is an input"):
        infer_file("scan.h5", "scan.h5", model, overwrite=True)


def test_our_training_files_can_be_inferred(tube, model, dataset, tmp_path):
    infer_file(dataset / "train/s1.h5", tmp_path / "out.h5", model)
    expected = infer(tube((40, 42, 38), (1, 1, -1), seed=1), model)
    assert vessel_rmse(recon.read_result(tmp_path / "out.h5"), expected) < 0.002


@pytest.mark.parametrize(
    ("changes", "venc", "cause"),
    [
        ({"three_point_input": None}, None, "has no three_point_input"),
        ({"three_point_input": np.full((1, 3, 8, 8, 8), np.nan + 0j)}, None, "not finite"),
        ({"venc_cm_s": None}, None, "holds no venc"),
        ({}, 0.8, "unusual in cm/s"),
    ],
)
def test_bad_input_leaves_no_output(tube, model, tmp_path, changes, venc, cause):
    recon.write_result(tmp_path / "in.h5", replace(tube((8, 8, 8)), **changes))
    with pytest.raises(InputError, match=f"in.h5: .*{cause}"):
        infer_file(tmp_path / "in.h5", tmp_path / "out.h5", model, venc_cm_s=venc)
    assert [path.name for path in tmp_path.iterdir()] == ["in.h5"]
