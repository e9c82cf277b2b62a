"""Measuring trials across a cohort. Each measurement is kept in a small file of its own."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from accel_study.cohort.subject import Subject
from accel_study.jobs.products import Product
from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.trial import Run, Trial, run_trials
from recon.methods.method import method_of, resolved_settings
from recon.plumbing.code_version import code_version
from recon.plumbing.identity import digest
from recon.plumbing.outputs import atomic
from recon.scan import RawScan
from recon.settings import Settings
from recon.simulation.truth import Truth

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
        seed: the trial's.
        is_independent: it needs the reference of the spokes that the trial lacks.
    """

    measure: Callable[..., Arrays]
    accel: float = 1.0
    method: str = "gridding"
    models: tuple[ModelRef, ...] = ()
    inputs: Callable[[Subject], object] | None = None
    seed: int = 0
    is_independent: bool = False

    @property
    def run(self) -> Run:
        """Its reconstruction. At 1× every seed keeps every spoke, so they share one."""
        return Run(self.method, self.seed if self.accel > 1 else 0, self.accel)

    def __call__(self, trial: Trial) -> Arrays:
        return self.measure(trial, *self.models)


def take_probes(
    scan: RawScan,
    probes: Collection[Probe],
    methods: Mapping[str, Settings],
    fraction: float,
    truth: Truth | None = None,
    subject: Subject | None = None,
) -> Iterator[tuple[Probe, Arrays]]:
    """Yield each probe's arrays, making each reconstruction and each model's velocities once."""
    runs, seeds = {p.run for p in probes}, sorted({p.seed for p in probes if p.is_independent})
    for trial in run_trials(scan, runs, methods, fraction, seeds, truth, subject):
        own = [probe for probe in probes if probe.run == trial.run]
        # Those of one model stand together, since a trial keeps only the last model's velocities.
        for probe in sorted(own, key=lambda one: [model.identity for model in one.models[:1]]):
            yield probe, probe(trial)
        del trial  # or it would stay in memory while the next is made


@dataclass(frozen=True)
class ProbeJob:
    """Takes the measurements that `plan` lists for a subject. See `SweepDesign` for the rest."""

    folder: Path
    plan: Callable[[Subject], Sequence[Probe]]
    methods: Mapping[str, Settings]
    fraction: float

    def products(self, subject: Subject) -> Mapping[Probe, Product]:
        identity, probes = subject.identity(), self.plan(subject)
        inputs = {find: find(subject) for find in {p.inputs for p in probes if p.inputs}}
        ways = {
            name: [resolved_settings(replace(one, seed=0)), method_of(one).identity(one)]
            for name, one in self.methods.items()
        }
        products = {}
        for probe in probes:
            name = f"{probe.measure.__name__}-R{probe.accel:g}"
            key = digest(
                [name, probe.run.seed, identity, probe.inputs and inputs[probe.inputs]],
                [ways[probe.method], next(iter(ways.values())), self.fraction],
                [model.identity for model in probe.models],
                code_version(ProbeJob, probe.measure),
            )
            path = self.folder / WORK_FOLDER / subject.name / f"{name}-{key[:12]}.npz"
            products[probe] = Product((path,), key)
        return products

    def make(self, subject: Subject, wanted: Mapping[Probe, Product]) -> None:
        probes = {product.key: probe for probe, product in wanted.items()}.values()
        scan, truth = subject.load()
        for probe, arrays in take_probes(scan, probes, self.methods, self.fraction, truth, subject):
            _write_arrays(wanted[probe], arrays)


def _write_arrays(product: Product, arrays: Arrays) -> None:
    with product.writing(), atomic(product.files[0]) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_arrays(product: Product) -> Arrays:
    with np.load(product.files[0], allow_pickle=False) as file:
        return dict(file)
