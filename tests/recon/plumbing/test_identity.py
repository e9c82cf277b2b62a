import os
import shutil

import pytest

from recon.plumbing import identity
from recon.plumbing.identity import file_identity, known_hashes, remember, unhashed_bytes


@pytest.fixture
def large(tmp_path, monkeypatch):
    """A file of several pieces, whose hash is remembered in a folder of the test's own."""
    monkeypatch.setattr(identity, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(identity, "SETTLED_S", 0)
    monkeypatch.setattr(identity, "_PIECE_BYTES", 2**21)
    (path := tmp_path / "scan").write_bytes(bytes(2**22 + 5))
    return path


def test_only_the_contents_count(large):
    before = file_identity(large)
    large.chmod(0o444), os.utime(large, (0, 0))
    assert file_identity(large) == before == file_identity(shutil.copy(large, large.parent / "b"))


@pytest.mark.parametrize("position", [0, 2**21 - 1, 2**21, 2**22 + 4])
def test_one_byte_behind_a_restored_date_is_noticed(large, position):
    before, status = file_identity(large), large.stat()
    while large.stat().st_ctime_ns == status.st_ctime_ns:  # the clock ticks every few ms
        with large.open("r+b") as file:
            file.seek(position), file.write(b"\1")
        os.utime(large, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file_identity(large) != before


def test_a_hash_is_computed_once_and_can_be_handed_to_another_machine(large, monkeypatch):
    assert unhashed_bytes(large) == 2**22 + 5
    before, hashes = file_identity(large), known_hashes(large)
    shutil.rmtree(large.parent / "hashes"), remember(hashes)
    monkeypatch.setattr(identity, "_hash_piece", None)
    assert unhashed_bytes(large) == 0 and file_identity(large) == before


def test_a_file_that_may_still_change_within_the_same_tick_is_not_remembered(large, monkeypatch):
    monkeypatch.setattr(identity, "SETTLED_S", 3600)
    file_identity(large)
    assert not known_hashes(large)
