"""A digest of the code that a piece of work can run, so that stored work is never stale.

A version number would miss the edit that somebody makes without raising it, and a list of files
the one that somebody forgets. So this follows the imports. Comments and docstrings do not count.
"""

import ast
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from recon.plumbing.identity import digest

_OWN_PACKAGE = __name__.partition(".")[0]
_LATE_IMPORT = re.compile(r"(\w+(?:\.\w+)+):\w+")
"""Text such as `package.module:Name`, which a table of methods imports when it is used."""


def code_version(*roots: Any) -> str:
    """Digest the modules that define these functions or classes, and all that those import.

    Imports are followed within the roots' own top-level packages and `recon`.
    """
    return _version(frozenset(root.__module__ or "" for root in roots))  # none under exec


@cache
def _version(roots: frozenset[str]) -> str:
    return digest(sorted(_parse(path)[0] for path in source_files(roots)))


def source_files(modules: frozenset[str]) -> set[Path]:
    """Return the files of these imported modules, and of all that they import."""
    packages = {name.partition(".")[0] for name in (*modules, _OWN_PACKAGE)}
    pending, seen = list(modules), set()
    while pending:
        name = pending.pop()
        path, rest = _locate(name) if name.partition(".")[0] in packages else (None, "")
        if path is None:
            continue
        if (stub := path.with_suffix(".pyi")).is_file():
            # A lazy package loads only the name that is asked for, and any if none is named.
            package = name.removesuffix(f".{rest}") if rest else name
            offered = _parse(stub)[1]
            pending += [package + n for n in offered if not rest or n.endswith(f".{rest}")]
        elif path not in seen:
            seen.add(path)
            package = name.removesuffix(f".{rest}") if rest else name
            package = package if path.stem == "__init__" else package.rpartition(".")[0]
            pending += [_absolute(imported, package) for imported in _parse(path)[1]]
    return seen


def _absolute(name: str, package: str) -> str:
    level = len(name) - len(name.lstrip("."))
    return f"{package.rsplit('.', level - 1)[0]}.{name[level:]}" if level else name


def _locate(name: str) -> tuple[Path | None, str]:
    """Return the file that a dotted name lies in, and the name within it. Nothing is imported."""
    top, *parts = name.split(".")
    if not (file := getattr(sys.modules.get(top), "__file__", None)):
        return None, ""
    path = Path(file)
    while parts and path.stem == "__init__":
        inner = path.parent / parts[0]
        found = [one for one in (inner / path.name, inner.with_suffix(".py")) if one.is_file()]
        if not found:
            break
        path, parts = found[0], parts[1:]
    return (path if path.suffix == ".py" else None), ".".join(parts)


@cache
def _parse(path: Path) -> tuple[str, tuple[str, ...]]:
    """Return a digest of a file's code, and the dotted names that it imports."""
    tree = ast.parse(path.read_bytes())
    imports: list[str] = []
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not _is_docstring(line)]
        imports += _imported(node)
    return digest(ast.unparse(tree)), tuple(imports)


def _is_docstring(line: ast.AST) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


def _imported(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module, names, level):
            start = "." * level + (f"{module}." if module else "")
            yield from (start + alias.name for alias in names)
        case ast.Constant(str(text)) if late := _LATE_IMPORT.fullmatch(text):
            yield late[1]
