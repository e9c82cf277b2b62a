"""Gives velocities from other software the checks and corrections that a raw scan gets."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.geometry import Shape
from recon.plumbing.arrays import Array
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

ROUNDING = 1.01
"""In venc, the most that a wrapped value can be once it is stored."""


@dataclass(frozen=True, eq=False)
class Review:
    """What is to be done to each frame of a stored velocity field. It takes little memory.

    Attributes:
        shape: the result's.
        vencs_cm_s: (3, 1, 1, 1) float32, of the stored components.
        is_wrapped: no stored value lies beyond its venc, so nothing has unwrapped them yet.
        background: its phases 1 to 3 are the offsets, with π for each venc.
        wraps: None if they are to be left.
        axes: (3, 3), the signed permutation from stored components to the image's x, y and z.
        attributes: the settings, what was found, and the quality figures of the time average.
    """

    shape: Shape
    vencs_cm_s: np.ndarray
    is_wrapped: bool
    background: Background
    wraps: Wraps | None
    axes: np.ndarray
    attributes: dict[str, Any]

    def velocity(self, stored: np.ndarray, frame: int, planes: slice = slice(None)) -> np.ndarray:
        """Correct (3, z, y, x) velocities in cm/s: those of some z planes in a row, in a frame."""
        velocity = self.levelled(stored, planes)
        return _turned(self._unwrapped(velocity, slice(frame, frame + 1), planes), self.axes)

    def levelled(self, stored: np.ndarray, planes: slice = slice(None)) -> np.ndarray:
        """Take the offset off, and with it the wraps that it caused."""
        velocity = np.array(stored, np.float32, order="C")
        if self.background.is_fitted:
            offsets = self.background.phases(self.shape, planes)[1:]
            offsets *= self.vencs_cm_s / np.float32(np.pi)
            # Software that masks its images leaves exact zeros, which have no offset.
            np.subtract(velocity, offsets, out=velocity, where=velocity.any(axis=0))
            if self.is_wrapped:
                _wrap(velocity, self.vencs_cm_s)
        return velocity

    def _unwrapped(self, velocity: np.ndarray, frames: slice, planes: slice) -> np.ndarray:
        """Add the mean of some frames' wraps, in place."""
        if self.wraps is not None:
            flat, voxels = velocity.reshape(3, -1), self.wraps.graph.voxels
            first = planes.indices(self.shape[0])[0] * self.shape[1] * self.shape[2]
            here = slice(*np.searchsorted(voxels, [first, first + flat.shape[1]]))
            flat[:, voxels[here] - first] += self.wraps.change[:, here, frames].mean(axis=-1)
        return velocity


@dataclass(frozen=True, eq=False)
class _Levelled:
    """A cine's frames, each with its offset taken off when it is asked for."""

    stored: Array
    found: Review

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, frame: int) -> np.ndarray:
        return self.found.levelled(self.stored[frame])


def review(
    result: Result,
    *,
    declared: bool = False,
    check_encoding: bool = True,
    unwrap: bool = True,
    background: BackgroundFit = "auto",
    vencs_cm_s: ArrayLike | None = None,
) -> Review:
    """Read a result three times, frame by frame, and find its offsets, wraps and component order.

    Args:
        result: with velocity, magnitude and venc. Its volumes are only read.
        declared: the user gave the components' order, so a clear contradiction is refused.
        check_encoding: as in `Settings`.
        unwrap: as in `Settings`.
        background: as in `Settings`.
        vencs_cm_s: one for each stored component, if they differ.
    """
    if result.velocity is None or result.venc_cm_s is None:
        raise InputError("needs velocities and their venc")
    venc, geometry, count = float(result.venc_cm_s), result.geometry, result.frame_count
    vencs = np.broadcast_to(np.array(venc if vencs_cm_s is None else vencs_cm_s, np.float32), 3)
    parameters = ScanParameters(geometry, REFERENCED * venc / vencs.astype(float), venc)
    vencs = vencs.reshape(3, 1, 1, 1)
    magnitude = np.asarray(sum(result.magnitude[frame] for frame in range(count))) / count
    mean, peaks = _circular_mean(result.velocity, vencs)
    fitted = fit_offset(mean * (np.float32(venc) / vencs), magnitude, venc, background)
    is_wrapped = bool((peaks <= ROUNDING * vencs).all())
    found = Review(geometry.shape, vencs, is_wrapped, fitted, None, np.eye(3), {})
    # An offset makes static tissue bright in the angiogram, so vessels are sought without it.
    levelled, vessels = _Levelled(result.velocity, found), np.zeros_like(magnitude)
    mean[:] = 0
    for frame in range(count):
        mean += (velocity := levelled[frame]) / np.float32(count)
        vessels += angiogram(magnitude, velocity, venc) / np.float32(count)
    wraps = Wraps.find(levelled, magnitude, vessels, parameters)
    found = replace(found, wraps=wraps)
    velocity = found._unwrapped(mean, slice(None), slice(None))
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
        angiogram=angiogram(magnitude, velocity, float(found.vencs_cm_s.min())),
        attributes={**result.attributes, **found.attributes},
    )


def _circular_mean(velocity: Array, vencs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames' mean, unharmed by wraps between them, and each component's peak."""
    first = np.array(velocity[0], np.float32)
    mean, peaks = first.copy(), np.zeros_like(vencs)
    for frame in range(len(velocity)):
        values = velocity[frame] if frame else first
        peaks = np.maximum(peaks, np.abs(values).max(axis=(1, 2, 3), keepdims=True))
        mean += _wrap(values - first, vencs) / np.float32(len(velocity))
    return mean, peaks


def _wrap(velocity: np.ndarray, vencs: np.ndarray) -> np.ndarray:
    """Bring velocities within ±venc, in place."""
    turns = np.rint(velocity / (2 * vencs))
    turns *= 2 * vencs
    velocity -= turns
    return velocity


def _sample(
    velocity: np.ndarray, magnitude: np.ndarray, venc_cm_s: float, voxels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return velocity.reshape(3, -1)[:, voxels] * (np.pi / venc_cm_s), magnitude.ravel()[voxels]


def _turned(velocity: np.ndarray, axes: np.ndarray) -> np.ndarray:
    if np.array_equal(axes, np.eye(3)):
        return velocity
    return np.tensordot(axes.astype(np.float32), velocity, 1)
