"""What a segmentation looks at."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from accel_study.segmentation.orientation import to_standard
from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.result import Result
from recon.velocity.angiogram import angiogram
from recon.velocity.background import remove_offset

LEAST_SCORE = 2.0
"""A network's speed counts from so many of its own SDs, and in full from one more."""


@dataclass(frozen=True, eq=False)
class Images:
    """An angiogram, with the magnitude and velocity that it came from or with neither.

    Attributes:
        angiogram: (z, y, x) float32, not negative.
        magnitude: (z, y, x) float32, on the angiogram's scale.
        velocity: (3, z, y, x) float32. The network sees only the angles between its vectors, so
            the order and signs of its components make no difference.
        venc: in the velocity's unit.
        is_denoised: a network made the velocity, which is then left out: what remains of the
            noise in it is as coherent as flow.
    """

    angiogram: np.ndarray
    magnitude: np.ndarray | None = None
    velocity: np.ndarray | None = None
    venc: float = 1.0
    is_denoised: bool = False

    @classmethod
    def of_angiogram(cls, volume: np.ndarray, geometry: Geometry) -> Self:
        return cls(np.maximum(_checked("angiogram", volume, geometry), 0))

    @classmethod
    def of_result(cls, result: Result) -> Self:
        """Take a result's time average."""
        if result.angiogram is None:
            raise InputError("has no angiogram, which needs a scan with velocities")
        average, geometry = result.time_average, result.geometry
        alone = cls.of_angiogram(average.volumes["angiogram"][0], geometry)
        if average.uncertainty is not None:
            # With the noise gone, the faintest residue would stand out like a vessel.
            velocity, doubt = average.volumes["velocity"][0], average.uncertainty[0] + 1e-20
            score = np.sqrt(np.einsum("czyx,czyx->zyx", velocity, velocity)) / doubt
            alone = cls(alone.angiogram * np.clip(score - LEAST_SCORE, 0, 1))
        if "model_identity" in result.attributes:
            return replace(alone, is_denoised=True)
        if average.velocity is None or result.venc_cm_s is None:
            return alone
        magnitude = _checked("magnitude", average.magnitude[0], geometry)
        velocity = _checked("velocity", average.velocity[0], geometry)
        return cls(alone.angiogram, magnitude, velocity, float(result.venc_cm_s))

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Apply a function of (..., z, y, x) arrays to each volume."""
        if self.magnitude is None or self.velocity is None:
            return replace(self, angiogram=change(self.angiogram))
        volumes = change(self.angiogram), change(self.magnitude), change(self.velocity)
        return type(self)(*volumes, self.venc)

    def from_velocity(self) -> Self:
        """Make the angiogram anew, if it can be: the mean of a cine's has every frame's noise."""
        if self.magnitude is None or self.velocity is None:
            return self
        return replace(self, angiogram=angiogram(self.magnitude, self.velocity, self.venc))

    def without_offset(self) -> Self:
        """Take off the velocity of static tissue, in case the reconstruction left it in."""
        if self.magnitude is None or self.velocity is None:
            return self
        return replace(self, velocity=remove_offset(self.velocity, self.magnitude, self.venc))

    def in_standard_order(self, geometry: Geometry) -> Self:
        """Turn from the grid `geometry` as `to_standard` does."""
        return self.map(lambda volume: np.ascontiguousarray(to_standard(volume, geometry)))


def _checked(name: str, volume: np.ndarray, geometry: Geometry) -> np.ndarray:
    volume = np.asarray(volume)
    if volume.shape != (3,) * (name == "velocity") + tuple(geometry.shape):
        raise InputError(f"the {name} has shape {volume.shape}, its grid {geometry.shape}")
    if np.iscomplexobj(volume) or not np.isfinite(volume).all():
        raise InputError(f"the {name} holds complex, NaN or infinite values")
    return volume.astype(np.float32, copy=False)
