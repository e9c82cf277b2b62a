"""The CPU threads that the reconstruction's kernels run on."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from recon.plumbing.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MAX_THREADS = 1024
_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """Threads in use: every core this process may run on, unless `set_threads` said otherwise."""
    return _count


def set_threads(count: int) -> None:
    """Use `count` threads from now on. Results do not depend on it."""
    import scipy.linalg  # noqa: F401  (only a BLAS that is loaded can be limited)
    from threadpoolctl import threadpool_limits

    if not 1 <= count <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {count}")
    global _count
    _count = count
    threadpool_limits(count)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, since its rounding changes with their number."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def in_threads(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Map `work` over `items` in parallel. It must release the GIL, as NumPy and `nogil` code do.

    Plain threads, unlike Numba's own pool, are safe beside PyTorch's and inside Dask workers.
    """
    if len(items := list(items)) < 2 or _count == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(_count) as pool:
        return list(pool.map(work, items))


def split(count: int, size: int = 1 << 18) -> list[slice]:
    """Cut `range(count)` into pieces of `size`, for `in_threads`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
