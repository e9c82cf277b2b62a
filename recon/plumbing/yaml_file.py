"""YAML that people type, checked against a model, with one-line errors."""

import copy
import difflib
import reprlib
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from recon.plumbing.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

MAX_YAML_BYTES = 4 * 2**20


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the model to convert, since YAML 1.1 reads `060` as 48."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{name} is given twice", key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in rules if tag.endswith((":null", ":merge"))]
    for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def load_yaml(path: Path) -> Any:
    """Return the file's mappings and lists, with every scalar as text or None."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_YAML_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    if len(data) > MAX_YAML_BYTES:
        raise InputError(f"{path}: is larger than {MAX_YAML_BYTES // 2**20} MB")
    return parse_yaml(data, path)


def parse_yaml(data: bytes, source: str | Path) -> Any:
    """As `load_yaml`, for text that came from `source`."""
    try:
        return copy.deepcopy(_parsed(data))
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = "; it has no-break spaces" if "\N{NO-BREAK SPACE}".encode() in data else ""
        raise InputError(f"{source}: {line}not valid YAML: {error.problem}{hint}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: is not UTF-8 text: {error.reason}") from error
    except (ValueError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(f"{source}: not valid YAML: {error}") from error


@lru_cache(maxsize=4)
def _parsed(data: bytes) -> Any:
    """PyYAML is slow, and opening a scan asks for its sidecar several times."""
    return yaml.load(data, _Loader)


def validated(model: type[Model], data: Any, source: str | Path) -> Model:
    """Return `data` as a `model`, or raise one line that names `source`, the key and the fault."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the more useful to hear of.
        fault = min(error.errors(), key=lambda fault: fault["type"] == "missing")
        raise InputError(f"{source}: {_explain(model, fault)}") from None


def _explain(model: type[BaseModel], fault: Any) -> str:
    keys = [f"entry {part + 1}" if isinstance(part, int) else part for part in fault["loc"]]
    if fault["type"] == "extra_forbidden":
        known = list(model.model_fields)
        close = difflib.get_close_matches(keys[-1], known, n=1, cutoff=0.5)
        hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
        cause = f"unknown key {keys.pop()!r}; {hint}"
    elif fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        cause = "is missing"
    elif fault["type"] == "model_type":
        cause = f"expected lines of `key: value`, not {reprlib.repr(fault['input'])}"
    else:
        cause = f"{fault['msg'].removeprefix('Input ')}, not {reprlib.repr(fault['input'])}"
    return ": ".join([*keys, cause])
