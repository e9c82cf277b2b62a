"""The libraries of the extra `scanners`, which are imported only for the files that need them."""

import importlib
from types import ModuleType

from recon.plumbing.errors import InputError


def scanner_library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"needs {name}: pip install 'radial-flow[scanners]'") from error
