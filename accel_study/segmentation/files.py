"""From a result file or a NIfTI angiogram to a mask file."""

from pathlib import Path
from typing import Any

import numpy as np

from accel_study.segmentation.masks import checked, is_threshold, segment
from recon.formats.nifti import read_nifti, write_nifti
from recon.formats.result_file import open_result
from recon.geometry import Geometry
from recon.plumbing.errors import InputError, naming, reading_file
from recon.plumbing.outputs import claim_file
from recon.result import Result

NIFTI_SUFFIXES = (".nii", ".nii.gz")


def read_angiogram(path: str | Path) -> tuple[np.ndarray, Geometry]:
    """Return the (z, y, x) float32 angiogram, averaged over any frames, and its grid."""
    if Path(path).name.lower().endswith(NIFTI_SUFFIXES):
        volume, geometry = read_nifti(path)
    else:
        with open_result(path) as result, reading_file(path):
            volume, geometry = mean_angiogram(result), result.geometry
    with naming(path):
        return checked(volume, geometry), geometry


def mean_angiogram(result: Result) -> np.ndarray:
    """Return a result's (z, y, x) angiogram, averaged over its frames one at a time."""
    if result.angiogram is None:
        raise InputError("has no angiogram, which needs a scan with velocities")
    return np.asarray(sum(result.angiogram)) / result.frame_count


def default_mask_path(source: Path | None) -> Path:
    """Return the name, in the current folder, under which training pairs a mask with `source`."""
    name = Path(source.name if source else "simulated")
    return Path(
        f"{Path(name.stem).stem if name.suffix.lower() == '.gz' else name.stem}_mask.nii.gz"
    )


def segment_file(
    source: str | Path | None,
    output: str | Path,
    model: str | Path = "default",
    *,
    device: str = "auto",
    overwrite: bool = False,
) -> str:
    """Segment a file, save the mask on its grid, and return a line that describes the mask.

    Args:
        source: a result file or a NIfTI angiogram; None takes a simulated subject.
        output: a `.nii` or `.nii.gz` file.
        model: `default`, `threshold`, a model file or a training folder.
        device: `auto`, `cpu` or `cuda`.
        overwrite: allows replacing a different mask.
    """
    output = Path(output)
    if not output.name.lower().endswith(NIFTI_SUFFIXES):
        raise InputError(f"{output}: the name of a mask must end in .nii or .nii.gz")
    claim_file(output, overwrite=True, inputs=[Path(source)] if source else [])
    angiogram, geometry = read_angiogram(source) if source else _simulated_angiogram()
    method, description = load_method(model, device)
    mask = segment(angiogram, geometry, method)
    if not mask.any():
        raise InputError(f"{source}: no vessels were found in its angiogram")
    # Voxels are compared, not headers: a mask that the user has edited keeps our header.
    claim_file(output, overwrite=overwrite, is_same=lambda path: holds_mask(path, mask, geometry))
    write_nifti(output, mask, geometry, description)
    return f"{mask.sum():,} vessel voxels. {description}"


def load_method(model: str | Path, device: str) -> tuple[Any, str]:
    """Return the method for `segment`, and what the mask's header says about it."""
    if is_threshold(model):
        return model, "Threshold method."
    from accel_study.segmentation.inference import load_segmenter

    loaded = load_segmenter(model, device)
    return loaded, f"Model {loaded.identity[:12]}. {loaded.notice}"


def _simulated_angiogram() -> tuple[np.ndarray, Geometry]:
    from recon import reconstruct, simulation

    result = reconstruct(simulation.simulate_subject(simulation.TEST_SEEDS[0]).scan)
    return mean_angiogram(result), result.geometry


def holds_mask(path: Path, mask: np.ndarray, geometry: Geometry) -> bool:
    """Tell whether the file at `path` holds this very mask."""
    try:
        found, grid = read_nifti(path)
    except InputError:
        return False
    return np.array_equal(found, mask) and np.allclose(grid.affine, geometry.affine, atol=1e-3)
