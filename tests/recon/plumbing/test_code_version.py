import importlib
import sys

import pytest

from recon.plumbing import code_version as versions

SOURCES = {
    "__init__.py": "",
    "job.py": "from toy.lazy import used\nTABLE = 'toy.named:X'\n"
    "def work():\n    from . import late",
    "late.py": "import toy.deep",
    "deep.py": "",
    "named.py": "",
    "lazy/__init__.py": "used = None",
    "lazy/__init__.pyi": "from .one import used as used\nfrom .other import unused as unused",
    "lazy/one.py": "",
    "lazy/other.py": "",
    "figure.py": "",
}


@pytest.mark.parametrize(
    ("name", "line", "counts"),
    [
        *((f"{name}.py", "x = 2", True) for name in ("job", "late", "deep", "named", "lazy/one")),
        *((f"{name}.py", "x = 2", False) for name in ("figure", "lazy/other")),
        ("job.py", '"""A docstring."""  # and a comment', False),
    ],
)
def test_the_version_follows_the_code_that_can_run(name, line, counts, tmp_path, monkeypatch):
    (tmp_path / "toy/lazy").mkdir(parents=True)
    for file, text in SOURCES.items():
        (tmp_path / "toy" / file).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    for module in [module for module in sys.modules if module.partition(".")[0] == "toy"]:
        del sys.modules[module]
    work = importlib.import_module("toy.job").work

    def version():
        versions._version.cache_clear(), versions._parse.cache_clear()
        return versions.code_version(work)

    before = version()
    (tmp_path / "toy" / name).write_text(f"{line}\n{SOURCES[name]}")
    assert (version() != before) == counts
