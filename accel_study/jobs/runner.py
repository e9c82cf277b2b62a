"""Running one job on every subject, so that it resumes and no subject stops another."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from accel_study.cohort.subject import Subject
from accel_study.jobs.products import Product
from accel_study.jobs.workers import HERE, Workers
from recon.plumbing.console import progress, say
from recon.plumbing.errors import InputError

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

    inputs = {os.path.realpath(path) for subject in subjects for path in subject.files}
    plans: dict[str, Mapping[Any, Product]] = {}
    pending, reused = [], []
    for subject in subjects:
        try:
            plans[subject.name] = products = job.products(subject)
            _refuse_inputs(products.values(), inputs)
            if all(product.is_done() for product in products.values()):
                reused.append(subject.name)
            else:
                pending.append(subject)
        except Exception as error:
            fail(subject, _cause(error))

    tasks = [partial(_work, job, subject) for subject in pending]
    for index, cause in progress(workers.run(tasks), "Subjects", len(tasks)):
        if cause or not all(map(_has_arrived, plans[pending[index].name].values())):
            fail(pending[index], cause or _NOT_DELIVERED)

    return Outcome(
        finished={name: products for name, products in plans.items() if name not in failed},
        reused=tuple(reused),
        failed={s.name: failed[s.name] for s in subjects if s.name in failed},
    )


def _work(job: Job, subject: Subject) -> str | None:
    # The worker keys its own files, so that other code or data cannot pass for the right ones.
    try:
        products = job.products(subject).items()
        if wanted := {label: product for label, product in products if not product.is_done()}:
            job.make(subject, wanted)
    except Exception as error:
        return _cause(error)
    return None


def _has_arrived(product: Product) -> bool:
    # Listing the folder makes a network file system forget that the stamp was once absent.
    return product.stamp in product.stamp.parent.glob(".*.stamp") and product.is_done()


def _refuse_inputs(products: Iterable[Product], inputs: set[str]) -> None:
    for path in (path for product in products for path in product.files):
        if os.path.realpath(path) in inputs:
            raise InputError(f"{path}: is an input, and inputs are never overwritten")


def _cause(error: Exception) -> str:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())
