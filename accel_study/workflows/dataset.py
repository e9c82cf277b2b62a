"""Training sets from raw k-space."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import recon
from accel_study.cohort.accelerations import parse_accelerations
from accel_study.cohort.cohort import Cohort
from accel_study.cohort.manifest import as_cohort
from accel_study.cohort.subject import SPLITS, Subject
from accel_study.jobs.products import Product, remove_products
from accel_study.jobs.runner import Outcome, run_job
from accel_study.jobs.workers import HERE, Workers
from accel_study.three_point.training_set import Layout, subject_paths, write_subject
from recon.methods.method import method_of, resolved_settings
from recon.plumbing.code_version import code_version
from recon.plumbing.console import say
from recon.plumbing.errors import InputError
from recon.plumbing.identity import digest
from recon.plumbing.locks import reserved_folder
from recon.settings import Settings


def make_dataset(
    manifest: Cohort | str | Path | None = None,
    output: str | Path = "dataset",
    *,
    accels: str | Iterable[float] = (1, 2, 4, 6),
    layout: Layout = "compact",
    settings: Settings | None = None,
    workers: Workers = HERE,
    overwrite: bool = False,
) -> Outcome:
    """Reconstruct every subject into a training set, or bring an earlier set up to date.

    Args:
        manifest: None is the built-in cohort.
        output: gets a folder per split. The files of a subject that has left a split are removed.
        accels: of the network's inputs. 1 is always among them, since it gives the target.
        layout: `authors` writes the files of `uwmri/ThreePoint4DFlow`.
        settings: of the reconstruction.
        workers: where the work runs.
        overwrite: allows a folder that was made from another manifest or with other options.
    """
    if layout not in get_args(Layout):
        raise InputError(f"layout must be one of {', '.join(get_args(Layout))}, not {layout!r}")
    accels = tuple(sorted({1.0, *parse_accelerations(accels)}))
    job = _DatasetJob(Path(output).absolute(), accels, layout, workers.place(settings))
    cohort = as_cohort(manifest)
    with reserved_folder(Path(output)):
        cohort.claim(Path(output), {"command": "make-dataset", **job.options}, overwrite=overwrite)
        wanted = {job.paths(subject)[0] for subject in cohort.subjects}
        if removed := sum(remove_products(job.folder / split, wanted) for split in SPLITS):
            say(f"Removed the earlier files of {removed} subjects that have left their split.")
        return run_job(job, cohort.subjects, workers)


@dataclass(frozen=True)
class _DatasetJob:
    folder: Path
    accels: tuple[float, ...]
    layout: Layout
    settings: Settings

    @property
    def options(self) -> dict[str, Any]:
        return resolved_settings(self.settings) | {"accel": self.accels, "layout": self.layout}

    def paths(self, subject: Subject) -> list[Path]:
        return subject_paths(self.folder, subject.name, subject.split, self.accels, self.layout)

    def products(self, subject: Subject) -> Mapping[str, Product]:
        version = code_version(_DatasetJob), method_of(self.settings).identity(self.settings)
        key = digest(subject.identity(), subject.mask_identity(), self.options, version)
        return {"examples": Product(tuple(self.paths(subject)), key)}

    def make(self, subject: Subject, wanted: Mapping[str, Product]) -> None:
        with wanted["examples"].writing():
            scan, truth = subject.load()
            mask = subject.read_mask(scan.parameters.geometry)
            write_subject(
                self.folder,
                subject.name,
                subject.split,
                recon.reconstruct_accelerations(scan, self.accels, self.settings),
                simulated=subject.is_simulated,
                layout=self.layout,
                true_velocity=truth.velocity if truth else None,
                vessel_mask=truth.vessel_mask if truth and mask is None else mask,
            )
