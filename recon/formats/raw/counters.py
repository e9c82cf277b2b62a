"""Which records of a file make the image, and which flow encode each belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from recon.formats.limits import MAX_ENCODES, check_size
from recon.formats.parameters.counters import COUNTERS
from recon.formats.raw.contents import Request
from recon.formats.raw.pulseq import FlowSequence
from recon.plumbing.errors import InputError

_OTHER_IMAGES = ("slice", "contrast", "set")
"""Counters whose values are different images, which are never merged unless the user says so."""
_MAY_HOLD_ENCODES = [n for n in COUNTERS if n not in ("line", "partition", "phase", "slice")]


@dataclass(frozen=True, eq=False)
class Sorting:
    """The use of a file's records.

    Attributes:
        encodes: for each, the rising indices of its records.
        noise: the indices of the noise records.
        counters, missing, notes: as in `Contents`.
    """

    encodes: list[np.ndarray]
    noise: np.ndarray
    counters: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    missing: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def sort_records(
    records: np.ndarray, request: Request, has_venc: bool, has_trajectory: bool = False
) -> Sorting:
    """Sort `RECORD`s by the user's sequence, or else by their counters.

    Args:
        records: of one file.
        request: the user's.
        has_venc: the file states one, and so is a flow scan.
        has_trajectory: the imaging records carry their own, and so all of them are spokes.
    """
    is_selected = _selected(records, request.keys.select or {})
    if isinstance(request.trajectory, FlowSequence):
        return _by_sequence(records, is_selected, request.trajectory)
    members = np.flatnonzero(is_selected & records["is_imaging"])
    if not len(members):
        raise InputError("has no imaging records")
    notes = []
    if not has_trajectory:
        lengths = records["length"][members]
        length = _spoke_length(lengths, request.trajectory)
        if others := np.count_nonzero(lengths != length):
            notes.append(f"left out {others:,} records that are not spokes of {length} samples")
        members = members[lengths == length]
    values = {name: np.unique(records[name][members]) for name in COUNTERS}
    varying = {name: found for name, found in values.items() if len(found) > 1}
    counter, missing = _encode_counter(varying, request, has_venc or bool(request.keys.venc_cm_s))
    if request.keys.venc_cm_s and not (counter or missing or request.keys.select):
        notes.append(
            "has one encode, so the venc is not used; encode_counter can name their counter"
        )
    spans = {name: (int(found[0]), int(found[-1])) for name, found in varying.items()}
    sorting = Sorting([members], np.flatnonzero(records["is_noise"]), spans, missing, (*notes,))
    if counter is None or missing:
        return sorting
    if counter != "set" and request.keys.encode_counter is None:
        notes.append(f"took the {len(values[counter])} values of {counter} as the flow encodes")
    chosen = (request.keys.select or {}).get(counter)
    numbers = chosen or range(values[counter][0], int(values[counter][-1]) + 1)
    check_size(len(numbers), 1, 1)
    encodes = [members[records[counter][members] == number] for number in numbers]
    for number, own in zip(numbers, encodes, strict=True):
        if len(own) < len(members) / len(encodes) / 20:
            raise InputError(
                f"encode {number} ({counter}) has {len(own)} of {len(members):,} records"
            )
    return replace(sorting, encodes=encodes, notes=(*notes,))


def _selected(records: np.ndarray, select: Mapping[str, tuple[int, ...]]) -> np.ndarray:
    is_selected = np.ones(len(records), bool)
    for name, wanted in select.items():
        found = records[name][is_selected & records["is_imaging"]]
        if len(found) and len(absent := np.setdiff1d(wanted, found)):
            span = f"the imaging records have {found.min()} to {found.max()}"
            raise InputError(f"select: no record has {name} {absent[0]}; {span}")
        is_selected &= np.isin(records[name], wanted)
    return is_selected


def _spoke_length(lengths: np.ndarray, trajectory: np.ndarray | None) -> int:
    """Return the trajectory's, or else the commonest: spectra and navigators have others."""
    if trajectory is not None and trajectory.shape[-2] in lengths:
        return trajectory.shape[-2]
    found, counts = np.unique(lengths, return_counts=True)
    return int(found[counts.argmax()])


def _encode_counter(
    varying: Mapping[str, np.ndarray], request: Request, has_venc: bool
) -> tuple[str | None, dict[str, str]]:
    """Return the counter that holds the encodes, if any, or the key that must settle it."""

    def differ(name: str) -> str:
        return f"the records differ in {name}, {varying[name][0]} to {varying[name][-1]}"

    counter, select = request.keys.encode_counter, request.keys.select or {}
    if counter not in (None, "none", *varying, *select):
        found = f"those that differ are {', '.join(varying) or 'none'}"
        raise InputError(f"encode_counter: all imaging records have the same {counter}; {found}")
    few = [name for name in _MAY_HOLD_ENCODES if 1 < len(varying.get(name, ())) <= MAX_ENCODES]
    likely = [name for name in few if 3 <= len(varying[name]) <= 5]
    if counter is None and "set" in varying:
        counter = "set"
    elif counter is None and has_venc and len(likely) == 1:
        counter = likely[0]
    elif counter is None and few and "set" not in select:
        name = (likely or few)[0]
        ways = (
            f"write 'encode_counter: {name}' if those are flow encodes, 'encode_counter: none' "
            f"to merge them, or 'select: {{{name}: {varying[name][0]}}}' to take one"
        )
        return None, {"encode_counter": f"{differ(name)}; {ways}"}
    for name in _OTHER_IMAGES:
        is_merged = name in select or (counter == "none" and name != "slice")
        if name in varying and name != counter and not is_merged:
            example = f"'select: {{{name}: {varying[name][0]}}}'"
            return None, {"select": f"{differ(name)}; take one, as in {example}"}
    return None if counter == "none" else counter, {}


def _by_sequence(records: np.ndarray, is_selected: np.ndarray, sequence: FlowSequence) -> Sorting:
    """Pair the records with the sequence's readouts, in the order of acquisition."""
    noise = np.flatnonzero(records["is_noise"])
    fits = is_selected & (records["length"] == sequence.length)
    # A file may add the scanner's own noise scan, or mark what the sequence does not image.
    for pool in map(
        np.flatnonzero, (fits, fits & ~records["is_noise"], fits & records["is_imaging"])
    ):
        if places := sequence.places(len(pool)):
            if len(pool) == sequence.readout_count:
                noise = np.union1d(noise, pool[sequence.noise])
            return Sorting([pool[own] for own in places], noise)
    raise InputError(sequence.mismatch(int(fits.sum())))
