"""`Flow.h5` for the Quantitative Velocity Tool (github.com/uwmri/QVT), its Python-recon loader."""

from typing import IO

import h5py
import numpy as np

from recon.result import Result


def dump_qvt(stream: IO[bytes], result: Result) -> None:
    """Write the magnitude, and velocities in cm/s along the array's own axes, as QVT takes them."""
    assert result.velocity is not None
    with h5py.File(stream, "w") as file:
        file.attrs["venc_cm_s"] = result.venc_cm_s
        file.attrs["voxel_size_mm"] = result.geometry.voxel_size_mm
        magnitude, *components = (
            file.create_dataset(name, result.magnitude.shape, np.float32)
            for name in ("MAG", "VX", "VY", "VZ")
        )
        for frame in range(result.frame_count):
            magnitude[frame] = result.magnitude[frame]
            for axis, component in enumerate(components):
                component[frame] = result.velocity[frame, axis]
