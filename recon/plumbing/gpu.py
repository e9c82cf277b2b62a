"""What the reconstruction and the networks both ask about a GPU."""

import ctypes
import multiprocessing
from functools import cache

from recon.plumbing.console import say

NO_DRIVER = "no NVIDIA driver was found"


def has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def say_why_cpu(reason: str) -> None:
    """Tell the user, once for each reason. A study's many workers keep the obvious one back."""
    if reason != NO_DRIVER or not multiprocessing.parent_process():
        say(f"Using the CPU: {reason}.")


def describe(failure: Exception) -> str:
    """One line on an error of a driver, a compiler or a GPU library."""
    return " ".join(f"{type(failure).__name__}: {failure}".split())[:300].rstrip(".")


def free_gpu_bytes() -> int:
    """What CuPy can still have: the card's free memory, and the unused blocks of its own pool."""
    import cupy

    return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
