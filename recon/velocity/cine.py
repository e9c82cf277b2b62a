"""Cines that arrive as whole frames, and cines that arrive as the voxels that change."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from recon.plumbing.arrays import Array
from recon.result import Result
from recon.scan import ScanParameters
from recon.velocity.unwrap import Wraps, corrections
from recon.velocity.vessel_graph import VesselGraph

Part: TypeAlias = Result | Wraps
"""The next frames of a result, or, after them all, what unwrapping over time adds to them."""


@dataclass(frozen=True, eq=False)
class Request:
    """A cine that a method is asked for.

    Attributes:
        encodes: the only ones that it may depend on.
        parameters: the scan's, after the encoding check.
        flow_phases: gives the time average's unwrapped (voxel, encode) phases in radians at flat
            indices, but for a part that the encodes share. None if they are not known.
    """

    encodes: tuple[int, ...]
    parameters: ScanParameters
    flow_phases: Callable[[np.ndarray], np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class Changes:
    """Where a cine differs from its time average.

    Attributes:
        voxels: (voxel,) sorted flat indices.
        images: (frame, encode, voxel) complex64.
    """

    voxels: np.ndarray
    images: np.ndarray


def cine_parts(
    frames: Iterable[Result], average: Result, parameters: ScanParameters, unwrap: bool
) -> Iterator[Part]:
    """Pass on one-frame results with their `average`, then the wraps in its vessels."""
    graph, wrapped = None, []
    if unwrap and average.angiogram is not None:
        graph = VesselGraph.of(average.magnitude[0], average.angiogram[0])
    for frame in frames:
        if graph is not None:
            wrapped.append(graph.take(frame.volumes["velocity"][0]))
        yield replace(frame, average=average)
        del frame  # or it would stay in memory while the next is made
    if graph is not None:
        magnitude = graph.take(average.magnitude[0])
        yield Wraps(graph, corrections(graph, np.stack(wrapped, axis=-1), magnitude, parameters))


def fill_frames(
    parts: Iterable[Part], frame_count: int, store: Callable[[str, Array, int], Array]
) -> Result:
    """Put parts together. The last frame's attributes describe the whole.

    Args:
        parts: see `Part`.
        frame_count: how many frames they hold.
        store: takes a volume's name, some frames and the first one's number. It gives the whole.
    """
    start = 0
    for part in parts:
        if isinstance(part, Result):
            volumes: dict[str, Any] = {n: store(n, v, start) for n, v in part.volumes.items()}
            whole, start = replace(part, **volumes), start + part.frame_count
        else:
            part.mend(whole.velocity, whole.magnitude, whole.angiogram, whole.venc_cm_s or 0)
            aliased = {"quality_aliased_share": part.aliased_share}
            whole = replace(whole, attributes={**whole.attributes, **aliased})
        del part
    if start != frame_count:
        raise ValueError(f"expected {frame_count} frames, but got {start}")
    return whole


def join_frames(parts: Iterable[Part], frame_count: int) -> Result:
    """Put parts together in memory."""
    arrays: dict[str, np.ndarray] = {}

    def store(name: str, volume: Array, start: int) -> Array:
        if len(volume) == frame_count:
            return volume
        if name not in arrays:
            arrays[name] = np.empty((frame_count, *volume.shape[1:]), volume.dtype)
        arrays[name][start : start + len(volume)] = volume
        return arrays[name]

    return fill_frames(parts, frame_count, store)


def phase_waveforms(signals: np.ndarray) -> np.ndarray:
    """Return the phases of (frame, ...) complex signals over a cycle, without jumps of 2π.

    The cycle is cut at its largest step, so that noise in one frame cannot shift all later ones.
    """
    phases = np.angle(signals)
    steps = np.diff(phases, axis=0, append=phases[:1])
    turns = np.rint(steps / (2 * np.pi))
    doubtful = np.abs(steps - 2 * np.pi * turns).argmax(axis=0)[None]
    closing = np.take_along_axis(turns, doubtful, 0) - turns.sum(axis=0)
    np.put_along_axis(turns, doubtful, closing, 0)
    return phases - np.float32(2 * np.pi) * (np.cumsum(turns, axis=0) - turns)
