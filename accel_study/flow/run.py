"""`accel-study flow` on one scan, as a function: from files to a folder of results."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import recon
from accel_study import three_point
from accel_study.cohort.subject import Subject
from accel_study.figures.style import SIMULATED
from accel_study.flow import edits
from accel_study.flow.files import write_comparison, write_flow
from accel_study.flow.measure import Flow, automatic_mask, measure_flow, measure_on_planes
from accel_study.flow.names import Names
from accel_study.flow.page.build import PAGE, write_page
from accel_study.masks import read_labels
from accel_study.segmentation.files import holds_mask, load_method
from recon.formats import open_result, result_files, result_identity
from recon.formats.nifti import write_nifti
from recon.methods.method import resolved_settings
from recon.plumbing.errors import InputError, naming
from recon.plumbing.identity import digest, file_identity
from recon.plumbing.locks import reserved_folder
from recon.plumbing.outputs import RUN_RECORD, claim_file, claim_folder
from recon.result import Result
from recon.settings import Settings

FORMAT_VERSION = 2
AUTOMATIC_MASK = "automatic_mask.nii.gz"
HEART_RATES_BPM = (10, 1000)


@dataclass(frozen=True)
class FlowJob:
    """What to measure.

    Attributes:
        result: a result file or images; None opens or reconstructs `subject`.
        mask: a NIfTI or NRRD mask; None takes the subject's, or segments the result with `model`.
        subject: of a manifest. It brings its vessels' names and its mask.
        names: further names, which win over all others.
        compare: a second result, to measure on the same planes.
        compare_mask: a second mask, likewise.
        model: `default`, `threshold`, a segmentation model's file or its training folder.
        heart_rate_bpm: for times and flow per beat; None takes the result's own cardiac cycle.
        edits: a file that the page saved. Its names win over the subject's.
        settings: reconstruct the subject.
        velocity_model: gives the velocities of a subject that was scanned with three encodes.
    """

    result: Path | None = None
    mask: Path | None = None
    subject: Subject | None = None
    names: Names = field(default_factory=dict)
    compare: Path | None = None
    compare_mask: Path | None = None
    model: str | Path = "default"
    heart_rate_bpm: float | None = None
    edits: Path | None = None
    settings: Settings = field(default_factory=Settings)
    velocity_model: str | Path = "default"

    def __post_init__(self) -> None:
        if not (self.result or self.subject):
            raise InputError("give a result file or a subject")
        low, high = HEART_RATES_BPM
        if self.heart_rate_bpm is not None and not low <= self.heart_rate_bpm <= high:
            raise InputError(f"heart rate must be {low} to {high} bpm, not {self.heart_rate_bpm:g}")

    @property
    def mask_file(self) -> Path | None:
        return self.mask or (self.subject.mask if self.subject else None)


def run_flow(job: FlowJob, output: Path, *, device: str = "auto", overwrite: bool = False) -> Flow:
    """Measure, and write the tables, the pictures and the page. Bad input changes no file."""
    output, saved = Path(output), edits.read_edits(job.edits) if job.edits else edits.Edits()
    typed = edits.merged(job.subject.vessels if job.subject else {}, saved.names, job.names)
    method, description = (None, None) if job.mask_file else load_method(job.model, device)
    cycle = {"cardiac_cycle_s": 60 / job.heart_rate_bpm} if job.heart_rate_bpm else {}
    with reserved_folder(output):
        with _open(job, device) as opened:
            result = replace(opened, attributes={**opened.attributes, **cycle})
            record = _record(job, result, typed, description)
            edits.require_same_scan(saved, record["scan"], job.edits)
            mask = read_labels(job.mask_file, result.geometry) if job.mask_file else None
            if not overwrite and (output.is_file() or any(output.glob("[!.]*"))):
                claim_folder(output, record, overwrite=False)  # writes nothing, but may refuse
            names = edits.pinned(typed, output) if _holds_scan(output, record) else typed
            with naming(job.result or (job.subject and job.subject.name)):
                average = result.time_average
                mask = automatic_mask(average, method) if mask is None else mask
                flow = measure_flow(result, mask, names, rejected_mm=saved.rejected_planes)
            other = _measure_other(job, result, flow)
            applied = edits.applied(flow, names, edits.branch_numbers(typed), record["scan"])
            if description:
                _claim_mask(job, flow, output / AUTOMATIC_MASK, overwrite)
            claim_folder(output, record, overwrite=overwrite)
            write_page(output / PAGE, flow, average, applied, _about(job, result))
        if description:
            write_nifti(output / AUTOMATIC_MASK, mask, result.geometry, description)
        if not (job.edits and Path(job.edits).resolve() == (output / edits.APPLIED).resolve()):
            edits.write_edits(output / edits.APPLIED, applied)
        is_simulated = bool(job.subject and job.subject.is_simulated)
        write_flow(flow, output, is_simulated=is_simulated)
        write_comparison(flow, other, output, is_simulated=is_simulated)
    return flow


@contextmanager
def _open(job: FlowJob, device: str) -> Iterator[Result]:
    if job.result:
        with open_result(job.result) as result:
            yield result
    elif subject := job.subject:
        with (
            nullcontext(recon.reconstruct(subject.load()[0], job.settings, compact=True))
            if subject.has_kspace
            else subject.open_result()
        ) as result:
            if result.velocity is None and result.three_point_input is not None:
                result = three_point.infer(
                    result, three_point.load_model(job.velocity_model, device)
                )
            yield result


def _measure_other(job: FlowJob, result: Result, flow: Flow) -> Flow | None:
    if not (job.compare or job.compare_mask):
        return None
    with open_result(job.compare) if job.compare else nullcontext(result) as other:
        mask = read_labels(job.compare_mask, other.geometry) if job.compare_mask else None
        with naming(job.compare or job.compare_mask):
            return measure_on_planes(flow, other, mask)


def _claim_mask(job: FlowJob, flow: Flow, path: Path, overwrite: bool) -> None:
    inputs = [
        file for result in (job.result, job.compare) if result for file in result_files(result)
    ]
    inputs += [Path(job.compare_mask)] if job.compare_mask else []
    is_same = partial(holds_mask, mask=flow.mask, geometry=flow.blood.voxels.geometry)
    claim_file(path, overwrite=overwrite, inputs=inputs, is_same=is_same)


def _about(job: FlowJob, result: Result) -> dict[str, str | None]:
    simulated = f"{SIMULATED}." if job.subject and job.subject.is_simulated else None
    notices = filter(None, [simulated, result.attributes.get("model_notice")])
    return {"subject": job.subject.name if job.subject else None, "notice": " ".join(notices)}


def _holds_scan(folder: Path, record: dict[str, Any]) -> bool:
    """Whether an earlier run in `folder` measured this scan, whatever its mask and options."""
    try:
        earlier = dict(json.loads((folder / RUN_RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return False
    return any(earlier.get(key) == record[key] for key in ("scan", "result"))


def _record(job: FlowJob, result: Result, names: Names, method: str | None) -> dict[str, Any]:
    """What tells this run from another. It holds digests, since paths can name patients."""
    identity = result_identity(job.result) if job.result else job.subject and job.subject.identity()
    return {
        "format_version": FORMAT_VERSION,
        "radial_flow_version": recon.__version__,
        "scan": digest(str(result.attributes.get("source", identity)))[:16],
        "result": identity,
        "settings": None if job.result else resolved_settings(job.settings),
        "velocity_model": result.attributes.get("model_notice"),
        "velocity_model_identity": result.attributes.get("model_identity"),
        "subject": job.subject and digest(job.subject.name),
        "mask": file_identity(Path(job.mask_file)) if job.mask_file else method,
        "names": names,
        "edits": job.edits and file_identity(Path(job.edits)),
        "compare": job.compare and result_identity(job.compare),
        "compare_mask": job.compare_mask and file_identity(Path(job.compare_mask)),
        "heart_rate_bpm": job.heart_rate_bpm,
    }
