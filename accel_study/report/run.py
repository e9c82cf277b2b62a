"""Measuring a cohort for the report, and writing it."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accel_study.cohort.accelerations import parse_accelerations
from accel_study.cohort.cohort import Cohort
from accel_study.cohort.manifest import as_cohort
from accel_study.jobs.runner import Outcome, run_job
from accel_study.jobs.workers import HERE, Workers
from accel_study.networks.model_file import Model
from accel_study.report import velocity_sections as velocities
from accel_study.report import vessel_sections
from accel_study.report.page import write_page
from accel_study.report.plan import Findings, Plan, Variants
from accel_study.segmentation.inference import load_segmenter
from accel_study.sweep.design import PAPER_ACCELS, Methods, Models, Seeds, SweepDesign
from accel_study.sweep.mask import PAPER_FRACTION
from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.probes import ProbeJob
from accel_study.sweep.protocol import Requirement
from recon.plumbing.console import progress
from recon.plumbing.errors import InputError
from recon.plumbing.locks import reserved_folder
from recon.settings import Settings
from recon.version import __version__

SECTIONS = (
    velocities.images,
    velocities.loss_weights,
    vessel_sections.flows,
    vessel_sections.streamlines,
    velocities.acceleration,
    velocities.folds,
    velocities.acceleration_scatter,
    velocities.correction,
    vessel_sections.overlaps,
    vessel_sections.mask_agreement,
    vessel_sections.mask_medians,
    velocities.truth,
    velocities.equal_time,
    velocities.angles,
    vessel_sections.accelerated_flows,
    vessel_sections.shortest_scan,
)


def write_report(
    manifest: Cohort | str | Path | None = None,
    output: str | Path = "report",
    *,
    model: Models = "default",
    methods: Methods = None,
    segmentation_model: str | Path | Model = "default",
    models: str | Path | None = None,
    accels: str | Iterable[float] = PAPER_ACCELS,
    seeds: Seeds = None,
    reference: str = "auto",
    tolerance: float | None = None,
    vessels: str | Iterable[str] | None = None,
    fraction: float = PAPER_FRACTION,
    settings: Settings | None = None,
    workers: Workers = HERE,
    overwrite: bool = False,
) -> Outcome:
    """Write `report.html` and its PNG, PDF and CSV files to `output`, resuming earlier work.

    `models` is a folder with any of the training runs `weight-magnitude`, `weight-angiogram`,
    `weight-velocity` and `folds/fold-1` to `folds/fold-5`. Acceleration 1 is always included.
    The other arguments are those of `run_sweep`.
    """
    cohort, output = as_cohort(manifest), Path(output)
    tests, requirement = cohort.split("test"), Requirement.of(tolerance, vessels)
    accels, settings = [1, *parse_accelerations(accels)], workers.place(settings)
    design = SweepDesign.of(model, accels, fraction, settings, methods, seeds, reference, tests)
    if design.model.encodes != 3:
        raise InputError(f"{design.model.name}: a report's first model must be a 3-point one")
    segmenter = ModelRef.of(segmentation_model, load_segmenter)
    segmenter.refuse_known(tests)
    variants = Variants.find(Path(models) if models else None, cohort)
    plan = Plan(design, segmenter, variants, requirement)
    options = {"command": "report", **design.options, **asdict(requirement)}
    options["segmentation_model"] = segmenter.identity
    with reserved_folder(output):
        cohort.claim(output, options, overwrite=overwrite)

        subjects = [design.scanned(subject) for subject in cohort.subjects if plan(subject)]
        outcome = run_job(
            ProbeJob(output.absolute(), plan, design.methods, fraction), subjects, workers
        )
        tested = [subject for subject in tests if subject.name in outcome.finished]
        if not tested:
            raise InputError("every test subject failed, so there is nothing to report")
        simulated = any(subject.is_simulated for subject in subjects)
        found = Findings(plan, outcome.finished, tuple(s.name for s in tested), simulated)
        facts: dict[str, Any] = {"facts": _facts(found), "failed": list(outcome.failed)}
        facts |= {"tested": len(tested), "simulated": sum(s.is_simulated for s in tested)}
        write_page(output, [make(found) for make in progress(SECTIONS, "Sections")], facts)
    return outcome


def _facts(found: Findings) -> dict[str, str]:
    design = found.plan.design
    models = {"3-point model": design.model}
    models |= {f"Model {n}": model for n, model in enumerate(design.models[1:], 2)}
    models["Segmentation model"] = found.plan.segmenter
    return {
        "Test subjects": str(len(found.tested)),
        **{role: f"{m.name} ({m.identity[:12]}). {m.notice}" for role, m in models.items()},
        "Vessel mask": f"The brightest {100 * design.fraction:g}% of the reference's angiogram",
        "Made by": f"radial-flow {__version__}; run.json holds every setting",
    }
