"""Where things are kept that only save time: compiled kernels, and the hashes of large files."""

import atexit
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def cache_folder() -> Path:
    """Return a folder of this user's alone: in the home folder, or else a temporary one."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    if Path(home).is_absolute() and _is_usable(folder := Path(home, "radial-flow")):
        return folder
    folder = Path(tempfile.gettempdir(), f"radial-flow-{os.getuid()}")
    if _is_usable(folder) and not folder.is_symlink():
        return folder
    folder = Path(tempfile.mkdtemp(prefix="radial-flow-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def place_library_caches() -> None:
    """Give libraries a folder if their usual ones are read-only.

    Numba would fail, and Matplotlib would warn and search the fonts again in every run.
    """
    if not os.access(Path(__file__).parent, os.W_OK) and not os.environ.get("NUMBA_CACHE_DIR"):
        os.environ["NUMBA_CACHE_DIR"] = str(cache_folder() / "numba")
        if numba := sys.modules.get("numba"):
            numba.config.reload_config()
    if not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111
        os.environ.setdefault("MPLCONFIGDIR", str(cache_folder() / "matplotlib"))


def _is_usable(folder: Path) -> bool:
    """Make the folder. Kernels are loaded from it, so nobody else may write there."""
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
        is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
        return is_private and os.access(folder, os.W_OK)
    return False
