"""What a reconstruction gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recon.geometry import Geometry
from recon.plumbing.arrays import Array

VOLUMES = ("magnitude", "velocity", "angiogram", "three_point_input", "image", "uncertainty")


@dataclass(frozen=True, eq=False)
class Result:
    """Images and velocities. Each volume is an array, or reads like one where it is indexed.

    Attributes:
        geometry: the voxel grid.
        magnitude: (frame, z, y, x) float32.
        velocity: (frame, 3, z, y, x) float32 in cm/s, along the image's x, y and z.
        angiogram: (frame, z, y, x) float32, the complex-difference angiogram.
        three_point_input: (frame, 3, z, y, x) complex64, encodes 1 to 3 with no phase correction.
        image: (frame, z, y, x) complex64, for a one-encode scan.
        venc_cm_s: None for a one-encode scan.
        attributes: text and numbers that say how it was made: the settings, `source`,
            `cardiac_cycle_s` if the scan has an ECG, and figures named `quality_...`.
        average: a cine's one-frame result from all its spokes. See `time_average`.
        uncertainty: (frame, z, y, x) float32 in cm/s, the RMS error of a velocity component that
            a network expects of itself. In an `llr` cine only `average` has it.
    """

    geometry: Geometry
    magnitude: Array
    velocity: Array | None = None
    angiogram: Array | None = None
    three_point_input: Array | None = None
    image: Array | None = None
    venc_cm_s: float | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    average: "Result | None" = None
    uncertainty: Array | None = None

    @property
    def frame_count(self) -> int:
        return len(self.magnitude)

    @property
    def time_average(self) -> "Result":
        """One frame that stands for the whole cycle: `average`, or else the frames' mean."""
        if self.frame_count == 1:
            return self
        if self.average is not None:
            return replace(self, **self.average.volumes, average=None)
        means: dict[str, Any] = {
            name: np.asarray(sum(volume))[None] / len(volume)
            for name, volume in self.volumes.items()
        }
        return replace(self, **means)

    @property
    def volumes(self) -> dict[str, Array]:
        """The volumes that this result has, by name."""
        return {name: getattr(self, name) for name in VOLUMES if getattr(self, name) is not None}

    def in_memory(self) -> "Result":
        """This result with every volume as a whole array."""
        arrays: dict[str, Any] = {name: volume[()] for name, volume in self.volumes.items()}
        return replace(self, **arrays, average=self.average and self.average.in_memory())
