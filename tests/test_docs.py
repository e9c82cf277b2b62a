"""The manual's Python examples run, its links lead somewhere, and its reference is whole."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return page.read_text(encoding="utf-8")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(text(page))], ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(EXAMPLE.findall(text(page))), name(page), "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(linked).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", line).replace(" ", "-") for line in headings]


def reference():
    """Each name in the first column of the Python reference, with the arguments that it shows."""
    for section in text(ROOT / "docs" / "python.md").split("\n## ")[1:]:
        package = section.split("`")[1]
        for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE):
            for member, arguments in re.findall(r"`([\w.]+)(?:\((.*?)\))?`", cell):
                yield pkgutil.resolve_name(f"{package}.{member}"), re.findall(r"\w+", arguments)


def test_the_python_reference_shows_real_names_and_arguments():
    for value, arguments in reference():
        if arguments:
            real = [one for one in inspect.signature(value).parameters if one in arguments]
            assert real == arguments, value


def test_the_python_reference_has_every_public_name():
    stubs = (stub for top in ("recon", "accel_study") for stub in ROOT.glob(f"{top}/**/*.pyi"))
    packages = {".".join(stub.parent.relative_to(ROOT).parts) for stub in stubs}
    public = {
        f"{package}.{member}"
        for package in (*packages, "accel_study.statistics")
        for member in pkgutil.resolve_name(package).__all__
    }
    imports = re.compile(r"^from ((?:recon|accel_study)\S*) import (.*)", re.MULTILINE)
    for page in PAGES:
        for module, members in imports.findall(text(page)):
            public |= {f"{module}.{member}" for member in members.split(", ")}
    listed = {id(value) for value, _ in reference()}
    assert not {one for one in public if id(pkgutil.resolve_name(one)) not in listed}
