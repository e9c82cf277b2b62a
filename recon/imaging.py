"""From a raw scan to all that a method needs: its kept spokes, their weights and the coil maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from recon.coils.calibration import Calibration, calibrate
from recon.corrections.steps import corrected
from recon.nufft import Nufft
from recon.plumbing.arrays import Array
from recon.sampling.density import density_weights
from recon.sampling.gating import Gating, gate, rhythm_attributes
from recon.sampling.heartbeats import heartbeats_of
from recon.sampling.pulse import central_pulse
from recon.sampling.selection import Selection, grid, select
from recon.sampling.subsample import subsample
from recon.scan import RawScan, trajectory_groups
from recon.settings import Settings
from recon.velocity.encoding import calibration_encodes

Reweigh: TypeAlias = Callable[[np.ndarray, RawScan, Settings], np.ndarray]
"""A method's change to (spoke, sample) density weights."""


@dataclass(frozen=True, eq=False)
class Imaging:
    """A scan that is subsampled, corrected, gated and calibrated: what a method starts from.

    Attributes:
        scan: after the corrections.
        settings: see `Settings`.
        selections: per encode, all the spokes that are used, those of irregular beats too.
        coils: see `Calibration`.
        gating: None for a single frame.
        reweigh: the method's.
    """

    scan: RawScan
    settings: Settings
    selections: Sequence[Selection]
    coils: Calibration
    gating: Gating | None
    reweigh: Reweigh

    @classmethod
    def prepare(
        cls, scan: RawScan, settings: Settings, work_space: Nufft, reweigh: Reweigh
    ) -> Self:
        surveyed = corrected(subsample(scan, settings), settings)
        scan, leader, repair = surveyed.scan, surveyed.leader, settings.repair_triggers
        surveys = {encode: surveyed.surveys[encode] for encode in surveyed.speakers}
        kept, gating = [spokes.used for spokes in scan.spokes], None
        pulse = central_pulse(scan.spokes, surveys, leader)
        if settings.frames > 1:
            gating = gate(scan.spokes, kept, settings.frames, leader, repair, pulse)
        lead = scan.spokes[leader]
        rhythm = gating.rhythm if gating else heartbeats_of(lead, lead.used, repair, pulse)
        scan = surveyed.noting(**rhythm_attributes(rhythm)).scan

        def choose(encode: int) -> tuple[np.ndarray, np.ndarray]:
            return kept[encode], density_weights(scan.spokes[encode], kept[encode])

        selections = _select_each(scan, kept, choose, reweigh, settings, work_space)
        coils = calibrate(scan, {e: selections[e] for e in surveys}, surveys, settings)
        return cls(scan, settings, selections, coils, gating, reweigh)

    @property
    def calibration_encodes(self) -> tuple[int, ...]:
        """The only encodes from which a method may learn what it applies to all."""
        return calibration_encodes(self.scan.parameters.first_moments)

    @property
    def attributes(self) -> dict[str, object]:
        """What a result records of this stage. None stands for what does not apply."""
        scan, used = self.scan, self.selections[self.calibration_encodes[0]]
        return {
            "device": "cpu" if used.work_space.xp is np else "cuda",
            "spokes": len(used.spokes),
            "coils": scan.coil_count,
            "quality_dead_coils": self.coils.dead_coils,
            **scan.corrections,
        }

    def grid(self, selections: Sequence[Selection]) -> Array:
        """Grid one selection per encode and combine the coils: (encode, z, y, x) complex64."""
        return grid(self.coils.scan, selections, self.coils.combination)

    def frame_selections(self, number: int) -> list[Selection]:
        """Per encode, the spokes of one cardiac frame."""
        assert self.gating
        choose = partial(self.gating.frame, frame=number, view_sharing=self.settings.view_sharing)
        binned = [
            np.stack(pair) for pair in zip(self.gating.accepted, self.gating.bins, strict=True)
        ]
        work_space = self.selections[0].work_space
        return _select_each(self.scan, binned, choose, self.reweigh, self.settings, work_space)


def _select_each(
    scan: RawScan,
    choices: Sequence[np.ndarray],
    choose: Callable[[int], tuple[np.ndarray, np.ndarray]],
    reweigh: Reweigh,
    settings: Settings,
    work_space: Nufft,
) -> list[Selection]:
    """Select `choose(encode)`'s spokes, once for all encodes of one trajectory and one choice."""
    made: dict[tuple[int, bytes], Selection] = {}
    selections = []
    for encode, group in enumerate(trajectory_groups(scan.spokes)):
        if (key := (group, choices[encode].tobytes())) not in made:
            indices, weights = choose(encode)
            weights = reweigh(weights, scan, settings)
            made[key] = select(scan.spokes[encode], indices, weights, work_space)
        selections.append(made[key])
    return selections
