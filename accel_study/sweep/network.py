"""A user's own network, as a study sees it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.plumbing.errors import InputError
from recon.result import Result
from recon.velocity.angiogram import angiogram


@dataclass(frozen=True)
class Network:
    """Anything that turns a reconstruction into velocities. It goes wherever a model's name does.

    Attributes:
        name: labels its rows and curves.
        predict: gives (frame, 3, z, y, x) velocities in cm/s from the whole 4-point `Result`, which
            it must not change. It must be picklable to run on workers.
        version: text that changes with its weights, so that no stale work is reused.
        encodes: 3 if it reads only `three_point_input`, and so shortens the scan; else 4.
        learnt_from: the names of its training subjects, on which it is never scored.
    """

    name: str
    predict: Callable[[Result], ArrayLike]
    version: str
    encodes: int = 3
    learnt_from: Collection[str] = ()

    def __post_init__(self) -> None:
        if not self.name or self.encodes not in (3, 4):
            raise InputError(f"network {self.name!r} needs a name, and 3 or 4 as its encodes")

    def infer(self, result: Result) -> Result:
        """Return `result` with this network's velocities and their angiogram."""
        velocity = np.asarray(self.predict(result), np.float32)
        if velocity.shape != (shape := result.volumes["velocity"].shape):
            raise InputError(f"{self.name}: gave velocities of shape {velocity.shape}, not {shape}")
        if not np.isfinite(velocity).all():
            raise InputError(f"{self.name}: gave velocities that are not finite")
        assert result.venc_cm_s
        vessels = [
            angiogram(result.magnitude[frame], one, result.venc_cm_s)
            for frame, one in enumerate(velocity)
        ]
        made_by = {"model_name": self.name, "model_identity": self.version, "model_notice": ""}
        changes: dict[str, Any] = {"attributes": {**result.attributes, **made_by}, "average": None}
        return replace(result, velocity=velocity, angiogram=np.stack(vessels), **changes)
