"""What the corrections hand on to each other.

The calibration encodes speak for all encodes, and any other only for itself, so that nothing in the
3-point input is learnt from the reference.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from recon.corrections.centre import Agreement, Centre
from recon.corrections.delays import estimate_delays
from recon.corrections.order import is_out_of_order
from recon.plumbing.errors import InputError
from recon.plumbing.threads import in_threads
from recon.sampling.survey import Survey
from recon.scan import RawScan, Spokes
from recon.velocity.encoding import calibration_encodes, leading_encode

USUAL_SPOKE_INTERVAL_S = 0.03
"""Stands in where a scan has no clock."""


class Judgement(NamedTuple):
    """What the centre of k-space says of one encode's used spokes.

    Attributes:
        delays: (3, 3) in samples. Encodes that do not clearly differ have the leader's.
        obstacle: why they could not be estimated.
        agreement: None if the centre cannot be modelled.
    """

    delays: np.ndarray
    obstacle: str | None
    agreement: Agreement | None


@dataclass(frozen=True, eq=False)
class Surveyed:
    """A scan, and what one pass over its samples gathered.

    Attributes:
        scan: as corrected so far.
        surveys: by encode, corrected likewise.
        judgements: by encode; empty until `judged`, and again once spokes are left out.
    """

    scan: RawScan
    surveys: Mapping[int, Survey]
    judgements: Mapping[int, Judgement]

    @property
    def speakers(self) -> tuple[int, ...]:
        return calibration_encodes(self.scan.parameters.first_moments)

    @property
    def leader(self) -> int:
        return leading_encode(self.scan.parameters.first_moments)

    @property
    def agreements(self) -> dict[int, Agreement]:
        """Of the judged encodes that could be modelled, the leader first."""
        return {e: one.agreement for e, one in self.judgements.items() if one.agreement}

    @property
    def extent(self) -> np.ndarray:
        """(x, y, z) in FOVs: what the centre's model takes for the FOV.

        Finely sampled readouts can hold far more than is reconstructed, and all of it is in k = 0.
        """
        steps = np.abs(np.diff(self.surveys[self.leader].probed_k, axis=1)).max(axis=(0, 1))
        return np.maximum(0.5 / np.maximum(steps, 0.02), 1).astype(np.float32)

    def judged(self) -> Self:
        if self.judgements:
            return self
        geometry, extent = self.scan.parameters.geometry, self.extent
        fov_xyz = (geometry.voxel_size_mm * geometry.shape)[::-1] * extent
        encodes = sorted(self.surveys, key=lambda encode: encode != self.leader)
        centres = {e: Centre.of(self.scan.spokes[e], self.surveys[e], extent) for e in encodes}
        if is_out_of_order(centres[self.leader]):
            raise InputError(
                "spokes that should lie side by side have unrelated samples, so the trajectory "
                "has them in another order than the scan; check trajectory"
            )
        lead = estimate_delays(centres[self.leader], fov_xyz)

        def judge(encode: int) -> Judgement:
            centre = centres[encode]
            own = lead if encode == self.leader else estimate_delays(centre, fov_xyz, lead.delays)
            agreement = own.model.compare(centre.delayed(own.delays)) if own.model else None
            return Judgement(own.delays * extent / extent[:, None], own.obstacle, agreement)

        return replace(self, judgements=dict(zip(encodes, in_threads(judge, encodes), strict=True)))

    def noting(self, **facts: Any) -> Self:
        record = {**self.scan.corrections, **facts}
        return replace(self, scan=replace(self.scan, corrections=record))

    def without(self, spoilt: Mapping[int, np.ndarray]) -> Self:
        """Leave out each encode's `spoilt` spokes, and those of the speakers in all.

        The streaks of static tissue cancel in the velocities only if the encodes share spokes.
        """
        if not any(map(len, spoilt.values())):
            return self
        encodes = self.scan.spokes

        def keep(encode: int, spokes: Spokes) -> Spokes:
            alike = (e for e in self.speakers if len(encodes[e].k) == len(spokes.k))
            lists = [spoilt[e] for e in (encode, *alike) if e in spoilt]
            kept = np.setdiff1d(spokes.used, np.concatenate([spokes.used[:0], *lists]))
            # Where nearly all spokes are spoilt, there is nothing better to keep.
            return replace(spokes, kept=kept) if 5 * len(kept) > len(spokes.used) else spokes

        scan = replace(self.scan, spokes=tuple(keep(*item) for item in enumerate(encodes)))
        return replace(self, scan=scan, judgements={})

    def time_s(self, encode: int) -> np.ndarray:
        """(used spoke,) when each was taken."""
        spokes = self.scan.spokes[encode]
        if spokes.time_s is not None and np.ptp(clock := spokes.time_s[spokes.used]) > 0:
            return clock
        return USUAL_SPOKE_INTERVAL_S * spokes.used
