"""What a reconstruction method offers. A user's own subclass goes wherever a name does."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from recon.imaging import Imaging
from recon.plumbing.arrays import Array
from recon.plumbing.code_version import code_version
from recon.plumbing.console import progress
from recon.plumbing.errors import InputError
from recon.plumbing.identity import digest
from recon.sampling.selection import Selection
from recon.scan import RawScan
from recon.settings import METHODS, Settings
from recon.velocity.cine import Changes, Request


class Method(ABC):
    """Turns a prepared scan into complex images. Only `name` and `images` must be written.

    An instance must be picklable to run on a cohort's workers.
    """

    name: str
    """Labels results and curves."""

    @abstractmethod
    def images(self, imaging: Imaging, selections: Sequence[Selection]) -> Array:
        """Return (encode, z, y, x) complex64 from one selection of spokes per encode."""

    def frames(self, imaging: Imaging, average: Array) -> Iterator[Array]:
        """Yield each cardiac frame's images, given those of all spokes."""
        for number in progress(range(imaging.settings.frames), "frames"):
            yield self.images(imaging, imaging.frame_selections(number))

    def changes(
        self, imaging: Imaging, average: Array, requests: Sequence[Request]
    ) -> list[Changes] | None:
        """Return a cine as the voxels that differ from `average`, or None to give `frames`."""
        return None

    def options(self, settings: Settings) -> Mapping[str, Any]:
        """The text and numbers that shape the images, with defaults filled in.

        They are stored in the result. Give a digest here of any weights that the method loads.
        """
        return {}

    def volumes_held(self, encodes: int, settings: Settings) -> int:
        """The most complex volumes in memory at once, so that too large a job is refused early."""
        return encodes + 5

    def reweigh(self, weights: np.ndarray, scan: RawScan, settings: Settings) -> np.ndarray:
        """Adapt (spoke, sample) density weights before anything uses them."""
        return weights

    def identity(self, settings: Settings) -> str:
        """A digest that changes with the method's options and its code."""
        return digest(self.name, dict(self.options(settings)), code_version(type(self)))


def method_of(settings: Settings) -> Method:
    """Return the method that `settings` names or holds."""
    is_plain_cine = settings.frames > 1 and not settings.view_sharing
    method = settings.method or ("llr" if is_plain_cine else "gridding")
    if isinstance(method, str):
        return pkgutil.resolve_name(METHODS[method])()
    if not isinstance(method, Method):
        raise InputError(f"method must be a name or an instance of recon.Method, not {method!r}")
    return method


def resolved_settings(settings: Settings) -> dict[str, Any]:
    """The settings that shape a result, so that typing a default changes nothing.

    The device is not among them, so a run may change it.
    """
    method = method_of(settings)
    given = {name: value for name, value in vars(settings).items() if name != "device"}
    unused = {"iterations": None, "regularisation": None}
    return given | unused | dict(method.options(settings)) | {"method": method.name}
