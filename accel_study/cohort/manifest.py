"""The manifest: a YAML file that lists a cohort."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    create_model,
    model_validator,
)

from accel_study.cohort.cohort import MAX_SUBJECTS, Cohort
from accel_study.cohort.subject import Place, Split, Subject, seed_name
from accel_study.shipped import shipped_path
from recon.formats.images.parameters import IMAGE_KEYS, ImageOverrides, image_overrides
from recon.formats.parameters.overrides import ScanOverrides, Vector
from recon.plumbing.console import say
from recon.plumbing.errors import InputError
from recon.plumbing.yaml_file import load_yaml, validated
from recon.simulation.protocol import Protocol

MANIFEST_VERSION = 1
MANIFEST_NAME = "data_manifest.yaml"

_SPLIT_NAMES = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}


def parse_seeds(value: object) -> range:
    """Read one seed, or a range such as `3000-3007` with both ends included."""
    text = str(value).strip() if isinstance(value, str | int) else ""
    if match := re.fullmatch(r"(\d{1,9})(?:\.0*)?(?:\s*[-–]\s*(\d{1,9}))?", text):
        seeds = range(int(match[1]), int(match[2] or match[1]) + 1)
        if 1 <= len(seeds) <= MAX_SUBJECTS:
            return seeds
    raise InputError(
        f"expected a seed, or a range such as 3000-3007 of at most {MAX_SUBJECTS}, "
        f"not {text[:40] or type(value).__name__!r}"
    )


def _split_name(value: Any) -> Any:
    name = value.strip().lower() if isinstance(value, str) else None
    return value if name is None else _SPLIT_NAMES.get(name, name)


def _place(value: Any) -> Place:
    """Validate as one member of the union, so that an error speaks of that member alone."""
    return (_POINT if isinstance(value, list) else _BRANCH).validate_python(value)


def _known_version(version: int) -> int:
    if version != MANIFEST_VERSION:
        raise ValueError(f"this radial-flow reads version {MANIFEST_VERSION}, not {version}")
    return version


def _printable(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError("must be one line of text")
    return text


def _lower_keys(value: Any) -> Any:
    """Take keys in any letter case, and a section with nothing under it as empty."""
    if isinstance(value, Mapping):
        return {str(key).lower(): item for key, item in value.items()}
    return {} if value is None else value


_POINT: TypeAdapter[Place] = TypeAdapter(Vector)
_BRANCH: TypeAdapter[Place] = TypeAdapter(Annotated[int, Field(ge=1, le=10**6)])
_Text: TypeAlias = Annotated[str, Field(max_length=1000), AfterValidator(_printable)]
_Section: TypeAlias = Annotated[dict[str, Any], BeforeValidator(_lower_keys)]
_PROTOCOL_KEYS: dict[str, Any] = {key.name: (key.type, key.default) for key in fields(Protocol)}
_Simulation = create_model("_Simulation", __config__=ConfigDict(extra="forbid"), **_PROTOCOL_KEYS)


class _Entry(ImageOverrides):
    """An item of `subjects`: these keys, and those of a sidecar."""

    split: Annotated[Split, BeforeValidator(_split_name)]
    name: _Text | None = None
    file: _Text | None = None
    seed: Annotated[Any, AfterValidator(parse_seeds)] = None
    person: _Text | None = None
    group: _Text | None = None
    simulation: _Section = {}  # noqa: RUF012 (pydantic copies defaults)
    truth: _Text | None = None
    mask: _Text | None = None
    vessels: dict[_Text, Annotated[Any, PlainValidator(_place)]] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.seed is None):
            raise ValueError("give either file or seed")
        if self.file and not self.name:
            raise ValueError("a file needs a name, which labels its results in place of its path")
        if self.file and self.simulation:
            raise ValueError("simulation goes with a seed, not with a file")
        if self.seed and (keys := [*_given(self), *_given(self, {"truth", *IMAGE_KEYS})]):
            raise ValueError(f"{keys[0]} goes with a file; a seed's settings go under simulation")
        return self


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Annotated[int, AfterValidator(_known_version)]
    scan: _Section = {}
    images: _Section = {}
    simulation: _Section = {}
    subjects: list[Any]


def load_manifest(path: str | Path | None = None) -> Cohort:
    """Read and check a manifest, or the built-in one of simulated subjects.

    A scan that is missing or damaged is no fault here: it fails alone when its turn comes.
    """
    if path is None:
        say("No manifest given: using the built-in cohort of simulated subjects.")
    path = shipped_path(MANIFEST_NAME) if path is None else Path(path)
    manifest = validated(_Manifest, _lower_keys(load_yaml(path)), path)
    return Cohort(tuple(islice(_subjects(manifest, path), MAX_SUBJECTS + 1)), path)


def as_cohort(manifest: Cohort | str | Path | None) -> Cohort:
    return manifest if isinstance(manifest, Cohort) else load_manifest(manifest)


def _subjects(manifest: _Manifest, path: Path) -> Iterator[Subject]:
    shared = _given(validated(ScanOverrides, manifest.scan, f"{path}: scan"))
    images = image_overrides(manifest.images, f"{path}: images")

    def locate(name: str | None) -> Any:
        return name and path.parent / (Path.home() / name[2:] if name[:2] == "~/" else name)

    def protocol(settings: dict[str, Any], where: str) -> Protocol:
        if isinstance(graphs := settings.get("artery_graphs"), str):
            settings = settings | {"artery_graphs": str(locate(graphs).absolute())}
        return _protocol(settings, f"{where}: simulation")

    if manifest.simulation:
        protocol(manifest.simulation, str(path))

    for number, item in enumerate(manifest.subjects, 1):
        where = f"{path}: subject {number}"
        entry = validated(_Entry, item, where)
        details: dict[str, Any] = {"split": entry.split, "person": entry.person}
        details |= {"group": entry.group, "vessels": entry.vessels or {}}
        details["mask"] = locate(entry.mask)
        if entry.file:
            overrides = validated(ScanOverrides, _merged(shared, _given(entry)), where)
            details["overrides"] = overrides.relative_to(path.parent.absolute())
            details["truth"] = locate(entry.truth)
            sources = {str(entry.name): locate(entry.file)}
        else:
            details["protocol"] = protocol(manifest.simulation | entry.simulation, where)
            sources = {_simulated_name(entry, seed): seed for seed in entry.seed}
        try:
            subjects = [Subject(name, source, **details) for name, source in sources.items()]
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        yield from (_with_image_keys(subject, images, entry) for subject in subjects)


def _with_image_keys(subject: Subject, shared: ImageOverrides, entry: _Entry) -> Subject:
    """Put `images` between `scan` and the entry. `Subject.load` refuses such keys for k-space."""
    if not _given(entry, IMAGE_KEYS) and (not shared.model_fields_set or subject.has_kspace):
        return subject
    keys = ImageOverrides.model_fields
    layers = (subject.overrides, shared, entry)
    values = {k: v for layer in layers for k, v in layer if v is not None and k in keys}
    return replace(subject, overrides=ImageOverrides().model_copy(update=values))


def _simulated_name(entry: _Entry, seed: int) -> str:
    if entry.name is None:
        return seed_name(seed)
    return entry.name if len(entry.seed) == 1 else f"{entry.name}-{seed}"


def _given(overrides: ScanOverrides, keys: Iterable[str] = ScanOverrides.model_fields) -> dict:
    return overrides.model_dump(include=set(keys), exclude_none=True)


def _merged(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A subject's own parameters win, also where it gives the Maxwell terms in the other form."""
    forms = {"maxwell_rad_m2", "gradient_waveforms"}
    replaced = forms if forms & own.keys() else set()
    return {key: value for key, value in shared.items() if key not in replaced} | own


def _protocol(settings: Mapping[str, Any], where: str) -> Protocol:
    values = validated(_Simulation, settings, where).model_dump(exclude_unset=True)
    try:
        return Protocol.from_settings(**values)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
