"""One subject at one acceleration, beside the references that it is judged by."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

import recon
from accel_study.cohort.subject import Subject
from accel_study.statistics.regression import MIN_PAIRS
from accel_study.sweep.mask import vessel_mask
from accel_study.sweep.model_ref import ModelRef
from recon.device import require_memory
from recon.plumbing.arrays import Array
from recon.plumbing.errors import InputError
from recon.result import Result
from recon.sampling.subsample import subsample
from recon.scan import RawScan
from recon.settings import Settings
from recon.simulation.truth import Truth
from recon.sparse_frames import take_voxels
from recon.velocity.encoding import gives_velocity, three_point_encodes

HELD_OUT_ACCEL = 2
"""The independent reference has the spokes that this acceleration drops, as all higher ones do."""


class Run(NamedTuple):
    """One reconstruction of a subject."""

    method: str
    seed: int
    accel: float


@dataclass(frozen=True, eq=False)
class Baseline:
    """What all trials of a subject share.

    Attributes:
        reference: the 4-point result of all spokes, by the default reconstruction.
        mask: (z, y, x), the paper's vessel mask of the reference.
        truth: of a simulated subject.
        subject: None for a scan in memory.
        device: where networks run.
        encodes: how many the scan has.
        minutes: how long it took; NaN if it has no clock.
        independent: by seed, the `in_mask` velocities of the held-out spokes.
        shared: work that one measurement keeps for the next.
    """

    reference: Result
    mask: np.ndarray
    truth: Truth | None
    subject: Subject | None
    device: str
    encodes: int
    minutes: float
    independent: dict[int, np.ndarray] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Trial:
    """A reconstruction of some of the spokes.

    Attributes:
        shared: work that one measurement keeps for the next.
    """

    baseline: Baseline
    run: Run
    four_point: Result
    shared: dict[str, Any] = field(default_factory=dict)
    _inferred: tuple[ModelRef, Result] | None = None

    def inferred(self, model: ModelRef) -> Result:
        """The velocities that `model` gives. The last model's are kept for the next call."""
        if self._inferred is None or self._inferred[0] != model:
            self._inferred = None  # or two would be in memory
            self._inferred = model, model.infer(self.four_point, self.baseline.device)
        return self._inferred[1]


def in_mask(velocity: Array, mask: np.ndarray) -> np.ndarray:
    """Turn (frame, 3, z, y, x) into (3, frame × voxel)."""
    return np.hstack(list(take_voxels(velocity, np.flatnonzero(mask))))


def held_out(scan: RawScan, settings: Settings) -> RawScan:
    """The scan with only the spokes that no trial at `HELD_OUT_ACCEL` or beyond may use."""
    tested = subsample(scan, replace(settings, accel=HELD_OUT_ACCEL))
    pairs = zip(scan.spokes, tested.spokes, strict=True)
    spokes = (replace(whole, kept=np.setdiff1d(whole.used, part.used)) for whole, part in pairs)
    return replace(scan, spokes=tuple(spokes))


def run_trials(
    scan: RawScan,
    runs: Collection[Run],
    methods: Mapping[str, Settings],
    fraction: float,
    independent_seeds: Collection[int] = (),
    truth: Truth | None = None,
    subject: Subject | None = None,
) -> Iterator[Trial]:
    """Read `scan` once, and make each of `runs` once. The first of `methods` makes references."""
    moments = scan.parameters.first_moments
    if not (gives_velocity(moments) and three_point_encodes(moments)):
        raise InputError(f"{scan.name}: comparing 3 and 4 points needs 4-point referenced encoding")
    require_memory(scan.sample_bytes, f"{scan.name}: holding its samples")
    scan, (name, plain) = scan.in_memory(), next(iter(methods.items()))
    result = recon.reconstruct(scan, plain, compact=True)
    reference = replace(result, three_point_input=None)
    mask = _mask_of(scan.name, result, fraction)
    baseline = Baseline(reference, mask, truth, subject, plain.device, len(moments), _minutes(scan))
    if (whole := Run(name, 0, 1.0)) in runs:
        yield Trial(baseline, whole, result)
    del result  # or it would stay in memory while the next is made
    for seed in independent_seeds:
        half = recon.reconstruct(held_out(scan, replace(plain, seed=seed)), plain, compact=True)
        baseline.independent[seed] = in_mask(half.velocity, mask)
        del half
    for (method, seed), group in groupby(sorted({*runs} - {whole}), lambda run: run[:2]):
        todo, settings = list(group), replace(methods[method], seed=seed)
        accels = [run.accel for run in todo]
        results = recon.reconstruct_accelerations(scan, accels, settings, compact=True)
        for run in todo:
            yield Trial(baseline, run, next(results))


def _minutes(scan: RawScan) -> float:
    clocks = [spokes.time_s for spokes in scan.spokes if spokes.time_s is not None]
    return (float(np.ptp(np.concatenate(clocks))) / 60 or np.nan) if clocks else np.nan


def _mask_of(name: str, reference: Result, fraction: float) -> np.ndarray:
    mask = vessel_mask(reference.time_average.volumes["angiogram"][0], fraction)
    if mask.sum() < MIN_PAIRS:
        raise InputError(f"{name}: the vessel mask is empty; is there flow? Try a larger fraction")
    return mask
