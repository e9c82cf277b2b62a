import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import recon
from recon.plumbing import caches, memory
from recon.plumbing.console import run
from recon.plumbing.errors import InputError, reading_file

TYPOS = {
    AttributeError: lambda: Path().stme,
    KeyError: lambda: {"venc": 1}["vnec"],
    TypeError: lambda: np.zeros(3, dtpye=float),
    IndexError: lambda: (1, 2)[2],
    ZeroDivisionError: lambda: 1 / 0,
}


@pytest.mark.parametrize(("kind", "typo"), [*TYPOS.items(), (AttributeError, lambda: np.zerso)])
def test_a_bug_of_ours_is_not_blamed_on_the_file(kind, typo):
    with pytest.raises(kind), reading_file("scan.h5"):
        typo()


def test_what_libraries_raise_on_damaged_data_is_blamed_on_the_file(tmp_path):
    with h5py.File(tmp_path / "empty.h5", "w") as file:
        for read in (lambda: file["Kdata"], lambda: json.loads("{"), lambda: h5py.File(__file__)):
            with pytest.raises(InputError, match=r"^scan: is damaged"), reading_file("scan"):
                read()


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(12, "mmap"),
        RuntimeError("CPUAllocator: can't allocate memory"),
    ],
)
def test_a_lack_of_memory_is_one_line_that_blames_no_file(error, capsys):
    def command():
        with reading_file("scan"):
            raise error

    with pytest.raises(SystemExit, match="1"):
        run(command)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: out of memory")


def test_the_memory_limit_is_the_tightest_one(tmp_path, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (2000, 4000))
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.memory_limit_bytes() == 2000
    (tmp_path / "memory.max").write_text("1000\n")
    assert memory.memory_limit_bytes() == (1000 if sys.platform == "linux" else 2000)


def test_a_kernel_compiles_with_a_read_only_installation_and_home():
    kernel = "import numba\n@numba.njit(cache=True)\ndef twice(x):\n    return 2 * x\n"
    # Permissions do not bind root, so root gives itself up once the libraries are loaded.
    code = "import os, lazy_loader, numba; numba.njit(lambda: 1)()\n"
    code += "os.getuid() or os.setuid(65534)\n"
    code += "from recon.kernel import twice; print(twice(21))"
    with tempfile.TemporaryDirectory() as name:
        root, unwanted = Path(name), shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(recon.__file__).parent, root / "recon", ignore=unwanted)
        (root / "recon" / "kernel.py").write_text(kernel)
        (root / "tmp").mkdir()
        for folder, _, _ in os.walk(root):
            Path(folder).chmod(0o777 if folder.endswith("/tmp") else 0o555)
        settings = {"HOME": name, "TMPDIR": f"{name}/tmp"}
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=root, env=settings, capture_output=True, text=True
        )
        assert (done.stdout, done.stderr) == ("42\n", "")
        assert list((root / "tmp").rglob("*.nbi"))


def test_kernels_are_never_loaded_from_a_folder_that_others_can_write(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (planted := tmp_path / f"radial-flow-{os.getuid()}").mkdir()
    assert caches.cache_folder.__wrapped__() == planted
    planted.chmod(0o777)
    assert caches.cache_folder.__wrapped__() != planted
