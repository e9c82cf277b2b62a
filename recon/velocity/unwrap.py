"""Laplacian unwrapping of velocities in space and time (Loecher et al., doi 10.1002/jmri.25045).

The number of wraps solves a Poisson equation whose sources are the jumps between neighbours. Here
it is solved only in and around vessels, so a whole cine fits in memory, and with weights, so steps
too steep or too faint to be read do not count.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from recon.plumbing.arrays import Array
from recon.plumbing.threads import in_threads
from recon.scan import ScanParameters
from recon.velocity.angiogram import angiogram as make_angiogram
from recon.velocity.decoding import Decoder
from recon.velocity.measure import FAINTEST
from recon.velocity.vessel_graph import VesselGraph

TIME_WEIGHT = 10.0
"""Velocity changes less from frame to frame than across a vessel's wall."""

CERTAIN = 0.85
"""Of a wrap. Outside the vessels that the angiogram shows, less than this is taken for noise."""

PRIOR_WEIGHT = 1e-3
MAX_ITERATIONS = 200


def unwrap_velocity(
    velocity: Array, magnitude: Array, angiogram: Array, parameters: ScanParameters
) -> int:
    """Unwrap `velocity` and mend `angiogram`, in place. Return the voxels changed, over all frames.

    The volumes may be HDF5 datasets: they are read by frame, and written where they change.

    Args:
        velocity: (frame, 3, z, y, x) in cm/s. The frames span one cardiac cycle.
        magnitude: (frame, z, y, x).
        angiogram: (frame, z, y, x).
        parameters: the scan's.
    """
    assert parameters.venc_cm_s is not None
    frames = range(len(velocity))
    mean_magnitude = sum(magnitude[frame] for frame in frames) / len(frames)
    graph = VesselGraph.of(mean_magnitude, sum(angiogram[frame] for frame in frames) / len(frames))
    wrapped = np.stack([graph.take(velocity[frame]) for frame in frames], axis=-1)
    change = corrections(graph, wrapped, graph.take(mean_magnitude), parameters)
    changed = np.count_nonzero(change, axis=0) > 0
    z, y, x = np.unravel_index(graph.voxels, magnitude.shape[1:])
    for frame in frames:
        for plane in np.unique(z[changed[:, frame]]):
            here = changed[:, frame] & (z == plane)
            planes = slice(plane, plane + 1)
            slab = velocity[frame, :, planes]
            slab[:, 0, y[here], x[here]] += change[:, here, frame]
            velocity[frame, :, planes] = slab
            angiogram[frame, planes] = make_angiogram(
                magnitude[frame, planes], slab, parameters.venc_cm_s
            )
    return int(changed.sum())


def corrections(
    graph: VesselGraph, velocity: np.ndarray, magnitude: np.ndarray, parameters: ScanParameters
) -> np.ndarray:
    """Return what unwraps (3, voxel, frame) velocities in cm/s, given (voxel,) magnitudes."""
    assert parameters.venc_cm_s is not None
    if not len(graph.voxels) or graph.tissue_level == 0:
        return np.zeros_like(velocity)
    # It is the phase differences that wrap, and only in a referenced scan are they the components.
    moments = parameters.first_moments
    to_turns = ((moments[1:] - moments[0]) / (2 * parameters.venc_cm_s)).astype(np.float32)
    brightness = np.minimum(magnitude / graph.tissue_level, 1)
    wraps = in_threads(
        lambda row: _wraps(graph, np.tensordot(row, velocity, 1), brightness**2), to_turns
    )
    per_wrap = Decoder.of(moments).matrix * np.float32(2 * parameters.venc_cm_s)
    return np.tensordot(per_wrap, np.stack(wraps), 1) * (brightness > FAINTEST)[:, None]


def _wraps(graph: VesselGraph, turns: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return the whole turns to add to (voxel, frame) phases, given each voxel's trust, 0 to 1."""
    gradient = graph.gradient()
    across, onward = gradient @ turns, np.roll(turns, -1, axis=1) - turns
    face_weight = _readability(across) * trust[graph.faces].min(axis=1)[:, None]
    time_weight = _readability(onward) * (TIME_WEIGHT * (turns.shape[1] > 1) * trust)[:, None]
    anchor = (graph.is_rim * trust + np.float32(PRIOR_WEIGHT))[:, None]

    def divergence(across: np.ndarray, onward: np.ndarray) -> np.ndarray:
        onward = time_weight * onward
        return gradient.T @ (face_weight * across) + np.roll(onward, 1, axis=1) - onward

    def laplacian(flat: np.ndarray) -> np.ndarray:
        wraps = flat.reshape(turns.shape)
        return divergence(gradient @ wraps, np.roll(wraps, -1, axis=1) - wraps) + anchor * wraps

    sources = -divergence(np.rint(across), np.rint(onward)).ravel()
    diagonal = (
        abs(gradient).T @ face_weight + time_weight + np.roll(time_weight, 1, axis=1) + anchor
    )
    shape = (turns.size, turns.size)
    wraps, _ = cg(
        LinearOperator(shape, laplacian, dtype=np.float32),
        sources,
        rtol=3e-3,
        maxiter=MAX_ITERATIONS,
        M=LinearOperator(shape, lambda flat: flat / diagonal.ravel(), dtype=np.float32),
    )
    wraps = wraps.reshape(turns.shape)
    return np.rint(wraps) * (graph.is_vessel[:, None] | (np.abs(wraps) > CERTAIN))


def _readability(steps: np.ndarray) -> np.ndarray:
    """Fall from 1 to 0 as a step nears half a turn, where it could have gone either way."""
    return np.cos(np.pi * steps) ** 2
