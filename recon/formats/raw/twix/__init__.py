"""Siemens's twix files (`.dat`), by the structures that `twixtools` defines."""

from recon.formats.raw.twix.reading import read_twix

__all__ = ["read_twix"]
