"""Running one job on every subject, so that it resumes and no subject stops another."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from accel_study.cohort.subject import Subject
from accel_study.jobs.products import Product
from accel_study.jobs.workers import HERE, Workers
from recon.plumbing.console import progress, say
from recon.plumbing.errors import InputError, NoRoomError, is_out_of_room, plain_cause
from recon.plumbing.identity import known_hashes, remember, unhashed_bytes

QUICKLY_HASHED_BYTES = 2**25

_NOT_DELIVERED = (
    "the files that came back are not those asked for: its input changed meanwhile, or the "
    "worker has another version of radial-flow or does not share the output folder"
)


class Job(Protocol):
    """Picklable work on one subject at a time."""

    def products(self, subject: Subject) -> Mapping[Any, Product]:
        """Say cheaply what is to be made for `subject`, under labels of the job's own."""

    def make(self, subject: Subject, wanted: Mapping[Any, Product]) -> None:
        """Make these of its products, each inside its own `writing()` block."""


@dataclass(frozen=True)
class Outcome:
    """What became of each subject, by name and in the cohort's order.

    Attributes:
        finished: the products of each subject that has them all.
        reused: those of them that an earlier run had finished.
        failed: the others, with the cause.
    """

    finished: Mapping[str, Mapping[Any, Product]] = field(repr=False)
    reused: tuple[str, ...]
    failed: Mapping[str, str]

    @property
    def computed(self) -> tuple[str, ...]:
        """The finished subjects that needed work."""
        return tuple(name for name in self.finished if name not in self.reused)

    def __str__(self) -> str:
        counts = f"{len(self.computed)} computed, {len(self.reused)} reused"
        return f"Subjects: {counts}, {len(self.failed)} failed"

    def check(self) -> None:
        """Raise InputError if any subject failed."""
        if self.failed:
            raise InputError(f"failed and left out: {', '.join(self.failed)}; a rerun tries again")


def run_job(job: Job, subjects: Sequence[Subject], workers: Workers = HERE) -> Outcome:
    """Make whatever `job` has not yet made, reporting each failure as it happens."""
    failed: dict[str, str] = {}

    def fail(subject: Subject, cause: str) -> None:
        failed[subject.name] = cause
        say(f"{subject.name} failed: {cause}")

    inputs = frozenset(os.path.realpath(path) for subject in subjects for path in subject.files)
    plans: dict[str, Mapping[Any, Product]] = {}
    reused: set[str] = set()

    def is_finished(subject: Subject) -> bool:
        plans[subject.name] = products = job.products(subject)
        return all(map(_has_arrived, products.values()))

    pending = []
    for subject in subjects:
        with _failing(partial(fail, subject)):
            # A large scan that is new is hashed by its worker, just before it is read anyway.
            if unhashed_bytes(*subject.data_files) <= QUICKLY_HASHED_BYTES and is_finished(subject):
                reused.add(subject.name)
            else:
                pending.append(subject)

    tasks = [partial(_work, job, subject, inputs) for subject in pending]
    for index, report in progress(workers.run(tasks), "Subjects", len(tasks)):
        subject = pending[index]
        with _failing(partial(fail, subject)):
            if isinstance(report, str):
                raise InputError(report)
            remember(report.hashes)
            if not is_finished(subject):
                raise InputError(_NOT_DELIVERED)
            if report.was_finished:
                reused.add(subject.name)

    names = [subject.name for subject in subjects]
    return Outcome(
        finished={name: plans[name] for name in names if name not in failed},
        reused=tuple(name for name in names if name in reused),
        failed={name: failed[name] for name in names if name in failed},
    )


@dataclass(frozen=True)
class _Report:
    """What a worker tells of a subject that did not fail."""

    was_finished: bool
    hashes: Mapping[str, str]


def _work(job: Job, subject: Subject, inputs: frozenset[str]) -> _Report | str:
    # The worker keys its own files, so that other code or data cannot pass for the right ones.
    causes: list[str] = []
    with _failing(causes.append):
        products = job.products(subject)
        _refuse_inputs(products.values(), inputs)
        if wanted := {label: one for label, one in products.items() if not one.is_done()}:
            job.make(subject, wanted)
        return _Report(not wanted, known_hashes(*subject.data_files))
    return causes[0]


@contextmanager
def _failing(fail: Callable[[str], None]) -> Iterator[None]:
    """Let an error cost one subject. A full disk would cost them all, so it ends the job."""
    try:
        yield
    except Exception as error:
        if isinstance(error, NoRoomError) or is_out_of_room(error):
            raise NoRoomError(plain_cause(error)) from error
        fail(" ".join((plain_cause(error) or f"{type(error).__name__}: {error}").split()))


def _has_arrived(product: Product) -> bool:
    # Listing the folder makes a network file system forget that the stamp was once absent.
    return product.is_done() or (
        product.stamp in product.stamp.parent.glob(".*.stamp") and product.is_done()
    )


def _refuse_inputs(products: Iterable[Product], inputs: frozenset[str]) -> None:
    for path in (path for product in products for path in product.files):
        if os.path.realpath(path) in inputs:
            raise InputError(f"{path}: is an input, and inputs are never overwritten")
