"""The file that the key `trajectory` names, and its joining with a scan's samples."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.formats.limits import MAX_TRAJECTORY_POINTS
from recon.formats.raw import bart, npy
from recon.formats.raw.contents import Contents
from recon.formats.raw.layout import spoke_major
from recon.formats.raw.pulseq import FlowSequence, read_sequence
from recon.formats.raw.trajectory import as_spokes, checked_spokes
from recon.plumbing.errors import InputError, reading_file


def trajectory_files(path: Path | None) -> list[Path]:
    if path is None:
        return []
    files = [path, path.with_suffix(".hdr")] if path.suffix == ".cfl" else [path]
    for file in files:
        if not file.is_file():
            raise InputError(f"trajectory: {file}: no such file")
    return files


def read_trajectory(path: Path) -> np.ndarray | FlowSequence:
    """Return a sequence, or ([encode,] spoke, sample, 3) coordinates as (kx, ky, kz)."""
    trajectory_files(path)
    with reading_file(f"trajectory {path}"):
        if path.suffix.lower() == ".seq":
            return read_sequence(path)
        k = bart.read_traj(path) if path.suffix == ".cfl" else npy.stored_npy(path).view()
        if k.dtype.kind not in "fiu" or not 0 < k.size <= 3 * MAX_TRAJECTORY_POINTS:
            raise InputError(f"must hold real coordinates, not {k.dtype} of shape {k.shape}")
        if (k := spoke_major(k)).ndim not in (3, 4) or k.shape[-1] != 3:
            raise InputError(f"has shape {k.shape}, not ([encode,] spoke, sample, 3)")
        return k if path.suffix == ".cfl" else k[..., ::-1]


def with_trajectory(contents: Contents, given: np.ndarray | FlowSequence | None) -> Contents:
    """Put `given` in the place of any trajectory that the file has."""
    if given is None and not contents.has_trajectory:
        reason = "the file stores none; name a .npy, a .cfl or a Pulseq .seq"
        return replace(contents, missing={"trajectory": reason, **contents.missing})
    if given is None or contents.missing.keys() & {"select", "encode_counter"}:
        return contents
    if isinstance(given, FlowSequence):
        contents = _with_sequence(contents, given)
        trajectories = list(given.k)
    else:
        trajectories = [as_spokes(k) for k in given.reshape(-1, *given.shape[-3:])]
    needed = [spokes.k.shape[:2] for spokes in contents.spokes]
    found = [k.shape[:2] for k in trajectories]
    if len(found) == 1:
        trajectories *= len(needed)
    if [k.shape[:2] for k in trajectories] != needed:
        sizes = f"the trajectory has {_size(found)}, but the scan has {_size(needed)}"
        raise InputError(sizes + ("; see --info, and select" if contents.counters else ""))
    pairs = zip(contents.spokes, trajectories, strict=True)
    return replace(contents, spokes=checked_spokes(replace(own, k=k) for own, k in pairs))


def _size(shapes: list[tuple[int, ...]]) -> str:
    spokes, lengths = (" or ".join(map(str, dict.fromkeys(n))) for n in zip(*shapes, strict=True))
    return f"{len(shapes)} × " * (len(shapes) > 1) + f"{spokes} spokes of {lengths} samples"


def _with_sequence(contents: Contents, sequence: FlowSequence) -> Contents:
    """Take the sequence's word for the encodes, the times and the grid."""
    if [len(spokes.k) for spokes in contents.spokes] != [len(k) for k in sequence.k]:
        contents = _regrouped(contents, sequence)
    spokes = contents.spokes
    if contents.tick_ms is None and spokes[0].time_s is None and spokes[0].ecg_s is None:
        spokes = tuple(replace(s, time_s=t) for s, t in zip(spokes, sequence.time_s, strict=True))
    # An interpreter's protocol knows nothing of the matrix or the venc that the sequence has.
    header = contents.header.model_copy(update={"venc_cm_s": None})
    shown = contents.shown and contents.shown._replace(matrix=np.full(3, np.nan))
    notes = (*contents.notes, *sequence.notes)
    contents = replace(contents, header=header, encoded=None, shown=shown)
    return replace(contents, spokes=spokes, sequence=sequence, notes=notes)


def _regrouped(contents: Contents, sequence: FlowSequence) -> Contents:
    """Sort into encodes the readouts of an array that has them in the order of acquisition."""
    whole, count = contents.spokes[0], sum(len(spokes.k) for spokes in contents.spokes)
    if len(contents.spokes) > 1 or not (places := sequence.places(count)):
        raise InputError(sequence.mismatch(count))

    def load(encode: int, coils: range) -> Iterator[np.ndarray]:
        return (coil.reshape(count, -1)[places[encode]] for coil in contents.load(0, coils))

    arrays = {name: array for name, array in vars(whole).items() if array is not None}
    spokes = (replace(whole, **{name: a[own] for name, a in arrays.items()}) for own in places)
    return replace(contents, spokes=tuple(spokes), load=load)
