"""BART's `.cfl` arrays: the samples, with their trajectory and any density weights beside them."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.formats.raw.arrays import LazyArray, array_contents
from recon.formats.raw.contents import Contents, Request
from recon.formats.raw.samples import StoredArray
from recon.plumbing.errors import InputError

_SAMPLES_WORD = re.compile(r"(kspace|ksp|kdata|data)(?!.*(ksp|data))")
_MAX_HEADER_BYTES = 2**16


def bart_files(samples: Path) -> list[Path]:
    """Return every `.cfl` and `.hdr` of the scan."""
    arrays = [samples, *_companions(samples)]
    return [path.with_suffix(suffix) for path in arrays for suffix in (".cfl", ".hdr")]


def read_bart(path: Path, request: Request) -> Contents:
    stored, companions = _stored(path, first=1), _companions(path)
    shape = stored.shape[:-1]
    samples = LazyArray(shape, stored.dtype, lambda: stored.view().reshape(shape))
    k = read_traj(companions[0]) if companions and request.trajectory is None else None
    density = _real(companions[1], first=1)[..., 0] if len(companions) > 1 else None
    contents = array_contents("BART", samples, k, density)
    if k is None and request.trajectory is None:
        names = " or ".join(_trajectory_names(path.stem)[:2])
        reason = f"there is no trajectory beside it; name that {names}(.cfl, .hdr)"
        return replace(contents, missing={"trajectory": reason})
    return contents


def read_traj(path: Path) -> np.ndarray:
    """Return (encode, spoke, sample, 3) as (kx, ky, kz)."""
    return _real(path, first=3)


def _real(path: Path, first: int) -> np.ndarray:
    if (stored := _stored(path, first)).shape[1] != 1:
        raise InputError("the trajectory and the density must have 1 in the coil dimension")
    return stored.view()[:, 0].real


def _trajectory_names(stem: str) -> list[str]:
    names = [_SAMPLES_WORD.sub("traj", stem), f"{stem}_traj", "traj", "trajectory"]
    return [name for name in dict.fromkeys(names) if name != stem]


def _companions(samples: Path) -> list[Path]:
    """Return the trajectory's file and the density's, as far as they are there."""
    for name in _trajectory_names(samples.stem):
        if (trajectory := samples.with_stem(name)).is_file():
            density = samples.with_stem("dcf".join(re.split(r"traj(?:ectory)?$", name)))
            has_density = density != trajectory and density.is_file()
            return [trajectory, density] if has_density else [trajectory]
    return []


def _stored(path: Path, first: int) -> StoredArray:
    """Describe (first, sample, spoke, coil, ...) as (encode, coil, spoke, sample, first)."""
    sizes = [*_dimensions(path.with_suffix(".hdr")), 1, 1, 1]
    if sizes[0] != first or sum(size > 1 for size in sizes[4:]) > 1:
        expected = f"({first}, sample, spoke, coil) and at most one more, for the encodes"
        raise InputError(f"{path.name} has dimensions {sizes[:-3]}, not {expected}")
    stored = StoredArray(path, 0, (math.prod(sizes[4:]), *sizes[3::-1]), np.dtype("<c8"))
    stored.check_end(path.name, path.stat().st_size)
    return stored


def _dimensions(header: Path) -> list[int]:
    with header.open("rb") as file:
        text = file.read(_MAX_HEADER_BYTES)
    if not (match := re.search(rb"# *Dimensions\s*\n\s*(\d[\d \t]*)\r?(\n|$)", text)):
        raise InputError(f"{header.name} has no line of sizes after '# Dimensions'")
    return [int(size) for size in match[1].split()]
