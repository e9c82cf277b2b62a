"""The acceleration sweep, of a cohort or of one scan in memory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from accel_study.cohort.accelerations import parse_accelerations
from accel_study.cohort.cohort import Cohort
from accel_study.cohort.manifest import as_cohort
from accel_study.cohort.subject import Subject
from accel_study.jobs.results import write_results
from accel_study.jobs.runner import Outcome, run_job
from accel_study.jobs.workers import HERE, Workers
from accel_study.networks.model_file import Model
from accel_study.statistics import interval_table
from accel_study.sweep.figure import acceleration_figure
from accel_study.sweep.mask import PAPER_FRACTION, check_fraction
from accel_study.sweep.metrics import CURVE, METRICS, score, score_cohort
from accel_study.sweep.model_ref import ModelRef, footnote
from accel_study.sweep.probes import Probe, ProbeJob
from accel_study.sweep.samples import TRUTH, samples
from accel_study.sweep.trial import run_trials
from recon.methods.method import method_of, resolved_settings
from recon.plumbing.errors import InputError
from recon.plumbing.locks import reserved_folder
from recon.scan import RawScan
from recon.settings import Settings

PAPER_ACCELS = (1, 2, 3, 4, 5, 6)


@dataclass(frozen=True)
class SweepDesign:
    """What a sweep compares.

    Attributes:
        model: gives the 3-point velocities.
        accels: in rising order.
        fraction: of the angiogram's voxels that make the vessel mask.
        settings: of the reconstruction. A `method` other than gridding is run beside gridding.
    """

    model: ModelRef
    accels: tuple[float, ...]
    fraction: float
    settings: Settings

    @classmethod
    def of(
        cls,
        model: str | Path | Model,
        accels: str | Iterable[float],
        fraction: float,
        settings: Settings | None,
    ) -> "SweepDesign":
        check_fraction(fraction)
        accels = parse_accelerations(accels)
        return cls(ModelRef.of(model), accels, fraction, settings or Settings())

    @property
    def methods(self) -> Sequence[str]:
        return list(dict.fromkeys(["gridding", method_of(self.settings).name]))

    @property
    def options(self) -> Mapping[str, object]:
        """What the output folder records."""
        model = {key: getattr(self.model, key) for key in ("name", "identity", "notice")}
        chosen = {"accel": self.accels, "fraction": self.fraction, "model": model}
        return resolved_settings(self.settings) | chosen

    def probes(self, subject: Subject | None = None) -> list[Probe]:
        """The same for every subject."""
        return [Probe(samples, r, way, (self.model,)) for way in self.methods for r in self.accels]


@dataclass(frozen=True, eq=False)
class Sweep:
    """The tables that a sweep wrote, which hold the subjects that `outcome` lists as finished.

    Attributes:
        metrics: slope, R² and RMSE per subject, acceleration, method and component.
        summary: their means over subjects, with 95% intervals.
    """

    metrics: pd.DataFrame
    summary: pd.DataFrame
    outcome: Outcome


def run_sweep(
    manifest: Cohort | str | Path | None = None,
    output: str | Path = "sweep",
    *,
    model: str | Path | Model = "default",
    accels: str | Iterable[float] = PAPER_ACCELS,
    fraction: float = PAPER_FRACTION,
    settings: Settings | None = None,
    workers: Workers = HERE,
    overwrite: bool = False,
) -> Sweep:
    """Sweep the test subjects, resuming earlier work in `output`, and draw Figure 5 there.

    `manifest=None` is the built-in cohort. `SweepDesign` explains the model and the other options.
    """
    cohort, output = as_cohort(manifest), Path(output)
    subjects, design = (
        cohort.split("test"),
        SweepDesign.of(model, accels, fraction, workers.place(settings)),
    )
    design.model.refuse_known(subjects)
    with reserved_folder(output):
        cohort.claim(output, {"command": "sweep", **design.options}, overwrite=overwrite)
        job = ProbeJob(output.absolute(), design.probes, design.settings, fraction)
        outcome = run_job(job, subjects, workers)
        if not outcome.finished:
            raise InputError("every test subject failed, so there is nothing to report")

        metrics = score_cohort(outcome.finished)
        summary = interval_table(metrics, CURVE, METRICS)
        tables = {"metrics": metrics, "summary": summary}
        if len(against_truth := score_cohort(outcome.finished, TRUTH)):
            tables["metrics_truth"] = against_truth
        note = footnote([design.model], any(subject.is_simulated for subject in subjects))
        write_results(output, {"figure5": acceleration_figure(metrics, note)}, tables)
    return Sweep(metrics, summary, outcome)


def sweep_scan(
    scan: RawScan,
    *,
    model: str | Path | Model = "default",
    accels: str | Iterable[float] = PAPER_ACCELS,
    fraction: float = PAPER_FRACTION,
    settings: Settings | None = None,
    name: str = "scan",
) -> pd.DataFrame:
    """Return the rows of `metrics.csv` for one scan, as subject `name`, and write nothing."""
    design = SweepDesign.of(model, accels, fraction, settings)
    rows = []
    trials = run_trials(
        scan, dict.fromkeys(design.methods, design.accels), design.settings, fraction
    )
    for trial in trials:
        probe = Probe(samples, trial.accel, trial.method, (design.model,))
        rows += [{"subject": name, **row} for row in score(probe(trial), probe)]
    return pd.DataFrame(rows)
