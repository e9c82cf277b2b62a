"""The reconstruction from end to end. `imaging` does the first half:

read -> subsample -> calibrate coils -> grid -+-> encodes 1 to 3, uncorrected: the 3-point input
                                              +-> background fit -> 4-point velocity
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recon.device import Placement, require_memory
from recon.formats import read_scan
from recon.formats.result_file import has_attributes, write_result
from recon.imaging import Imaging
from recon.methods.method import Method, method_of, resolved_settings
from recon.nufft import Nufft
from recon.plumbing.arrays import Array
from recon.plumbing.errors import naming
from recon.plumbing.locks import reserved_file
from recon.plumbing.outputs import claim_file, require_disk
from recon.plumbing.threads import serial_blas
from recon.products import Decoding, decode
from recon.products_cine import decode_changes, requests_for
from recon.result import Result
from recon.scan import RawScan
from recon.settings import Settings
from recon.velocity.cine import Part, cine_parts, join_frames
from recon.velocity.encoding import gives_velocity, three_point_encodes

DEFAULTS = Settings()
USUAL_CHANGING_SHARE = 0.05
Source = RawScan | str | Path


def reconstruct(scan: Source, settings: Settings = DEFAULTS, *, compact: bool = False) -> Result:
    """Reconstruct a scan, or the raw file at a path, into memory.

    With `compact`, an `llr` cine's volumes are `SparseFrames`, far smaller than arrays.
    """
    with _place(_read(scan), settings) as placement:
        return placement.run(partial(_in_memory, settings=settings, compact=compact))


def reconstruct_accelerations(
    scan: Source, accels: Iterable[float], settings: Settings = DEFAULTS, *, compact: bool = False
) -> Iterator[Result]:
    """Reconstruct a scan at each acceleration in turn, reading its samples once, into memory."""
    runs = [replace(settings, accel=accel) for accel in accels]
    scan = _read(scan)
    require_memory(scan.sample_bytes, f"{scan.name}: holding its samples")
    with _place(scan.in_memory(), settings) as placement:
        for run in runs:
            yield placement.run(partial(_in_memory, settings=run, compact=compact))


def reconstruct_to_file(
    scan: Source, path: str | Path, settings: Settings = DEFAULTS, *, overwrite: bool = False
) -> None:
    """Reconstruct into a result file, holding at most one whole frame at a time.

    The scan's own files are never replaced, and a different result only with `overwrite`.
    """
    scan, path = _read(scan), Path(path)
    # A network's output keeps its source's attributes, and is told apart by the model's name.
    is_same = partial(has_attributes, expected=provenance(scan, settings) | {"model_name": None})
    with reserved_file(path):
        claim_file(path, overwrite=overwrite, inputs=scan.files, is_same=is_same)
        require_disk(path, _result_bytes(scan, settings, compact=True))
        with _place(scan, settings) as placement:
            placement.run(partial(_to_file, settings=settings, path=path))


def provenance(scan: RawScan, settings: Settings) -> dict[str, Any]:
    """The attributes that determine a result."""
    return resolved_settings(settings) | {"accel": float(settings.accel), "source": scan.identity}


def _read(scan: Source) -> RawScan:
    return scan if isinstance(scan, RawScan) else read_scan(scan)


def _place(scan: RawScan, settings: Settings) -> Placement:
    return Placement(scan, settings, method_of(settings).volumes_held(len(scan.spokes), settings))


def _result_bytes(scan: RawScan, settings: Settings, compact: bool) -> int:
    moments = scan.parameters.first_moments
    floats = 1 + 4 * gives_velocity(moments) + 6 * bool(three_point_encodes(moments))
    floats += 2 * (len(moments) == 1)
    is_sparse = compact and type(method_of(settings)).changes is not Method.changes
    frames = settings.frames * (USUAL_CHANGING_SHARE if is_sparse else 1) + (settings.frames > 1)
    return int(4 * floats * frames * math.prod(scan.parameters.geometry.shape))


def _in_memory(scan: RawScan, work_space: Nufft, settings: Settings, compact: bool) -> Result:
    job = f"{scan.name}: holding {settings.frames} frames, which reconstruct_to_file does not,"
    if settings.frames > 1:
        require_memory(_result_bytes(scan, settings, compact), job)
    result = join_frames(_parts(scan, work_space, settings), settings.frames)
    return result if compact else result.in_memory()


def _to_file(scan: RawScan, work_space: Nufft, settings: Settings, path: Path) -> None:
    write_result(path, _parts(scan, work_space, settings), settings.frames)


def _parts(scan: RawScan, work_space: Nufft, settings: Settings) -> Iterator[Part]:
    """Yield the whole result, or else its frames in turn; see `Part`."""
    method = method_of(settings)
    with naming(scan.name), serial_blas():
        voxels = " × ".join(map(str, work_space.shape))
        size = 8 * method.volumes_held(len(scan.spokes), settings) * math.prod(work_space.shape)
        if work_space.xp is np:
            require_memory(size, f"method {method.name} on {voxels} voxels")
        imaging = Imaging.prepare(scan, settings, work_space, method.reweigh)
        images = method.images(imaging, imaging.selections)
        if settings.frames == 1:
            work_space.release()  # the velocities take its place
        decoding = Decoding.learn(images, scan.parameters, settings)
        made = {**provenance(scan, settings), **imaging.attributes, **decoding.attributes}
        made = {name: value for name, value in made.items() if value is not None}
        average = decode(images, decoding, settings.unwrap)
        average = replace(average, attributes={**made, **average.attributes})
        if settings.frames == 1:
            yield average
        elif changes := method.changes(imaging, images, requests_for(average, decoding)):
            yield decode_changes(changes, average, decoding, settings.unwrap)
        else:
            frames = _decoded(method.frames(imaging, images), decoding, made, settings.unwrap)
            del images  # only what the frames need stays in memory
            yield from cine_parts(frames, average, decoding.parameters, settings.unwrap)


def _decoded(
    frames: Iterator[Array], decoding: Decoding, made: Mapping[str, Any], unwrap: bool
) -> Iterator[Result]:
    """Yield one-frame results. The last one's attributes describe them all."""
    qualities = []
    for frame in map(partial(decode, decoding=decoding, search=not unwrap), frames):
        qualities.append(frame.attributes)
        yield replace(frame, attributes={**made, **_over_frames(qualities)})
        del frame


def _over_frames(qualities: list[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each figure, but the worst frame's aliasing."""
    names = {name for quality in qualities for name in quality}
    figures = {name: [quality[name] for quality in qualities if name in quality] for name in names}
    return {
        name: float(max(values) if name == "quality_aliased_share" else np.mean(values))
        for name, values in sorted(figures.items())
    }
