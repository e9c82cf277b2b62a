"""Work on a volume a few z planes at a time, so that no temporary is as large as the volume."""

from collections.abc import Callable

import numpy as np

from recon.plumbing.arrays import Array, namespace
from recon.plumbing.threads import in_threads

CPU_VOXELS = 1 << 16
GPU_VOXELS = 1 << 22


def for_each_slab(work: Callable[[slice], None], volume: Array) -> None:
    """Call `work` on slices of z that cover a (..., z, y, x) volume.

    On the CPU the slabs fit the cache and run in threads; on a GPU they are large and run in turn.
    """
    depth, height, width = volume.shape[-3:]
    on_cpu = namespace(volume) is np
    step = max(1, (CPU_VOXELS if on_cpu else GPU_VOXELS) // (height * width))
    slabs = [slice(start, start + step) for start in range(0, depth, step)]
    if on_cpu:
        in_threads(work, slabs)
    else:
        for slab in slabs:
            work(slab)
