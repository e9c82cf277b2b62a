import multiprocessing
import signal

import pytest

from accel_study import Workers
from accel_study.cohort.subject import Subject
from accel_study.jobs import runner
from recon.plumbing import identity
from recon.plumbing.errors import InputError
from tests.accel_study.cohort.toy_job import ToyJob, run


def test_a_kill_in_the_middle_of_a_write_loses_only_the_work_in_hand(tmp_path):
    names = ["first", "fatal", "last"]
    process = multiprocessing.get_context("spawn").Process(target=run, args=(tmp_path, names))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["first"]
    assert list(tmp_path.glob("*.partial"))

    outcome = run(tmp_path, names, merciful=True)
    assert (outcome.reused, outcome.computed) == (("first",), ("fatal", "last"))
    assert not list(tmp_path.glob("*.partial"))


def test_each_gpu_gets_a_process_and_no_subject_stops_another(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    names = ["a", "b", "fatal", "raises", "other-version", "c"]
    outcome = run(tmp_path, names, Workers(gpus=(0, 2)))
    assert outcome.computed == ("a", "b", "c")
    assert {(tmp_path / name).read_text() for name in "ab"} == {"4", "6"}
    assert "worker died" in outcome.failed["fatal"]
    assert outcome.failed["raises"] == "ValueError: two lines"
    assert "another version" in outcome.failed["other-version"]


def test_one_place_to_run_must_be_chosen():
    with pytest.raises(InputError, match="only one"):
        Workers(processes=2, gpus=(0,))


def test_named_gpus_must_work():
    assert Workers(gpus=(7,)).place(None).device == "cuda"
    assert Workers(processes=2).place(None).device == "auto"


def test_a_full_disk_ends_the_job_in_one_line(tmp_path, capsys):
    with pytest.raises(InputError, match="full: cannot be written: No space left"):
        run(tmp_path, ["first", "full", "last"])
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["first"]
    assert not capsys.readouterr().err


def test_a_large_scan_is_hashed_once_when_its_turn_comes(tmp_path, monkeypatch):
    events, hash_piece = [], identity._hash_piece
    monkeypatch.setattr(identity, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(identity, "SETTLED_S", 0)
    monkeypatch.setattr(identity, "REMEMBERED_BYTES", 0)
    monkeypatch.setattr(runner, "QUICKLY_HASHED_BYTES", 0)

    def noting(path, piece):
        events.append((path.name, len(list(tmp_path.glob("out/[!.]*")))))
        return hash_piece(path, piece)

    monkeypatch.setattr(identity, "_hash_piece", noting)
    subjects = [Subject(name, tmp_path / name) for name in "ab"]
    for subject in subjects:
        subject.source.write_text(subject.name)
    assert runner.run_job(ToyJob(tmp_path / "out"), subjects).computed == ("a", "b")
    assert events == [("a", 0), ("b", 1)]
    subjects[0].source.chmod(0o400)
    assert runner.run_job(ToyJob(tmp_path / "out"), subjects).reused == ("a", "b")
