"""Damaged inputs, full disks and kills."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.recon.formats.interrupted import WRITERS


def run(module, *arguments):
    command = [sys.executable, "-m", f"tests.recon.formats.{module}", *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def files(folder, pattern="*"):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob(pattern) if p.is_file()}


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    run("interrupted", folder := tmp_path_factory.mktemp("interrupted"))
    return folder


def test_damaged_scans_and_sidecars_are_refused_in_one_line_or_read_rightly():
    run("fuzz", 30)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_leaves_the_earlier_files_and_nothing_else(writer, interrupted):
    folder = interrupted / writer
    assert files(folder / "full") == files(folder / "full.before")
    assert re.fullmatch(
        r".*: cannot be written: File too large\n", (folder / "full.txt").read_text()
    )
    assert (folder / "full.status").read_text() == "0"


@pytest.mark.parametrize("writer", WRITERS)
def test_a_kill_leaves_the_earlier_files_and_nothing_that_looks_finished(writer, interrupted):
    folder = interrupted / writer
    assert int((folder / "kill.status").read_text()) == -signal.SIGXFSZ
    assert files(folder / "kill", "[!.]*") == files(folder / "kill.before")
    assert all(path.suffix in (".partial", ".lock") for path in files(folder / "kill", ".*"))


def test_damaged_images_are_refused_in_one_line_or_read_rightly():
    run("images.fuzz", 30)
