"""What a raw file holds, for `--info`."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.parameters.overrides import ScanOverrides
from recon.formats.raw.assemble import scan_parameters, scan_spokes
from recon.formats.raw.contents import Contents
from recon.formats.raw.reader import locate, parameter_layers, read_contents
from recon.formats.raw.resolve import ResolvedParameters, resolve_parameters
from recon.plumbing.errors import InputError, reading_file
from recon.scan import ASSUMED
from recon.velocity.encoding import gives_velocity, three_point_encodes


def describe_scan(
    path: str | Path,
    overrides: ScanOverrides | None = None,
    flags: ScanOverrides | None = None,
    **parameters: Any,
) -> str:
    """Tell what the scan holds, each parameter with its origin, and what is missing.

    It takes the arguments of `read_scan`, reads no samples, and needs no parameter to be known.
    """
    path = locate(path)
    layers = parameter_layers(path, overrides, flags, parameters)
    with reading_file(path):
        contents = read_contents(path, layers)
        resolved = resolve_parameters(contents, layers)
    sections = {
        f"{path}": _holdings(contents),
        "Parameters": _parameters(resolved),
        "Notes": [("", note) for note in resolved.notes],
        "Missing": resolved.missing.items(),
        "Reconstruction": [] if resolved.missing else _outlook(contents, resolved),
    }
    lines = []
    for title, rows in sections.items():
        if table := [f"  {name:<20}{text}" for name, text in rows]:
            lines += [title, *table]
    return "\n".join(lines)


def _holdings(contents: Contents) -> Iterator[tuple[str, str]]:
    encodes = contents.spokes
    points = sum(math.prod(spokes.k.shape[:2]) for spokes in encodes)
    shared = all(spokes.k is encodes[0].k for spokes in encodes) or not contents.has_trajectory
    yield "format", contents.format
    yield "encodes", f"{len(encodes)}" + ("" if shared else ", with different trajectories")
    yield "coils", f"{contents.coil_count}"
    yield "spokes", _per_encode(len(spokes.k) for spokes in encodes)
    yield "samples per spoke", _per_encode(spokes.k.shape[1] for spokes in encodes)
    if spans := [f"{name} {low} to {high}" for name, (low, high) in contents.counters.items()]:
        yield "counters", ", ".join(spans)
    yield "size of samples", f"{8 * points * contents.coil_count / 1e6:,.1f} MB"
    has_density = all(spokes.density is not None for spokes in encodes)
    yield "density weights", "yes" if has_density else "no; they will be computed"
    yield "noise", "yes" if contents.load_noise else "no"
    has_ecg = all(spokes.ecg_s is not None for spokes in encodes)
    yield "ECG", "yes" if has_ecg else "no; cardiac frames are not possible"


def _per_encode(counts: Iterable[int]) -> str:
    texts = [f"{count:,}" for count in counts]
    return texts[0] if len(set(texts)) == 1 else " / ".join(texts)


def _parameters(resolved: ResolvedParameters) -> Iterator[tuple[str, str]]:
    for key, origin in resolved.origins.items():
        value = resolved.values[key]
        if key in ("maxwell_rad_m2", "gradient_waveforms"):
            value = f"for {len(value)} encodes"
        if origin == ASSUMED:
            origin += "; give --fov for true lengths and flows"
        yield key, f"{_spelled(value)}  ({origin})"
    if not resolved.values.keys() & {"maxwell_rad_m2", "gradient_waveforms"}:
        yield "maxwell_rad_m2", "none  (optional)"


def _spelled(value: Any) -> str:
    if isinstance(value, str | Path | bool):
        return str(value)
    if isinstance(value, dict):
        return ", ".join(f"{name} {_spelled(numbers)}" for name, numbers in value.items())
    return (
        f"[{', '.join(map(_spelled, value))}]" if np.ndim(value) else f"{round(value, 6) + 0:.5g}"
    )


def _outlook(contents: Contents, resolved: ResolvedParameters) -> list[tuple[str, str]]:
    try:
        moments = scan_parameters(resolved, len(contents.spokes)).first_moments
        notes = [("note", note) for note in scan_spokes(contents, resolved)[1]]
    except InputError as error:
        return [("not possible", str(error))]
    products = {
        "magnitude": True,
        "complex image": len(moments) == 1,
        "velocity, angiogram": gives_velocity(moments),
        "3-point input": three_point_encodes(moments),
    }
    return [*notes, ("gives", ", ".join(name for name, is_given in products.items() if is_given))]
