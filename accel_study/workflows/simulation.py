"""Saving simulated subjects as raw scans with their truth."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from accel_study.cohort.cohort import Cohort
from accel_study.cohort.manifest import MANIFEST_NAME, MANIFEST_VERSION, as_cohort
from accel_study.cohort.subject import Split, Subject, seed_name
from accel_study.jobs.products import Product
from accel_study.jobs.runner import Outcome, run_job
from accel_study.jobs.workers import HERE, Workers
from recon.formats import write_uw
from recon.formats.nifti import write_nifti
from recon.plumbing.code_version import code_version
from recon.plumbing.identity import digest, file_identity
from recon.plumbing.locks import reserved_folder
from recon.plumbing.outputs import atomic, claim_file
from recon.simulation.protocol import TRAINING_SEEDS, VALIDATION_SEEDS, Protocol
from recon.simulation.truth import write_truth

_SCAN, _SIDECAR, _TRUTH, _MASK = _FILES = (
    "MRI_Raw.h5",
    "MRI_Raw.yaml",
    "truth.h5",
    "vessel_mask.nii.gz",
)


def simulated_cohort(seeds: Iterable[int], protocol: Protocol | None = None) -> Cohort:
    """Return a cohort in which each seed is in the split that the shipped models assume."""
    protocol = protocol or Protocol()
    return Cohort([Subject(seed_name(s), s, _split_of(s), protocol=protocol) for s in seeds])


def _split_of(seed: int) -> Split:
    if seed in TRAINING_SEEDS:
        return "train"
    return "validation" if seed in VALIDATION_SEEDS else "test"


def simulate(
    manifest: Cohort | str | Path,
    output: str | Path = "simulated",
    *,
    workers: Workers = HERE,
    overwrite: bool = False,
) -> Outcome:
    """Save each seed of a cohort in a folder of its own, and write a manifest of those files."""
    cohort, output = as_cohort(manifest), Path(output)
    subjects = [subject for subject in cohort.subjects if not isinstance(subject.source, Path)]
    if not subjects:
        raise cohort.error("has no subject with a seed to simulate")
    with reserved_folder(output):
        listing = output / MANIFEST_NAME
        claim_file(listing, overwrite=True, inputs=[cohort.manifest] if cohort.manifest else [])
        protocols = sorted({_described(subject.protocol) for subject in subjects})
        cohort.claim(output, {"command": "simulate", "protocols": protocols}, overwrite=overwrite)
        outcome = run_job(_SimulationJob(output.absolute()), subjects, workers)
        entries = [_entry(subject) for subject in subjects if subject.name in outcome.finished]
        with atomic(listing) as partial:
            manifest_text = yaml.safe_dump(
                {"version": MANIFEST_VERSION, "subjects": entries}, sort_keys=False
            )
            partial.write_bytes(manifest_text.encode())
    return outcome


def _described(protocol: Protocol) -> str:
    """Name the artery graphs by their contents, so that a study may move."""
    path = protocol.artery_graphs_file
    return repr(replace(protocol, artery_graphs=file_identity(path) if path else None))


def _entry(subject: Subject) -> dict[str, str]:
    assert isinstance(subject.source, int)
    return {
        "name": subject.name,
        "split": subject.split,
        "person": seed_name(subject.source),
        "file": f"{subject.name}/{_SCAN}",
        "truth": f"{subject.name}/{_TRUTH}",
    }


@dataclass(frozen=True)
class _SimulationJob:
    folder: Path

    def products(self, subject: Subject) -> Mapping[str, Product]:
        files = tuple(self.folder / subject.name / name for name in _FILES)
        return {"scan": Product(files, digest(subject.identity(), code_version(_SimulationJob)))}

    def make(self, subject: Subject, wanted: Mapping[str, Product]) -> None:
        scan, truth = subject.load()
        assert truth is not None
        folder = self.folder / subject.name
        with wanted["scan"].writing():
            write_uw(folder / _SCAN, scan)
            write_truth(folder / _TRUTH, truth)
            write_nifti(folder / _MASK, truth.vessel_mask, truth.geometry, "simulated truth")
