"""The measurements of a twix file, and the headers of their data blocks.

`twixtools.read_twix` reads every sample and makes an object for each coil of each readout, so this
steps from header to header itself.
"""

import struct
from io import FileIO
from typing import NamedTuple

import numpy as np

from recon.formats.limits import MAX_RECORDS
from recon.formats.raw.extra import scanner_library
from recon.plumbing.errors import InputError

_LENGTH_BITS = 2**25 - 1


class Measurement(NamedTuple):
    """Where one measurement lies: its protocol from `start`, and its blocks from `blocks_at`."""

    start: int
    blocks_at: int
    end: int
    is_vb: bool


class Blocks(NamedTuple):
    """A measurement's readouts: their headers, first samples' bytes, and bytes per coil."""

    head: np.ndarray
    samples_at: np.ndarray
    coil_bytes: np.ndarray


def flag_mask(*names: str) -> int:
    bits = scanner_library("twixtools").mdh_def.mask_dict
    return sum(1 << bits[name] for name in names)


def measurements(file: FileIO) -> list[Measurement]:
    """List them. Since software VD, adjustment scans may come before the scan itself."""
    twixtools, size = scanner_library("twixtools"), file.seek(0, 2)
    table = twixtools.hdr_def.MultiRaidFileHeader
    if size < 1024:
        raise InputError("is truncated, or is no Siemens twix file")
    is_vd, count = twixtools.helpers.idea_version_check(file)
    spans = [(0, size)]
    if is_vd:
        file.seek(0)
        entries = np.frombuffer(file.read(table.itemsize), table)[0]["entry"][:count]
        spans = entries[["off_", "len_"]].tolist()
    found = []
    for start, length in spans:
        if (end := start + length if length else size) > size:
            raise InputError(f"is truncated: it has {size:,} bytes, not {end:,}")
        file.seek(min(start, size))
        header_bytes, sections = struct.unpack("<II", file.read(8).ljust(8, b"\0"))
        if 8 < header_bytes < end - start and 1 <= sections <= 64:
            found.append(Measurement(start, start + header_bytes, end, not is_vd))
    if not found or len(found) < len(spans):
        raise InputError("is damaged, or is no Siemens twix file")
    return found


def read_blocks(file: FileIO, measurement: Measurement) -> Blocks:
    """Walk to the block that ends the measurement, reading no samples."""
    structures = scanner_library("twixtools").mdh_def
    dtype = np.dtype(structures.VB17_header if measurement.is_vb else structures.Scan_header)
    # VB repeats the whole header for each coil; later software has a short one for that.
    lead = 0 if measurement.is_vb else dtype.itemsize
    gap = dtype.itemsize if measurement.is_vb else np.dtype(structures.Channel_header).itemsize
    assert dtype.fields is not None
    fields = struct.Struct(f"<Ii{dtype.fields['EvalInfoMask'][1] - 8}xQHH")
    last, physiology = flag_mask("ACQEND"), flag_mask("SYNCDATA")
    heads, starts, position, owner = [], [], measurement.blocks_at, None
    while True:
        file.seek(position)
        if position + dtype.itemsize > measurement.end:
            raise InputError("is truncated or damaged: its measurement has no end")
        word, identifier, flags, length, coils = fields.unpack_from(
            head := file.read(dtype.itemsize)
        )
        if flags & last and (identifier == owner or measurement.end - position < 1024):
            break
        size = word & _LENGTH_BITS
        if not flags & physiology:
            owner = identifier if owner is None else owner
            size = lead + coils * (gap + 8 * length) if identifier == owner else 0
            heads.append(head)
            starts.append(position)
        if size < dtype.itemsize:
            raise InputError(f"is damaged: no data block begins at byte {position:,}")
        if len(heads) > MAX_RECORDS:
            raise InputError(f"has more than the {MAX_RECORDS:,} records that are supported")
        position += size
    head = np.frombuffer(b"".join(heads), dtype)
    coil_bytes = gap + 8 * head["SamplesInScan"].astype(np.int64)
    return Blocks(head, np.array(starts, np.int64) + lead + gap, coil_bytes)
