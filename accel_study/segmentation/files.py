"""From a result file or a NIfTI angiogram to a mask file."""

import gzip
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from accel_study.segmentation.images import Images
from accel_study.segmentation.masks import is_threshold, segment_images
from recon.formats import is_result, open_result, result_files
from recon.formats.nifti import read_nifti, write_nifti
from recon.geometry import Geometry
from recon.plumbing.errors import InputError, naming, reading_file
from recon.plumbing.locks import reserved_file
from recon.plumbing.outputs import atomic, claim_file

NIFTI_SUFFIXES = (".nii", ".nii.gz")
_PLACEMENT = (
    *("pixdim", "xyzt_units", "sform_code", "srow_x", "srow_y", "srow_z", "qform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read_images(path: str | Path) -> tuple[Images, Geometry]:
    """Return the time average of a result or of a NIfTI angiogram, and its grid."""
    if _is_angiogram(path):
        volume, geometry = read_nifti(path)
        with naming(path):
            return Images.of_angiogram(volume, geometry), geometry
    with open_result(path) as result, reading_file(path):
        return Images.of_result(result), result.geometry


def _is_angiogram(path: str | Path) -> bool:
    return _is_nifti(path) and not is_result(path)


def _is_nifti(path: str | Path) -> bool:
    return Path(path).name.lower().endswith(NIFTI_SUFFIXES)


def default_mask_path(source: Path | None) -> Path:
    """Return the name, in the current folder, under which training pairs a mask with `source`."""
    source = source or Path("simulated")
    name = Path((source.resolve() if source.is_dir() else source).name)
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
        source: a result, flow images or a NIfTI angiogram; None takes a simulated subject.
        output: a `.nii` or `.nii.gz` file.
        model: `default`, `threshold`, a model file or a training folder.
        device: `auto`, `cpu` or `cuda`.
        overwrite: allows replacing a different mask.
    """
    output = Path(output)
    if not _is_nifti(output):
        raise InputError(f"{output}: the name of a mask must end in .nii or .nii.gz")
    with reserved_file(output):
        claim_file(output, overwrite=True, inputs=result_files(source) if source else [])
        images, geometry = read_images(source) if source else _simulated_images()
        method, description = load_method(model, device)
        mask = segment_images(images, geometry, method)
        if not mask.any():
            raise InputError(f"{source}: no vessels were found in its angiogram")
        # Voxels are compared, not headers: a mask that the user has edited keeps our header.
        claim_file(output, overwrite=overwrite, is_same=lambda old: holds_mask(old, mask, geometry))
        if source and _is_angiogram(source):
            _write_like(source, output, mask, description)
        else:
            write_nifti(output, mask, geometry, description)
    return f"{mask.sum():,} vessel voxels. {description}"


def _write_like(source: str | Path, path: Path, mask: np.ndarray, description: str) -> None:
    """Save a mask with both placements of a NIfTI file, and nothing else from its header.

    The qform and the sform may differ, and programs disagree on which of them counts.
    """
    original = nibabel.load(source).header
    image = nibabel.Nifti1Image(mask.T.astype(np.uint8), None)
    for key in _PLACEMENT:
        image.header[key] = original[key]  # type: ignore[index]
    image.header["descrip"] = description.encode()[:79]
    data, is_packed = image.to_bytes(), path.suffix.lower() == ".gz"
    with atomic(path) as partial:
        partial.write_bytes(gzip.compress(data, 1, mtime=0) if is_packed else data)


def load_method(model: str | Path, device: str) -> tuple[Any, str]:
    """Return the method for `segment`, and what the mask's header says about it."""
    if is_threshold(model):
        return model, "Threshold method."
    from accel_study.segmentation.inference import load_segmenter

    loaded = load_segmenter(model, device)
    return loaded, f"Model {loaded.identity[:12]}. {loaded.notice}"


def _simulated_images() -> tuple[Images, Geometry]:
    from recon import reconstruct, simulation

    result = reconstruct(simulation.simulate_subject(simulation.TEST_SEEDS[0]).scan)
    return Images.of_result(result), result.geometry


def holds_mask(path: Path, mask: np.ndarray, geometry: Geometry) -> bool:
    """Tell whether the file at `path` holds this very mask."""
    try:
        found, grid = read_nifti(path)
    except InputError:
        return False
    return np.array_equal(found, mask) and np.allclose(grid.affine, geometry.affine, atol=1e-3)
