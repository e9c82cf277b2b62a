"""Which measurements the report needs of which subjects, and reading them back."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd
from matplotlib.figure import Figure

from accel_study.cohort.accelerations import parse_accelerations
from accel_study.cohort.cohort import Cohort
from accel_study.cohort.subject import Subject
from accel_study.figures.style import add_footnote, journal_style
from accel_study.jobs.products import Product
from accel_study.networks.model_file import MODEL_FILE
from accel_study.report import measures
from accel_study.sweep.design import SweepDesign
from accel_study.sweep.flows import annotations, flow_probe, flow_table
from accel_study.sweep.metrics import score
from accel_study.sweep.model_ref import SPLIT_FILE, ModelRef, footnote
from accel_study.sweep.probes import Arrays, Probe, read_arrays
from accel_study.sweep.protocol import Requirement
from accel_study.sweep.samples import REFERENCE, samples
from recon.plumbing.errors import InputError

LOSS_WEIGHTS = ("magnitude", "angiogram", "velocity")
FOLDS = (1, 2, 3, 4, 5)
THREE_POINT_TIME = 0.75
"""Three encodes take this share of the time of four."""


def weight_folder(weight: str) -> str:
    return f"weight-{weight}"


def fold_folder(fold: int) -> str:
    return f"folds/fold-{fold}"


@dataclass(frozen=True)
class Variants:
    """The models of the paper's experiments that the user has trained so far.

    Attributes:
        weights: by loss weight.
        folds: by number.
        held_out: the names of each fold's test subjects.
    """

    weights: Mapping[str, ModelRef]
    folds: Mapping[int, ModelRef]
    held_out: Mapping[int, Collection[str]]

    @classmethod
    def find(cls, folder: Path | None, cohort: Cohort) -> Self:
        if folder is None:
            return cls({}, {}, {})
        if not folder.is_dir():
            raise InputError(f"{folder}: is not a folder of trained models")
        paths = {weight: folder / weight_folder(weight) for weight in LOSS_WEIGHTS}
        weights = {
            w: ModelRef.of(path) for w, path in paths.items() if (path / MODEL_FILE).exists()
        }
        trained = [fold for fold in FOLDS if (folder / fold_folder(fold) / MODEL_FILE).exists()]
        folds = {fold: ModelRef.of(folder / fold_folder(fold)) for fold in trained}
        for model in weights.values():
            model.refuse_known(cohort.split("test"))
        held_out = {}
        for fold, model in folds.items():
            held_out[fold] = {cohort.subject(name).name for name in model.subjects("test")}
            if not held_out[fold]:
                raise InputError(f"{model.source}: has no {SPLIT_FILE} that lists test subjects")
            model.refuse_known(map(cohort.subject, held_out[fold]))
        return cls(weights, folds, held_out)


@dataclass(frozen=True)
class Plan:
    """The report's measurements. Each method gives the probes of one kind.

    What shows one case takes the first model, reconstruction and seed.
    """

    design: SweepDesign
    segmenter: ModelRef
    variants: Variants
    requirement: Requirement

    def __call__(self, subject: Subject) -> list[Probe]:
        held_out = self.variants.held_out
        folds = [
            self.samples(m) for k, m in self.variants.folds.items() if subject.name in held_out[k]
        ]
        if subject.split != "test":
            return folds
        model, accels = self.design.model, self.design.accels
        probes = [
            *self.design.probes(with_companions=True),
            *self.equal_time().values(),
            self.slices(),
            self.slices(model),
        ]
        probes += [self.on_model(measures.corrected, model)]
        probes += self.flows()
        probes += [self.on_vessels(measures.streamlines, accel) for accel in (1, accels[-1])]
        if subject.mask or subject.is_simulated:
            probes += [self.on_masks(measures.overlaps, accel) for accel in accels]
            probes += [self.on_masks(measures.overlay), self.on_masks(measures.mask_flows)]
        for variant in self.variants.weights.values():
            probes += [self.samples(variant), self.slices(variant)]
        return probes + folds

    def samples(self, model: ModelRef, accel: float = 1) -> Probe:
        plain = self._probe(samples, accel, (model,))
        swept = (
            p
            for p in self.design.probes()
            if replace(p, measure=samples, is_independent=False) == plain
        )
        return next(swept, plain)

    def flows(self) -> list[Probe]:
        return [flow_probe(probe, self.segmenter) for probe in self.design.probes()]

    def equal_time(self) -> dict[float, Probe]:
        """For each 3-point acceleration, the 4-point scan that takes as long."""
        longer = {r: parse_accelerations([r / THREE_POINT_TIME])[0] for r in self.design.accels}
        return {accel: self._probe(samples, other, ()) for accel, other in longer.items()}

    def slices(self, *model: ModelRef) -> Probe:
        return self.on_model(measures.slices, *model)

    def on_model(self, measure: Callable[..., Arrays], *model: ModelRef) -> Probe:
        return self._probe(measure, 1, model)

    def on_vessels(self, measure: Callable[..., Arrays], accel: float) -> Probe:
        models = (self.design.model, self.segmenter)
        return replace(self._probe(measure, accel, models), inputs=annotations)

    def on_masks(self, measure: Callable[..., Arrays], accel: float = 1) -> Probe:
        return replace(self._probe(measure, accel, (self.segmenter,)), inputs=annotations)

    def _probe(
        self, measure: Callable[..., Arrays], accel: float, models: tuple[ModelRef, ...]
    ) -> Probe:
        return Probe(measure, accel, self.design.method, models, seed=self.design.seeds[0])


@dataclass(frozen=True)
class Findings:
    """The stored measurements, read one file at a time so that memory does not grow with them.

    Attributes:
        plan: what was measured.
        finished: each subject's products.
        tested: the names of the finished test subjects.
        simulated: whether any subject is.
    """

    plan: Plan
    finished: Mapping[str, Mapping[Probe, Product]]
    tested: tuple[str, ...]
    simulated: bool

    @property
    def note(self) -> str:
        return footnote(self.plan.design.models, self.simulated)

    @cached_property
    def flows(self) -> pd.DataFrame:
        """Rows as in `flows.csv`."""
        return flow_table(self._each(self.plan.flows()), self.plan.design.settings.subsampling)

    @journal_style()
    def noted(self, figure: Figure, *models: ModelRef) -> Figure:
        """Say under `figure` what data and which models it shows; by default the 3-point one."""
        add_footnote(figure, footnote(models or [self.plan.design.model], self.simulated))
        return figure

    def read(
        self, probe: Probe, among: Iterable[str] | None = None
    ) -> Iterator[tuple[str, Arrays]]:
        """Yield the name and arrays of each test subject, or of those named, that has `probe`."""
        for name in self.tested if among is None else sorted(among):
            if product := self.finished.get(name, {}).get(probe):
                yield name, read_arrays(product)

    def table(self, probes: Iterable[Probe]) -> pd.DataFrame:
        """Join the measurements whose arrays are the columns of a table."""
        parts = [
            pd.DataFrame({"subject": name, "accel": probe.accel, **columns})
            for probe in probes
            for name, columns in self.read(probe)
        ]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def scores(
        self, probes: Iterable[Probe], against: str = REFERENCE, among: Iterable[str] | None = None
    ) -> pd.DataFrame:
        """Rows as in `metrics.csv`."""
        return score(self._each(probes, among), self.plan.design.settings.subsampling, against)

    def _each(
        self, probes: Iterable[Probe], among: Iterable[str] | None = None
    ) -> Iterator[tuple[str, Probe, Arrays]]:
        return ((name, p, arrays) for p in probes for name, arrays in self.read(p, among))
