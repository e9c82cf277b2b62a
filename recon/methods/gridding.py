"""Gridding: the density-weighted adjoint, combined by the coil maps."""

from collections.abc import Sequence

import numpy as np

from recon.imaging import Imaging
from recon.methods.method import Method
from recon.plumbing.arrays import Array
from recon.sampling.density import limit_noise
from recon.sampling.selection import Selection
from recon.scan import RawScan
from recon.settings import Settings


class Gridding(Method):
    name = "gridding"

    def images(self, imaging: Imaging, selections: Sequence[Selection]) -> Array:
        return imaging.grid(selections)

    def reweigh(self, weights: np.ndarray, scan: RawScan, settings: Settings) -> np.ndarray:
        return limit_noise(weights, settings.accel) if len(scan.spokes) == 1 else weights
