"""What a reconstruction gives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recon.geometry import Geometry
from recon.plumbing.arrays import Array

VOLUMES = ("magnitude", "velocity", "angiogram", "three_point_input", "image")


@dataclass(frozen=True, eq=False)
class Result:
    """Images and velocities. Each volume is an array, or an HDF5 dataset of an open result file.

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
    """

    geometry: Geometry
    magnitude: Array
    velocity: Array | None = None
    angiogram: Array | None = None
    three_point_input: Array | None = None
    image: Array | None = None
    venc_cm_s: float | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def frame_count(self) -> int:
        return len(self.magnitude)

    @property
    def time_average(self) -> "Result":
        """One frame that stands for the whole cycle."""
        if self.frame_count == 1:
            return self
        means: dict[str, Any] = {
            name: np.asarray(sum(volume))[None] / len(volume)
            for name, volume in self.volumes.items()
        }
        return replace(self, **means)

    @property
    def volumes(self) -> dict[str, Array]:
        """The volumes that this result has, by name."""
        return {name: getattr(self, name) for name in VOLUMES if getattr(self, name) is not None}


def join_frames(parts: Iterable[Result]) -> Result:
    """Join results along the frame axis. The last part's attributes describe the whole."""
    *earlier, last = parts
    if not earlier:
        return last
    joined: dict[str, Any] = {
        name: np.concatenate([part.volumes[name] for part in (*earlier, last)])
        for name in last.volumes
    }
    return replace(last, **joined)
