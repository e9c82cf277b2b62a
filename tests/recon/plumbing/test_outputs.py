import os

import h5py
import numpy as np
import pytest

from recon import Geometry, InputError, Result, read_result, write_result
from recon.plumbing.outputs import atomic, claim_folder, require_disk


def test_a_failed_write_leaves_the_earlier_file_alone(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"table.csv": "earlier"}


def test_only_abandoned_partial_files_are_cleared_away(tmp_path):
    old, recent = (tmp_path / f".a[1].h5.{token * 8}.partial" for token in "01")
    old.touch(), recent.touch(), os.utime(old, (0, 0))
    with atomic(tmp_path / "a[1].h5") as partial:
        partial.touch()
    assert (old.exists(), recent.exists()) == (False, True)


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
