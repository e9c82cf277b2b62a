"""The acceleration sweep, of a cohort or of one scan in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from accel_study.cohort.cohort import Cohort
from accel_study.cohort.manifest import as_cohort
from accel_study.cohort.subject import Subject
from accel_study.flow.compare import ALL
from accel_study.jobs.results import write_results
from accel_study.jobs.runner import Outcome, run_job
from accel_study.jobs.workers import HERE, Workers
from accel_study.networks.model_file import Model
from accel_study.segmentation.inference import load_segmenter
from accel_study.statistics import interval_table
from accel_study.sweep.design import PAPER_ACCELS, Methods, Models, Seeds, SweepDesign
from accel_study.sweep.equal_time import equal_time_figure, equal_time_table
from accel_study.sweep.figure import AGAINST, acceleration_figure
from accel_study.sweep.flow_figure import flow_figure
from accel_study.sweep.flows import flow_probe, flow_table
from accel_study.sweep.mask import PAPER_FRACTION
from accel_study.sweep.metrics import METRICS, POINT, score
from accel_study.sweep.model_ref import ModelRef, footnote
from accel_study.sweep.probes import Arrays, Probe, ProbeJob, read_arrays, take_probes
from accel_study.sweep.protocol import Requirement, advice, error_table, protocol_table
from accel_study.sweep.samples import INDEPENDENT, REFERENCE, TRUTH
from recon.plumbing.errors import InputError
from recon.plumbing.locks import reserved_folder
from recon.scan import RawScan
from recon.settings import Settings

TABLES = {REFERENCE: "metrics", INDEPENDENT: "metrics_independent", TRUTH: "metrics_truth"}


@dataclass(frozen=True, eq=False)
class Sweep:
    """The tables that a sweep wrote, which hold the subjects that `outcome` lists as finished.

    Attributes:
        metrics: slope, R² and RMSE against the full scan, per subject, curve, R, seed and axis.
        summary: the means against the sweep's judge, with 95% intervals.
        tables: all that were written, by the stem of their files.
        advice: the shortest protocols in words, if flows were measured.
    """

    metrics: pd.DataFrame
    summary: pd.DataFrame
    outcome: Outcome
    tables: dict[str, pd.DataFrame]
    advice: str


def run_sweep(
    manifest: Cohort | str | Path | None = None,
    output: str | Path = "sweep",
    *,
    model: Models = "default",
    methods: Methods = None,
    accels: str | Iterable[float] = PAPER_ACCELS,
    seeds: Seeds = None,
    reference: str = "auto",
    flows: bool = False,
    tolerance: float | None = None,
    vessels: str | Iterable[str] | None = None,
    segmentation_model: str | Path | Model = "default",
    fraction: float = PAPER_FRACTION,
    settings: Settings | None = None,
    workers: Workers = HERE,
    overwrite: bool = False,
) -> Sweep:
    """Sweep the test subjects, resuming earlier work in `output`, and draw Figure 5 there.

    Args:
        manifest: None is the built-in cohort.
        output: a folder.
        model: one or several: names, paths, loaded models or `Network`s.
        methods: names or `recon.Method`s to set beside gridding, as is one in `settings`.
        accels: numbers of at least 1.
        seeds: of the subsampling; None takes the one in `settings`.
        reference: `shared`, `independent` or `truth`, for the summary and the figure. `auto` is
            `shared` for time-averaged gridding alone, and otherwise the fairest there is.
        flows: also measure the vessels, and find the shortest protocol. The next two imply it.
        tolerance: in percent; None is 5.
        vessels: those that decide the protocol; None is all.
        segmentation_model: finds the vessels of a subject that has no mask.
        fraction: of the angiogram's voxels that make the vessel mask.
        settings: of the reconstructions.
        workers: where the work runs.
        overwrite: allows a folder that was made from another manifest or with other options.
    """
    cohort, output, requirement = (
        as_cohort(manifest),
        Path(output),
        Requirement.of(tolerance, vessels),
    )
    tests, settings = cohort.split("test"), workers.place(settings)
    design = SweepDesign.of(model, accels, fraction, settings, methods, seeds, reference, tests)
    options, flow_probes = {"command": "sweep", **design.options}, []
    if flows or tolerance is not None or requirement.vessels:
        segmenter = ModelRef.of(segmentation_model, load_segmenter)
        flow_probes = [flow_probe(probe, segmenter) for probe in design.probes()]
        options |= asdict(requirement) | {"segmentation_model": segmenter.identity}
    with reserved_folder(output):
        cohort.claim(output, options, overwrite=overwrite)
        plan = _ForEveryone([*design.probes(with_companions=True), *flow_probes])
        job = ProbeJob(output.absolute(), plan, design.methods, fraction)
        outcome = run_job(job, list(map(design.scanned, tests)), workers)
        if not outcome.finished:
            raise InputError("every test subject failed, so there is nothing to report")

        way, words = design.settings.subsampling, ""
        scores = {one: score(_stored(outcome, design.probes()), way, one) for one in TABLES}
        tables = {TABLES[against]: table for against, table in scores.items() if len(table)}
        judged = scores[design.judge]
        tables["summary"] = interval_table(judged, POINT, METRICS).assign(against=design.judge)
        simulated = any(subject.is_simulated for subject in tests)
        note = footnote(design.models, simulated)
        figures = {"figure5": acceleration_figure(judged, note, AGAINST[design.judge])}
        every = design.probes(with_companions=True)
        tables["equal_time"] = equal_time_table(
            lambda against: score(_stored(outcome, every), way, against), design.judge
        )
        everyone = footnote(design.models + design.companions, simulated)
        figures["equal_time"] = equal_time_figure(tables["equal_time"], everyone)
        if flow_probes:
            tables["flows"] = pairs = flow_table(_stored(outcome, flow_probes), way)
            sets, percent = requirement.sets(pairs), requirement.tolerance_percent
            errors = error_table(sets, percent)
            each = {str(name): rows for name, rows in sets[ALL].groupby("vessel") if name}
            each = {name: rows for name, rows in each.items() if name not in sets}
            tables["flow_errors"] = pd.concat([errors, error_table(each, percent)])
            tables["protocol"] = protocol_table(errors, percent, design.method)
            figures["flows"] = flow_figure(errors, requirement, note)
            words = "\n".join(advice(tables["protocol"], requirement))
        write_results(output, figures, tables)
    return Sweep(tables["metrics"], tables["summary"], outcome, tables, words)


@dataclass(frozen=True)
class _ForEveryone:
    probes: Sequence[Probe]

    def __call__(self, subject: Subject) -> Sequence[Probe]:
        return self.probes


def _stored(outcome: Outcome, probes: Sequence[Probe]) -> Iterator[tuple[str, Probe, Arrays]]:
    """Read the subjects' measurements, one at a time."""
    for subject, products in outcome.finished.items():
        yield from ((subject, probe, read_arrays(products[probe])) for probe in probes)


def sweep_scan(
    scan: RawScan,
    *,
    model: Models = "default",
    methods: Methods = None,
    accels: str | Iterable[float] = PAPER_ACCELS,
    seeds: Seeds = None,
    reference: str = "auto",
    fraction: float = PAPER_FRACTION,
    settings: Settings | None = None,
    name: str = "scan",
) -> pd.DataFrame:
    """Return rows as in `metrics.csv` for one scan, as subject `name`, and write nothing.

    They are against `reference`. See `run_sweep` for the arguments.
    """
    design = SweepDesign.of(model, accels, fraction, settings, methods, seeds, reference)
    probes = design.probes()
    taken = dict(take_probes(scan, probes, design.methods, fraction))
    found = ((name, probe, taken[probe]) for probe in probes)
    return score(found, design.settings.subsampling, design.judge)
