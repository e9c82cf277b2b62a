"""Where subjects are worked on: this process, local processes, several GPUs or Dask."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import TypeAlias, TypeVar

from recon.plumbing.errors import InputError, NoRoomError
from recon.plumbing.threads import set_threads, thread_count
from recon.settings import Settings

MAX_PROCESSES = 256
CONNECT_TIMEOUT_S = 10
DIED = "its worker died, most often for lack of memory"

Report = TypeVar("Report")
Task: TypeAlias = Callable[[], Report | str]
"""Picklable work that returns a report, or why it failed. What it makes goes into files."""


@dataclass(frozen=True)
class Workers:
    """Who does the work. By default this process does, one subject at a time on every core.

    Attributes:
        processes: local processes that share the cores, each with a subject of its own.
        gpus: CUDA device numbers; each gets a process that sees it alone.
        scheduler: the address of a Dask scheduler whose workers see the same files.
    """

    processes: int | None = None
    gpus: tuple[int, ...] = ()
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if (self.processes is not None) + bool(self.gpus) + bool(self.scheduler) > 1:
            raise InputError("give only one of processes, gpus and scheduler")
        if self.processes is not None and not 1 <= self.processes <= MAX_PROCESSES:
            raise InputError(f"processes must be from 1 to {MAX_PROCESSES}, not {self.processes}")

    def place(self, settings: Settings | None) -> Settings:
        """Make `auto` mean `cuda` where GPUs are named, so a wrong number is not merely slow."""
        settings = settings or Settings()
        return (
            replace(settings, device="cuda")
            if self.gpus and settings.device == "auto"
            else settings
        )

    def run(self, tasks: Sequence[Task[Report]]) -> Iterator[tuple[int, Report | str]]:
        """Yield each task's position and outcome as it ends. A worker's death fails one task."""
        if self.scheduler and tasks:
            return _on_dask(tasks, self.scheduler)
        if self.gpus or self.processes:
            return _in_processes(tasks, self.gpus or [None] * (self.processes or 1))
        return ((index, task()) for index, task in enumerate(tasks))


HERE = Workers()


def _in_processes(
    tasks: Sequence[Task[Report]], gpus: Sequence[int | None]
) -> Iterator[tuple[int, Report | str]]:
    # A pool per process, because one death breaks a whole pool and every task in it.
    threads = max(1, thread_count() // len(gpus))
    idle: SimpleQueue[tuple[int | None, ProcessPoolExecutor]] = SimpleQueue()

    def start(gpu: int | None) -> ProcessPoolExecutor:
        spawn = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        return ProcessPoolExecutor(1, spawn, _prepare_process, (gpu, threads))

    def attempt(index: int) -> tuple[int, Report | str]:
        gpu, process = idle.get()
        try:
            return index, process.submit(tasks[index]).result()
        except BrokenProcessPool:
            process = start(gpu)
            return index, DIED
        finally:
            idle.put((gpu, process))

    for gpu in gpus:
        idle.put((gpu, start(gpu)))
    pool = ThreadPoolExecutor(len(gpus))
    try:
        for future in as_completed(pool.submit(attempt, index) for index in range(len(tasks))):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get()[1].shutdown()


def _prepare_process(gpu: int | None, threads: int) -> None:
    if gpu is not None:
        # A batch system may have narrowed the devices already; numbers count within those.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        chosen = [str(gpu)] if visible is None else visible.split(",")[gpu : gpu + 1]
        os.environ["CUDA_VISIBLE_DEVICES"] = "".join(chosen)
    os.environ["OMP_NUM_THREADS"] = str(threads)  # for PyTorch, which loads later
    set_threads(threads)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _on_dask(tasks: Sequence[Task[Report]], address: str) -> Iterator[tuple[int, Report | str]]:
    try:
        import distributed
    except ImportError as error:
        raise InputError("a scheduler needs Dask: pip install 'radial-flow[cluster]'") from error
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there") from error
    with client:
        futures = {client.submit(task, pure=False): index for index, task in enumerate(tasks)}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = DIED
            except NoRoomError:
                raise
            except Exception as error:  # such as a lost scheduler, or no radial-flow on a worker
                outcome = f"Dask could not run it: {error!r}"
            # A result that is still held would be made again if its worker left.
            future.release()
            yield futures.pop(future), outcome
