"""MRD (ISMRMRD) files in HDF5."""

from recon.formats.raw.mrd.reading import find_group, read_mrd

__all__ = ["find_group", "read_mrd"]
