"""The trajectory's unit, the matrix and the FOV, checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recon.formats.limits import MAX_MATRIX, MIN_MATRIX
from recon.formats.parameters.overrides import ScanOverrides
from recon.formats.parameters.units import FOV
from recon.formats.raw.consistency.units import (
    PER_FOV,
    PER_METRE,
    evident_units,
    missing_for_units,
    unit_scales,
)
from recon.formats.raw.contents import Contents, Space
from recon.formats.raw.trajectory import matrix_for, reach, sample_step
from recon.plumbing.errors import InputError
from recon.scan import ASSUMED


@dataclass
class Grid:
    """What `settle_grid` found.

    Attributes:
        found: by sidecar key, the value and origin of each parameter that the user did not give.
        k_scale: along (z, y, x), turns the file's trajectory into cycles per FOV.
        missing, notes: as in `Contents`.
    """

    found: dict[str, tuple[Any, str]] = field(default_factory=dict)
    k_scale: np.ndarray | None = None
    missing: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def settle_grid(
    contents: Contents, layers: Mapping[str, ScanOverrides], keys: ScanOverrides
) -> Grid:
    """Weigh the header, the trajectory and the user's `layers`, which `keys` merges."""
    grid, shown = Grid(), _filled(contents.shown)
    if contents.sequence and contents.sequence.fov_mm:
        grid.found["fov_mm"] = contents.sequence.fov_mm, "sequence"
    _take(grid, shown, "file")
    if not contents.has_trajectory:
        return grid
    extent = reach(spokes.k for spokes in contents.spokes)
    step = sample_step(contents.spokes[0].k)
    fov = np.array(keys.fov_mm or grid.found.get("fov_mm", [np.full(3, np.nan)])[0])
    acquired = _acquired_matrix(contents.encoded, shown, fov, keys)
    # The matrix that a unit per voxel refers to: asking for another changes only the resolution.
    with_unit = [layer.matrix for layer in reversed([*layers.values()]) if layer.trajectory_units]
    matrices = [*with_unit, acquired, *(layer.matrix for layer in layers.values())]
    stated = next((np.array(matrix, float) for matrix in matrices if matrix is not None), None)
    scales = unit_scales(extent, step, stated, fov, _oversampling(contents.encoded, shown))
    units = keys.trajectory_units or (PER_METRE if contents.sequence else None)
    by_flag = getattr(layers.get("flags"), "matrix", None) is not None
    if units is None:
        units = evident_units(extent, step, scales, stated, acquired is not None, by_flag)
    if not keys.trajectory_units and units:
        grid.found["trajectory_units"] = units, "sequence" if contents.sequence else "trajectory"
    grid.missing = missing_for_units(units, scales, extent, step)
    grid.missing = grid.missing or _at_odds(contents, shown, keys, units)
    if grid.missing:
        return grid
    grid.k_scale = scales[str(units)]
    if units == PER_FOV and np.ptp(extent) == 0 and _is_cut_or_doubled(shown):
        _take(grid, Space(*(np.full(3, sizes[2]) for sizes in shown)), "file's readout", True)
    spanned = matrix_for(extent * grid.k_scale)
    grid.found.setdefault("matrix", (spanned, "trajectory"))
    grid.found.setdefault("fov_mm", (tuple(map(float, spanned)), ASSUMED))
    matrix = keys.matrix or grid.found["matrix"][0]
    if units not in (PER_FOV, PER_METRE):
        _check_span(spanned, stated, 1.25)
    elif not by_flag:  # a flag may ask for a quick look at low resolution
        _check_span(spanned, matrix, 5)
    if (kept := np.minimum(np.divide(matrix, spanned), 1).min()) < 0.8:
        grid.notes.append(
            f"the matrix keeps {kept:.0%} of the spokes' reach; {max(spanned)} has all"
        )
    return grid


def _is_count(matrix: np.ndarray) -> np.ndarray:
    return (matrix >= MIN_MATRIX) & (matrix <= MAX_MATRIX)


def _are_equal(sizes: np.ndarray) -> bool:
    return bool(sizes.max() < 1.05 * sizes.min())


def _filled(space: Space | None) -> Space:
    """Give the readout's values to an axis that holds one slice, or counts the spokes."""
    if space is None:
        return Space(np.full(3, np.nan), np.full(3, np.nan))
    is_void = ~_is_count(space.matrix) & _is_count(space.matrix[2])
    is_void |= space.fov_mm < space.fov_mm[2] / 16
    return Space(*(np.where(is_void, sizes[2], sizes) for sizes in space))


def _take(grid: Grid, space: Space, origin: str, replaces: bool = False) -> None:
    found: dict[str, tuple[Any, str]] = {}
    if _is_count(space.matrix).all():
        found["matrix"] = tuple(space.matrix.astype(int).tolist()), origin
    if ((space.fov_mm > FOV.possible[0]) & (space.fov_mm <= FOV.possible[1])).all():
        found["fov_mm"] = tuple(space.fov_mm.tolist()), origin
    grid.found = grid.found | found if replaces else found | grid.found


def _oversampling(encoded: Space | None, shown: Space) -> np.ndarray:
    """Return the encoded FOV over the shown one."""
    ratio = _filled(encoded).fov_mm / shown.fov_mm
    return np.where((ratio > 0.1) & (ratio < 10), ratio, 1.0)


def _acquired_matrix(
    encoded: Space | None, shown: Space, fov: np.ndarray, keys: ScanOverrides
) -> np.ndarray | None:
    """Return the voxels across the FOV at the acquired resolution, if the header tells.

    Only the readout axis can be trusted: the others often count spokes. Spokes end on a sphere, so
    the readout's resolution is that of every axis.
    """
    matrix = _filled(encoded).matrix / _oversampling(encoded, shown)
    if keys.trajectory_units and _has_unequal_voxels(encoded, shown):
        return matrix
    # The shown matrix may be interpolated, and the encoded one may count oversampled samples.
    counts = [matrix[2]] if _are_equal(matrix / shown.matrix) else [matrix[2], shown.matrix[2]]
    if not (counts := [count for count in counts if _is_count(count)]):
        return None
    return min(counts) * np.nan_to_num(fov / fov[2], nan=1)


def _has_unequal_voxels(encoded: Space | None, shown: Space) -> bool:
    """Tell whether both of a header's grids have voxels of one shape, which is no cube."""
    voxel, acquired = (space.fov_mm / space.matrix for space in (shown, _filled(encoded)))
    return _are_equal(voxel / acquired) and not _are_equal(voxel)


def _is_cut_or_doubled(shown: Space) -> bool:
    """Tell whether unequal FOVs are a slab or a padding, and not what the cycles count."""
    if np.isnan(shown.matrix).all():
        return bool(shown.fov_mm[0] < shown.fov_mm[1] == shown.fov_mm[2])
    return _are_equal(shown.fov_mm / shown.matrix) and not _are_equal(shown.fov_mm)


def _at_odds(
    contents: Contents, shown: Space, keys: ScanOverrides, units: str | None
) -> dict[str, str]:
    """Per voxel, round spokes and unequal voxels are an ellipsoid, or the header is wrong."""
    if units in (PER_FOV, PER_METRE) or keys.trajectory_units:
        return {}
    voxel = np.divide(keys.fov_mm or shown.fov_mm, keys.matrix or shown.matrix)
    if _are_equal(voxel) or not _has_unequal_voxels(contents.encoded, shown):
        return {}
    sizes = " × ".join(f"{size:.3g}" for size in shown.fov_mm / shown.matrix)
    odds = f"the header's voxels of {sizes} mm are at odds with a round trajectory"
    return {"matrix": f"{odds}; give it and fov_mm, or if they are true, trajectory_units: {units}"}


def _check_span(spanned: tuple[int, ...], matrix: Any, largest_ratio: float) -> None:
    """Refuse a trajectory that is so far from the matrix that its unit must be another."""
    if not 1 / 5 < np.divide(spanned, matrix).max() <= largest_ratio:
        found = f"the trajectory spans a matrix of {max(spanned)}, not {max(matrix):g}"
        raise InputError(f"{found}; check matrix and trajectory_units")
