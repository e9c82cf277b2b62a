"""From the records of an MRD file to spokes, encodes and noise."""

from collections.abc import Iterator
from dataclasses import replace
from io import FileIO
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np

from recon.formats.raw.contents import Contents, Request
from recon.formats.raw.counters import Sorting, sort_records
from recon.formats.raw.mrd import header
from recon.formats.raw.mrd.heap import Acquisitions, list_acquisitions
from recon.formats.raw.records import RECORD, fill_rows, record_contents
from recon.formats.raw.trajectory import as_spokes, checked_spokes
from recon.plumbing.errors import InputError
from recon.scan import Spokes

_NOISE, _CALIBRATION, _CALIBRATION_AND_IMAGING, _SURFACE_COIL = 19, 20, 21, 29
_NOT_IMAGING = (_NOISE, 23, 24, 26, 27, 28, 30, 31)
"""Navigator, phase correction, feedback, dummy and phase-stabilisation records."""
_COUNTERS = {"line": "kspace_encode_step_1", "partition": "kspace_encode_step_2"} | {
    name: name for name in ("average", "slice", "contrast", "phase", "repetition", "set", "segment")
}


def find_group(file: h5py.File) -> h5py.Group | None:
    """Return the group that holds acquisitions, which is usually named `dataset`."""
    groups = (file.get(name) for name in ["dataset", *file])
    return next((g for g in groups if isinstance(g, h5py.Group) and {"xml", "data"} <= {*g}), None)


def read_mrd(path: Path, group: h5py.Group, request: Request) -> Contents:
    """Describe the open `group`. Samples are read later, from `path`."""
    acquisitions = list_acquisitions(path, group["data"])
    records = _records(acquisitions.head, acquisitions.samples_at)
    root = ElementTree.fromstring(np.ravel(group["xml"][()])[0])
    dimensions = acquisitions.head["trajectory_dimensions"][records["is_imaging"]]
    has_trajectory = bool(dimensions.any()) and request.trajectory is None
    sorting = sort_records(records, request, bool(header.vencs(root)), has_trajectory)
    head = acquisitions.head[np.concatenate(sorting.encodes)]
    encoding = root.findall("{*}encoding")[head["encoding_space_ref"][0]]
    contents = record_contents("MRD", path, records, sorting)
    if not (sorting.missing or request.keys.select or request.trajectory is not None):
        _check_last_set(head, header.number(encoding, "encodingLimits/set/maximum"))
    if has_trajectory:
        spokes = checked_spokes(_with_coordinates(path, acquisitions, sorting, contents))
        contents = replace(contents, spokes=spokes)
    if contents.coil_count == 1:
        receivers = header.number(root, "acquisitionSystemInformation/receiverChannels")
        _check_coils_are_together(head[: len(sorting.encodes[0])], contents.spokes[0].k, receivers)
    return replace(
        contents,
        header=header.header_parameters(root, head),
        encoded=header.space(encoding, "encodedSpace"),
        shown=header.space(encoding, "reconSpace"),
        tr_ms=header.number(root, "sequenceParameters/TR"),
    )


def _records(head: np.ndarray, samples_at: np.ndarray) -> np.ndarray:
    records = np.zeros(len(head), RECORD)
    for name, own_name in _COUNTERS.items():
        records[name] = head["idx"][own_name]
    for number, values in enumerate(head["idx"]["user"].T):
        records[f"user_{number}"] = values
    records["is_imaging"], records["is_noise"] = _is_imaging(head), _flagged(head, _NOISE)
    stored, before = (
        head["number_of_samples"].astype(np.int64),
        head["discard_pre"].astype(np.int64),
    )
    records["coils"] = head["active_channels"]
    records["length"] = stored - before - head["discard_post"]
    records["samples_at"], records["coil_bytes"] = samples_at + 8 * before, 8 * stored
    records["dwell_us"] = head["sample_time_us"]
    records["time"] = head["acquisition_time_stamp"]
    records["ecg"] = head["physiology_time_stamp"][:, 0]
    return records


def _flagged(head: np.ndarray, *flags: int) -> np.ndarray:
    return head["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


def _is_imaging(head: np.ndarray) -> np.ndarray:
    only_calibration = _flagged(head, _CALIBRATION) & ~_flagged(head, _CALIBRATION_AND_IMAGING)
    is_imaging = ~(_flagged(head, *_NOT_IMAGING) | only_calibration)
    # Siemens's converter gives this flag to every record that has a gain to correct.
    if 2 * np.count_nonzero(is_imaging & _flagged(head, _SURFACE_COIL)) < is_imaging.sum():
        is_imaging &= ~_flagged(head, _SURFACE_COIL)
    space = head["encoding_space_ref"]
    return is_imaging & (space == np.bincount(space[is_imaging], minlength=1).argmax())


def _check_last_set(head: np.ndarray, promised: float) -> None:
    if 0 < (last := int(head["idx"]["set"].max())) < promised:
        raise InputError(f"encode {last + 1} (set) has 0 of {len(head):,} records")


def _with_coordinates(
    path: Path, acquisitions: Acquisitions, sorting: Sorting, contents: Contents
) -> Iterator[Spokes]:
    found = acquisitions.head["trajectory_dimensions"][np.concatenate(sorting.encodes)]
    if np.ptp(found):
        span = f"{found.min()} to {found.max()}"
        raise InputError(f"imaging records differ in trajectory dimensions: {span}")
    if (dimensions := int(found[0])) not in (3, 4):
        raise InputError(f"the trajectory is {dimensions}D; a 3D one is needed")
    for members, spokes in zip(sorting.encodes, contents.spokes, strict=True):
        columns = np.empty((*spokes.k.shape[:2], dimensions), "<f4")
        before = acquisitions.head["discard_pre"][members].astype(np.int64)
        with FileIO(path) as file:
            fill_rows(file, columns, acquisitions.trajectory_at[members] + 4 * dimensions * before)
        if (k := as_spokes(columns[..., :3])).shape[:2] != columns.shape[:2]:
            raise InputError("each imaging record must hold one spoke")
        yield replace(spokes, k=k, density=columns[..., 3].copy() if dimensions == 4 else None)


def _check_coils_are_together(head: np.ndarray, k: np.ndarray, receivers: float) -> None:
    """Refuse one-coil records that repeat a spoke, unless as averages of that one coil."""
    is_split = np.ptp(head["channel_mask"], axis=0).any()
    if k.size:
        order = np.lexsort(k[:, -1].T)
        repeats = (np.diff(k[order][:, -1], axis=0) == 0).all(axis=1)
        one, again = head[order[:-1][repeats]], head[order[1:][repeats]]
        at_once = one["acquisition_time_stamp"] == again["acquisition_time_stamp"]
        at_once &= np.ptp(head["acquisition_time_stamp"]) > 0
        is_uncounted = (one["idx"] == again["idx"]) & (np.diff(order)[repeats] == 1)
        is_split |= np.sum(at_once | is_uncounted | (receivers > 1)) >= len(head) / 2
    if is_split:
        raise InputError("has one record per coil; write each readout's coils into one record")
