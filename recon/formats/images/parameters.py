"""What a sidecar, a manifest entry or a call can say about images from other software."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import nibabel
import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from recon.formats.parameters.overrides import Number, ScanOverrides, find_sidecar
from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.plumbing.yaml_file import load_yaml, validated
from recon.settings import BackgroundFit

WHERE = "in the sidecar or the manifest"

_OPPOSITE = dict(zip("RLAPSI", "LRPAIS", strict=True))
_SHARED_KEYS = {"venc_cm_s", "fov_mm", "orientation", "centre_mm"}


def _components(value: Any) -> Any:
    """Turn `LPS`, `x, -y, z` or a list of such into three names."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    text = text.upper().translate(str.maketrans("HF−", "SI-", "+"))
    names = re.findall(r"-?[^\s,]", text)
    axes = {min(name, _OPPOSITE[name]) if name in _OPPOSITE else name.lstrip("-") for name in names}
    if len(names) != 3 or axes not in ({*"LAI"}, {*"XYZ"}):
        raise ValueError("must give three directions, such as [L, P, S] or [x, -y, z]")
    return names


def _distinct(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("must be the values at -venc and +venc, the lower first")
    return ends


_Names: TypeAlias = tuple[str, str, str]


class ImageOverrides(ScanOverrides):
    """Parameters of images. Those of a raw scan's keys that have no meaning here are not used.

    Attributes:
        phases: the three phase series, by a file of each, relative to the images' folder.
        components: where a positive value of each stored component points: towards R, L, A, P, S
            or I, or along the file's own x, y or z.
        phase_range: the values, after any scaling in a NIfTI header, at −venc and +venc.
        heart_rate_bpm: for files that do not record the cardiac cycle.
        background: the fit to static tissue. By default there is one unless the file records one.
        unwrap: as in `Settings`.
        check_encoding: as in `Settings`.
    """

    phases: _Names | None = None
    components: Annotated[_Names, BeforeValidator(_components)] | None = None
    phase_range: Annotated[tuple[Number, Number], AfterValidator(_distinct)] | None = None
    heart_rate_bpm: Annotated[float, Field(ge=20, le=1000)] | None = None
    background: Annotated[BackgroundFit, BeforeValidator(lambda v: str(v).lower())] | None = None
    unwrap: bool | None = None
    check_encoding: bool | None = None


IMAGE_KEYS = ImageOverrides.model_fields.keys() - ScanOverrides.model_fields.keys()
"""The keys that only images have."""


def image_sidecar(path: Path) -> Path | None:
    return find_sidecar(path.with_suffix("") if path.suffix.lower() == ".gz" else path)


def resolve_overrides(
    path: Path, overrides: ScanOverrides | None, arguments: Mapping[str, Any]
) -> ImageOverrides:
    """Merge the sidecar, `overrides` and `arguments`, in rising priority."""
    sidecar = image_sidecar(path)
    layers = [image_overrides(load_yaml(sidecar) or {}, sidecar) if sidecar else None, overrides]
    values = {
        key: value
        for layer in filter(None, [*layers, image_overrides(arguments, "arguments")])
        for key, value in layer
        if value is not None and key in IMAGE_KEYS | _SHARED_KEYS
    }
    return ImageOverrides().model_copy(update=values)


def component_axes(components: _Names, geometry: Geometry) -> np.ndarray:
    """Return the (3, 3) signed permutation from stored components to the image's x, y and z.

    Scanners encode along the axes of the slab, and name each by the nearest of the patient's.
    """
    meanings: dict[str, np.ndarray] = {}
    for axis, name, code in zip(
        np.eye(3), "XYZ", nibabel.aff2axcodes(geometry.affine), strict=True
    ):
        meanings |= {name: axis, f"-{name}": -axis, code: axis, _OPPOSITE[code]: -axis}
    return np.transpose([meanings[name] for name in components])


def image_overrides(values: Any, source: str | Path) -> ImageOverrides:
    """Check `values`, raising an `InputError` that names `source`."""
    given = validated(ImageOverrides, values, source)
    if others := given.model_dump(exclude_none=True).keys() - IMAGE_KEYS - _SHARED_KEYS:
        raise InputError(f"{source}: {min(others)} goes with raw k-space, not with images")
    return given
