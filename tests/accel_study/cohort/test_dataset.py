from dataclasses import replace

import h5py
import numpy as np
import pytest

import recon
from accel_study import Cohort, Subject, load_manifest, load_model, make_dataset, simulate
from accel_study.three_point.channels import mean_absolute, to_channels
from accel_study.three_point.task import ThreePointTask
from accel_study.three_point.training_set import find_subjects
from accel_study.workflows import dataset
from recon.formats.nifti import read_nifti, write_nifti
from recon.plumbing.errors import InputError
from recon.simulation import Protocol, read_truth, simulate_subject


@pytest.fixture
def make(saved, tmp_path):
    def make(**options):
        return make_dataset(
            saved / "data_manifest.yaml", tmp_path / "set", **{"accels": [2]} | options
        )

    return make


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_saved_subjects_are_the_simulated_ones(saved):
    scan, truth = load_manifest(saved / "data_manifest.yaml").subject("sim-3000").load()
    direct = simulate_subject(3000, Protocol(matrix=24, voxel_size_mm=2, coils=2))
    np.testing.assert_array_equal(scan.read(3, slice(None)), direct.scan.read(3, slice(None)))
    np.testing.assert_array_equal(truth.velocity, direct.truth.velocity)
    mask, _ = read_nifti(saved / "sim-3000/vessel_mask.nii.gz")
    np.testing.assert_array_equal(mask, direct.truth.vessel_mask)


def test_simulate_never_writes_over_its_own_manifest(tmp_path):
    (manifest := tmp_path / "data_manifest.yaml").write_text(
        "version: 1\nsubjects: [{seed: 1, split: test}]"
    )
    with pytest.raises(InputError, match="is an input"):
        simulate(manifest, tmp_path, overwrite=True)


def test_the_set_holds_the_reconstruction_and_the_users_mask(make, saved, tmp_path):
    geometry = read_truth(saved / "sim-1000/truth.h5").geometry
    mask = np.zeros(geometry.shape, bool)
    mask[3:9, 4:6, 10:20] = True
    write_nifti(saved / "own.nii.gz", mask, geometry)
    edit(saved / "data_manifest.yaml", "split: train", "split: train\n  mask: own.nii.gz")
    make().check()
    first, second = find_subjects(tmp_path / "set")
    assert (first.split, second.split, first.simulated) == ("train", "test", True)
    assert [example.accel for example in first.examples] == [1, 2]
    expected = recon.reconstruct(saved / "sim-1000/MRI_Raw.h5").velocity[0] / 80
    np.testing.assert_allclose(first.examples[1].read("velocity"), expected, atol=1e-3)
    np.testing.assert_array_equal(first.examples[0].read("vessel_mask")[0], mask)


def change_a_sample(saved):
    with h5py.File(saved / "sim-1000/MRI_Raw.h5", "r+") as file:
        file["Kdata/KData_E1_C0"][0, 0, 0] = file["Kdata/KData_E1_C0"][0, 0, 1]


@pytest.mark.parametrize(
    "change",
    [
        change_a_sample,
        lambda saved: edit(saved / "sim-1000/MRI_Raw.yaml", "venc_cm_s: 80", "venc_cm_s: 90"),
        lambda saved: edit(saved / "data_manifest.yaml", "train", "train\n  venc_cm_s: 90"),
        lambda saved: (saved / "../set/train/sim-1000.h5").write_bytes(b"cut short"),
        lambda saved: (saved / "../set/train/sim-1000.h5").unlink(),
    ],
)
def test_a_rerun_does_only_what_changed(make, saved, change):
    assert make().computed == ("sim-1000", "sim-3000")
    assert make().computed == ()
    change(saved)
    assert make().computed == ("sim-1000",)


def test_a_new_method_redoes_everything_and_new_options_need_overwrite(make, monkeypatch, tmp_path):
    make()
    monkeypatch.setattr(dataset, "code_version", lambda *parts: "edited")
    assert make().reused == ()
    with pytest.raises(InputError, match="--overwrite"):
        make(layout="authors")
    assert make(layout="authors", overwrite=True).reused == ()
    names = sorted(path.name for path in (tmp_path / "set/test").glob("*.h5"))
    assert names == ["Images_sim-3000_R1.h5", "Images_sim-3000_R2.h5"]


def test_a_subject_that_moves_leaves_nothing_in_its_old_split(make, saved, tmp_path):
    make()
    edit(saved / "data_manifest.yaml", "split: train", "split: validation")
    make()
    assert [subject.split for subject in find_subjects(tmp_path / "set")] == ["validation", "test"]


def test_a_damaged_scan_fails_alone_and_its_stale_file_goes(make, saved, tmp_path):
    make()
    (saved / "sim-1000/MRI_Raw.h5").write_bytes(b"not a scan")
    outcome = make()
    assert "MRI_Raw.h5" in outcome.failed["sim-1000"]
    assert [subject.name for subject in find_subjects(tmp_path / "set")] == ["sim-3000"]
    with pytest.raises(InputError, match="sim-1000"):
        outcome.check()


def test_a_scan_that_is_out_of_reach_keeps_its_file(make, saved, tmp_path):
    make()
    (saved / "sim-1000").rename(saved / "unmounted")
    assert list(make().failed) == ["sim-1000"]
    (saved / "unmounted").rename(saved / "sim-1000")
    assert make().computed == ()


def test_a_raw_file_in_the_way_is_never_overwritten(make, saved, tmp_path):
    (tmp_path / "set/train").mkdir(parents=True)
    raw = (saved / "sim-1000/MRI_Raw.h5").rename(tmp_path / "set/train/sim-1000.h5")
    before = raw.read_bytes()
    edit(saved / "data_manifest.yaml", "sim-1000/MRI_Raw.h5", "../set/train/sim-1000.h5")
    assert "is an input" in make(overwrite=True).failed["sim-1000"]
    assert raw.read_bytes() == before


def test_a_set_holds_several_seeds_and_cardiac_frames_to_train_on(tmp_path):
    protocol = Protocol(matrix=24, voxel_size_mm=2, coils=2, spokes=600)
    subjects = [Subject("a", 1, "train", protocol=protocol)]
    options = {"accels": [2], "seeds": "0,1", "settings": recon.Settings(frames=3)}
    make_dataset(Cohort(subjects), tmp_path / "set", **options).check()
    (stored,) = find_subjects(tmp_path / "set")
    kinds = [(example.frames, example.accel) for example in stored.examples]
    assert kinds == [(1, 1), (1, 2), (1, 2), *[(3, 1)] * 3, *[(3, 2)] * 6]
    assert len({example.read("image").tobytes() for example in stored.examples}) == 12

    scan, last = subjects[0].with_pulse().load()[0], stored.examples[-1]
    target = recon.reconstruct(scan, recon.Settings(frames=3)).velocity[2] / 80
    np.testing.assert_allclose(last.read("velocity"), target, atol=1e-3)
    fast = recon.reconstruct(scan, recon.Settings(2, seed=1, frames=3, method="gridding"))
    encodes = fast.three_point_input[2]
    image = to_channels(encodes) / mean_absolute(encodes)
    np.testing.assert_allclose(last.read("image"), image, rtol=2e-3, atol=1e-3)
    assert last.has("vessel_mask")
    assert not last.has("true_velocity")

    task = ThreePointTask(load_model().recipe, [stored])
    frames = replace(stored, examples=stored.examples[3:])
    assert all(
        one.isfinite().all() for one in task.draw_block(frames, np.random.default_rng(0), True)
    )
    with pytest.raises(InputError, match="one seed and no frames"):
        make_dataset(Cohort(subjects), tmp_path / "other", layout="authors", **options)
