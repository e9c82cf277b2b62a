"""The subjects that a segmentation network learns from: simulated ones, or users' own masks."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accel_study.masks import read_mask
from accel_study.segmentation.files import NIFTI_SUFFIXES, read_images
from accel_study.segmentation.images import Images
from accel_study.segmentation.orientation import to_standard
from accel_study.three_point import training_set
from recon.plumbing.errors import InputError
from recon.plumbing.identity import file_identity

MASK_ENDINGS = tuple(f"_mask{suffix}" for suffix in NIFTI_SUFFIXES)
ANGIOGRAM_ENDINGS = (*NIFTI_SUFFIXES, ".h5")


class KnownVessels(NamedTuple):
    """What is known of a subject.

    Attributes:
        examples: its images, the least accelerated first.
        mask: (z, y, x) bool.
        true_velocity: (3, z, y, x) in venc, if it is simulated.
    """

    examples: list[Images]
    mask: np.ndarray
    true_velocity: np.ndarray | None = None


@dataclass(frozen=True)
class MaskedSubject:
    """A `networks.task.TrainingSubject` with a mask."""

    name: str
    split: str
    simulated: bool
    identity: str
    read: Callable[[], KnownVessels]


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


def _read_set(subject: training_set.StoredSubject) -> KnownVessels:
    first = subject.examples[0]
    true_velocity = first.read("true_velocity") if first.has("true_velocity") else None
    mask = first.read("vessel_mask")[0] > 0.5
    averages = [_read_example(example) for example in subject.examples if example.frames == 1]
    return KnownVessels(averages, mask, true_velocity)


def _read_example(example: training_set.Example) -> Images:
    angiogram = example.read("angiogram")[0]
    if not example.has("measured_velocity"):
        return Images(angiogram)
    magnitude, velocity = example.read_many(["measured_magnitude", "measured_velocity"])
    return Images(angiogram, magnitude[0], velocity)


def _read_pair(images_path: Path, mask_path: Path) -> KnownVessels:
    images, geometry = read_images(images_path)
    mask = to_standard(read_mask(mask_path, geometry), geometry)
    return KnownVessels([images.in_standard_order(geometry)], mask)
