"""A folder for the Quantitative Velocity Tool (github.com/uwmri/QVT), as its `loadHDF5.m` reads it.

QVT takes one voxel size for all axes, so a result with unequal voxels is interpolated.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage

from recon.formats.parameters.orientation import RAS_FROM_LPS
from recon.geometry import Geometry
from recon.plumbing.arrays import Array
from recon.plumbing.hdf5 import new_hdf5
from recon.result import Result
from recon.version import __version__

FULL_SCALE = 32_000
"""The brightest voxel of the time average, as in UW's own files."""

UNKNOWN_CYCLE_S = 1.0
"""QVT needs a cycle. With this one, its mL per beat are mL/s."""

_CUBIC_ENOUGH = 1.002


def write_flow(result: Result, path: Path) -> None:
    """Write `Flow.h5`: (z, y, x) volumes, with velocities in mm/s along the array's axes."""
    grid, average = _cubic_grid(result.geometry), result.time_average
    brightness = FULL_SCALE / (float(np.max(average.magnitude[0])) or 1)
    with new_hdf5(path) as file:
        file.attrs.update(_own_attributes(result, grid))
        file.create_group("Header").attrs.update(_header(result))

        def write(name: str, volume: Array, scale: float) -> None:
            file[f"Data/{name}"] = _on(grid, result.geometry, volume) * np.float32(scale)

        def write_frame(source: Result, frame: int, magnitude: str, velocity: str) -> None:
            write(magnitude, source.magnitude[frame], brightness)
            for axis, component in enumerate(source.volumes["velocity"][frame], 1):
                write(f"{velocity}_{axis}", component, 10)

        write_frame(average, 0, "MAG", "comp_vd")
        if average.angiogram is not None:
            write("CD", average.angiogram[0], brightness)
        for frame in range(result.frame_count):
            write_frame(result, frame, f"ph_{frame:03}_mag", f"ph_{frame:03}_vd")


def write_header(result: Result, path: Path) -> None:
    """Write `pcvipr_header.txt`, from which QVT takes the sizes, the timing and the venc."""
    path.write_text("".join(f"{key} {value:.8g}\n" for key, value in _header(result).items()))


def _header(result: Result) -> dict[str, float]:
    grid = _cubic_grid(result.geometry)
    # QVT's voxel size is the one step along `i` that is not zero, so a tilt is left out.
    from nibabel import io_orientation  # slow to load, and every run lists its exports' names

    turn = io_orientation(grid.affine)
    axes = np.eye(3)[turn[:, 0].astype(int)] * turn[:, 1:]
    rows = np.vstack([axes * grid.voxel_size_mm[-1], grid.affine[:3, 3]]) @ RAS_FROM_LPS + 0
    cycle_ms = 1e3 * result.attributes.get("cardiac_cycle_s", UNKNOWN_CYCLE_S)
    return {
        **{f"matrix{axis}": count for axis, count in zip("zyx", grid.shape, strict=True)},
        **{f"fov{axis}": length for axis, length in zip("zyx", grid.fov_mm, strict=True)},
        **dict(zip((row + axis for row in "ijks" for axis in "xyz"), rows.flat, strict=True)),
        "frames": result.frame_count,
        "timeres": cycle_ms / result.frame_count,
        "VENC": 10.0 * (result.venc_cm_s or 0),
        "automatic_BGPC_flag": 1,
        "median_rr_interval_ms": cycle_ms,
        "expected_hr_bpm": 60e3 / cycle_ms,
        "vals_within_expected_rr_pct": 100,
    }


def _own_attributes(result: Result, grid: Geometry) -> dict[str, object]:
    """What we need to read the export back as it was."""
    kept = {key: result.attributes.get(key) for key in ("cardiac_cycle_s", "fov_origin")}
    known = {"radial_flow_version": __version__, "venc_cm_s": result.venc_cm_s, **kept}
    return {key: value for key, value in known.items() if value} | {"affine": grid.affine}


def _cubic_grid(geometry: Geometry) -> Geometry:
    """Return the grid of the finest voxel size that starts at the same voxel."""
    stretch = geometry.voxel_size_mm / geometry.voxel_size_mm.min()
    if stretch.max() < _CUBIC_ENOUGH:
        return geometry
    z, y, x = (
        int(1e-6 + (count - 1) * s) + 1 for count, s in zip(geometry.shape, stretch, strict=True)
    )
    return Geometry((z, y, x), geometry.affine / [*stretch[::-1], 1])


def _on(grid: Geometry, source: Geometry, volume: Array) -> np.ndarray:
    volume = np.asarray(volume, np.float32)
    if grid is source:
        return volume
    steps = grid.voxel_size_mm / source.voxel_size_mm
    return ndimage.affine_transform(volume, steps, 0, grid.shape, order=1, mode="nearest")
