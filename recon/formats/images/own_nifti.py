"""Our own NIfTI export, by the path of its velocity file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.exports.kinds import UNKNOWN_SIZE, VELOCITY_TEXT
from recon.formats.images.nifti_file import NiftiFile, is_nifti
from recon.formats.images.parameters import WHERE, ImageOverrides
from recon.formats.images.stored import StoredImages, cycle_attributes
from recon.plumbing.errors import InputError
from recon.scan import ASSUMED

_NAME = re.compile(r"(.*)velocity(\.nii(?:\.gz)?)", re.IGNORECASE | re.DOTALL)


def export_files(path: Path, given: ImageOverrides) -> list[Path]:
    """Return the files of the export, given a file of vectors; else nothing."""
    with suppress(InputError):
        if is_nifti(path) and NiftiFile.open(path).component_count > 1:
            return [path, *filter(None, (_beside(path, n) for n in ("magnitude", "angiogram")))]
    return []


@contextmanager
def open_export(path: Path, given: ImageOverrides) -> Iterator[StoredImages]:
    velocity = NiftiFile.open(path)
    header, geometry = velocity.image.header, velocity.geometry
    text = header["descrip"].item().decode("ascii", "replace")
    if not text.startswith(VELOCITY_TEXT) or velocity.component_count != 3:
        raise InputError("holds vectors whose unit and axes are unknown: it is not our export")
    magnitude = _partner(velocity, "magnitude")
    match = re.search(r"; venc (\d[\d.]*)", text)
    venc = float(match[1]) if match else _venc_of_angiogram(velocity, magnitude, given)
    if not 0 < venc < 1e4:
        raise InputError(f"is damaged: its venc is {venc:g} cm/s")
    attributes: dict[str, Any] = {"fov_origin": ASSUMED} if UNKNOWN_SIZE in text else {}
    if header.get_xyzt_units()[1] == "sec":
        attributes |= cycle_attributes(round(float(header["pixdim"][4]) * velocity.frame_count, 6))
    yield StoredImages(
        geometry,
        velocity.frame_count,
        magnitude.read,
        [partial(velocity.read, component=component) for component in range(3)],
        (-venc, venc),
        venc,
        own_axes=np.linalg.inv(geometry.axes),
        attributes=attributes,
    )


def _beside(path: Path, name: str) -> Path | None:
    match = _NAME.fullmatch(path.name)
    files = (
        [path.with_name(f"{match[1]}{name}{end}") for end in (match[2], ".nii", ".nii.gz")]
        if match
        else []
    )
    return next(filter(Path.is_file, files), None)


def _partner(velocity: NiftiFile, name: str) -> NiftiFile:
    if (path := _beside(velocity.path, name)) is None:
        raise InputError(f"needs NAME_{name}.nii.gz beside it, and itself to be NAME_velocity")
    partner = NiftiFile.open(path)
    if not partner.is_on(velocity.geometry) or partner.frame_count != velocity.frame_count:
        raise InputError(f"{path.name} has another grid or other frames than the velocities")
    return partner


def _venc_of_angiogram(velocity: NiftiFile, magnitude: NiftiFile, given: ImageOverrides) -> float:
    """The first release did not record the venc, but its angiogram is M · sin(π |v| / 2 venc)."""
    if given.venc_cm_s:
        return float(np.min(given.venc_cm_s))
    planes = slice(None, None, 4)
    speed = np.linalg.norm([velocity.read(0, planes, component) for component in range(3)], axis=0)
    sine = _partner(velocity, "angiogram").read(0, planes) / magnitude.read(0, planes)
    if not (usable := (sine > 0.01) & (sine < 0.9)).any():
        raise InputError(f"venc_cm_s is missing; give it {WHERE}")
    return float(f"{np.median(np.pi / 2 * speed[usable] / np.arcsin(sine[usable])):.4g}")
