"""Gives velocities from other software the checks and corrections that a raw scan gets."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.geometry import Shape
from recon.plumbing.errors import InputError
from recon.quality.figures import flow_quality
from recon.result import Result
from recon.scan import ScanParameters
from recon.settings import BackgroundFit
from recon.velocity.angiogram import angiogram
from recon.velocity.background import Background, fit_offset
from recon.velocity.encoding import REFERENCED
from recon.velocity.encoding_check import check_encoding as check
from recon.velocity.measure import VelocityField
from recon.velocity.unwrap import Wraps


@dataclass(frozen=True, eq=False)
class Review:
    """What is to be done to each frame of a stored velocity field. It takes little memory.

    Attributes:
        shape: the result's.
        venc_cm_s: the result's.
        background: its phases 1 to 3 are the offsets, with π for venc.
        wraps: None if they are to be left.
        axes: (3, 3), the signed permutation from stored components to the image's x, y and z.
        attributes: the settings, what was found, and the quality figures of the time average.
    """

    shape: Shape
    venc_cm_s: float
    background: Background
    wraps: Wraps | None
    axes: np.ndarray
    attributes: dict[str, Any]

    def velocity(self, stored: np.ndarray, frame: int, planes: slice = slice(None)) -> np.ndarray:
        """Correct (3, z, y, x) velocities in cm/s: those of some z planes in a row, in a frame."""
        return _turned(self._mended(stored, slice(frame, frame + 1), planes), self.axes)

    def _mended(self, stored: np.ndarray, frames: slice, planes: slice) -> np.ndarray:
        """Take the offset off, and add the mean of some frames' wraps."""
        velocity = np.array(stored, np.float32, order="C")
        if self.background.is_fitted:
            offsets = self.background.phases(self.shape, planes)[1:]
            # Software that masks its images leaves exact zeros, which have no offset.
            offsets *= velocity.any(axis=0) * np.float32(self.venc_cm_s / np.pi)
            velocity -= offsets
        if self.wraps is not None:
            flat, voxels = velocity.reshape(3, -1), self.wraps.graph.voxels
            first = planes.indices(self.shape[0])[0] * self.shape[1] * self.shape[2]
            here = slice(*np.searchsorted(voxels, [first, first + flat.shape[1]]))
            flat[:, voxels[here] - first] += self.wraps.change[:, here, frames].mean(axis=-1)
        return velocity


def review(
    result: Result,
    *,
    declared: bool = False,
    check_encoding: bool = True,
    unwrap: bool = True,
    background: BackgroundFit = "auto",
    vencs_cm_s: ArrayLike | None = None,
) -> Review:
    """Read a result twice, a frame at a time, and find its offsets, wraps and component order.

    Args:
        result: with velocity, magnitude, angiogram and venc. Its volumes are only read.
        declared: the user gave the components' order, so a clear contradiction is refused.
        check_encoding: as in `Settings`.
        unwrap: as in `Settings`.
        background: as in `Settings`.
        vencs_cm_s: one for each stored component, if they differ.
    """
    if result.velocity is None or result.venc_cm_s is None:
        raise InputError("needs velocities and their venc")
    venc, geometry, mean = float(result.venc_cm_s), result.geometry, result.time_average.volumes
    stored, magnitude, vessels = (np.asarray(mean[name][0]) for name in VelocityField._fields)
    moments = REFERENCED * venc / np.asarray(venc if vencs_cm_s is None else vencs_cm_s, float)
    parameters = ScanParameters(geometry, moments, venc)
    wraps = Wraps.find(result.velocity, magnitude, vessels, parameters)
    fitted = fit_offset(stored, magnitude, venc, background)
    found = Review(geometry.shape, venc, fitted, wraps, np.eye(3), {})
    velocity = found._mended(stored, slice(None), slice(None))
    made: dict[str, Any] = {"check_encoding": check_encoding, "unwrap": unwrap}
    made |= {"background": background, **fitted.attributes}
    if check_encoding:
        sample = partial(_sample, velocity, magnitude, venc)
        verdict = check(sample, geometry, REFERENCED, is_declared=declared, axes_only=True)
        found = replace(found, axes=(verdict.first_moments[1:] - verdict.first_moments[0]).T)
        made |= {name: value for name, value in verdict.attributes.items() if value is not None}
    made |= flow_quality(
        VelocityField(velocity, magnitude, vessels), parameters, fitted.tissue, wraps
    )
    return replace(found, wraps=wraps if unwrap else None, attributes=made)


def checked(result: Result, **options: Any) -> Result:
    """Return a result in memory with all that `review(result, **options)` finds put right."""
    found, frames = review(result, **options), range(result.frame_count)
    velocity = np.stack([found.velocity(result.volumes["velocity"][n], n) for n in frames])
    magnitude = np.asarray(result.magnitude[:])
    return replace(
        result,
        velocity=velocity,
        magnitude=magnitude,
        angiogram=angiogram(magnitude, velocity, found.venc_cm_s),
        attributes={**result.attributes, **found.attributes},
    )


def _sample(
    velocity: np.ndarray, magnitude: np.ndarray, venc_cm_s: float, voxels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return velocity.reshape(3, -1)[:, voxels] * (np.pi / venc_cm_s), magnitude.ravel()[voxels]


def _turned(velocity: np.ndarray, axes: np.ndarray) -> np.ndarray:
    if np.array_equal(axes, np.eye(3)):
        return velocity
    return np.tensordot(axes.astype(np.float32), velocity, 1)
