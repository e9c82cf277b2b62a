"""What a sweep compares, and what it judges by."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Self, TypeAlias

from accel_study.cohort.accelerations import parse_accelerations, seeds_for
from accel_study.cohort.subject import Subject
from accel_study.sweep.mask import check_fraction
from accel_study.sweep.model_ref import AnyModel, ModelRef
from accel_study.sweep.probes import Probe
from accel_study.sweep.samples import INDEPENDENT, REFERENCE, TRUTH, independent_samples, samples
from accel_study.sweep.trial import HELD_OUT_ACCEL
from recon.methods.method import Method, method_of, resolved_settings
from recon.plumbing.errors import InputError
from recon.settings import Settings

Models: TypeAlias = AnyModel | Iterable[AnyModel]
Methods: TypeAlias = str | Method | Iterable[str | Method] | None
Seeds: TypeAlias = str | int | Iterable[int] | None

PAPER_ACCELS = (1, 2, 3, 4, 5, 6)
_JUDGES = {"shared": REFERENCE, "independent": INDEPENDENT, "truth": TRUTH}


@dataclass(frozen=True)
class SweepDesign:
    """Every combination of these is measured.

    Attributes:
        models: each gives velocities from every reconstruction.
        methods: each reconstruction's settings, by name. The first also makes the references.
        accels: in rising order.
        seeds: of the subsampling.
        fraction: of the angiogram's voxels that make the vessel mask.
        judge: `REFERENCE`, `INDEPENDENT` or `TRUTH`: what the summary and Figure 5 compare with.
        companions: further models, for the figure of equal scan time alone.
    """

    models: tuple[ModelRef, ...]
    methods: Mapping[str, Settings]
    accels: tuple[float, ...]
    seeds: tuple[int, ...]
    fraction: float
    judge: str
    companions: tuple[ModelRef, ...] = ()

    @classmethod
    def of(
        cls,
        model: Models,
        accels: str | Iterable[float],
        fraction: float,
        settings: Settings | None,
        methods: Methods = None,
        seeds: Seeds = None,
        reference: str = "shared",
        subjects: Sequence[Subject] = (),
    ) -> Self:
        """Check the options of `run_sweep`, and that no model has learnt from `subjects`."""
        check_fraction(fraction)
        settings, accels = settings or Settings(), parse_accelerations(accels)
        seeds, ways = seeds_for(seeds, settings), _methods(methods, settings)
        is_papers = len(ways) == settings.frames == 1
        judge = _judge(
            reference, is_papers, bool(subjects) and all(s.is_simulated for s in subjects)
        )
        if judge == INDEPENDENT and accels[-1] < HELD_OUT_ACCEL:
            raise InputError(
                "an independent reference takes half of the spokes: give an accel of "
                f"{HELD_OUT_ACCEL} or more, or --reference shared"
            )
        models = tuple(dict.fromkeys(map(ModelRef.of, _listed(model))))
        _require_names("model", [one.name for one in models])
        companions = (ModelRef.of("four-point"),) if is_papers and model == "default" else ()
        for one in (*models, *companions):
            one.refuse_known(subjects)
        return cls(models, ways, accels, seeds, fraction, judge, companions)

    @property
    def model(self) -> ModelRef:
        """The first, for what shows only one."""
        return self.models[0]

    @property
    def method(self) -> str:
        """That of the references."""
        return next(iter(self.methods))

    @property
    def settings(self) -> Settings:
        return self.methods[self.method]

    @property
    def options(self) -> Mapping[str, object]:
        """What the output folder records."""
        about = ("name", "identity", "notice")
        return resolved_settings(self.settings) | {
            "accel": self.accels,
            "seed": self.seeds,
            "fraction": self.fraction,
            "model": [{key: getattr(model, key) for key in about} for model in self.models],
            "method": {name: method_of(one).options(one) for name, one in self.methods.items()},
            "reference": self.judge,
        }

    def scanned(self, subject: Subject) -> Subject:
        """A seed is scanned with a pulse if it is to be cut into frames."""
        return subject.with_pulse() if self.settings.frames > 1 else subject

    def probes(self, with_companions: bool = False) -> list[Probe]:
        """The velocity samples of every combination, the same for every subject."""
        probes, models = [], self.models + self.companions * with_companions
        for way, seed, r, model in product(self.methods, self.seeds, self.accels, models):
            is_apart = self.judge == INDEPENDENT and r >= HELD_OUT_ACCEL
            measure: Any = independent_samples if is_apart else samples
            probes.append(Probe(measure, r, way, (model,), seed=seed, is_independent=is_apart))
        return probes


def _listed(given: Any) -> list[Any]:
    """Split text at its commas, unless it is a path that has some."""
    if isinstance(given, str) and not Path(given).exists():
        return [word.strip() for word in given.split(",") if word.strip()]
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _methods(methods: Methods, settings: Settings) -> dict[str, Settings]:
    """The default reconstruction, and with any that are named also gridding."""
    named = [one for one in (*_listed(methods), settings.method) if one is not None]
    default = method_of(replace(settings, method=None)).name
    ways: list[Any] = []
    for one in [default, "gridding", *named] if named else [default]:
        if (way := one.lower() if isinstance(one, str) else one) not in ways:
            ways.append(way)
    each = [replace(settings, method=way, accel=1.0, seed=0) for way in ways]
    names = [method_of(one).name for one in each]
    _require_names("method", names)
    return dict(zip(names, each, strict=True))


def _require_names(kind: str, names: Sequence[str]) -> None:
    if not names:
        raise InputError(f"{kind} must list at least one")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two {kind}s are named {twice[0]}, and each curve needs its own name")


def _judge(reference: str, is_papers: bool, has_truth: bool) -> str:
    if reference == "auto":  # the shared reference flatters whichever method made it
        return REFERENCE if is_papers else TRUTH if has_truth else INDEPENDENT
    if reference not in _JUDGES:
        raise InputError(f"reference must be auto, {', '.join(_JUDGES)}, not {reference!r}")
    if reference == "truth" and not has_truth:
        raise InputError("reference truth needs test subjects that are all simulated")
    return _JUDGES[reference]
