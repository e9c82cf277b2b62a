"""What a reader finds in a file, before any parameter is resolved."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from recon.formats.parameters.overrides import ScanOverrides
from recon.scan import Spokes


@dataclass(frozen=True, eq=False)
class Contents:
    """One raw file.

    Attributes:
        format: its name, for people.
        spokes: one entry per encode, with k as (kx, ky, kz) in the file's own units and sign.
        coil_count: receive channels.
        load: `load(encode, coils)` gives each coil's samples spoke by spoke, in any shape and
            complex type, preferably as a view of the file.
        load_noise: gives (coil, sample) noise at the imaging bandwidth, if the file has any.
        header: the parameters that the file states.
        encoded_matrix: (z, y, x) voxels across the FOV at the acquired resolution, if stated.
        tick_ms: if the spokes' times count ticks and not seconds, the usual length of one.
    """

    format: str
    spokes: tuple[Spokes, ...]
    coil_count: int
    load: Callable[[int, range], Iterable[np.ndarray]]
    load_noise: Callable[[], np.ndarray] | None = None
    header: ScanOverrides = field(default_factory=ScanOverrides)
    encoded_matrix: np.ndarray | None = None
    tick_ms: float | None = None
