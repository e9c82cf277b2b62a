"""The user's names and rejected planes, kept as world points so that they outlast a mask."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
import pandas as pd
import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, FiniteFloat, field_validator

from accel_study.flow.measure import Flow
from accel_study.flow.names import Names
from accel_study.flow.tables import POSITION
from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.outputs import atomic
from recon.plumbing.yaml_file import load_yaml, validated

FORMAT_VERSION = 1
APPLIED = "applied_edits.yaml"
MAX_NAME_LENGTH = 60

Point: TypeAlias = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class Edits(BaseModel):
    """What the page saves, and `--edits` reads.

    Attributes:
        scan: tells the scan that they were made on from any other; None fits every scan.
        names: a point in each vessel, or None if the scan has no such vessel.
        rejected_planes: a point on each.
        numbers: the branch numbers that were typed for some of the names.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: int = FORMAT_VERSION
    scan: str | None = None
    names: Annotated[dict[str, Point | None], BeforeValidator(lambda given: given or {})] = {}
    rejected_planes: Annotated[list[Point], BeforeValidator(lambda given: given or [])] = []
    numbers: dict[str, int] = {}

    @field_validator("format_version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(f"is {version}; upgrade radial-flow to read it")
        return version

    @field_validator("names")
    @classmethod
    def _are_printable(cls, names: dict[str, Any]) -> dict[str, Any]:
        if not all(name.isprintable() and 0 < len(name) <= MAX_NAME_LENGTH for name in names):
            raise ValueError(f"each must be 1 to {MAX_NAME_LENGTH} printable characters")
        return names


def read_edits(path: Path) -> Edits:
    return validated(Edits, load_yaml(Path(path)), path)


def write_edits(path: Path, edits: Edits) -> None:
    content = edits.model_dump(mode="json")
    text = yaml.safe_dump(content, default_flow_style=None, sort_keys=False, allow_unicode=True)
    with atomic(path) as partial:
        partial.write_text(text, "utf-8")


def require_same_scan(edits: Edits, scan: str | None, path: Path | None) -> None:
    if edits.scan and scan and edits.scan != scan:
        raise InputError(
            f"{path}: was made on another scan; to use it here, delete its `scan` line"
        )


def merged(*layers: Names) -> Names:
    """Join names, of which a later one replaces an earlier one in any letter case."""
    latest = {name.upper(): (name, place) for names in layers for name, place in names.items()}
    return dict(latest.values())


def branch_numbers(names: Names) -> dict[str, Any]:
    """The names that are given by a number."""
    return {name: at for name, at in names.items() if at is not None and np.ndim(at) == 0}


def pinned(names: Names, folder: Path) -> Names:
    """Swap each branch number for the point that it stood for in the earlier run in `folder`.

    That run's pictures are where the number was read, and another mask is numbered differently.
    """
    numbers, table = branch_numbers(names), folder / "branches.csv"
    if not numbers or not table.is_file():
        return names
    with reading_file(table):
        rows = pd.read_csv(table, usecols=["branch", *POSITION], index_col="branch")
    earlier = read_edits(folder / APPLIED) if (folder / APPLIED).is_file() else Edits()
    points: dict[str, Any] = {
        n: rows.loc[b].tolist() for n, b in numbers.items() if b in rows.index
    }
    points |= {n: earlier.names.get(n) for n, b in numbers.items() if earlier.numbers.get(n) == b}
    return {**names, **points}


def applied(flow: Flow, names: Names, numbers: Mapping[str, int], scan: str | None) -> Edits:
    """The edits that give `flow` again, from the `names` that it was measured with."""
    points = {}
    for name, place in names.items():
        if np.shape(place) != (3,):  # type: ignore[arg-type]
            number = flow.tree.names.get(name)
            place = flow.tree.branches[number].middle_mm if number else None
        points[name] = None if place is None else np.round(place, 2).tolist()  # type: ignore[arg-type]
    rejected = flow.rejected_mm.round(2).tolist()
    edits = {"scan": scan, "names": points, "rejected_planes": rejected, "numbers": numbers}
    return validated(Edits, edits, "the vessels")
