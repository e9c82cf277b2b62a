"""The subjects of a study, checked so that nobody is in two splits."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from accel_study.cohort.subject import Split, Subject
from recon.plumbing.errors import InputError
from recon.plumbing.identity import digest
from recon.plumbing.outputs import claim_folder

MAX_SUBJECTS = 10_000


@dataclass(frozen=True)
class Cohort:
    """Subjects with different names, none of whom appears in two splits.

    Attributes:
        subjects: in the order of every table.
        manifest: the file that lists them, if there is one.
    """

    subjects: Sequence[Subject]
    manifest: Path | None = None

    def __post_init__(self) -> None:
        if not 1 <= len(self.subjects) <= MAX_SUBJECTS:
            raise self.error(f"must list from 1 to {MAX_SUBJECTS} subjects")
        names: set[str] = set()
        scans: dict[str, Subject] = {}
        people: dict[tuple[str, object], Subject] = {}
        for subject in self.subjects:
            for mark in subject.marks():
                if (first := people.setdefault(mark, subject)).split != subject.split:
                    raise self.error(
                        f"{first.name} ({first.split}) and {subject.name} ({subject.split}) are "
                        f"the same {mark[0]}, which cannot be in two splits"
                    )
            # Names become file names, and some file systems ignore case.
            if subject.name.casefold() in names:
                raise self.error(f"two subjects are named {subject.name}")
            names.add(subject.name.casefold())
            scan = repr((subject.source, subject.overrides, subject.protocol))
            if (first := scans.setdefault(scan, subject)) is not subject:
                raise self.error(f"{first.name} and {subject.name} list the same scan twice")

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.manifest or 'the cohort'}: {cause}")

    def subject(self, name: str) -> Subject:
        for subject in self.subjects:
            if subject.name.casefold() == name.casefold():
                return subject
        raise self.error(f"has no subject named {name}")

    def split(self, split: Split) -> list[Subject]:
        """Return the subjects of a split, which must have some."""
        if subjects := [subject for subject in self.subjects if subject.split == split]:
            return subjects
        raise self.error(f"has no subject with split: {split}")

    def claim(self, folder: Path, options: Mapping[str, object], *, overwrite: bool) -> None:
        """Reserve `folder` for a run with `options`, unless it holds another study.

        A manifest that was edited is still the same study, so its run resumes. Only a digest of
        its path is stored, since paths can name patients.
        """
        if self.manifest:
            study = digest(os.path.relpath(self.manifest, folder))
        else:
            study = digest([subject.name for subject in self.subjects])
        claim_folder(folder, {"format_version": 1, "study": study, **options}, overwrite=overwrite)
