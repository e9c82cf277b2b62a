"""The few protocol values that a reconstruction needs. No name or date is ever parsed."""

import re
from contextlib import suppress
from io import FileIO
from typing import Any

import numpy as np

from recon.formats.parameters.overrides import ScanOverrides
from recon.formats.raw.contents import Space
from recon.formats.raw.extra import scanner_library
from recon.formats.raw.header import plausible_parameters
from recon.formats.raw.records import SIEMENS_TICK_MS
from recon.formats.raw.twix.blocks import Measurement

_MAX_PROTOCOL_BYTES = 2**25
_OVERSAMPLING = 2
_WANTED_LINES = re.compile(
    r"^(?:sKSpace\.lBaseResolution|sSliceArray\.asSlice\[0\]\.dReadoutFOV"
    r"|sRXSPEC\.alDwellTime\[0\]|sAngio\.sFlowArray\.(?:lSize|asElm\[\d\]\.nVelocity))"
    r"[ \t]*=[ \t]*[\d.]{1,20}(?=\r?$)",
    re.MULTILINE,
)
_WANTED_PARAMETERS = re.compile(
    r'<Param\w{4,6}\."(?:tPatientPosition|flMagneticFieldStrength)">\s{0,99}\{[^}]{0,99}\}'
)


class Protocol:
    """The protocol of one measurement."""

    def __init__(self, file: FileIO, measurement: Measurement) -> None:
        parsers = scanner_library("twixtools").twixprot
        file.seek(measurement.start)
        size = min(measurement.blocks_at - measurement.start, _MAX_PROTOCOL_BYTES)
        text = file.read(size).decode("latin1")
        # Where a value stands in several sections, the parsers keep the last that they are given.
        self._values = parsers.parse_ascconv("\n".join(_WANTED_LINES.findall(text)[::-1]) + "\n")
        for parameter in _WANTED_PARAMETERS.findall(text)[::-1]:
            self._values |= {k: v for k, v in parsers.parse_xprot(parameter).items() if v != ""}

    @property
    def dwell_us(self) -> float:
        return self._number("sRXSPEC", "alDwellTime", 0) / 1000

    def spaces(self) -> tuple[Space, Space]:
        """Return the encoded and the shown grid: cubes, as a radial scan has only a readout."""
        matrix = self._number("sKSpace", "lBaseResolution")
        fov = self._number("sSliceArray", "asSlice", 0, "dReadoutFOV")
        encoded, shown = (
            Space(np.full(3, n * matrix), np.full(3, n * fov)) for n in (_OVERSAMPLING, 1)
        )
        return encoded, shown

    def vencs(self) -> list[float]:
        count = min(np.nan_to_num(self._number("sAngio", "sFlowArray", "lSize")), 10)
        return [
            self._number("sAngio", "sFlowArray", "asElm", n, "nVelocity") for n in range(int(count))
        ]

    def parameters(self, head: np.ndarray) -> ScanOverrides:
        """Return what the file states plausibly. `head` holds the imaging blocks' headers."""
        place = head["SliceData"]
        scalar, *vector = np.median(place["Quaternion"], axis=0)
        directions = scanner_library("twixtools.quat").quaternion_to_directions
        phase, read, normal = directions([*vector, scalar])
        is_rotation = abs(np.linalg.norm([scalar, *vector]) - 1) < 1e-2
        return plausible_parameters(
            directions_lps=np.array([read, phase, normal]) * is_rotation,
            centre_lps=np.array([np.median(place["SlicePos"][n]) for n in ("Sag", "Cor", "Tra")]),
            vencs=self.vencs(),
            b0_t=self._number("flMagneticFieldStrength"),
            position=str(self._values.get("tPatientPosition")),
            conjugate=True,
            tick_ms=SIEMENS_TICK_MS,
        )

    def _number(self, *keys: str | int) -> float:
        value: Any = self._values
        with suppress(LookupError, TypeError, ValueError):
            for key in keys:
                value = value[key]
            return float(value)
        return np.nan
