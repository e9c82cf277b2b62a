import multiprocessing
import signal

import pytest

from accel_study import Workers
from recon.plumbing.errors import InputError
from tests.accel_study.cohort.toy_job import run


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
    assert outcome.failed["raises"] == "MemoryError: two lines"
    assert "another version" in outcome.failed["other-version"]


def test_one_place_to_run_must_be_chosen():
    with pytest.raises(InputError, match="only one"):
        Workers(processes=2, gpus=(0,))


def test_named_gpus_must_work():
    assert Workers(gpus=(7,)).place(None).device == "cuda"
    assert Workers(processes=2).place(None).device == "auto"
