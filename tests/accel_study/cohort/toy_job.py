"""A job that other processes can import, and whose subjects misbehave as their names say."""

import errno
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from accel_study.cohort.subject import Subject
from accel_study.jobs.products import Product
from accel_study.jobs.runner import run_job
from accel_study.jobs.workers import HERE
from recon.plumbing.outputs import atomic


@dataclass(frozen=True)
class ToyJob:
    folder: Path
    merciful: bool = False

    def products(self, subject):
        key = str(os.getpid()) if subject.name == "other-version" else subject.identity()
        return {"note": Product((self.folder / subject.name,), key)}

    def make(self, subject, wanted):
        with wanted["note"].writing(), atomic(self.folder / subject.name) as partial:
            partial.write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
            if subject.name == "fatal" and not self.merciful:
                os.kill(os.getpid(), signal.SIGKILL)
            if subject.name == "raises":
                raise ValueError("two\nlines")
            if subject.name == "full":
                raise OSError(errno.ENOSPC, "")


def run(folder, names, workers=HERE, merciful=False):
    subjects = [Subject(name, seed) for seed, name in enumerate(names)]
    return run_job(ToyJob(Path(folder), merciful), subjects, workers)
