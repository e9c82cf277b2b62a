"""The unit of a trajectory, from its reach and the steps between its samples."""

from collections.abc import Mapping

import numpy as np

from recon.formats.raw.trajectory import fills

PER_FOV, PER_METRE = "cycles_per_fov", "cycles_per_metre"
_LARGEST_PER_VOXEL_REACH = 1.2 * np.pi
_NYQUIST_STEP, _LARGEST_STEP = 1.1, 1.5
"""Cycles per FOV from sample to sample. A readout with longer steps cannot cover the FOV."""


def unit_scales(
    extent: np.ndarray,
    step: float,
    matrix: np.ndarray | None,
    fov_mm: np.ndarray,
    oversampling: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the factor to cycles per FOV for each unit that can be converted."""
    scales = {PER_FOV: np.ones(3)}
    if matrix is not None:
        narrowing = 1 / (oversampling if np.ptp(extent) else np.full(3, oversampling[2]))
        # Samples are one cycle of the oversampled FOV apart, if that is what k counts.
        if step > 0.75 and not fills(extent, matrix) and fills(extent * narrowing, matrix):
            scales[PER_FOV] = narrowing
        scales |= {"cycles_per_voxel": matrix, "radians": matrix / 2 / np.pi}
    return scales if np.isnan(fov_mm).any() else scales | {PER_METRE: fov_mm / 1000}


def evident_units(
    extent: np.ndarray,
    step: float,
    scales: Mapping[str, np.ndarray],
    matrix: np.ndarray | None,
    by_header: bool,
    by_flag: bool,
) -> str | None:
    """Return the trajectory's unit where its reach and the steps between its samples agree."""
    steps = {units: step * scale[2] for units, scale in scales.items()}
    fitting = [u for u, s in scales.items() if matrix is not None and fills(extent * s, matrix)]
    if PER_FOV in fitting:
        return PER_FOV
    if extent.max() <= _LARGEST_PER_VOXEL_REACH:
        return next((u for u in fitting if by_header and steps[u] <= _LARGEST_STEP), None)
    if PER_METRE in fitting and 0.24 <= steps[PER_METRE] <= _NYQUIST_STEP:
        if by_header or step > _NYQUIST_STEP:
            return PER_METRE
        if not by_flag:
            return None
    is_usual = np.isclose(steps.get(PER_METRE, 0), [1, 1 / 2, 1 / 4], rtol=0.03).any()
    if step > _NYQUIST_STEP and is_usual:
        return PER_METRE
    if matrix is None and _is_exact(steps.get(PER_METRE, 0)) and not _is_exact(step):
        return None
    return PER_FOV if step <= _LARGEST_STEP else None


def _is_exact(step: float) -> bool:
    """Whether a step in cycles per FOV is that of a usual oversampling."""
    return bool(np.isclose(step * np.array([1, 1.5, 2, 3, 4, 8]), 1, rtol=0.005).any())


def missing_for_units(
    units: str | None, scales: Mapping[str, np.ndarray], extent: np.ndarray, step: float
) -> dict[str, str]:
    """Return the key that must be given before the trajectory can be scaled, with the reason."""
    if units is None:
        spokes = f"spokes that reach {extent.max():.4g} in steps of {step:.2g}"
        choices = f"{PER_FOV}, {PER_METRE}, cycles_per_voxel or radians"
        return {"trajectory_units": f"{spokes} could be in {choices}"}
    needed = "fov_mm" if units == PER_METRE else "matrix"
    return {} if units in scales else {needed: f"trajectory_units of {units} need it"}
