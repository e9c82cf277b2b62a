"""From the complex images of all encodes to the volumes of a result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from recon.plumbing.arrays import Array, to_host
from recon.quality.figures import flow_quality
from recon.result import Result
from recon.scan import ScanParameters
from recon.settings import Settings
from recon.velocity.background import Background, fit_background
from recon.velocity.encoding import gives_velocity, three_point_encodes
from recon.velocity.encoding_check import EncodingCheck, check_encoding
from recon.velocity.measure import measure_velocity, phases_at
from recon.velocity.unwrap import Wraps


@dataclass(frozen=True, eq=False)
class Decoding:
    """How a scan's images become velocities. It is learnt once, from the time average.

    Attributes:
        parameters: the scan's, with the first moments that the encoding check left.
        background: None if the encodes give no velocity.
        check: None if the encoding was not checked.
    """

    parameters: ScanParameters
    background: Background | None
    check: EncodingCheck | None = None

    @classmethod
    def learn(cls, average: Array, parameters: ScanParameters, settings: Settings) -> Self:
        """Learn from (encode, z, y, x) images of all spokes."""
        if not gives_velocity(parameters.first_moments):
            return cls(parameters, None)
        background = fit_background(average, parameters, settings.background)
        if not settings.check_encoding:
            return cls(parameters, background)
        check = check_encoding(
            partial(phases_at, average, background),
            parameters.geometry,
            parameters.first_moments,
            is_declared=not parameters.encoding_is_assumed,
        )
        return cls(replace(parameters, first_moments=check.first_moments), background, check)

    @property
    def attributes(self) -> Mapping[str, Any]:
        """What a result records of this stage. None stands for what does not apply."""
        return {
            "first_moments": self.parameters.first_moments,
            "maxwell_rad_m2": self.parameters.maxwell_rad_m2,
            "fov_origin": self.parameters.origins.get("fov_mm"),
            **(self.background.attributes if self.background else {}),
            **(self.check.attributes if self.check else {}),
        }


def decode(images: Array, decoding: Decoding, unwrap: bool = False, search: bool = True) -> Result:
    """One frame from (encode, z, y, x) images. Its attributes are its own quality figures.

    Without `search` no wraps are looked for, as in a cine whose frames are unwrapped together.
    """
    parameters, background, quality = decoding.parameters, decoding.background, {}
    if background is None:
        volumes = {"magnitude": sum(abs(image) for image in images) / len(images)}
    else:
        flow = measure_velocity(images, parameters, background)
        wraps = (
            Wraps.find(flow.velocity[None], flow.magnitude, flow.angiogram, parameters)
            if search
            else Wraps.none(flow.magnitude, flow.angiogram)
        )
        volumes, quality = flow._asdict(), flow_quality(flow, parameters, background.tissue, wraps)
    if len(images) == 1:
        volumes["image"] = images[0]
    if encodes := three_point_encodes(parameters.first_moments):
        in_a_row = encodes == tuple(range(encodes[0], encodes[0] + 3))  # a view saves a copy
        volumes["three_point_input"] = images[encodes[0] :][:3] if in_a_row else images[[*encodes]]
    framed: dict[str, Any] = {name: to_host(volume)[None] for name, volume in volumes.items()}
    if unwrap and background is not None:
        assert parameters.venc_cm_s is not None
        wraps.mend(**{name: framed[name] for name in flow._fields}, venc_cm_s=parameters.venc_cm_s)
    return Result(parameters.geometry, **framed, venc_cm_s=parameters.venc_cm_s, attributes=quality)
