"""Measuring a cohort for the report, and writing it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from accel_study.cohort.accelerations import parse_accelerations
from accel_study.cohort.cohort import Cohort
from accel_study.cohort.manifest import as_cohort
from accel_study.jobs.runner import Outcome, run_job
from accel_study.jobs.workers import HERE, Workers
from accel_study.networks.model_file import Model
from accel_study.report import velocity_sections as velocities
from accel_study.report import vessel_sections as vessels
from accel_study.report.page import write_page
from accel_study.report.plan import Findings, Plan, Variants
from accel_study.segmentation.inference import load_segmenter
from accel_study.sweep.mask import PAPER_FRACTION
from accel_study.sweep.model_ref import ModelRef
from accel_study.sweep.probes import ProbeJob
from accel_study.sweep.run import PAPER_ACCELS, SweepDesign
from recon.plumbing.console import progress
from recon.plumbing.errors import InputError
from recon.plumbing.locks import reserved_folder
from recon.settings import Settings
from recon.version import __version__

SECTIONS = (
    velocities.images,
    velocities.loss_weights,
    vessels.flows,
    vessels.streamlines,
    velocities.acceleration,
    velocities.folds,
    velocities.acceleration_scatter,
    velocities.correction,
    vessels.overlaps,
    vessels.mask_agreement,
    vessels.mask_medians,
    velocities.truth,
    velocities.equal_time,
    velocities.angles,
    vessels.accelerated_flows,
)


def write_report(
    manifest: Cohort | str | Path | None = None,
    output: str | Path = "report",
    *,
    model: str | Path | Model = "default",
    segmentation_model: str | Path | Model = "default",
    models: str | Path | None = None,
    accels: str | Iterable[float] = PAPER_ACCELS,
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
    tests = cohort.split("test")
    design = SweepDesign.of(
        model, [1, *parse_accelerations(accels)], fraction, workers.place(settings)
    )
    segmenter = ModelRef.of(segmentation_model, load_segmenter)
    for network in (design.model, segmenter):
        network.refuse_known(tests)
    plan = Plan(design, segmenter, Variants.find(Path(models) if models else None, cohort))
    options = {"command": "report", **design.options, "segmentation_model": segmenter.identity}
    with reserved_folder(output):
        cohort.claim(output, options, overwrite=overwrite)

        subjects = [subject for subject in cohort.subjects if plan(subject)]
        outcome = run_job(
            ProbeJob(output.absolute(), plan, design.settings, fraction), subjects, workers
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
    models = {"3-point model": design.model, "Segmentation model": found.plan.segmenter}
    return {
        "Test subjects": str(len(found.tested)),
        **{role: f"{m.name} ({m.identity[:12]}). {m.notice}" for role, m in models.items()},
        "Vessel mask": f"The brightest {100 * design.fraction:g}% of the reference's angiogram",
        "Made by": f"radial-flow {__version__}; run.json holds every setting",
    }
