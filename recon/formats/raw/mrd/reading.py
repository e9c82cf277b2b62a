"""From the records of an MRD file to spokes, encodes and noise."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np

from recon.formats.limits import MAX_NOISE_SAMPLES, check_size
from recon.formats.raw.contents import Contents
from recon.formats.raw.mrd import header
from recon.formats.raw.mrd.records import Records, read_records
from recon.formats.raw.physiology import since_first_phase, usable
from recon.formats.raw.trajectory import as_spokes, checked_spokes, fills, reach
from recon.plumbing.errors import InputError
from recon.scan import Spokes

_NOISE, _CALIBRATION, _CALIBRATION_AND_IMAGING = 19, 20, 21
_NOT_IMAGING = (_NOISE, 23, 24, 26, 27, 28, 29, 30, 31)
"""Navigator, phase correction, feedback, dummy, surface-coil and phase-stabilisation records."""
_SIEMENS_TICK_MS = 2.5


def find_group(file: h5py.File) -> h5py.Group | None:
    """Return the group that holds acquisitions, which is usually named `dataset`."""
    groups = (file.get(name) for name in ["dataset", *file])
    return next((g for g in groups if isinstance(g, h5py.Group) and {"xml", "data"} <= {*g}), None)


def read_mrd(path: Path, group: h5py.Group) -> Contents:
    """Describe the open `group`. Samples are read later, from `path`."""
    records = read_records(path, group["data"])
    imaging = _imaging(records)
    root = ElementTree.fromstring(np.ravel(group["xml"][()])[0])
    encoding = root.findall("{*}encoding")[imaging.head["encoding_space_ref"][0]]
    encodes = _by_encode(imaging, header.number(encoding, "encodingLimits/set/maximum"))
    coils = int(imaging.head["active_channels"][0])
    check_size(len(encodes), coils, int(imaging.lengths.sum()))
    matrix = header.encoded_matrix(encoding)
    spokes = _spokes(imaging, encodes)
    spokes = _per_reconstructed_fov(spokes, matrix, header.oversampling(encoding))
    noise = records[_flagged(records, _NOISE) & (records.head["active_channels"] == coils)]
    parts = [imaging[members] for members in encodes]
    return Contents(
        "MRD",
        checked_spokes(spokes),
        coils,
        lambda encode, numbers: parts[encode].read_samples(numbers),
        partial(_noise, noise, imaging.head["sample_time_us"][0]) if len(noise) else None,
        header.header_parameters(root, encoding, imaging.head),
        matrix,
        _SIEMENS_TICK_MS,
    )


def _flagged(records: Records, *flags: int) -> np.ndarray:
    return records.head["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


def _imaging(records: Records) -> Records:
    """Return the records that make the image, refusing a mixture that would blur it."""
    only_calibration = _flagged(records, _CALIBRATION) & ~_flagged(
        records, _CALIBRATION_AND_IMAGING
    )
    imaging = records[~(_flagged(records, *_NOT_IMAGING) | only_calibration)]
    if not len(imaging):
        raise InputError("has no imaging records")
    space = imaging.count("encoding_space_ref")
    imaging = imaging[space == np.bincount(space).argmax()]
    head = imaging.head
    must_agree = {
        "coil count": head["active_channels"],
        "trajectory dimensions": head["trajectory_dimensions"],
        "idx.slice": head["idx"]["slice"],
        "idx.contrast": head["idx"]["contrast"],
    }
    for what, values in must_agree.items():
        if np.ptp(values):
            raise InputError(f"imaging records differ in {what}: {values.min()} to {values.max()}")
    if (dimensions := head["trajectory_dimensions"][0]) not in (3, 4):
        found = f"the trajectory is {dimensions}D" if dimensions else "stores no trajectory"
        raise InputError(f"{found}; a 3D one is needed")
    return imaging


def _by_encode(imaging: Records, last_set: float) -> list[np.ndarray]:
    """Return which records belong to each flow encode."""
    sets = imaging.head["idx"]["set"]
    first, last = int(sets.min()), int(np.fmax(sets.max(), last_set))
    check_size(last - first + 1, 1, 1)
    encodes = [sets == number for number in range(first, last + 1)]
    for number, members in enumerate(encodes, first):
        if (count := members.sum()) < len(imaging) / len(encodes) / 20:
            raise InputError(f"encode {number} (idx.set) has {count} of {len(imaging):,} records")
        lengths = imaging.lengths[members]
        if np.ptp(lengths) or lengths[0] < 1:
            span = f"{lengths.min()} to {lengths.max()}"
            raise InputError(f"encode {number} has spokes of {span} samples; they must be equal")
    return encodes


def _spokes(imaging: Records, encodes: list[np.ndarray]) -> Iterator[Spokes]:
    """Yield each encode's spokes, with times in ticks."""
    time = usable(imaging.head["acquisition_time_stamp"].astype(float))
    ecg = usable(imaging.head["physiology_time_stamp"][:, 0].astype(float))
    if ecg is None and time is not None:
        ecg = since_first_phase(imaging.head["idx"]["phase"], time)
    for members in encodes:
        columns = imaging[members].read_trajectory()
        k = as_spokes(columns[..., :3])
        if k.shape[:2] != columns.shape[:2]:
            raise InputError("each imaging record must hold one spoke")
        density = columns[..., 3].copy() if columns.shape[-1] == 4 else None
        yield Spokes(k, density, *(None if t is None else t[members] for t in (ecg, time)))


def _per_reconstructed_fov(
    encodes: Iterator[Spokes], matrix: np.ndarray | None, oversampling: np.ndarray
) -> Iterator[Spokes]:
    """Rescale a trajectory that counts cycles per oversampled FOV."""
    for spokes in encodes:
        extent = reach([spokes.k])
        if (
            matrix is not None
            and not fills(extent, matrix)
            and fills(extent / oversampling, matrix)
        ):
            yield replace(spokes, k=spokes.k / oversampling[::-1].astype(np.float32))
        else:
            yield spokes


def _noise(records: Records, imaging_dwell_us: float) -> np.ndarray:
    """Return (coil, sample) noise, scaled to the variance it has at the imaging dwell time."""
    coils = range(records.head["active_channels"][0])
    lengths = records.lengths
    parts = [np.empty((len(coils), 0), np.complex64)]
    for number in np.flatnonzero((lengths > 0) & (np.cumsum(lengths) <= MAX_NOISE_SAMPLES)):
        dwell_us = records.head["sample_time_us"][number]
        scale = np.sqrt(dwell_us / imaging_dwell_us) if dwell_us > 0 < imaging_dwell_us else 1
        parts.append(scale * records[number : number + 1].read_samples(coils)[:, 0])
    return np.concatenate(parts, axis=1)
