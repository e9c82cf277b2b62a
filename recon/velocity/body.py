"""Finds the static tissue that a background may be fitted to, and keeps flow out of it.

Laminar flow is itself a second-order polynomial, so no robust fit can reject it where it is the
larger part of the signal. Shape tells them apart: flow lies in tubes, and stops at their walls.
"""

import numpy as np
from scipy import ndimage

from recon.plumbing.arrays import phasor
from recon.settings import BackgroundFit
from recon.velocity.phase_fit import biweight, wrap
from recon.velocity.polar import angle
from recon.velocity.static_tissue import find_tissue, over_neighbours, smooth
from recon.velocity.tubing import DISC_FILL, LEAST_FLOW_RAD, bare_tubes, disc_fill

DISC_WIDTH = 0.3
"""Of the FOV. A body fills some flat disc this wide. A slab does, however thin or oblique, and a
tube of up to 0.22 FOV does not."""

BULK = 0.2
"""Of the grid. So much is a body, even if lungs or bone leave no room for the disc."""

BEYOND_TUBING = 0.3
"""Of the grid. So much is a body whatever its phase."""

DIMMEST, LEAST_COHERENCE = 0.05, 0.6
"""Tissue round brighter tubes has this much of their magnitude, and keeps this much of its own in
a local complex average, which their streaks do not."""

AIR = 0.4
"""Of the local mean magnitude."""

SMALL_BODY = 15_000
"""Voxels. So few cannot outvote a vessel that noise hides."""

CLEAR_FLOW, SLOW_FLOW = 3.5, 0.6
"""Flow departs from the surface's phase this many times as far as the quietest 30% of the body
does. Slower blood beside it needs only this share of that."""

SURFACE_SHARE = 0.85
"""The most flow that the surface may hold, over the share that the inside holds."""

LARGE_SHARE = 0.1
"""Of the tissue. A smaller share of flow or air is left to the robust fit."""


def static_weight(
    coherent: np.ndarray,
    magnitude: np.ndarray,
    phases: np.ndarray,
    fit: BackgroundFit,
    floor: float = 0,
) -> np.ndarray | None:
    """Return each voxel's (z, y, x) float32 weight in the fit, or None if there is no body.

    Args:
        coherent: (z, y, x), the magnitude of a local complex average.
        magnitude: (z, y, x), the plain one.
        phases: (map, z, y, x), the wrapped phase differences.
        fit: `second-order` seeks no slow flow, since stored networks learnt from it as it is.
        floor: the level of noise in `coherent`.
    """
    tissue, level = find_tissue(coherent, floor)
    if not tissue.any():
        return None
    signal, blurred = phasor(phases), smooth(magnitude)
    depth = _body_depth(tissue, blurred, signal)
    if depth is None or tissue.mean() < BEYOND_TUBING:
        # Large, bright vessels can outshine the body that they lie in.
        around, dimmer = _dim_tissue(coherent, blurred, tissue, floor)
        if dimmer > DIMMEST * level and (depth is None or around.sum() > tissue.sum()):
            tissue, level = around if depth is None else around | tissue, dimmer
            depth = _body_depth(tissue, np.minimum(blurred, np.median(blurred[around])), signal)
    if depth is None:
        return None
    # The local average reaches a voxel into the air, which matters round a thin slab.
    if np.mean((is_air := magnitude < AIR * blurred)[tissue]) > LARGE_SHARE:
        tissue &= ~is_air
    is_small = fit != "second-order" and int(np.count_nonzero(depth)) < SMALL_BODY
    inside = tissue & (depth > 0) if is_small else tissue
    flow = tissue & _unlike_the_surface(signal * inside, depth, is_small)
    if flow.sum() > LARGE_SHARE * tissue.sum():
        tissue &= ~ndimage.binary_dilation(flow) | (depth == 1) & ~flow
    # Phase variance falls with magnitude squared; the cap keeps bright vessels from ruling.
    return (np.minimum(coherent / level, 1) ** 2 * tissue).astype(np.float32)


def _dim_tissue(
    coherent: np.ndarray, blurred: np.ndarray, bright: np.ndarray, floor: float
) -> tuple[np.ndarray, float]:
    """Return the tissue away from a `bright` mask, and its level: 0 if it is noise or streaks."""
    elsewhere = ~over_neighbours(np.maximum, bright)
    tissue, level = find_tissue(coherent * elsewhere, floor)
    tissue &= elsewhere
    is_real = tissue.any() and np.median(coherent[tissue] / blurred[tissue]) > LEAST_COHERENCE
    return tissue, level * bool(is_real)


def _body_depth(tissue: np.ndarray, blurred: np.ndarray, signal: np.ndarray) -> np.ndarray | None:
    """Return each voxel's distance from the air, or None if the tissue is only tubing."""
    # The edge at half height is the true one, whatever the blur.
    air, inside = np.quantile(blurred[::2, ::2, ::2], 0.1), np.median(blurred[tissue])
    solid = smooth(tissue.astype(np.float32)) > 0.5
    solid &= blurred > min((air + inside) / 2, 0.7 * inside)
    if solid.all() or not solid.any():
        return np.full(solid.shape, np.inf) if solid.any() else None
    side, depth = sorted(solid.shape)[1], ndimage.distance_transform_edt(solid)
    if solid.mean() > BEYOND_TUBING:
        return depth
    depth *= ~bare_tubes(depth, signal)
    is_body = np.mean(depth > 0) > BULK or disc_fill(depth, DISC_WIDTH * side) >= DISC_FILL
    return depth if is_body else None


def _unlike_the_surface(signal: np.ndarray, depth: np.ndarray, is_small: bool) -> np.ndarray:
    """Mark the voxels whose phase is far from the linear one that fits the body's outer layer."""
    shell = (depth > 0) & (depth <= 2)
    if shell.sum() < 100:
        return np.zeros_like(shell)
    points = np.argwhere(shell)
    points = points[:: 1 + len(points) // 4000].T
    outer = smooth(signal * shell)[:, *points]
    mean = outer.sum(axis=1, keepdims=True)
    design = np.vstack([points, np.ones(points.shape[1])]).T
    phases, terms = np.angle(outer * mean.conj()).T, np.zeros((4, len(signal)))
    for _ in range(2):
        terms = biweight(design, phases, np.ones(len(design)), terms)
    usual = np.median(np.linalg.norm(wrap(phases - design @ terms), axis=1))
    terms[3] += np.angle(mean[:, 0])
    z, y, x = (axis.astype(np.float32) for axis in np.ogrid[*map(slice, depth.shape)])
    linear = np.stack([a * z + b * y + c * x + d for a, b, c, d in terms.T.tolist()])
    left = np.linalg.norm(wrap(angle(smooth(signal)) - linear), axis=0)
    slow = _slow_flow(left, depth) if is_small else None
    return left > max(4 * usual, LEAST_FLOW_RAD) if slow is None else slow


def _slow_flow(departure: np.ndarray, depth: np.ndarray) -> np.ndarray | None:
    """Mark flow that hardly stands out from noise, given how far each phase is from the surface's.

    Return None if the surface holds as much of it, which shows a curved offset or a ragged edge.
    """
    body, core = depth > 0, depth > 2
    clear = max(CLEAR_FLOW * np.quantile(departure[body], 0.3), LEAST_FLOW_RAD)
    slow = body & (departure > SLOW_FLOW * clear)
    slow = ndimage.binary_propagation(slow & (departure > clear), mask=slow)
    slow = smooth(slow.astype(np.float32)) > 1 / 3  # noise adds tendrils that lean the flow's way
    is_inside = core.any() and slow[body & ~core].mean() < SURFACE_SHARE * slow[core].mean()
    return slow if is_inside else None
