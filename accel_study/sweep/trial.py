"""One subject at one acceleration, beside the unaccelerated reference that it is judged by."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import recon
from accel_study import three_point
from accel_study.cohort.subject import Subject
from accel_study.statistics.regression import MIN_PAIRS
from accel_study.sweep.mask import vessel_mask
from accel_study.sweep.model_ref import ModelRef
from recon.device import require_memory
from recon.plumbing.errors import InputError
from recon.result import Result
from recon.scan import RawScan
from recon.settings import Settings
from recon.simulation.truth import Truth
from recon.velocity.encoding import gives_velocity, three_point_encodes


@dataclass(frozen=True, eq=False)
class Baseline:
    """What all trials of a subject share.

    Attributes:
        reference: the 4-point result of all spokes, by gridding.
        mask: (z, y, x), the paper's vessel mask of the reference.
        truth: of a simulated subject.
        subject: None for a scan in memory.
        device: where networks run.
        shared: work that one measurement keeps for the next.
    """

    reference: Result
    mask: np.ndarray
    truth: Truth | None
    subject: Subject | None
    device: str
    shared: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Trial:
    """A reconstruction of some of the spokes."""

    baseline: Baseline
    accel: float
    method: str
    four_point: Result
    _inferred: tuple[ModelRef, Result] | None = None

    def three_point(self, model: ModelRef) -> Result:
        """The velocities that `model` gives. The last model's are kept for the next call."""
        if self._inferred is None or self._inferred[0] != model:
            network = model.load(self.baseline.device)
            self._inferred = model, three_point.infer(self.four_point, network)
        return self._inferred[1]


def settings_for(method: str, settings: Settings) -> Settings:
    """The settings of a trial, whose method is gridding or else the one that they hold."""
    return replace(settings, method=method) if method == "gridding" else settings


def run_trials(
    scan: RawScan,
    accels: dict[str, Sequence[float]],
    settings: Settings,
    fraction: float,
    truth: Truth | None = None,
    subject: Subject | None = None,
) -> Iterator[Trial]:
    """Read `scan` once, and reconstruct it by each method at its accelerations, in rising order."""
    moments = scan.parameters.first_moments
    if not (gives_velocity(moments) and three_point_encodes(moments)):
        raise InputError(f"{scan.name}: comparing 3 and 4 points needs 4-point referenced encoding")
    baseline = None
    reference_first: dict[str, Sequence[float]] = {"gridding": (), **accels}
    if len(reference_first) > 1:  # each method would read the file anew
        require_memory(scan.sample_bytes, f"{scan.name}: holding its samples")
        scan = scan.in_memory()
    for method, wanted in reference_first.items():
        todo = sorted({1.0, *wanted} if baseline is None else wanted)
        results = recon.reconstruct_accelerations(scan, todo, settings_for(method, settings))
        for accel in todo:
            result = next(results)
            if baseline is None:
                mask = _mask_of(scan.name, result, fraction)
                reference = replace(result, three_point_input=None)
                baseline = Baseline(reference, mask, truth, subject, settings.device)
            if accel in wanted:
                yield Trial(baseline, accel, method, result)
            del result  # or it would stay in memory while the next is made


def _mask_of(name: str, reference: Result, fraction: float) -> np.ndarray:
    mask = vessel_mask(np.mean(reference.volumes["angiogram"], axis=0), fraction)
    if mask.sum() < MIN_PAIRS:
        raise InputError(f"{name}: the vessel mask is empty; is there flow? Try a larger fraction")
    return mask
