"""Files that hold one record per readout, in the order of acquisition: MRD and twix."""

from collections.abc import Sequence
from io import FileIO
from pathlib import Path

import numpy as np

from recon.formats.limits import MAX_NOISE_SAMPLES, check_size
from recon.formats.parameters.counters import COUNTERS
from recon.formats.raw.contents import Contents, no_coordinates
from recon.formats.raw.counters import Sorting
from recon.formats.raw.physiology import since_first_phase, since_trigger, usable
from recon.plumbing.errors import InputError
from recon.scan import Spokes

SIEMENS_TICK_MS = 2.5
_CACHED_BYTES = 2**18

RECORD = np.dtype(
    [
        *((name, np.uint16) for name in COUNTERS),
        ("is_imaging", bool),
        ("is_noise", bool),
        ("coils", np.int64),
        ("length", np.int64),  # samples that are left when the ends have been discarded
        ("samples_at", np.int64),  # the byte of the first coil's first such sample
        ("coil_bytes", np.int64),  # from one coil's samples to the next's
        ("dwell_us", float),
        ("time", float),  # in ticks
        ("ecg", float),
    ]
)


def record_contents(name: str, path: Path, records: np.ndarray, sorting: Sorting) -> Contents:
    """Describe the sorted `RECORD`s of a file, as yet without trajectory or header."""
    parts = [records[members] for members in sorting.encodes]
    imaging = np.concatenate(parts)
    if np.ptp(counts := imaging["coils"]):
        raise InputError(f"imaging records differ in coil count: {counts.min()} to {counts.max()}")
    check_size(len(parts), coils := int(counts[0]), int(imaging["length"].sum()))
    for number, lengths in enumerate(part["length"] for part in parts):
        if np.ptp(lengths) or lengths[0] < 1:
            span = f"{lengths.min()} to {lengths.max()}"
            raise InputError(f"encode {number} has spokes of {span} samples; they must be equal")
    noise = records[sorting.noise]
    noise = noise[(noise["coils"] == coils) & (noise["length"] > 0)]
    return Contents(
        name,
        _spokes(records, sorting.encodes),
        coils,
        lambda encode, numbers: read_samples(path, parts[encode], numbers),
        (lambda: _noise(path, noise, imaging["dwell_us"][0])) if len(noise) else None,
        tick_ms=SIEMENS_TICK_MS,
        counters=sorting.counters,
        missing=sorting.missing,
        notes=sorting.notes,
    )


def read_samples(path: Path, records: np.ndarray, coils: range) -> np.ndarray:
    """Return a new (coil, record, sample) array. The records must agree in their length."""
    starts, strides, length = records["samples_at"], records["coil_bytes"], records["length"][0]
    samples = np.empty((len(coils), len(records), length), "<c8")
    with FileIO(path) as file:
        if np.ptp(strides) or coils.step != 1 or not coils:
            for coil, target in zip(coils, samples, strict=True):
                fill_rows(file, target, starts + coil * strides)
            return samples
        # Neighbouring coils are read in one piece, and parted while that is in the cache.
        step = _CACHED_BYTES // (len(coils) * strides[0]) + 1
        rows = np.empty((step, len(coils), strides[0] // 8), "<c8")
        wanted = rows.reshape(step, -1)[:, : (len(coils) - 1) * rows.shape[2] + length]
        for first in range(0, len(records), step):
            some = starts[first : first + step] + coils.start * strides[0]
            fill_rows(file, wanted[: len(some)], some)
            samples[:, first : first + step] = rows[: len(some), :, :length].swapaxes(0, 1)
    return samples


def fill_rows(file: FileIO, rows: np.ndarray, starts: np.ndarray) -> None:
    """Read each row from its own byte of the file on."""
    for row, start in zip(rows, starts.tolist(), strict=True):
        file.seek(start)
        if file.readinto(row) != row.nbytes:
            raise InputError("is truncated")


def _spokes(records: np.ndarray, encodes: Sequence[np.ndarray]) -> tuple[Spokes, ...]:
    """Return each encode's spokes, with times in ticks."""
    order = np.sort(np.concatenate(encodes))
    imaging = records[order]
    time, ecg = usable(imaging["time"]), since_trigger(imaging["ecg"])
    if ecg is None and time is not None:
        ecg = since_first_phase(imaging["phase"], time)
    spokes = []
    for members in encodes:
        places = np.searchsorted(order, members)
        k = no_coordinates(len(members), records["length"][members[0]])
        spokes.append(Spokes(k, None, *(None if t is None else t[places] for t in (ecg, time))))
    return tuple(spokes)


def _noise(path: Path, records: np.ndarray, imaging_dwell_us: float) -> np.ndarray:
    """Return (coil, sample) noise, scaled to the variance it has at the imaging dwell time."""
    coils = range(records["coils"][0])
    parts = [np.empty((len(coils), 0), np.complex64)]
    for one in records[np.cumsum(records["length"]) <= MAX_NOISE_SAMPLES, None]:
        dwell_us = one["dwell_us"][0]
        scale = (dwell_us / imaging_dwell_us) ** 0.5 if dwell_us > 0 < imaging_dwell_us else 1
        parts.append(np.float32(scale) * read_samples(path, one, coils)[:, 0])
    return np.concatenate(parts, axis=1)
