"""Time a cine of UW's `.dat` volumes: its hash, opening it, and reading it in either order.

    python benchmarks/images.py [--matrix 320] [--frames 20]

The defaults are the paper's size, 5.5 GB, which is written under TMPDIR and then deleted.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # the tests know how other programs write

from recon.formats import open_result, result_identity
from tests.recon.formats.images import tubes, writers

CORE = 64


def write_cine(folder: Path, matrix: int, frames: int) -> None:
    """Three tubes in the middle of a block of noisy, static tissue."""
    magnitude, velocity = writers.along_axes(
        tubes.grid(shape=(CORE,) * 3, voxel_mm=(0.7,) * 3), frames=frames, offset=0
    )
    core = (slice((matrix - CORE) // 2, (matrix + CORE) // 2),) * 3
    rng = np.random.default_rng(0)
    for name, volume in writers.uw_volumes(magnitude, velocity).items():
        whole = rng.integers(-9, 10, (matrix,) * 3, np.int16)
        whole += 9000 if "mag" in name.lower() else 0
        whole[core] = volume
        whole.tofile(folder / f"{name}.dat")
    grid = tubes.grid(shape=(matrix,) * 3, voxel_mm=(0.7,) * 3)
    writers.write_header(folder, writers.uw_header(grid, frames))


@contextmanager
def timed(step: str) -> Iterator[None]:
    wall, processor = time.perf_counter(), time.process_time()
    yield
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{step:<28}{wall:6.1f} s, {processor:6.1f} CPU s, peak so far {peak_gb:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrix", type=int, default=320)
    parser.add_argument("--frames", type=int, default=20)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as opened:
        write_cine(folder := Path(name), size.matrix, size.frames)
        time.sleep(2)  # a younger file's hash is not remembered
        with timed(f"hash {sum(path.stat().st_size for path in folder.iterdir()) / 1e9:.1f} GB"):
            result_identity(folder)
        with timed("open, fit and unwrap"):
            result = opened.enter_context(open_result(folder))
        with timed("time average"):
            result.time_average.angiogram[0]
        with timed("velocity by frame"):
            for frame in range(size.frames):
                result.velocity[frame]
        with timed("velocity by plane"):
            for plane in range(size.matrix):
                result.velocity[..., plane, :, :]


if __name__ == "__main__":
    main()
