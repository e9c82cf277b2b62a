"""Naming a model in a way that keys results and travels to workers."""

import json
import textwrap
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self, TypeAlias

from accel_study import three_point
from accel_study.cohort.subject import Subject
from accel_study.figures.style import SIMULATED
from accel_study.networks.model_file import Model
from recon.plumbing.errors import InputError, reading_file

Loader: TypeAlias = Callable[[str | Path, str], Model]

SPLIT_FILE = "split.json"


@dataclass(frozen=True)
class ModelRef:
    """A model by its path and digest, which is all that a worker needs to be sent."""

    source: str | Model = field(compare=False)
    loader: Loader
    identity: str
    name: str
    notice: str

    @classmethod
    def of(cls, model: str | Path | Model, loader: Loader = three_point.load_model) -> Self:
        if isinstance(model, Model):
            return cls(model, loader, model.identity, model.name, model.notice)
        loaded = loader(model, "cpu")
        # A shipped model keeps its name, even beside a user's folder that has the same.
        source = str(Path(model).absolute() if loaded.path.is_relative_to(model) else model)
        return cls(source, loader, loaded.identity, loaded.name, loaded.notice)

    def load(self, device: str) -> Model:
        return self.source if isinstance(self.source, Model) else _load(self, self.source, device)

    def subjects(self, split: str) -> list[str]:
        """The names in one split of its training, if it is in the folder that `train` wrote."""
        if isinstance(self.source, Model) or not Path(self.source).is_absolute():
            return []
        source = Path(self.source)
        path = (source.parent if source.is_file() else source) / SPLIT_FILE
        if not path.is_file():
            return []
        with reading_file(path):
            return list(json.loads(path.read_bytes())[split])

    def refuse_known(self, subjects: Iterable[Subject]) -> None:
        """Refuse to be tested on a subject that it learnt from."""
        known = {*self.subjects("train"), *self.subjects("validation")}
        if seen := [subject.name for subject in subjects if subject.name in known]:
            raise InputError(f"{self.source}: learnt from {seen[0]}, so cannot be tested on it")


def footnote(models: Collection[ModelRef], simulated: bool) -> str:
    """What a figure must say of its data and of the models behind it."""
    notices = " ".join(dict.fromkeys(model.notice for model in models))
    names = ", ".join(model.name for model in models)
    return textwrap.fill(f"{SIMULATED}. " * simulated + f"Model: {names}. {notices}", 140)


@lru_cache(maxsize=16)
def _load(ref: ModelRef, source: str, device: str) -> Model:
    model = ref.loader(source, device)
    if model.identity != ref.identity:
        raise InputError(f"{source}: is not the model that this run began with")
    return model
