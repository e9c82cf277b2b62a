"""Vessels to blood on a lattice three times finer than the image, through a whole cycle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numba
import numpy as np

from recon.plumbing.arrays import phasor
from recon.plumbing.errors import InputError
from recon.plumbing.threads import in_threads
from recon.simulation.adult.pulses import PHASES, RINGS
from recon.simulation.adult.vessel import Vessel
from recon.simulation.lumen import POINTS_PER_VOXEL, grouping, lattice_position_mm, points_inside
from recon.simulation.magnetisation import POINTS_PER_FINE_VOXEL
from recon.simulation.protocol import Protocol
from recon.simulation.tubes import STEP_MM

MAX_POINTS = 16_000_000
"""About five times as many as in a whole head at the paper's resolution."""

_PLANES_AT_ONCE = POINTS_PER_VOXEL * POINTS_PER_FINE_VOXEL


@dataclass(frozen=True, eq=False)
class Cells:
    """Means over the cells of a grid that hold blood, with zero for what is not blood.

    Attributes:
        index: (cell,) flat and rising.
        blood: (cell,) the share that is blood.
        venous: (cell,) the share that is venous blood.
        mean: (cell, n) over the cycle.
        changes: (cell, n, phase), less the mean.
    """

    index: np.ndarray
    blood: np.ndarray
    venous: np.ndarray
    mean: np.ndarray
    changes: np.ndarray


class Blood:
    """The lattice points in blood. A point in two vessels has two entries.

    Args:
        vessels: in world coordinates.
        protocol: gives the lattice.
        cycle_s: the length of a heartbeat.
        lags_ms: see `Vessel.patterns`.
        excited: from x, y and z in mm to whether blood shows there.
    """

    def __init__(
        self,
        vessels: Sequence[Vessel],
        protocol: Protocol,
        cycle_s: float,
        lags_ms: np.ndarray,
        excited: Callable[..., np.ndarray],
    ) -> None:
        self._protocol, self._side = protocol, POINTS_PER_VOXEL * protocol.matrix
        spacing = protocol.voxel_size_mm / POINTS_PER_VOXEL
        volume = STEP_MM * sum(np.pi * v.radius_mm**2 @ excited(*v.points_mm.T) for v in vessels)
        if (points := round(volume / spacing**3)) > MAX_POINTS:
            raise InputError(
                f"the blood in view would take {points} lattice points, and the limit is "
                f"{MAX_POINTS}: raise voxel_size_mm or lower matrix"
            )
        entries: list[tuple[np.ndarray, ...]] = []
        waves, rows = [], 0
        for vessel in vessels:
            centres = (vessel.points_mm - lattice_position_mm(0, protocol)) / spacing
            reach = vessel.reach_mm / spacing
            found = points_inside(centres, vessel.tangents, reach, np.zeros(3, int), self._side)
            found = found[excited(*lattice_position_mm(found[:, :3], protocol).T)]
            if not len(found) and entries:
                continue
            points_mm = lattice_position_mm(found[:, :3], protocol)
            rho2, patterns = vessel.patterns(found[:, 3], points_mm, lags_ms)
            found, patterns, rho2 = (values[rho2 < 1] for values in (found, patterns, rho2))
            stations, row = np.unique(found[:, 3].round().astype(int), return_inverse=True)
            # Slow blood by the wall has felt more RF pulses.
            freshness = vessel.freshness[stations].astype(np.float32)[row] * (1 - 0.3 * rho2**2)
            flat = (found[:, :3] @ [1, self._side, self._side**2]).astype(np.int64)
            venous = np.full(len(flat), vessel.venous)
            entries.append((flat, rows + row, rho2, patterns, freshness, venous))
            waves.append(vessel.waves(stations, cycle_s))
            rows += len(stations)
        self._axial, self._secondary = map(np.concatenate, zip(*waves, strict=True))
        flat, self._row, self._rho2, self._patterns, self._freshness, self._venous = map(
            np.concatenate, zip(*entries, strict=True)
        )
        self._order = np.argsort(flat, kind="stable")
        self._flat = flat[self._order]

    def velocities(self) -> Cells:
        """Return the image's voxels, with the (x, y, z) velocity in cm/s."""
        return self._cells(POINTS_PER_VOXEL, lambda velocity, _: velocity, keep_changes=True)

    def signals(self, saturated: float) -> Cells:
        """Return the fine grid's voxels, with each encode's signal in units of fresh blood."""
        protocol = self._protocol
        moments = (np.pi / protocol.venc_cm_s * np.array(protocol.first_moments)).astype(np.float32)

        def signal(velocity: np.ndarray, freshness: np.ndarray) -> np.ndarray:
            values = phasor(moments @ velocity)
            values.view(np.float32)[:] *= (saturated + (1 - saturated) * freshness)[:, None, None]
            return values

        return self._cells(POINTS_PER_FINE_VOXEL, signal, keep_changes=protocol.pulsatile)

    def _cells(
        self,
        width: int,
        measure: Callable[[np.ndarray, np.ndarray], np.ndarray],
        keep_changes: bool,
    ) -> Cells:
        """Average `measure(velocity, freshness)` over cells that are `width` points wide."""
        side = self._side
        # Half the instants give the same mean, and the whole series is then not kept.
        stride = 1 if keep_changes else 2
        axial, secondary = (
            np.ascontiguousarray(w[..., ::stride]) for w in (self._axial, self._secondary)
        )

        def slab(span: tuple[int, int]) -> tuple[np.ndarray, ...]:
            entries, flat = self._order[slice(*span)], self._flat[slice(*span)]
            first = np.diff(flat, prepend=-1) > 0
            velocity = np.zeros((first.sum(), 3, PHASES // stride), np.float32)
            tables = self._row, self._rho2, self._patterns, axial, secondary
            _add_velocities(entries, first.cumsum() - 1, *tables, velocity)
            values = measure(velocity, self._freshness[entries[first]])
            place = np.array(np.unravel_index(flat[first], (side,) * 3)) // width
            keys = np.ravel_multi_index(tuple(place), (side // width,) * 3)
            index, averaging = grouping(keys, np.full(len(keys), width**-3, np.float32))
            rows = values.reshape(len(keys), np.prod(values.shape[1:])).view(np.float32)
            series = (averaging @ rows).view(values.dtype).reshape(len(index), *values.shape[1:])
            mean = series.mean(axis=-1)
            changes = series[..., : PHASES * keep_changes] - mean[..., None]
            venous = averaging @ self._venous[entries[first]].astype(np.float32)
            return index, averaging.sum(axis=1), venous, mean, changes

        planes = np.arange(0, side + 1, _PLANES_AT_ONCE)
        slabs = in_threads(slab, pairwise(np.searchsorted(self._flat, planes * side**2)))
        return Cells(*map(np.concatenate, zip(*slabs, strict=True)))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_velocities(
    entries: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    rho2: np.ndarray,
    patterns: np.ndarray,
    axial: np.ndarray,
    secondary: np.ndarray,
    velocity: np.ndarray,
) -> None:
    """Add each entry's patterns times its waves to `velocity` (point, 3, phase)."""
    for number, entry in enumerate(entries):
        row, point = rows[entry], points[number]
        place = rho2[entry] * np.float32(len(RINGS) - 1)
        ring = min(int(place), len(RINGS) - 2)
        share = place - np.float32(ring)
        for axis in range(3):
            along, across = patterns[entry, 0, axis], patterns[entry, 1, axis]
            turning, late = patterns[entry, 2, axis], patterns[entry, 3, axis]
            for phase in range(velocity.shape[2]):
                u = axial[row, ring, phase]
                u += share * (axial[row, ring + 1, phase] - u)
                stirred = across * secondary[row, 0, phase] + turning * secondary[row, 1, phase]
                velocity[point, axis, phase] += u * (along + late * u) + stirred
