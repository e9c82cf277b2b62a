"""`pcvipr_header.txt`, and its like among the attributes of a `Flow.h5`."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from recon.formats.images.parameters import WHERE, ImageOverrides
from recon.formats.images.stored import cycle_attributes
from recon.formats.parameters.orientation import RAS_FROM_LPS, is_orthonormal
from recon.formats.parameters.units import FOV, VENC
from recon.geometry import Geometry, Shape
from recon.plumbing.errors import InputError

HEADER_NAME = "pcvipr_header.txt"
MAX_HEADER_BYTES = 2**20


@dataclass(frozen=True)
class Header:
    """Keys and values. Only numbers are ever taken from it, so no name reaches an output."""

    values: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read lines of a key, spaces and a value."""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = [line.split() for line in file.read(MAX_HEADER_BYTES).splitlines()]
        return cls({words[0]: " ".join(words[1:]) for words in lines if words})

    def number(self, key: str) -> float:
        """Return NaN if the key is absent."""
        if key not in self.values:
            return math.nan
        with suppress(ValueError, TypeError):
            if math.isfinite(value := float(np.ravel(self.values[key]).item())):
                return value
        raise InputError(f"its header's {key} is not a number")

    @property
    def shape(self) -> tuple[int, ...] | None:
        sizes = [self.number(f"matrix{axis}") for axis in "zyx"]
        return None if np.isnan(sizes).any() else tuple(map(int, sizes))

    def timing(self, frame_count: int) -> dict[str, float]:
        from_frames = self.number("timeres") * frame_count if frame_count > 1 else math.nan
        from_gating = cycle_attributes(self.number("median_rr_interval_ms") / 1e3)
        return from_gating | cycle_attributes(from_frames / 1e3)

    def scale(self, given: ImageOverrides, per_cm_s: float) -> tuple[Any, Any]:
        """Return the venc in cm/s, and the stored value that stands for it.

        `VENC` is in mm/s. `venc` is in whatever unit was typed into `flow_recon`, as are the
        velocities. With neither, the layout has `per_cm_s` stored units to one cm/s.
        """
        if "VENC" in self.values:
            stored = self.number("VENC")
            if stored > 0 and (given.venc_cm_s or VENC.is_usual(stored / 10)):
                return given.venc_cm_s or stored / 10, stored
            raise InputError(f"its header's VENC of {stored:g} mm/s is unusual; give venc_cm_s")
        if given.venc_cm_s is None:
            raise InputError(f"venc_cm_s is missing: no header has VENC; give it {WHERE}")
        stored = self.number("venc")
        return given.venc_cm_s, stored if stored > 0 else np.multiply(given.venc_cm_s, per_cm_s)

    def geometry(self, shape: Shape, given: ImageOverrides) -> Geometry:
        """`i`, `j` and `k` are the steps from voxel to voxel and `s` the first voxel, in LPS mm."""
        table = np.array([[self.number(row + axis) for axis in "xyz"] for row in "ijks"])
        steps, start = table[:3] @ RAS_FROM_LPS, table[3] @ RAS_FROM_LPS
        voxel_mm, counts = np.linalg.norm(steps, axis=1), np.array(shape[::-1])
        stated = fov_mm = np.array([self.number(f"fov{axis}") for axis in "xyz"])
        axes, centre = np.eye(3), np.zeros(3)
        doubt = None if all(map(FOV.is_usual, stated)) else "no header gives it"
        if np.nan_to_num(steps).any():  # the writers leave it zero where they do not know
            axes, fov_mm = steps / voxel_mm[:, None], voxel_mm * counts
            centre = start + counts // 2 @ steps
            is_sound = is_orthonormal(axes) and 0.01 < voxel_mm.min() <= voxel_mm.max() < 100
            if not (is_sound and (np.abs(centre) < 2000).all()):
                raise InputError("its header's ix to kz and sx to sz describe no grid")
            # `fovz` can be the excited slab's, and not the grid's.
            agree = doubt or np.allclose(stated[:2], fov_mm[:2], 0.02)
            doubt = None if agree else "the header's fovx and fovy contradict its ix to jz"
        if self.shape not in (None, shape):
            doubt = "the header is for another matrix"
        if doubt and given.fov_mm is None:
            raise InputError(f"fov_mm is missing: {doubt}; give it {WHERE}")
        # The nearest exact rotation, since headers and people give few digits.
        left, _, right = np.linalg.svd(np.transpose(given.orientation or axes))
        lengths = given.fov_mm or fov_mm[::-1]
        return Geometry.from_fov(shape, lengths, left @ right, given.centre_mm or centre)
