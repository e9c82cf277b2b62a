"""Reading a user's mask onto a result's grid."""

import math
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np

from recon.formats.limits import MAX_MATRIX
from recon.formats.nifti import read_nifti_frames
from recon.geometry import Geometry
from recon.plumbing.errors import InputError, reading_file

NRRD_SUFFIXES = (".nrrd", ".nhdr")
GRID_TOLERANCE_VOXELS = 0.05
MAX_LABELS = 255
MAX_PAINTED = 2**26
SAMPLES = 5
"""Points along each edge of a voxel that vote on it. An odd number cannot tie."""

_FEW_LEVELS = 16
_SPACES = {"RAS": (1, 1, 1), "LAS": (-1, 1, 1), "LPS": (-1, -1, 1)}


def read_mask(path: str | Path, geometry: Geometry) -> np.ndarray:
    """Read a mask as (z, y, x) bool on `geometry`. See `read_labels`."""
    return read_labels(path, geometry) > 0


def read_labels(path: str | Path, geometry: Geometry) -> np.ndarray:
    """Read a NIfTI or NRRD mask, placed by its world coordinates, as (z, y, x) uint8 labels.

    A voxel that is painted in any frame or layer is vessel. Labels count from 1.
    """
    with reading_file(path):
        if not Path(path).is_file():
            raise InputError("no such file")
        is_nrrd = Path(path).suffix.lower() in NRRD_SUFFIXES
        volumes, grid = _read_nrrd(path) if is_nrrd else read_nifti_frames(path)
        labels = _merged(volumes, are_layers=is_nrrd)
        _require_same_place(labels, grid, geometry)
        if not (labels := resample(labels, grid, geometry)).any():
            raise InputError(f"the mask fills half of no voxel of {_describe(geometry)}")
        return labels


def as_labels(mask: np.ndarray) -> np.ndarray:
    """Take a (z, y, x) mask in memory by the rules for a file. NaN is background."""
    return mask if mask.dtype == bool and mask.any() else _merged([mask], are_layers=False)


def resample(labels: np.ndarray, grid: Geometry, target: Geometry) -> np.ndarray:
    """Move a mask or labels to `target`, whose voxels count if they lie mostly in it."""
    to_grid = np.linalg.inv(grid.affine) @ target.affine
    if grid.shape == target.shape and _drift(to_grid, np.eye(4), target) < GRID_TOLERANCE_VOXELS:
        return labels
    whole = np.rint(to_grid)
    is_aligned = _drift(to_grid, whole, target) < GRID_TOLERANCE_VOXELS
    count = 1 if is_aligned and np.abs(whole[:3, :3]).sum() == 3 else SAMPLES
    xyz = _reached(labels, np.linalg.inv(to_grid), target)
    centres = (xyz @ to_grid[:3, :3].T + to_grid[:3, 3] + 0.5).T.astype(np.float32)
    shifts = sorted(product((np.arange(count) + 0.5) / count - 0.5, repeat=3), key=np.linalg.norm)
    votes, found = np.zeros(len(xyz), np.uint8), np.zeros(len(xyz), labels.dtype)
    flat, size = labels.ravel(), np.array(grid.shape[::-1])[:, None]
    for shift in shifts:  # from the centre outwards, so the nearest label wins
        index = np.floor(centres + (to_grid[:3, :3] @ shift)[:, None].astype(np.float32))
        label = flat[np.ravel_multi_index(tuple(index[::-1].astype(np.intp)), grid.shape, "clip")]
        label *= ((index >= 0) & (index < size)).all(axis=0)
        votes += label > 0
        found = np.where(found, found, label)
    moved = np.zeros(target.shape, labels.dtype)
    moved[tuple(xyz.T[::-1])] = found * (votes > len(shifts) // 2)
    return moved


def _drift(one: np.ndarray, other: np.ndarray, grid: Geometry) -> float:
    """How far apart two affines can put a voxel of `grid`."""
    return float((np.abs(one - other)[:3] @ (*grid.shape[::-1], 1)).max())


def _reached(labels: np.ndarray, to_target: np.ndarray, target: Geometry) -> np.ndarray:
    """(voxel, 3) indices (x, y, z) of the voxels of `target` that the labels may fill."""
    centres = _painted(labels) @ to_target[:3, :3].T + to_target[:3, 3]
    half = np.abs(to_target[:3, :3]).sum(axis=1) / 2
    reached = np.zeros(target.shape, bool)
    for shift in product(*(np.linspace(-h, h, math.ceil(2 * h) + 1) for h in half * 0.999)):
        index = np.rint(centres + shift).astype(np.intp)[:, ::-1]
        reached.ravel()[np.ravel_multi_index(tuple(index.T), target.shape, "clip")] = True
    return _painted(reached)


def _painted(volume: np.ndarray) -> np.ndarray:
    return np.column_stack(np.unravel_index(np.flatnonzero(volume), volume.shape)[::-1])


def _merged(volumes: Iterable[np.ndarray], are_layers: bool) -> np.ndarray:
    """Number the labels of all volumes from 1. Layers reuse values for other segments."""
    numbers: dict[tuple[int, int], int] = {}
    merged = None
    for layer, volume in enumerate(volumes):
        merged = np.zeros(volume.shape, np.uint8) if merged is None else merged
        where, values = _labels_in(volume)
        levels, level = np.unique(values, return_inverse=True)
        keys = [(layer * are_layers, value) for value in levels]
        own = np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)
        merged.ravel()[where] = own[level] % MAX_LABELS + 1
    if merged is None or not numbers:
        raise InputError("the mask is empty")
    return merged


def _labels_in(volume: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the vessel voxels, and their labels. A soft mask has one label."""
    if volume.dtype.kind == "c":
        raise InputError("holds complex numbers, so it is an image and not a mask")
    if (count := np.count_nonzero(painted := volume > 0.01)) > MAX_PAINTED:
        raise InputError(f"has {count:,} voxels above zero; a mask may have {MAX_PAINTED:,}")
    where = np.flatnonzero(painted)
    values = volume.ravel()[where].astype(np.float32)
    whole = np.rint(values)
    # Labels are the same from one voxel to the next, and probabilities scaled to 255 are not.
    steps = np.diff(whole)[np.diff(where) == 1]
    is_graded = len(np.unique(whole)) > _FEW_LEVELS and np.count_nonzero(steps) > len(steps) / 10
    if is_graded or not np.allclose(values, whole, atol=0.01):
        top = values.max() if values.max() > _FEW_LEVELS else 1
        whole = (values > top / 2).astype(np.float32)
    return where[whole > 0], whole[whole > 0]


def _require_same_place(labels: np.ndarray, grid: Geometry, target: Geometry) -> None:
    """Refuse a mask that lost its coordinates or belongs elsewhere, though it may overlap."""
    to_target = np.linalg.inv(target.affine) @ grid.affine
    index = _painted(labels) @ to_target[:3, :3].T + to_target[:3, 3]
    inside = ((index >= -0.5) & (index < np.subtract(target.shape[::-1], 0.5))).all(axis=1).mean()
    is_wider = grid.fov_mm.prod() > 1.5 * target.fov_mm.prod()
    has_no_origin = not grid.affine[:3, 3].any() and np.abs(to_target[:3, 3]).max() > 0.5
    grids = f"it has {_describe(grid)}, and the scan {_describe(target)}"
    if has_no_origin:
        raise InputError(f"has lost its world coordinates; save it with the scan's affine: {grids}")
    if not inside > (0 if is_wider else 0.5):
        raise InputError(f"lies {1 - inside:.0%} outside the scan: {grids}")


def _read_nrrd(path: str | Path) -> tuple[Iterable[np.ndarray], Geometry]:
    """The (z, y, x) layers, of which 3D Slicer saves several where segments overlap."""
    import nrrd

    try:
        with Path(path).open("rb") as file:
            header = nrrd.read_header(file)
            if math.prod(map(int, header["sizes"])) > MAX_MATRIX**3:
                raise InputError(f"has sizes {header['sizes']}; the limit is {MAX_MATRIX}³ voxels")
            data = nrrd.read_data(header, file, str(path))
    except (nrrd.NRRDError, StopIteration) as error:
        raise InputError(f"is not a readable NRRD file: {error}") from error
    words = header.get("space", "").upper().split("-")
    signs = _SPACES.get("".join(word[:1] for word in words) if len(words) > 1 else words[0])
    if not signs or not {"space directions", "space origin"} <= header.keys():
        raise InputError("has no world coordinates: no patient space, directions or origin")
    directions = np.array(header["space directions"], float)
    spatial = np.flatnonzero(np.isfinite(directions).all(axis=1))
    if len(spatial) != 3 or np.linalg.matrix_rank(directions[spatial]) < 3:
        raise InputError("must have three axes in space")
    affine = np.eye(4)
    affine[:3] = (
        np.column_stack([*directions[spatial], header["space origin"]]) * np.c_[list(signs)]
    )
    data = np.moveaxis(data, spatial[::-1], (-3, -2, -1))
    return data.reshape(-1, *data.shape[-3:]), Geometry(data.shape[-3:], affine)


def _describe(grid: Geometry) -> str:
    counts = " × ".join(map(str, grid.shape[::-1]))
    sizes = " × ".join(f"{size:.4g}" for size in grid.voxel_size_mm[::-1])
    centre = ", ".join(f"{value:.1f}" for value in grid.centre_mm)
    return f"{counts} voxels of {sizes} mm round ({centre})"
