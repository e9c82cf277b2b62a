"""UW-Madison's `MRI_Raw.h5`."""

from recon.formats.raw.uw.reading import read_uw
from recon.formats.raw.uw.writing import write_uw

__all__ = ["read_uw", "write_uw"]
