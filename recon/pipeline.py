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

from recon.device import array_module, on_device, require_memory
from recon.formats import read_scan
from recon.formats.result_file import has_attributes, write_result
from recon.imaging import Imaging
from recon.methods.method import method_of, resolved_settings
from recon.nufft import Nufft
from recon.plumbing.errors import naming
from recon.plumbing.outputs import claim_file, require_disk
from recon.plumbing.threads import serial_blas
from recon.products import Decoding, decode
from recon.result import Result, join_frames
from recon.scan import RawScan, ScanParameters
from recon.settings import Settings
from recon.velocity.encoding import gives_velocity, three_point_encodes
from recon.velocity.unwrap import unwrap_velocity

DEFAULTS = Settings()
Source = RawScan | str | Path


def reconstruct(scan: Source, settings: Settings = DEFAULTS) -> Result:
    """Reconstruct a scan, or the raw file at a path, into memory."""
    scan, work_space = _open(scan, settings)
    return _in_memory(scan, settings, work_space)


def reconstruct_accelerations(
    scan: Source, accels: Iterable[float], settings: Settings = DEFAULTS
) -> Iterator[Result]:
    """Reconstruct a scan at each acceleration in turn, reading its samples once, into memory."""
    runs = [replace(settings, accel=accel) for accel in accels]
    scan = _read(scan)
    require_memory(scan.sample_bytes, f"{scan.name}: holding its samples")
    scan, work_space = _open(scan.in_memory(), settings)
    for run in runs:
        yield _in_memory(scan, run, work_space)


def reconstruct_to_file(
    scan: Source, path: str | Path, settings: Settings = DEFAULTS, *, overwrite: bool = False
) -> None:
    """Reconstruct into a result file, holding one frame at a time.

    The scan's own files are never replaced, and a different result only with `overwrite`.
    """
    scan, path = _read(scan), Path(path)
    # A network's output keeps its source's attributes, and is told apart by the model's name.
    is_same = partial(has_attributes, expected=provenance(scan, settings) | {"model_name": None})
    claim_file(path, overwrite=overwrite, inputs=scan.files, is_same=is_same)
    require_disk(path, _result_bytes(scan, settings))
    scan, work_space = _open(scan, settings)
    finish = partial(_unwrap, parameters=scan.parameters, settings=settings)
    write_result(path, _frames(scan, settings, work_space), settings.frames, finish)


def provenance(scan: RawScan, settings: Settings) -> dict[str, Any]:
    """The attributes that determine a result."""
    return resolved_settings(settings) | {"accel": float(settings.accel), "source": scan.identity}


def _read(scan: Source) -> RawScan:
    return scan if isinstance(scan, RawScan) else read_scan(scan)


def _open(scan: Source, settings: Settings) -> tuple[RawScan, Nufft]:
    """Put a scan on its device, with the transform whose work space all its images share."""
    xp, scan = array_module(settings.device), _read(scan)
    return on_device(scan, xp), Nufft(xp.zeros((0, 3)), scan.parameters.geometry.shape)


def _result_bytes(scan: RawScan, settings: Settings) -> int:
    moments = scan.parameters.first_moments
    floats = 1 + 4 * gives_velocity(moments) + 6 * bool(three_point_encodes(moments))
    floats += 2 * (len(moments) == 1)
    return 4 * floats * settings.frames * math.prod(scan.parameters.geometry.shape)


def _in_memory(scan: RawScan, settings: Settings, work_space: Nufft) -> Result:
    job = f"{scan.name}: holding {settings.frames} frames, which reconstruct_to_file does not,"
    if settings.frames > 1:
        require_memory(2 * _result_bytes(scan, settings), job)
    result = join_frames(_frames(scan, settings, work_space))
    _unwrap(result, scan.parameters, settings)
    return result


def _unwrap(result: Result, parameters: ScanParameters, settings: Settings) -> None:
    """Unwrapping works across time, so it amends the finished frames in place."""
    if settings.unwrap and settings.frames > 1 and result.velocity is not None:
        unwrap_velocity(result.velocity, result.magnitude, result.angiogram, parameters)


def _frames(scan: RawScan, settings: Settings, work_space: Nufft) -> Iterator[Result]:
    """Yield one-frame results. The last one's attributes describe them all."""
    method, is_cine = method_of(settings), settings.frames > 1
    with naming(scan.name), serial_blas():
        voxels = " × ".join(map(str, work_space.shape))
        size = 8 * method.volumes_held(len(scan.spokes), settings) * math.prod(work_space.shape)
        require_memory(size, f"method {method.name} on {voxels} voxels", work_space.xp)
        imaging = Imaging.prepare(scan, settings, work_space, method.reweigh)
        average = method.images(imaging, imaging.selections)
        decoding = Decoding.learn(average, scan.parameters, settings)
        made = {**provenance(scan, settings), **imaging.attributes, **decoding.attributes}
        made = {name: value for name, value in made.items() if value is not None}
        frames = method.frames(imaging, average) if is_cine else iter([average])
        del average  # only what the frames need stays in memory
        qualities = []
        for _ in range(settings.frames):
            frame = decode(next(frames), decoding, settings.unwrap and not is_cine)
            qualities.append(frame.attributes)
            yield replace(frame, attributes=made | _over_frames(qualities))
            del frame


def _over_frames(qualities: list[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each figure, but the worst frame's aliasing."""
    names = {name for quality in qualities for name in quality}
    figures = {name: [quality[name] for quality in qualities if name in quality] for name in names}
    return {
        name: float(max(values) if name == "quality_aliased_share" else np.mean(values))
        for name, values in sorted(figures.items())
    }
