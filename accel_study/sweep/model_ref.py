"""Naming a model in a way that keys results and travels to workers."""

import json
import textwrap
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self, TypeAlias

import safetensors

from accel_study import three_point
from accel_study.cohort.manifest import load_manifest
from accel_study.cohort.subject import Subject, seed_name
from accel_study.figures.style import SIMULATED
from accel_study.networks.model_file import MODEL_FILE, Model
from accel_study.shipped import shipped_path
from accel_study.sweep.network import Network
from recon.plumbing.code_version import code_version
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.identity import digest
from recon.result import Result

Loader: TypeAlias = Callable[[str | Path, str], Model]
AnyModel: TypeAlias = str | Path | Model | Network

SPLIT_FILE = "split.json"


@dataclass(frozen=True)
class ModelRef:
    """A model by its path and digest, which is all that a worker needs to be sent.

    Attributes:
        known: the subjects that it learnt from, or that the shipped model it began as did.
    """

    source: str | Model | Network = field(compare=False)
    loader: Loader
    identity: str
    name: str
    notice: str
    known: Collection[str] = field(compare=False)
    encodes: int = 3

    @classmethod
    def of(cls, model: AnyModel, loader: Loader = three_point.load_model) -> Self:
        if isinstance(model, Network):
            identity = digest(model.version, model.name, code_version(model.predict))
            return cls(model, loader, identity, model.name, "", model.learnt_from, model.encodes)
        if isinstance(model, Model):
            return cls._of_loaded(model, loader, model)
        loaded = loader(model, "cpu")
        # A shipped model keeps its name, even beside a user's folder that has the same.
        source = str(Path(model).absolute() if loaded.path.is_relative_to(model) else model)
        return cls._of_loaded(source, loader, loaded)

    @classmethod
    def _of_loaded(cls, source: str | Model, loader: Loader, model: Model) -> Self:
        about = (model.identity, model.name, model.notice, _known_to(model))
        return cls(source, loader, *about, getattr(model.recipe, "encodes", 3))

    def load(self, device: str) -> Model:
        assert not isinstance(self.source, Network)
        return self.source if isinstance(self.source, Model) else _load(self, self.source, device)

    def infer(self, result: Result, device: str) -> Result:
        """Return a 4-point `result` with this model's velocities."""
        if isinstance(self.source, Network):
            return self.source.infer(result)
        return three_point.infer(result, self.load(device))

    def subjects(self, split: str) -> list[str]:
        """The names in one split of its training, if it is in the folder that `train` wrote."""
        return _split(self.load("cpu"), split)

    def refuse_known(self, subjects: Iterable[Subject]) -> None:
        """Refuse to be tested on a subject that it learnt from, under whatever name."""
        known = {name.casefold() for name in self.known}
        for subject in subjects:
            seed = None if isinstance(subject.source, Path) else seed_name(subject.source)
            for name in (subject.name, subject.person, seed):
                if name and name.casefold() in known:
                    raise InputError(f"{self.name}: learnt from {name}, so cannot be tested on it")


def footnote(models: Collection[ModelRef], simulated: bool) -> str:
    """What a figure must say of its data and of the models behind it."""
    notices = " ".join(dict.fromkeys(model.notice for model in models))
    names = ", ".join(model.name for model in models)
    return textwrap.fill(f"{SIMULATED}. " * simulated + f"Model: {names}. {notices}", 140)


def _split(model: Model, split: str) -> list[str]:
    path = model.path.with_name(SPLIT_FILE)
    if not path.is_file():
        return []
    with reading_file(path):
        return list(json.loads(path.read_bytes()).get(split, ()))


def _known_to(model: Model) -> frozenset[str]:
    names = {*_split(model, "train"), *_split(model, "validation")}
    start = str(model.recipe.start_from or "").removesuffix(Path(MODEL_FILE).suffix)
    for path in shipped_path("models").glob("*.safetensors"):
        with safetensors.safe_open(path, "pt") as file:
            is_this = file.metadata()["sha256"] == model.identity
        if is_this or path.stem == start:
            names |= {subject.name for subject in load_manifest(shipped_cohort(path)).subjects}
    return frozenset(names)


def shipped_cohort(model: Path) -> Path:
    """The manifest of a shipped model's subjects. One that has none shares the default's."""
    own = model.parent / "cohorts" / f"{model.stem}.yaml"
    return own if own.is_file() else own.with_stem("default")


@lru_cache(maxsize=16)
def _load(ref: ModelRef, source: str, device: str) -> Model:
    model = ref.loader(source, device)
    if model.identity != ref.identity:
        raise InputError(f"{source}: is not the model that this run began with")
    return model
