"""Training sets from raw k-space."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import recon
from accel_study.cohort.accelerations import parse_accelerations, seeds_for
from accel_study.cohort.cohort import Cohort
from accel_study.cohort.manifest import as_cohort
from accel_study.cohort.subject import SPLITS, Subject
from accel_study.jobs.products import Product, remove_products
from accel_study.jobs.runner import Outcome, run_job
from accel_study.jobs.workers import HERE, Workers
from accel_study.three_point.training_set import Layout, subject_paths, write_subject
from recon.device import require_memory
from recon.methods.method import method_of, resolved_settings
from recon.plumbing.code_version import code_version
from recon.plumbing.console import say
from recon.plumbing.errors import InputError
from recon.plumbing.identity import digest
from recon.plumbing.locks import reserved_folder
from recon.result import Result
from recon.scan import RawScan
from recon.settings import Settings


def make_dataset(
    manifest: Cohort | str | Path | None = None,
    output: str | Path = "dataset",
    *,
    accels: str | Iterable[float] = (1, 2, 4, 6),
    seeds: str | int | Iterable[int] | None = None,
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
        seeds: of the subsampling, each of which gives inputs; None takes the one in `settings`.
        layout: `authors` writes the files of `uwmri/ThreePoint4DFlow`.
        settings: of the reconstruction. Its `frames` add an example each to every time average.
        workers: where the work runs.
        overwrite: allows a folder that was made from another manifest or with other options.
    """
    if layout not in get_args(Layout):
        raise InputError(f"layout must be one of {', '.join(get_args(Layout))}, not {layout!r}")
    accels = tuple(sorted({1.0, *parse_accelerations(accels)}))
    settings = workers.place(settings)
    job = _DatasetJob(Path(output).absolute(), accels, seeds_for(seeds, settings), layout, settings)
    if layout == "authors" and max(len(job.seeds), settings.frames) > 1:
        raise InputError("the authors' layout holds one seed and no frames: use the compact one")
    if settings.method == "llr":
        raise InputError("a network sees only the time average of llr: leave out the method")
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
    seeds: tuple[int, ...]
    layout: Layout
    settings: Settings

    @property
    def options(self) -> dict[str, Any]:
        seed = self.seeds if len(self.seeds) > 1 else self.seeds[0]
        chosen = {"accel": self.accels, "seed": seed, "layout": self.layout}
        return resolved_settings(self.inputs) | chosen

    @property
    def inputs(self) -> Settings:
        """A network is given single frames only of cines that are not made by llr."""
        return replace(self.settings, method=self.settings.method or "gridding")

    def paths(self, subject: Subject) -> list[Path]:
        return subject_paths(self.folder, subject.name, subject.split, self.accels, self.layout)

    def products(self, subject: Subject) -> Mapping[str, Product]:
        version = code_version(_DatasetJob), method_of(self.inputs).identity(self.inputs)
        key = digest(subject.identity(), subject.mask_identity(), self.options, version)
        return {"examples": Product(tuple(self.paths(subject)), key)}

    def make(self, subject: Subject, wanted: Mapping[str, Product]) -> None:
        with wanted["examples"].writing():
            scan, truth = (subject.with_pulse() if self.settings.frames > 1 else subject).load()
            require_memory(scan.sample_bytes, f"{scan.name}: holding its samples")
            scan = scan.in_memory()
            mask = subject.read_mask(scan.parameters.geometry)
            write_subject(
                self.folder,
                subject.name,
                subject.split,
                self._results(scan, replace(self.inputs, frames=1, view_sharing=0)),
                simulated=subject.is_simulated,
                layout=self.layout,
                true_velocity=truth.velocity if truth else None,
                vessel_mask=truth.vessel_mask if truth and mask is None else mask,
                cines=self._cines(scan),
            )

    def _results(self, scan: RawScan, settings: Settings) -> Iterator[Result]:
        for seed in self.seeds:
            accels = self.accels if seed == self.seeds[0] else self.accels[1:]  # 1× has no seed
            yield from recon.reconstruct_accelerations(scan, accels, replace(settings, seed=seed))

    def _cines(self, scan: RawScan) -> Iterator[Result]:
        """The target, by llr since gridded frames are mostly streaks, and then the inputs."""
        if self.settings.frames > 1:
            best = replace(self.settings, method="llr", view_sharing=0, accel=1.0)
            best = replace(best, iterations=None, regularisation=None)
            yield recon.reconstruct(scan, best, compact=True)
            yield from self._results(scan, self.inputs)
