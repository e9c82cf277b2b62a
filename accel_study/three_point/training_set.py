"""Training sets on disk: a folder per split, with HDF5 files in our layout or the authors'.

The authors' layout (`uwmri/ThreePoint4DFlow`) has one acceleration in each file. Ours holds the
same arrays as float16, and a subject's accelerations share one file and one target.
"""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import h5py
import numpy as np

from accel_study.three_point.channels import mean_absolute, to_channels
from recon.geometry import Shape
from recon.plumbing.errors import InputError
from recon.plumbing.hdf5 import atomic_hdf5
from recon.result import Result
from recon.velocity.encoding import REFERENCED, three_point_gains

Layout: TypeAlias = Literal["compact", "authors"]

FORMAT_VERSION = 2
"""Version 2 adds cardiac frames, whose groups have targets of their own."""
SPLITS = ("train", "validation", "test")
MAX_SIDE = 1024
CHUNK_SIDE = 16

VOLUMES = {
    "image": "IMAGE",
    "velocity": "VELOCITY",
    "magnitude": "WEIGHT",
    "angiogram": "ANGIOGRAM",
    "measured_velocity": "MEASURED_VELOCITY",
    "measured_magnitude": "MEASURED_MAGNITUDE",
    "true_velocity": "TRUE_VELOCITY",
    "vessel_mask": "VESSEL_MASK",
}
"""What `Example.read` offers, and each one's name in a file. The first three are always there."""


@dataclass(frozen=True)
class Example:
    """One subject at one acceleration, read from disk a window at a time.

    `image` (encodes 1 to 3, see `channels`) and `angiogram` are accelerated. `velocity` (4-point,
    in venc) and `magnitude` are not. A simulation adds `true_velocity` and `vessel_mask`.
    `measured_velocity` and `measured_magnitude` are accelerated; in the authors' layout, only
    subjects with a mask have them.
    One of several cardiac `frames` has its own `velocity` and `magnitude`, and no `true_velocity`.
    """

    path: Path
    group: str
    accel: float
    shape: Shape
    frames: int = 1

    def has(self, name: str) -> bool:
        """Tell whether its file holds this one of `VOLUMES`."""
        with open_file(self.path) as file:
            return self._find(file, VOLUMES[name]) is not None

    def read(self, name: str, window: tuple[slice, ...] = ()) -> np.ndarray:
        """Read one of `VOLUMES` as (channel, z, y, x) float32."""
        return self.read_many([name], window)[0]

    def read_many(self, names: Sequence[str], window: tuple[slice, ...] = ()) -> list[np.ndarray]:
        """`read` several volumes, opening the file once."""
        with open_file(self.path) as file:
            return [self._read(file, VOLUMES[name], window) for name in names]

    def _find(self, file: h5py.File, key: str) -> h5py.Dataset | None:
        is_shared = self.frames == 1 or key == VOLUMES["vessel_mask"]
        return file.get(f"{self.group}/{key}") or (file.get(key) if is_shared else None)

    def _read(self, file: h5py.File, key: str, window: tuple[slice, ...]) -> np.ndarray:
        if (dataset := self._find(file, key)) is None:
            raise InputError(f"{self.path}: has no {key}")
        values = dataset[window].astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise InputError(f"{self.path}: {key} holds values that are not finite")
        return np.moveaxis(values.reshape(*values.shape[:3], -1), -1, 0)


@dataclass(frozen=True)
class StoredSubject:
    """A `networks.task.TrainingSubject` with its examples, the least accelerated first.

    Cardiac frames come after all the time averages.
    """

    name: str
    split: str
    simulated: bool
    identity: str
    examples: tuple[Example, ...]


def subject_paths(
    folder: Path, name: str, split: str, accels: Iterable[float], layout: Layout = "compact"
) -> list[Path]:
    """The files that `write_subject` writes."""
    if layout == "compact":
        return [folder / split / f"{name}.h5"]
    return [folder / split / f"Images_{name}_R{accel:g}.h5" for accel in accels]


def write_subject(
    folder: Path,
    name: str,
    split: str,
    results: Iterable[Result],
    *,
    simulated: bool,
    layout: Layout = "compact",
    true_velocity: np.ndarray | None = None,
    vessel_mask: np.ndarray | None = None,
    cines: Iterable[Result] = (),
) -> list[Path]:
    """Add a subject to the training set in `folder`, and return the files written.

    Args:
        folder: the training set.
        name: the subject's, which must be fit for a file name.
        split: one of `SPLITS`.
        results: time-averaged reconstructions. The first is unaccelerated, and gives the target.
        simulated: models record whether they were trained on simulation.
        layout: `compact`, or `authors` for a set that their code can read too.
        true_velocity: (3, z, y, x) in cm/s.
        vessel_mask: (z, y, x), true in vessels.
        cines: for the compact layout. The first gives each frame's target, and the others inputs.
    """
    reference = next(results := iter(results))
    targets = _targets(name, reference, true_velocity, vessel_mask)
    attributes = {
        "format_version": FORMAT_VERSION,
        "subject": name,
        "simulated": simulated,
        "source": reference.attributes.get("source", name),
        "venc_cm_s": reference.venc_cm_s,
        "affine": reference.geometry.affine,
    }
    keeps_measured = vessel_mask is not None or layout == "compact"
    examples = (_inputs(result, keeps_measured) for result in itertools.chain([reference], results))
    if layout == "compact":
        paths = subject_paths(folder, name, split, [])
        with _creating(paths[0], attributes) as file:
            _store(file, targets, np.float16)
            for accel, inputs in examples:
                _store(_new_group(file, accel), inputs, np.float16)
            _store_frames(file, name, iter(cines))
        return paths
    paths = []
    for accel, inputs in examples:
        paths += subject_paths(folder, name, split, [accel], layout)
        with _creating(paths[-1], attributes | {"accel": accel}) as file:
            _store(file, targets | inputs, np.float32)
    return paths


def _new_group(file: h5py.File, accel: float, frames: int = 1) -> h5py.Group:
    """`R4`, then `R4-2` and so on for other seeds and for frames."""
    names = (f"R{accel:g}" + f"-{count}" * (count > 1) for count in itertools.count(1))
    group = file.create_group(next(name for name in names if name not in file))
    group.attrs.update(accel=accel, frames=frames)
    return group


def _store_frames(file: h5py.File, name: str, cines: Iterator[Result]) -> None:
    """Add an example per frame of each input. Those of one frame link to one stored target."""
    targets = [
        _store(file.create_group(f"frames/{number}"), _targets(name, frame, None, None), np.float16)
        for cine in itertools.islice(cines, 1)
        for number, frame in enumerate(_frames(cine))
    ]
    for cine in cines:
        for frame, target in zip(_frames(cine), targets, strict=True):
            accel, inputs = _inputs(frame, True)
            _store(_new_group(file, accel, len(targets)), inputs, np.float16).update(target)
        del cine, frame  # or they would stay in memory while the next is made


def _frames(cine: Result) -> Iterator[Result]:
    for n in range(cine.frame_count):
        volumes: dict[str, Any] = {name: one[n : n + 1] for name, one in cine.volumes.items()}
        yield replace(cine, **volumes, average=None)


def _targets(
    name: str, reference: Result, true_velocity: np.ndarray | None, mask: np.ndarray | None
) -> dict[str, np.ndarray]:
    venc = reference.venc_cm_s
    if reference.velocity is None or reference.three_point_input is None or venc is None:
        raise InputError(f"{name}: a training set needs scans with 4-point referenced encoding")
    gains = three_point_gains(reference.attributes.get("first_moments", REFERENCED))
    if np.ptp(gains) > 0.01:
        raise InputError(f"{name}: a training set needs one venc, and one sign, along all axes")
    venc /= float(gains.mean())  # the velocity that the three encodes show as 1
    if reference.frame_count != 1 or reference.attributes.get("accel", 1) != 1:
        raise InputError(f"{name}: the first result must be unaccelerated and have one frame")
    targets = {
        "velocity": np.moveaxis(reference.velocity[0] / venc, 0, -1),
        "magnitude": reference.magnitude[0] / mean_absolute(reference.three_point_input[0]),
    }
    if true_velocity is not None:
        targets["true_velocity"] = np.moveaxis(true_velocity / venc, 0, -1)
    return targets if mask is None else targets | {"vessel_mask": mask}


def _inputs(result: Result, keeps_measured: bool) -> tuple[float, dict[str, np.ndarray]]:
    assert result.three_point_input is not None and result.angiogram is not None
    encodes = result.three_point_input[0]
    scale = mean_absolute(encodes)
    image = np.moveaxis(to_channels(encodes), 0, -1)
    image /= scale
    volumes = {"image": image, "angiogram": result.angiogram[0] / scale}
    if keeps_measured:  # what a segmentation and a model of four encodes learn from
        velocity = result.volumes["velocity"][0] / result.venc_cm_s
        volumes["measured_velocity"] = np.moveaxis(velocity, 0, -1)
        volumes["measured_magnitude"] = result.magnitude[0] / scale
    return float(result.attributes.get("accel", 1)), volumes


@contextmanager
def _creating(path: Path, attributes: Mapping[str, Any]) -> Iterator[h5py.File]:
    with atomic_hdf5(path) as file:
        file.attrs.update(attributes)
        yield file
        file.attrs["identity"] = _fingerprint(path, file)


def _store(group: h5py.Group, volumes: Mapping[str, np.ndarray], dtype: type) -> h5py.Group:
    for name, volume in volumes.items():
        chunks = (*(min(CHUNK_SIDE, size) for size in volume.shape[:3]), *volume.shape[3:])
        sparse = name in ("true_velocity", "vessel_mask")
        values: np.ndarray = volume.astype(dtype, order="C", copy=False)
        group.create_dataset(
            VOLUMES[name], data=values, chunks=chunks, compression="gzip" if sparse else None
        )
    return group


@contextmanager
def open_file(path: Path) -> Iterator[h5py.File]:
    """Open a file of a training set, for a block in which any HDF5 fault is that file's."""
    try:
        with h5py.File(path, "r") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: is not a readable HDF5 file: {error}") from error


def list_examples(path: Path, file: h5py.File) -> list[Example]:
    """Check the layout of an open file, and list its accelerations."""
    if (version := file.attrs.get("format_version", FORMAT_VERSION)) not in (1, FORMAT_VERSION):
        raise InputError(f"{path}: has format version {version}; upgrade radial-flow to read it")
    groups = [name for name in ("/", *file) if f"{name}/IMAGE" in file]
    if not groups or not {"VELOCITY", "WEIGHT"} <= file.keys():
        raise InputError(f"{path}: is not a training file, which has IMAGE, VELOCITY and WEIGHT")
    shape: Any = getattr(file["WEIGHT"], "shape", ())
    if len(shape) != 3 or not 1 <= min(shape) <= max(shape) <= MAX_SIDE:
        raise InputError(f"{path}: WEIGHT must be 3D, at most {MAX_SIDE} a side, not {shape}")
    channels = {"/VELOCITY": 3} | {f"{group}/IMAGE": 6 for group in groups}
    channels |= {f"{group}/VELOCITY": 3 for group in groups if "VELOCITY" in file[group]}
    for key, count in channels.items():
        if (found := getattr(file[key], "shape", None)) != (*shape, count):
            raise InputError(f"{path}: {key.strip('/')} has shape {found}, not {(*shape, count)}")
    return [
        Example(path, name, float(about.get("accel", 1)), shape, int(about.get("frames", 1)))
        for name in groups
        for about in [file[name].attrs]
    ]


def _fingerprint(path: Path, file: h5py.File) -> str:
    """A digest of the middle plane of every image and of the target: quick, yet specific."""
    digest = hashlib.sha256()
    for key in ("VELOCITY", *(f"{example.group}/IMAGE" for example in list_examples(path, file))):
        digest.update(file[key][len(file[key]) // 2].tobytes())
    return digest.hexdigest()[:16]


def find_subjects(folder: Path) -> list[StoredSubject]:
    """List a training set. Files outside a split's folder, as the authors keep them, train."""
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder; make a training set with make-dataset")
    places = [(folder, "train"), *((folder / split, split) for split in SPLITS)]
    subjects: dict[str, StoredSubject] = {}
    owners: dict[str, tuple[str, str]] = {}
    for place, split in places:
        for path in sorted(place.glob("[!.]*.[hH]5")):
            part, source = _describe(path, split)
            for key in (part.name, source):
                name, first_split = owners.setdefault(key, (part.name, split))
                if (name, first_split) != (part.name, split):
                    raise InputError(f"{path}: repeats the subject {name} of split {first_split}")
            subjects[part.name] = (
                _joined(subjects[part.name], part) if part.name in subjects else part
            )
    if not subjects:
        raise InputError(f"{folder}: holds no training files; make them with make-dataset")
    return sorted(subjects.values(), key=lambda subject: subject.name)


def _describe(path: Path, split: str) -> tuple[StoredSubject, str]:
    """Return what one file holds of its subject, and the identity of its raw scan."""
    with open_file(path) as file:
        examples = tuple(sorted(list_examples(path, file), key=_order))
        identity = str(file.attrs.get("identity") or _fingerprint(path, file))
        name, simulated = str(file.attrs.get("subject", path.stem)), file.attrs.get("simulated")
        source = str(file.attrs.get("source", identity))
    return StoredSubject(name, split, bool(simulated), identity, examples), source


def _order(example: Example) -> tuple[int, float]:
    return example.frames, example.accel


def _joined(first: StoredSubject, second: StoredSubject) -> StoredSubject:
    examples = tuple(sorted(first.examples + second.examples, key=_order))
    identity = first.identity + second.identity
    return StoredSubject(first.name, first.split, first.simulated, identity, examples)
