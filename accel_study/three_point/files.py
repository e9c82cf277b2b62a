"""Inference from file to file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from accel_study.networks.model_file import Model
from accel_study.three_point.channels import to_encodes
from accel_study.three_point.inference import (
    PRESCALED,
    infer_parts,
    model_attributes,
    require_input,
)
from accel_study.three_point.loading import load_model
from accel_study.three_point.training_set import list_examples, open_file
from recon.formats import open_result
from recon.formats.result_file import has_attributes, write_result
from recon.geometry import Geometry
from recon.plumbing.errors import naming
from recon.plumbing.identity import digest, file_identity
from recon.plumbing.locks import reserved_file
from recon.plumbing.outputs import claim_file, require_disk
from recon.result import Result
from recon.sparse_frames import SparseFrames
from recon.velocity.cine import Part

BYTES_PER_VOXEL = 48
"""Three complex encodes, three velocities, the magnitude, the angiogram and the uncertainty."""

PAPER_VOXEL_MM = 220 / 320
"""The authors' training files hold no geometry, so they get that of their paper."""


def infer_file(
    source: str | Path,
    output: str | Path,
    model: Model | str | Path = "default",
    *,
    venc_cm_s: float | str | None = None,
    correct_background: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a network's result for a result file or a training file, a frame at a time.

    See `infer` for the arguments. `overwrite` allows replacing a different earlier result.
    """
    source, output = Path(source), Path(output)
    loaded = model if isinstance(model, Model) else load_model(model)
    with open_input(source) as result, reserved_file(output):
        with naming(source):
            require_input(result, loaded)
        stamp = {"inferred_from": digest(file_identity(source), venc_cm_s)}
        expected = stamp | model_attributes(loaded, correct_background)
        claim_file(
            output,
            overwrite=overwrite,
            inputs=[source, loaded.path],
            is_same=lambda path: has_attributes(path, expected),
        )
        require_disk(output, BYTES_PER_VOXEL * _stored_voxels(result))

        def parts() -> Iterator[Part]:
            stamped = replace(result, attributes={**result.attributes, **stamp})
            with naming(source):
                yield from infer_parts(stamped, loaded, venc_cm_s, correct_background)

        write_result(output, parts(), result.frame_count)


def _stored_voxels(result: Result) -> int:
    volume = result.magnitude
    return (
        volume.still.size + volume.values.size if isinstance(volume, SparseFrames) else volume.size
    )


@contextmanager
def open_input(path: Path) -> Iterator[Result]:
    """Open a result file, or present a training file's least accelerated image as one."""
    if not _is_training_file(path):
        with open_result(path) as result:
            yield result
        return
    with open_file(path) as file:
        example = min(list_examples(path, file), key=lambda example: example.accel)
        venc_cm_s, affine = file.attrs.get("venc_cm_s"), file.attrs.get("affine")
    geometry = Geometry.from_fov(example.shape, PAPER_VOXEL_MM * np.array(example.shape))
    image, magnitude = example.read_many(["image", "magnitude"])
    yield Result(
        geometry if affine is None else Geometry(example.shape, affine),
        magnitude,
        three_point_input=to_encodes(image)[None],
        venc_cm_s=venc_cm_s,
        attributes={"accel": example.accel, PRESCALED: True},
    )


def _is_training_file(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with open_file(path) as file:
        return "VELOCITY" in file or "IMAGE" in file
