"""Laplacian unwrapping of velocities in space and time (Loecher et al., doi 10.1002/jmri.25045).

The number of wraps solves a Poisson equation whose sources are the jumps between neighbours. Here
it is solved only in and around vessels, so a whole cine fits in memory, and with weights, so steps
too steep or too faint to be read do not count.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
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

LUMEN_WEIGHT, FAST, GENTLE = 20.0, 0.1, 0.15
"""A gentle step between fast voxels lies in the lumen, and outweighs the wall's, which a jet can
make look gentle too. `FAST` and `GENTLE` are in turns."""

CERTAIN = 0.85
"""Of a wrap. Outside the vessels that the angiogram shows, less than this is taken for noise."""

SETTLED = 0.28
"""Of a turn. Unwrapped voxels must end this close to their neighbours; noise ends further off."""

NOISIEST = 0.15
"""SD in turns. A voxel whose phase is noisier than this has no wraps to tell."""

PRIOR_WEIGHT = 1e-3
MAX_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class Wraps:
    """What unwrapping adds to a velocity field. Only a few voxels change.

    Attributes:
        graph: the voxels that were looked at.
        change: (3, voxel, frame) in cm/s, at the graph's voxels.
    """

    graph: VesselGraph
    change: np.ndarray

    @classmethod
    def find(
        cls, velocity: Array, magnitude: Array, angiogram: Array, parameters: ScanParameters
    ) -> Self:
        """Find the wraps, and change nothing.

        Args:
            velocity: (frame, 3, z, y, x) in cm/s over one cardiac cycle, read a frame at a time.
            magnitude: (z, y, x), the mean over the frames.
            angiogram: (z, y, x), the same.
            parameters: the scan's.
        """
        graph = VesselGraph.of(magnitude, angiogram)
        frames = [graph.take(velocity[frame]) for frame in range(len(velocity))]
        wrapped = np.stack(frames, axis=-1)
        return cls(graph, corrections(graph, wrapped, graph.take(magnitude), parameters))

    @classmethod
    def none(cls, magnitude: Array, angiogram: Array) -> Self:
        """No change to the vessels of one frame's (z, y, x) volumes."""
        graph = VesselGraph.of(magnitude, angiogram)
        return cls(graph, np.zeros((3, len(graph.voxels), 1), np.float32))

    @property
    def aliased_share(self) -> float:
        """Of the vessel voxels, those that change in the worst frame."""
        changed = np.count_nonzero(self.change, axis=0) > 0
        vessels = np.count_nonzero(self.graph.is_vessel | changed.any(axis=1))
        return float(changed.sum(axis=0).max() / max(vessels, 1))

    def mend(self, velocity: Array, magnitude: Array, angiogram: Array, venc_cm_s: float) -> None:
        """Add the change to volumes with a frame axis, in place, in the planes that it touches."""
        z, y, x = np.unravel_index(self.graph.voxels, magnitude.shape[1:])
        for frame, change in enumerate(np.moveaxis(self.change, -1, 0)):
            changed = np.flatnonzero(change.any(axis=0))
            for plane in np.unique(z[changed]):
                here, planes = changed[z[changed] == plane], slice(plane, plane + 1)
                slab = velocity[frame, :, planes]
                slab[:, 0, y[here], x[here]] += change[:, here]
                velocity[frame, :, planes] = slab
                angiogram[frame, planes] = make_angiogram(magnitude[frame, planes], slab, venc_cm_s)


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
    static = np.tensordot(to_turns, velocity[:, graph.is_rim], 1) * magnitude[graph.is_rim, None]
    noise = 1.4826 * np.median(np.abs(static)) if static.size else 0
    has_signal = (brightness > FAINTEST) & (noise < NOISIEST * magnitude)
    return np.tensordot(per_wrap, np.stack(wraps), 1) * has_signal[:, None]


def _wraps(graph: VesselGraph, turns: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return the whole turns to add to (voxel, frame) phases, given each voxel's trust, 0 to 1."""
    gradient, is_cine = graph.gradient, turns.shape[1] > 1
    across, onward = gradient @ turns, np.roll(turns, -1, axis=1) - turns
    face_weight = _readability(across) * graph.least_at_faces(trust)[:, None]
    is_lumen = graph.least_at_faces(graph.is_vessel[:, None] & (np.abs(turns) > FAST))
    face_weight[is_lumen & (np.abs(across - np.rint(across)) < GENTLE)] *= LUMEN_WEIGHT
    time_weight = _readability(onward) * (TIME_WEIGHT * is_cine * trust)[:, None]
    anchor = (graph.is_rim * trust + np.float32(PRIOR_WEIGHT))[:, None]

    def divergence(values: np.ndarray, read: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        total = gradient.T @ (face_weight * read(gradient @ values))
        if is_cine:
            onward = time_weight * read(np.roll(values, -1, axis=1) - values)
            total += np.roll(onward, 1, axis=1) - onward
        return total

    def laplacian(flat: np.ndarray) -> np.ndarray:
        wraps = flat.reshape(turns.shape)
        return divergence(wraps, np.asarray) + anchor * wraps

    sources = -divergence(turns, np.rint).ravel()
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
    wraps = np.rint(wraps) * (graph.is_vessel[:, None] | (np.abs(wraps) > CERTAIN))
    return _clear_only(graph, turns, wraps, trust) if wraps.any() else wraps


def _clear_only(
    graph: VesselGraph, turns: np.ndarray, wraps: np.ndarray, trust: np.ndarray
) -> np.ndarray:
    """Keep each connected patch of (voxel, frame) wraps only if it then fits its surroundings."""
    unwrapped, gradient = turns + wraps, graph.gradient
    face_weight = graph.least_at_faces(trust)[:, None]
    excess = gradient.T @ (face_weight * (gradient @ unwrapped))
    weight = abs(gradient).T @ face_weight + np.float32(PRIOR_WEIGHT)
    if turns.shape[1] > 1:
        for shift in (1, -1):
            excess += trust[:, None] * (unwrapped - np.roll(unwrapped, shift, axis=1))
        weight += 2 * trust[:, None]
    nodes = np.flatnonzero(wraps)
    face, frame = np.nonzero(graph.least_at_faces(wraps != 0))
    ends = np.searchsorted(nodes, graph.faces[face].T * turns.shape[1] + frame)
    links = coo_array((np.ones(len(face)), tuple(ends)), (len(nodes),) * 2)
    patch = connected_components(links, directed=False)[1]
    overshoot = np.bincount(patch, (np.sign(wraps) * excess / weight).ravel()[nodes])
    is_clear = np.zeros(wraps.size, bool)
    is_clear[nodes] = (overshoot < SETTLED * np.bincount(patch))[patch]
    return wraps * is_clear.reshape(wraps.shape)


def _readability(steps: np.ndarray) -> np.ndarray:
    """Fall from 1 to 0 as a step nears half a turn, where it could have gone either way."""
    return np.cos(np.pi * steps) ** 2
