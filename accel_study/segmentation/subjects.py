"""The subjects that a segmentation network learns from: simulated ones, or users' own masks."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from accel_study.segmentation.files import NIFTI_SUFFIXES, read_angiogram
from accel_study.segmentation.orientation import to_standard
from accel_study.three_point import training_set
from recon.formats.nifti import read_nifti
from recon.plumbing.errors import InputError
from recon.plumbing.identity import file_identity

MASK_ENDINGS = tuple(f"_mask{suffix}" for suffix in NIFTI_SUFFIXES)
ANGIOGRAM_ENDINGS = (*NIFTI_SUFFIXES, ".h5")
_GRID_TOLERANCE_MM = 0.01


@dataclass(frozen=True)
class MaskedSubject:
    """A `networks.task.TrainingSubject` with a mask.

    Attributes:
        read: gives the (example, z, y, x) angiograms, least accelerated first, and the bool mask.
    """

    name: str
    split: str
    simulated: bool
    identity: str
    read: Callable[[], tuple[np.ndarray, np.ndarray]]


def find_subjects(folder: Path) -> list[MaskedSubject]:
    """List a folder of angiograms and `NAME_mask.nii.gz` files, or what make-dataset wrote."""
    places = [(folder, "train"), *((folder / split, split) for split in training_set.SPLITS)]
    files = {path: split for place, split in places for path in sorted(place.glob("[!.]*"))}
    masks = _by_subject(files, MASK_ENDINGS)
    if not _by_subject(files, NIFTI_SUFFIXES):
        return [
            MaskedSubject(one.name, one.split, one.simulated, one.identity, partial(_read_set, one))
            for one in training_set.find_subjects(folder)
        ]
    angiograms = _by_subject(files.keys() - masks.values(), ANGIOGRAM_ENDINGS)
    if unpaired := masks.keys() ^ angiograms.keys():
        path = (masks | angiograms)[min(unpaired)]
        raise InputError(f"{path}: has no partner; pair NAME.nii.gz with NAME_mask.nii.gz")
    return [
        MaskedSubject(
            name,
            files[path],
            False,
            file_identity(path, mask)[:16],
            partial(_read_pair, path, mask),
        )
        for name, path in sorted(angiograms.items())
        for mask in [masks[name]]
    ]


def _by_subject(paths: Iterable[Path], endings: tuple[str, ...]) -> dict[str, Path]:
    """Find the files with one of `endings`, by the lower-case name that comes before it."""
    found: dict[str, Path] = {}
    for path, ending in itertools.product(sorted(paths), endings):
        if (name := path.name.lower()).endswith(ending):
            first = found.setdefault(name.removesuffix(ending), path)
            if first != path:
                raise InputError(f"{path}: repeats the subject of {first}")
    return found


def _read_set(subject: training_set.StoredSubject) -> tuple[np.ndarray, np.ndarray]:
    mask = subject.examples[0].read("vessel_mask")[0] > 0.5
    return np.concatenate([example.read("angiogram") for example in subject.examples]), mask


def _read_pair(angiogram_path: Path, mask_path: Path) -> tuple[np.ndarray, np.ndarray]:
    angiogram, grid = to_standard(*read_angiogram(angiogram_path))
    mask, mask_grid = to_standard(*read_nifti(mask_path))
    same_place = np.allclose(grid.affine, mask_grid.affine, atol=_GRID_TOLERANCE_MM)
    if grid.shape != mask_grid.shape or not same_place:
        raise InputError(f"{mask_path}: lies on another grid than {angiogram_path.name}")
    if not (mask > 0).any():
        raise InputError(f"{mask_path}: is empty")
    return angiogram[None], mask > 0
