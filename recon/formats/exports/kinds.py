"""A result as files for other programs, written frame by frame."""

import filecmp
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from recon.formats.exports import qvt, vtk
from recon.plumbing.errors import InputError
from recon.plumbing.locks import reserved_file
from recon.plumbing.outputs import atomic, claim_file
from recon.result import Result
from recon.scan import ASSUMED

VELOCITY_TEXT, UNKNOWN_SIZE = "velocity in cm/s along R, A, S", "; voxel size unknown"
"""In a NIfTI header's description, by which the export is known when it is read back."""

_Writers: TypeAlias = dict[Path, Callable[[Path], None]]


def parse_kinds(kinds: str | Iterable[str]) -> list[str]:
    """Check names such as `nifti,vtk`, and return each once."""
    text = kinds if isinstance(kinds, str) else ",".join(kinds)
    names = list(dict.fromkeys(re.findall(r"[^\s,;]+", text.lower())))
    for name in names:
        if name not in _KINDS:
            raise InputError(f"export: unknown format {name!r}; choose from {', '.join(_KINDS)}")
    return names


def export_paths(result: Result, kinds: str | Iterable[str], stem: str | Path) -> list[Path]:
    """Return the files that `export` would write. No volume is read."""
    return list(_writers(result, kinds, Path(stem)))


def export(
    result: Result,
    kinds: str | Iterable[str],
    stem: str | Path,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> list[Path]:
    """Write `result` for other programs, and return the files. All appear at once, or none.

    Args:
        result: in memory, or from `open_result`.
        kinds: any of `nifti`, `vtk` and `qvt`.
        stem: the path without a suffix, with which every name starts.
        overwrite: allows replacing files whose contents differ.
        inputs: files that must never be replaced.
    """
    writers, inputs = _writers(result, kinds, Path(stem)), list(inputs)
    for path in writers:
        claim_file(path, overwrite=True, inputs=inputs)
    with ExitStack() as unfinished:
        for path in writers:
            unfinished.enter_context(reserved_file(path))
        for path, write in reversed(writers.items()):  # so that they are finished in order
            partial_path = unfinished.enter_context(atomic(path))
            write(partial_path)
            is_same = partial(filecmp.cmp, partial_path, shallow=False)
            claim_file(path, overwrite=overwrite, is_same=is_same)
    # ParaView would show the surplus frames of a longer, earlier series as part of this one.
    for folder in {path.parent for path in writers if path.suffix == ".vti" and overwrite}:
        for surplus in {*folder.glob("frame_[0-9][0-9][0-9].vti")} - writers.keys():
            surplus.unlink()
    return list(writers)


def _writers(result: Result, kinds: str | Iterable[str], stem: Path) -> _Writers:
    groups = [_KINDS[kind](result, stem) for kind in parse_kinds(kinds)]
    return {path: write for group in groups for path, write in group.items()}


def _scalars(result: Result) -> dict[str, Callable[[int], np.ndarray]]:
    """Return, by name, functions from a frame's number to its (z, y, x) volume."""
    volumes = result.volumes
    names: list[str] = ["magnitude", "angiogram"]
    found = {name: volumes[name].__getitem__ for name in names if name in volumes}
    if "image" in volumes:
        found["phase"] = lambda frame: np.angle(volumes["image"][frame])
    return found


def _world_velocity(result: Result, frame: int, axis: int) -> np.ndarray:
    """Return one RAS+ component, reading only the image components that contribute to it."""
    shares = result.geometry.axes[axis].astype(np.float32)
    velocity = result.volumes["velocity"]
    first, *others = (shares[i] * velocity[frame, i] for i in np.flatnonzero(shares))
    return sum(others, first)


def _frame_s(result: Result) -> float | None:
    cycle_s = result.attributes.get("cardiac_cycle_s")
    return cycle_s / result.frame_count if cycle_s else None


def _nifti(result: Result, stem: Path) -> _Writers:
    frames = range(result.frame_count)
    note = UNKNOWN_SIZE if result.attributes.get("fov_origin") == ASSUMED else ""

    def write(volumes: Iterable, counts: tuple[int, ...], text: str, path: Path) -> None:
        from recon.formats.nifti import dump_nifti, packed  # listing the names needs no NiBabel

        with path.open("wb") as stream, packed(stream, np.float32) as file:
            dump_nifti(file, volumes, counts, result.geometry, _frame_s(result), text + note)

    counts = (len(frames),) if len(frames) > 1 else ()
    writers = {
        name: partial(write, map(volume, frames), counts, name)
        for name, volume in _scalars(result).items()
    }
    if result.velocity is not None:
        components = (_world_velocity(result, frame, axis) for axis in range(3) for frame in frames)
        text = VELOCITY_TEXT + (f"; venc {result.venc_cm_s:g}" if result.venc_cm_s else "")
        writers["velocity"] = partial(write, components, (len(frames), 3), text)
    return {Path(f"{stem}_{name}.nii.gz"): writer for name, writer in writers.items()}


def _vtk(result: Result, stem: Path) -> _Writers:
    def write(frame: int, path: Path) -> None:
        volumes = {name: volume(frame) for name, volume in _scalars(result).items()}
        if result.velocity is not None:
            volumes["velocity"] = np.stack([_world_velocity(result, frame, i) for i in range(3)])
        with path.open("wb") as stream:
            vtk.dump_image(stream, volumes, result.geometry)

    def write_series(path: Path) -> None:
        with path.open("wb") as stream:
            vtk.dump_series(stream, by_time)

    names = [f"{stem.name}_vtk/frame_{frame:03}.vti" for frame in range(result.frame_count)]
    writers: _Writers = {stem.parent / name: partial(write, i) for i, name in enumerate(names)}
    by_time = {frame * (_frame_s(result) or 1): name for frame, name in enumerate(names)}
    return writers | {Path(f"{stem}.pvd"): write_series}


def _qvt(result: Result, stem: Path) -> _Writers:
    if result.velocity is None:
        raise InputError("export: qvt needs velocities, and this scan's encodes give none")
    writers = {"Flow.h5": qvt.write_flow, "pcvipr_header.txt": qvt.write_header}
    return {Path(f"{stem}_qvt", name): partial(write, result) for name, write in writers.items()}


_KINDS = {"nifti": _nifti, "vtk": _vtk, "qvt": _qvt}
