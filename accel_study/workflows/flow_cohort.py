"""`accel-study flow` on every subject of a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from accel_study import three_point
from accel_study.cohort.cohort import Cohort
from accel_study.cohort.manifest import as_cohort
from accel_study.cohort.subject import Subject
from accel_study.figures.style import SIMULATED, mark_simulated
from accel_study.flow.page.build import PAGE, page_identity
from accel_study.flow.run import AUTOMATIC_MASK, FlowJob, run_flow
from accel_study.jobs.products import Product
from accel_study.jobs.results import write_results
from accel_study.jobs.runner import Outcome, run_job
from accel_study.jobs.workers import HERE, Workers
from accel_study.naming.model import SHIPPED
from accel_study.segmentation.files import load_method
from accel_study.shipped import shipped_path
from accel_study.workflows.flow_overview import SCANS, cohort_figure, write_index
from accel_study.workflows.flow_tables import cohort_table, gathered, group_table
from recon.methods.method import method_of, resolved_settings
from recon.plumbing.code_version import code_version
from recon.plumbing.errors import InputError
from recon.plumbing.identity import digest, file_identity
from recon.plumbing.locks import reserved_folder
from recon.plumbing.outputs import atomic
from recon.settings import Settings

EDITS_ENDING = "_edits.yaml"


@dataclass(frozen=True, eq=False)
class CohortFlow:
    """The tables of the subjects that `outcome` lists as finished. docs/cohorts.md has the columns.

    Attributes:
        table: a row per subject, with columns for each vessel.
        vessels: a row per subject and named vessel.
        groups: a row per measure and pair of groups.
    """

    table: pd.DataFrame
    vessels: pd.DataFrame
    groups: pd.DataFrame
    outcome: Outcome


def measure_cohort(
    manifest: Cohort | str | Path | None = None,
    output: str | Path = "cohort_flow",
    *,
    model: str | Path = "default",
    velocity_model: str | Path = "default",
    edits: str | Path | None = None,
    settings: Settings | None = None,
    workers: Workers = HERE,
    overwrite: bool = False,
) -> CohortFlow:
    """Measure every subject of every split, resuming earlier work in `output`.

    Args:
        manifest: None is the built-in cohort.
        output: gets the cohort's tables, and a folder for each scan.
        model: segments the subjects that have no mask.
        velocity_model: gives the velocities of the subjects that have three encodes.
        edits: a folder of the files SUBJECT_edits.yaml that the pages saved.
        settings: reconstruct the subjects that are raw scans.
        workers: where the work runs.
        overwrite: allows a folder that was made from another manifest or with other options.
    """
    cohort, output, settings = as_cohort(manifest), Path(output), workers.place(settings)
    options = resolved_settings(settings) | {
        "model": load_method(model, "cpu")[1],
        "velocity_model": three_point.load_model(velocity_model, "cpu").identity,
        "naming_model": file_identity(shipped_path(SHIPPED)),
    }
    shared = FlowJob(None, None, cohort.subjects[0], settings=settings)
    shared = replace(shared, model=_portable(model), velocity_model=_portable(velocity_model))
    job = _Job(output.absolute(), shared, options, _find_edits(edits, cohort), overwrite)
    with reserved_folder(output):
        cohort.claim(output, {"command": "flow", **options}, overwrite=overwrite)
        outcome = run_job(job, cohort.subjects, workers)
        if not outcome.finished:
            raise InputError("every subject failed, so there is nothing to report")
        subjects = [subject for subject in cohort.subjects if subject.name in outcome.finished]
        folders = list(map(job.folder_of, subjects))
        vessels = gathered(folders, subjects, "vessels.csv")
        table = cohort_table(gathered(folders, subjects, "scan.csv"), vessels)
        vessels["flags"] = vessels["subject"].map(table.set_index("subject")["flags"])
        groups, figure = group_table(table, subjects), cohort_figure(table)
        if is_simulated := any(subject.is_simulated for subject in subjects):
            mark_simulated(figure)
        tables = {"cohort": table, "vessels": vessels} | ({"groups": groups} if len(groups) else {})
        write_results(output, {"cohort": figure}, tables)
        write_index(output / "index.html", table, [*outcome.failed], f"{SIMULATED}." * is_simulated)
    return CohortFlow(table, vessels, groups, outcome)


@dataclass(frozen=True)
class _Job:
    folder: Path
    shared: FlowJob
    options: Mapping[str, Any]
    edits: Mapping[str, Path]
    overwrite: bool

    def folder_of(self, subject: Subject) -> Path:
        return self.folder / SCANS / subject.name

    def products(self, subject: Subject) -> Mapping[str, Product]:
        settings, edits = self.shared.settings, self.edits.get(subject.name)
        key = digest(
            [subject.identity(), subject.mask_identity(), subject.vessels, self.options],
            [edits and file_identity(edits), method_of(settings).identity(settings)],
            [code_version(run_flow), page_identity()],
        )
        files = (self.folder_of(subject) / name for name in ("scan.csv", "vessels.csv", PAGE))
        return {"flow": Product(tuple(files), key)}

    def make(self, subject: Subject, wanted: Mapping[str, Product]) -> None:
        job = replace(self.shared, subject=subject, edits=self.edits.get(subject.name))
        mask = self.folder_of(subject) / AUTOMATIC_MASK
        as_written = mask.with_name(f".{mask.name}.identity")
        is_at_risk = (
            mask.is_file() and as_written.is_file() and not (subject.mask or self.overwrite)
        )
        if is_at_risk and as_written.read_text() != file_identity(mask):
            raise InputError(
                f"{mask}: was edited; list it as the subject's mask, or use --overwrite"
            )
        with wanted["flow"].writing():
            if not subject.mask:
                as_written.unlink(missing_ok=True)
            run_flow(job, mask.parent, device=job.settings.device, overwrite=True)
            if not subject.mask:
                with atomic(as_written) as partial:
                    partial.write_text(file_identity(mask))


def _portable(model: str | Path) -> str | Path:
    """Workers may start in another folder. A shipped model goes by its name."""
    is_named = model in ("default", "threshold") or not Path(model).exists()
    return model if is_named else Path(model).absolute()


def _find_edits(folder: str | Path | None, cohort: Cohort) -> dict[str, Path]:
    if folder is None:
        return {}
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: a cohort's edits are a folder of SUBJECT{EDITS_ENDING} files")
    names = {f"{s.name}{EDITS_ENDING}".casefold(): s.name for s in cohort.subjects}
    files = sorted(Path(folder).absolute().glob("[!.]*_edits*"))
    # A browser names a second download `p01_edits (1).yaml`, which must not be passed over.
    if stray := [path for path in files if path.name.casefold() not in names]:
        raise InputError(f"{stray[0]}: belongs to no subject; name it SUBJECT{EDITS_ENDING}")
    return {names[path.name.casefold()]: path for path in files}
