"""Figures that tell at a glance whether a reconstruction can be trusted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recon.plumbing.arrays import Array, namespace, to_host
from recon.quality.table import lacks_static_tissue
from recon.scan import ScanParameters
from recon.velocity.measure import VelocityField
from recon.velocity.static_tissue import Thinned, find_tissue
from recon.velocity.unwrap import Wraps
from recon.velocity.vessel_graph import local_mean

REGIONS = 4
"""Along each axis, for the static offset."""

MIN_REGION_VOXELS = 200
MIN_VESSEL_VOXELS, MAX_VESSEL_VOXELS = 30, 10_000

_LABELS = {
    "quality_snr": "SNR {:.1f}",
    "quality_vessel_noise_cm_s": "noise in vessels {:.1f} cm/s",
    "quality_vnr": "VNR {:.1f}",
    "quality_aliased_share": "aliased vessel voxels {:.1%}",
    "quality_static_offset_cm_s": "static offset {:.2f} cm/s",
    "quality_dead_coils": "dead coils {}",
}


def flow_quality(
    flow: VelocityField,
    parameters: ScanParameters,
    tissue: np.ndarray | None = None,
    wraps: Wraps | None = None,
) -> dict[str, float]:
    """Measure one frame. Figures that need tissue are left out if there is none.

    Args:
        flow: the frame.
        parameters: the scan's.
        tissue: `Background.tissue`, which unlike a threshold on the magnitude leaves out streaks.
        wraps: the frame's, if they have been found already.

    Returns:
        `quality_aliased_share`: of the vessel voxels, those that unwrapping would change.
        `quality_vessel_noise_cm_s`: the SD of a component in the vessels.
        `quality_vnr`: the vessels' median speed over that SD.
        `quality_velocity_noise_cm_s`: the SD in static tissue, or in the vessels if it is larger.
        `quality_snr`: of tissue in one encode's image, as that noise implies.
        `quality_static_offset_cm_s`: the RMS over regions of static tissue's mean velocity.
    """
    assert parameters.venc_cm_s is not None
    wraps = wraps or Wraps.find(flow.velocity[None], flow.magnitude, flow.angiogram, parameters)
    figures = {"quality_aliased_share": wraps.aliased_share}
    noise = least = 1e-6 * parameters.venc_cm_s
    if len(vessels := wraps.graph.voxels[wraps.graph.is_vessel]) >= MIN_VESSEL_VOXELS:
        some = vessels[:: 1 + len(vessels) // MAX_VESSEL_VOXELS]
        speed, noise = _speed_and_noise(flow.velocity, some)
        figures["quality_vessel_noise_cm_s"] = noise
        figures["quality_vnr"] = speed / max(noise, least)
    grid = Thinned.of(flow.magnitude.shape)
    tissue = find_tissue(grid.take(flow.magnitude))[0] if tissue is None else tissue.copy()
    if not tissue.any():
        return figures
    velocity = grid.take(flow.velocity)[:, tissue]
    spread = np.abs(velocity - np.median(velocity, axis=1, keepdims=True))
    in_tissue = max(1.4826 * float(np.median(spread)), least)
    # A prior or a denoiser smooths static tissue far more than it does the vessels.
    noise = max(noise, in_tissue)
    moments = parameters.first_moments
    gain = np.linalg.norm(np.linalg.pinv(moments - moments.mean(axis=0))) / np.sqrt(3)
    figures.setdefault("quality_vnr", 0.0)  # no vessel stands out
    figures["quality_velocity_noise_cm_s"] = noise
    figures["quality_snr"] = float(gain * parameters.venc_cm_s / (np.pi * noise))
    is_static = spread.max(axis=0) < 4 * in_tissue
    tissue[tissue] = is_static
    return figures | {"quality_static_offset_cm_s": _offset(velocity[:, is_static], tissue)}


def summarise(attributes: Mapping[str, Any]) -> str:
    """Put the quality figures among a result's attributes on one line."""
    parts = [text.format(attributes[name]) for name, text in _LABELS.items() if name in attributes]
    if lacks_static_tissue(attributes):
        parts.append("no static tissue for the background fit")
    return ", ".join(parts)


def _speed_and_noise(velocity: Array, voxels: np.ndarray) -> tuple[float, float]:
    """Return the typical speed and a component's SD, at flat indices into (3, z, y, x) vessels.

    Speed varies across a vessel, but direction hardly does. So what a voxel's velocity has across
    the direction of its neighbours' is error, in two of the three components.
    """
    indices = namespace(velocity).asarray(voxels)
    own = to_host(velocity.reshape(3, -1)[:, indices]).astype(float)
    around = 27 * to_host(local_mean(velocity, indices)) - own
    around /= np.linalg.norm(around, axis=0) + 1e-12
    along = np.median((own * around).sum(axis=0))
    across = np.median(np.linalg.norm(np.cross(own, around, axis=0), axis=0))
    return max(float(along), 0), float(across / np.sqrt(2 * np.log(2)))  # Rayleigh's median


def _offset(velocity: np.ndarray, static: np.ndarray) -> float:
    """Return the RMS of regional means of (3, voxel) velocities in a mask, less their noise."""
    position = np.array(np.nonzero(static)) * REGIONS // np.array(static.shape)[:, None]
    region = np.ravel_multi_index(tuple(position), (REGIONS,) * 3)
    counts = np.bincount(region, minlength=1)
    large = counts >= max(min(MIN_REGION_VOXELS, counts.max()), 1)
    means = [np.bincount(region, part, minlength=1)[large] / counts[large] for part in velocity]
    if not large.any():
        return 0.0
    by_chance = velocity.var(axis=1).mean() * np.mean(1 / counts[large])
    return float(np.sqrt(max(np.mean(np.square(means)) - by_chance, 0)))
