"""One NIfTI file of a flow data set, read plane by plane."""

import gzip
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import nibabel
import numpy as np

from recon.formats.images.stored import check_extent
from recon.formats.nifti import open_nifti
from recon.formats.raw.samples import StoredArray, unpacked_once
from recon.geometry import Geometry
from recon.plumbing.errors import InputError, reading_file

SAME_PLACE_MM = 0.05

_CHUNK_BYTES = 2**22


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def nifti_stem(path: Path) -> str:
    return path.name[: path.name.lower().rindex(".nii")]


@dataclass(frozen=True, eq=False)
class NiftiFile:
    """A header, with the values left on disk."""

    path: Path
    image: nibabel.Nifti1Pair
    geometry: Geometry

    @classmethod
    def open(cls, path: Path) -> Self:
        with reading_file(path.name):
            return cls(path, *open_nifti(path))

    @property
    def frame_count(self) -> int:
        return int((*self.image.shape, 1)[3])

    @property
    def component_count(self) -> int:
        return math.prod(self.image.shape[4:])

    def is_on(self, other: Geometry) -> bool:
        corners = np.array([[*corner, 1] for corner in np.ndindex(2, 2, 2)])
        corners = corners * (*other.shape[::-1], 1)
        distance = np.abs(corners @ (self.geometry.affine - other.affine).T).max()
        return self.geometry.shape == other.shape and bool(distance < SAME_PLACE_MM)

    def read(self, frame: int, planes: slice, component: int = 0) -> np.ndarray:
        """Return (z, y, x) float32 values, scaled as the header says."""
        with reading_file(self.path.name):
            values = self._view()[component, frame, planes].astype(np.float32)
        values *= self._proxy.slope
        values += self._proxy.inter
        return values

    @property
    def _proxy(self) -> Any:
        return self.image.dataobj

    @cached_property
    def _view(self) -> Callable[[], np.ndarray]:
        """gzip cannot seek, and checks its sum only at the end, so it is unpacked to disk once."""
        check_extent(self.geometry.shape, self.frame_count)
        if self._proxy.dtype.kind == "c":
            raise InputError("holds complex numbers; magnitude and phase are needed")
        shape = (self.component_count, self.frame_count, *self.geometry.shape)
        path, array = (
            self.path,
            StoredArray(self.path, self._proxy.offset, shape, self._proxy.dtype),
        )
        if path.suffix.lower() != ".gz":
            array.check_end("it", path.stat().st_size)
            return array.view
        size = array.offset + math.prod(shape) * array.dtype.itemsize

        def unpack(file: IO[bytes]) -> None:
            with gzip.open(path) as packed:
                while file.tell() <= size and (chunk := packed.read(_CHUNK_BYTES)):
                    file.write(chunk)
            array.check_end("it", file.tell())

        scratch = unpacked_once(unpack, size)
        return lambda: replace(array, file=scratch()).view()
