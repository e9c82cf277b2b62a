"""Seeded damage to small images, read under a cap on memory and time.

python -m tests.recon.formats.images.fuzz SEEDS [FIRST [FORMAT...]]

prints one line for each damaged file that was neither refused in one line nor read rightly.
"""

import numpy as np

from recon import InputError, read_result
from recon.formats import export, result_files
from tests.recon.formats.fuzz import damage_in_turn, main
from tests.recon.formats.images import writers
from tests.recon.formats.images.tubes import grid

GRID = grid(shape=(8, 10, 12), voxel_mm=(7, 7, 7))
HEADER = writers.uw_header(GRID, 2)
VOLUMES = writers.uw_volumes(*writers.along_axes(GRID, frames=2))
AS_STORED = {"background": "off", "unwrap": False, "check_encoding": False}
"""So that a changed sample stays one changed voxel."""


def exported(folder, kind, name):
    source = writers.write_dat(folder / "source", VOLUMES, HEADER)
    export(read_result(source), kind, folder / "r")
    return folder / name


FORMATS = {
    "dat": lambda folder: writers.write_dat(folder / "s", VOLUMES, HEADER),
    "Flow.h5": lambda folder: writers.write_flow(folder, VOLUMES, HEADER),
    "nii": lambda folder: writers.write_siemens(folder, GRID, ".nii", frames=2),
    "nii.gz": lambda folder: writers.write_siemens(folder, GRID, frames=2),
    "own nifti": lambda folder: exported(folder, "nifti", "r_velocity.nii.gz"),
    "own qvt": lambda folder: exported(folder, "qvt", "r_qvt/Flow.h5"),
}


def fault(path, original):
    """Return what is wrong with how `path` is treated, if anything.

    Only gzip has a checksum, so a few changed voxels can pass. So can a header's number that has
    become another plausible one, which scales or moves the whole image and leaves it whole.
    """
    try:
        result = read_result(path, **AS_STORED)
    except InputError as error:
        message = str(error)
        return (
            None if "\n" not in message and str(path.parent) in message else f"unclear: {message}"
        )
    if result.velocity.shape != original.velocity.shape:
        return f"read as {result.velocity.shape}"
    if not np.allclose(result.geometry.axes, original.geometry.axes, atol=0.01):
        return f"turned to {result.geometry.axes.round(2).tolist()}"
    wrong = 0
    for found, true in zip(*map(volumes, (result, original)), strict=True):
        gain = np.median(found[true != 0] / true[true != 0])
        wrong += (~np.isclose(found, abs(gain) * true, 1e-3, 1e-3)).sum() if gain else true.size
    return f"{wrong} wrong values" if wrong > 3 else None


def volumes(result):
    return [result.magnitude, *np.moveaxis(result.velocity, 1, 0)]


def fuzz(name, folder, seeds):
    path = FORMATS[name](folder)
    original, files = read_result(path, **AS_STORED), result_files(path)
    files = {"dat": [files[0], files[-1]], "own qvt": files[:1]}.get(name, files[:4])
    damage_in_turn(name, files, seeds, lambda: fault(path, original))


if __name__ == "__main__":
    main(fuzz, FORMATS)
