"""A file of traced arteries: gzipped JSON, one person a line, in RAS+ mm.

Nodes and edges have the labels of Chen et al., arXiv 2007.14472.
"""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self, TypeAlias

from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from recon.plumbing.errors import InputError, reading_file
from recon.plumbing.yaml_file import validated

MAX_BYTES = 2**27
MAX_NODES = 800

_Place: TypeAlias = Annotated[float, Field(gt=-2000, lt=2000)]
_Length: TypeAlias = Annotated[float, Field(ge=0, lt=1000)]
_Radius: TypeAlias = Annotated[float, Field(ge=0, lt=20)]
_Label: TypeAlias = Annotated[str, Field(min_length=2)]


class Graph(BaseModel):
    """Nodes are (x, y, z, radius, label), and edges (node, node, path length, radius, label)."""

    nodes: list[tuple[_Place, _Place, _Place, _Radius, _Label]] = Field(max_length=MAX_NODES)
    edges: list[tuple[NonNegativeInt, NonNegativeInt, _Length, _Radius, _Label]]

    @model_validator(mode="after")
    def _edges_have_nodes(self) -> Self:
        if any(max(edge[:2]) >= len(self.nodes) for edge in self.edges):
            raise ValueError("an edge ends at a node that is not listed")
        return self


def read_graphs(path: Path) -> Iterator[Graph]:
    with reading_file(path), gzip.open(path) as file:
        if len(text := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"unpacks to more than {MAX_BYTES} bytes")
        lines = [json.loads(line) for line in text.splitlines() if line.strip()]
    for number, line in enumerate(lines, 1):
        yield validated(Graph, line, f"{path}: person {number}")
