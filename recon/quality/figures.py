"""Figures that tell at a glance whether a reconstruction can be trusted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recon.scan import ScanParameters
from recon.velocity.measure import VelocityField
from recon.velocity.static_tissue import Thinned, find_tissue
from recon.velocity.unwrap import corrections
from recon.velocity.vessel_graph import VesselGraph

REGIONS = 4
"""Along each axis, for the static offset."""

MIN_REGION_VOXELS = 200

_LABELS = {
    "quality_snr": "SNR {:.1f}",
    "quality_aliased_share": "aliased vessel voxels {:.1%}",
    "quality_static_offset_cm_s": "static offset {:.2f} cm/s",
    "quality_dead_coils": "dead coils {}",
    "quality_rejected_beats": "rejected beats {}",
}


def flow_quality(
    flow: VelocityField, parameters: ScanParameters, tissue: np.ndarray | None = None
) -> dict[str, float]:
    """Measure one frame. Figures that need tissue are left out if there is none.

    Args:
        flow: the frame.
        parameters: the scan's.
        tissue: `Background.tissue`, which unlike a threshold on the magnitude leaves out streaks.

    Returns:
        `quality_aliased_share`: of the vessel voxels, those that unwrapping would change.
        `quality_velocity_noise_cm_s`: the SD of a component in static tissue.
        `quality_snr`: of tissue in one encode's image, as that noise implies.
        `quality_static_offset_cm_s`: the RMS over regions of static tissue's mean velocity.
    """
    assert parameters.venc_cm_s is not None
    figures = {"quality_aliased_share": _aliased_share(flow, parameters)}
    grid = Thinned.of(flow.magnitude.shape)
    tissue = find_tissue(grid.take(flow.magnitude))[0] if tissue is None else tissue.copy()
    if not tissue.any():
        return figures
    velocity = grid.take(flow.velocity)[:, tissue]
    spread = np.abs(velocity - np.median(velocity, axis=1, keepdims=True))
    noise = max(1.4826 * float(np.median(spread)), 1e-6 * parameters.venc_cm_s)
    moments = parameters.first_moments
    gain = np.linalg.norm(np.linalg.pinv(moments - moments.mean(axis=0))) / np.sqrt(3)
    figures["quality_velocity_noise_cm_s"] = noise
    figures["quality_snr"] = float(gain * parameters.venc_cm_s / (np.pi * noise))
    is_static = spread.max(axis=0) < 4 * noise
    tissue[tissue] = is_static
    return figures | {"quality_static_offset_cm_s": _offset(velocity[:, is_static], tissue)}


def summarise(attributes: Mapping[str, Any]) -> str:
    """Put the quality figures among a result's attributes on one line."""
    parts = [text.format(attributes[name]) for name, text in _LABELS.items() if name in attributes]
    if not attributes.get("quality_background_fitted", True):
        parts.append("no static tissue for the background fit")
    return ", ".join(parts)


def _aliased_share(flow: VelocityField, parameters: ScanParameters) -> float:
    graph = VesselGraph.of(flow.magnitude, flow.angiogram)
    velocity, magnitude = graph.take(flow.velocity)[..., None], graph.take(flow.magnitude)
    is_aliased = corrections(graph, velocity, magnitude, parameters).any(axis=(0, 2))
    return float(is_aliased.sum() / max(np.count_nonzero(graph.is_vessel | is_aliased), 1))


def _offset(velocity: np.ndarray, static: np.ndarray) -> float:
    """Return the RMS of the regional means of (3, voxel) velocities at a mask's voxels."""
    position = np.array(np.nonzero(static)) * REGIONS // np.array(static.shape)[:, None]
    region = np.ravel_multi_index(tuple(position), (REGIONS,) * 3)
    counts = np.bincount(region, minlength=1)
    large = counts >= max(min(MIN_REGION_VOXELS, counts.max()), 1)
    means = [np.bincount(region, part, minlength=1)[large] / counts[large] for part in velocity]
    return float(np.sqrt(np.mean(np.square(means)))) if large.any() else 0.0
