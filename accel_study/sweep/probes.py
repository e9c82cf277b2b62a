"""Measuring trials across a cohort. Each measurement is kept in a small file of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from accel_study.cohort.subject import Subject
from accel_study.jobs.products import Product
from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.trial import Trial, run_trials, settings_for
from recon.methods.method import method_of, resolved_settings
from recon.plumbing.code_version import code_version
from recon.plumbing.identity import digest
from recon.plumbing.outputs import atomic
from recon.settings import Settings

Arrays: TypeAlias = dict[str, np.ndarray]

WORK_FOLDER = "work"


@dataclass(frozen=True)
class Probe:
    """One measurement on one trial.

    Attributes:
        measure: a module-level function of the trial and the models.
        accel: the trial's.
        method: the trial's.
        models: those that it uses, a 3-point model first.
        inputs: gives, as JSON values, whatever else of the subject it depends on.
    """

    measure: Callable[..., Arrays]
    accel: float = 1.0
    method: str = "gridding"
    models: tuple[ModelRef, ...] = ()
    inputs: Callable[[Subject], object] | None = None

    def __call__(self, trial: Trial) -> Arrays:
        return self.measure(trial, *self.models)


@dataclass(frozen=True)
class ProbeJob:
    """Takes the measurements that `plan` lists for a subject, making each reconstruction once."""

    folder: Path
    plan: Callable[[Subject], Sequence[Probe]]
    settings: Settings
    fraction: float

    def products(self, subject: Subject) -> Mapping[Probe, Product]:
        identity, probes = subject.identity(), self.plan(subject)
        inputs = {find: find(subject) for find in {p.inputs for p in probes if p.inputs}}
        products = {}
        for probe in probes:
            name = f"{probe.measure.__name__}-{probe.method}-R{probe.accel:g}"
            settings = settings_for(probe.method, self.settings)
            key = digest(
                [name, identity, probe.inputs and inputs[probe.inputs]],
                [resolved_settings(settings), self.fraction],
                [model.identity for model in probe.models],
                [method_of(settings).identity(settings), code_version(ProbeJob, probe.measure)],
            )
            path = self.folder / WORK_FOLDER / subject.name / f"{name}-{key[:12]}.npz"
            products[probe] = Product((path,), key)
        return products

    def make(self, subject: Subject, wanted: Mapping[Probe, Product]) -> None:
        accels: dict[str, Sequence[float]] = {
            method: sorted({probe.accel for probe in wanted if probe.method == method})
            for method in {probe.method for probe in wanted}
        }
        scan, truth = subject.load()
        for trial in run_trials(scan, accels, self.settings, self.fraction, truth, subject):
            for probe, product in wanted.items():
                if (probe.method, probe.accel) == (trial.method, trial.accel):
                    _write_arrays(product, probe(trial))
            del trial  # or it would stay in memory while the next is made


def _write_arrays(product: Product, arrays: Arrays) -> None:
    with product.writing(), atomic(product.files[0]) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_arrays(product: Product) -> Arrays:
    with np.load(product.files[0], allow_pickle=False) as file:
        return dict(file)
