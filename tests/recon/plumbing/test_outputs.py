import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from recon import Geometry, InputError, Result, read_result, write_result
from recon.plumbing.locks import reserved_file, reserved_folder
from recon.plumbing.outputs import atomic, claim_folder, require_disk


def test_a_failed_write_leaves_the_earlier_file_alone(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"table.csv": "earlier"}


def test_what_a_killed_run_left_is_cleared_away_by_the_next(tmp_path):
    for name in (".a[1].h5.01234567.partial", ".a[1].h5.lock"):
        (tmp_path / name).touch()
    with atomic(tmp_path / "a[1].h5") as partial:
        partial.touch()
    assert [*tmp_path.iterdir()] == [tmp_path / "a[1].h5"]


def test_a_second_writer_is_refused_before_its_work_and_the_first_is_unharmed(tmp_path):
    path, begun = tmp_path / "new" / "a.h5", []
    result = Result(Geometry.from_fov((3, 4, 5), 100), np.ones((1, 3, 4, 5), np.float32))

    def second():
        begun.append("second")
        yield result

    def first():
        with ThreadPoolExecutor() as pool, pytest.raises(InputError, match="another run is"):
            pool.submit(write_result, tmp_path / "link" / "a.h5", second()).result()
        yield result

    (tmp_path / "link").symlink_to("new")
    with reserved_file(path):
        write_result(path, first())
    assert not begun and read_result(path).magnitude.all() and [*path.parent.iterdir()] == [path]


def test_a_reserved_folder_refuses_another_process_and_is_not_left_behind_empty(tmp_path):
    code = "import sys, pathlib, recon.plumbing.locks as locks\n"
    code += "with locks.reserved_folder(pathlib.Path(sys.argv[1])): pass"
    command = [sys.executable, "-c", code, folder := tmp_path / "a" / "b"]
    with reserved_folder(folder):
        assert b"another run is writing it" in subprocess.run(command, capture_output=True).stderr
    assert subprocess.run(command).returncode == 0 and not any(tmp_path.iterdir())


def test_a_folder_takes_the_same_run_again_but_no_other(tmp_path):
    claim_folder(tmp_path, {"accel": 6}, overwrite=False)  # a run that failed, and wrote nothing
    claim_folder(tmp_path, {"accel": 1}, overwrite=False)
    (tmp_path / "metrics.csv").touch()
    claim_folder(tmp_path, {"accel": 1}, overwrite=False)
    with pytest.raises(InputError, match="differ in accel; use --overwrite"):
        claim_folder(tmp_path, {"accel": 2}, overwrite=False)


def test_a_result_larger_than_the_disk_is_refused(tmp_path):
    with pytest.raises(InputError, match="are free"):
        require_disk(tmp_path / "new" / "a.h5", 10**18)


def test_a_result_file_keeps_its_geometry_and_names_a_later_version(tmp_path):
    geometry = Geometry.from_fov((3, 4, 5), (30, 80, 150), centre_mm=(1, 2, 3))
    write_result(tmp_path / "a.h5", Result(geometry, np.ones((2, 3, 4, 5), np.float32)))
    stored = read_result(tmp_path / "a.h5").geometry
    assert np.allclose(stored.voxel_size_mm, (10, 20, 30))
    assert np.allclose(stored.affine @ (2, 2, 1, 1), (1, 2, 3, 1))
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="format version 99"):
        read_result(tmp_path / "a.h5")
