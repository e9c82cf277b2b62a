"""`accel-study flow` as a function: from files to a folder of results."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import recon
from accel_study.cohort.subject import Subject
from accel_study.flow.files import write_comparison, write_flow
from accel_study.flow.measure import Flow, automatic_mask, measure_flow, measure_on_planes
from accel_study.flow.names import Names
from accel_study.masks import read_labels
from accel_study.segmentation.files import holds_mask, load_method
from recon import simulation
from recon.formats import open_result
from recon.formats.nifti import write_nifti
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.identity import digest, file_identity
from recon.plumbing.outputs import claim_file, claim_folder
from recon.result import Result

FORMAT_VERSION = 1
AUTOMATIC_MASK = "automatic_mask.nii.gz"
HEART_RATES_BPM = (10, 1000)


@dataclass(frozen=True)
class FlowJob:
    """What to measure.

    Attributes:
        result: a result file; None reconstructs `subject`.
        mask: a NIfTI mask; None takes the subject's, or segments the result with `model`.
        subject: of a manifest. It brings its vessels' names and its mask.
        names: further names, which win over the subject's.
        compare: a second result on the same grid, to measure on the same planes.
        compare_mask: a second mask, likewise.
        model: `default`, `threshold`, a segmentation model's file or its training folder.
        heart_rate_bpm: for flow per beat; None takes the result's own cardiac cycle.
    """

    result: Path | None = None
    mask: Path | None = None
    subject: Subject | None = None
    names: Names = field(default_factory=dict)
    compare: Path | None = None
    compare_mask: Path | None = None
    model: str | Path = "default"
    heart_rate_bpm: float | None = None

    def __post_init__(self) -> None:
        if not (self.result or self.subject):
            raise InputError("give a result file or a subject")
        low, high = HEART_RATES_BPM
        if self.heart_rate_bpm is not None and not low <= self.heart_rate_bpm <= high:
            raise InputError(f"heart rate must be {low} to {high} bpm, not {self.heart_rate_bpm:g}")


def run_flow(job: FlowJob, output: Path, *, device: str = "auto", overwrite: bool = False) -> Flow:
    """Measure, and write every table and picture. Bad input leaves `output` as it was."""
    output = Path(output)
    mask_file = job.mask or (job.subject.mask if job.subject else None)
    cycle = {"cardiac_cycle_s": 60 / job.heart_rate_bpm} if job.heart_rate_bpm else {}
    with _open(job) as opened:
        result = replace(opened, attributes={**opened.attributes, **cycle})
        method, description = (None, None) if mask_file else load_method(job.model, device)
        mask = read_labels(mask_file, result.geometry) if mask_file else None
        record = _record(job, result, mask_file, description)
        if not overwrite and (output.is_file() or any(output.glob("[!.]*"))):
            claim_folder(output, record, overwrite=False)  # writes nothing, but may refuse early
        names = {**_subject_names(job.subject), **job.names}
        source = job.result or (job.subject and job.subject.name)
        with reading_file(source):
            mask = automatic_mask(result, method) if mask is None else mask
            flow = measure_flow(result, mask, names)
        other = _measure_other(job, result, flow)
    if description:
        inputs = [Path(path) for path in (job.result, job.compare, job.compare_mask) if path]
        is_same = partial(holds_mask, mask=mask, geometry=result.geometry)
        claim_file(output / AUTOMATIC_MASK, overwrite=overwrite, inputs=inputs, is_same=is_same)
    claim_folder(output, record, overwrite=overwrite)
    if description:
        write_nifti(output / AUTOMATIC_MASK, mask, result.geometry, description)
    is_simulated = bool(job.subject and job.subject.is_simulated)
    write_flow(flow, output, is_simulated=is_simulated)
    write_comparison(flow, other, output, is_simulated=is_simulated)
    return flow


@contextmanager
def _open(job: FlowJob) -> Iterator[Result]:
    if job.result:
        with open_result(job.result) as result:
            yield result
    elif job.subject:
        yield recon.reconstruct(job.subject.load()[0])


def _subject_names(subject: Subject | None) -> Names:
    """The manifest's names, and those that a simulated subject's truth holds."""
    if subject is None:
        return {}
    if isinstance(subject.source, int):
        truth = simulation.simulate_truth(subject.source, subject.protocol)
    elif subject.truth:
        truth = simulation.read_truth(subject.truth)
    else:
        return subject.vessels
    return {vessel.name: vessel.centreline_mm for vessel in truth.vessels} | dict(subject.vessels)


def _measure_other(job: FlowJob, result: Result, flow: Flow) -> Flow | None:
    if not (job.compare or job.compare_mask):
        return None
    with open_result(job.compare) if job.compare else nullcontext(result) as other:
        mask = read_labels(job.compare_mask, other.geometry) if job.compare_mask else None
        with reading_file(job.compare or job.compare_mask):
            return measure_on_planes(flow, other, mask)


def _record(job: FlowJob, result: Result, mask: Path | None, method: str | None) -> dict[str, Any]:
    """What tells this run from another. It holds digests, since paths can name patients."""
    return {
        "format_version": FORMAT_VERSION,
        "radial_flow_version": recon.__version__,
        "result": file_identity(Path(job.result)) if job.result else result.attributes["source"],
        "velocity_model": result.attributes.get("model_notice"),
        "subject": job.subject and digest(job.subject.name),
        "mask": file_identity(Path(mask)) if mask else method,
        "names": {**(job.subject.vessels if job.subject else {}), **job.names},
        "compare": job.compare and file_identity(Path(job.compare)),
        "compare_mask": job.compare_mask and file_identity(Path(job.compare_mask)),
        "heart_rate_bpm": job.heart_rate_bpm,
    }
