"""The sections on voxel velocities: the 3-point paper's, and our additions."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from accel_study.report import measures, pictures, published
from accel_study.report.page import Section, Table, without_constants
from accel_study.report.plan import (
    FOLDS,
    LOSS_WEIGHTS,
    THREE_POINT_TIME,
    Findings,
    fold_folder,
    weight_folder,
)
from accel_study.statistics import interval_table
from accel_study.sweep.equal_time import equal_time_figure, equal_time_table
from accel_study.sweep.figure import AGAINST, acceleration_figure
from accel_study.sweep.metrics import CURVE, METRICS, POINT, labels
from accel_study.sweep.model_ref import ModelRef, footnote
from accel_study.sweep.samples import FOUR_POINT, INDEPENDENT, REFERENCE, THREE_POINT, TRUTH


def images(found: Findings) -> Section:
    plan = found.plan
    probes = {FOUR_POINT: plan.slices()}
    probes |= {f"3-point, {label}": plan.slices(m) for label, m in _models(found).items()}
    rows = {label: next(found.read(probe))[1] for label, probe in probes.items()}
    return Section(
        "Figure 1: velocity images",
        f"Subject {found.tested[0]} at 1×, in the plane with most flow along x. Air is grey.",
        figures={"figure1": found.noted(pictures.image_figure(rows), *_models(found).values())},
        published=published.IMAGES,
    )


def loss_weights(found: Findings) -> Section:
    probes = {label: found.plan.samples(model) for label, model in _models(found).items()}
    counts = {
        k: pictures.densities(found.read(p), REFERENCE, THREE_POINT) for k, p in probes.items()
    }
    scores = _three_point(
        {label: found.scores([probe]) for label, probe in probes.items()}, "model"
    )
    table = interval_table(scores, ["model", "component"], METRICS)
    missing = [weight for weight in LOSS_WEIGHTS if weight not in found.plan.variants.weights]
    commands = _training({weight_folder(w): f"--set loss_weight={w}" for w in missing})
    return Section(
        "Figure 2 and Table 1: agreement at 1×, by loss weight",
        "3-point against 4-point velocities in the vessel mask, with the line of identity.",
        figures={
            "figure2": found.noted(pictures.component_figure(counts), *_models(found).values())
        },
        tables={"table1": Table(table, "Table 1.")},
        published=published.LOSS_WEIGHTS,
        lacking=f"These loss weights have no model yet: {', '.join(missing)}." if missing else "",
        commands=commands,
    )


def folds(found: Findings) -> Section:
    variants, counts, scores = found.plan.variants, {}, {}
    for fold, model in variants.folds.items():
        probe, names = found.plan.samples(model), variants.held_out[fold]
        if len(rows := found.scores([probe], among=names)):
            scores[str(fold)] = rows
            counts[f"fold {fold}"] = pictures.densities(
                found.read(probe, names), REFERENCE, THREE_POINT
            )
    figures, tables = {}, {}
    if scores:
        table = interval_table(_three_point(scores, "fold"), ["fold", "component"], METRICS)
        over_folds = table.groupby("fold")[list(METRICS)].mean().agg(["mean", "std"]).dropna()
        figures["figureS2"] = found.noted(
            pictures.component_figure(counts), *variants.folds.values()
        )
        tables["tableS1"] = Table(table, "Table S1.")
        tables["folds"] = Table(over_folds.reset_index(names="over_folds"), "Over the folds.")
    missing = [fold for fold in FOLDS if fold not in variants.folds]
    return Section(
        "Figure S2 and Table S1: five-fold cross-validation",
        "Each fold's model on the test subjects that its training held out.",
        figures,
        tables,
        published=published.FOLDS,
        lacking=f"These folds have no model yet: {', '.join(map(str, missing))}."
        if missing
        else "",
        commands=_training({fold_folder(fold): f"--fold {fold}" for fold in missing}),
    )


def acceleration(found: Findings) -> Section:
    design = found.plan.design
    probes, judge = design.probes(), design.judge
    metrics, same = found.scores(probes), found.scores(probes, FOUR_POINT)
    parts = {REFERENCE: metrics, "4-point at the same R": same[same["model"] != ""]}
    details = {"metrics": metrics}
    if judge == INDEPENDENT:
        parts[judge] = details["metrics_independent"] = found.scores(probes, judge)
    judged = parts[judge] if judge in parts else found.scores(probes, judge)
    table = interval_table(_stacked(parts, "against"), ["against", *POINT], METRICS)
    is_random = design.settings.subsampling == "random"
    return Section(
        "Figure 5 and Table S3: acceleration",
        f"{'Spokes are dropped at random' if is_random else 'The first spokes are kept'}, and all "
        "methods use the same ones. The paper's RMSE is the one about the line.",
        figures={"figure5": acceleration_figure(judged, found.note, AGAINST[judge])},
        tables={"tableS3": Table(_ordered(table), "Table S3.")},
        details=details,
        published=published.ACCELERATION,
    )


def acceleration_scatter(found: Findings) -> Section:
    plan, figures = found.plan, {}
    pairs = {"S3": (REFERENCE, THREE_POINT), "S4": (FOUR_POINT, THREE_POINT)}
    for number, (x, y) in (pairs | {"S5": (REFERENCE, FOUR_POINT)}).items():
        probes = {f"{r:g}×": plan.samples(plan.design.model, r) for r in plan.design.accels}
        panels = {r: pictures.densities(found.read(p), x, y).sum(axis=0) for r, p in probes.items()}
        figures[f"figure{number}"] = found.noted(pictures.scatter_figure(panels, x.capitalize(), y))
    return Section(
        "Figures S3 to S5: scatter at each acceleration",
        "All components pooled: 3-point against the reference, 3-point against 4-point at the "
        "same acceleration, and 4-point against the reference.",
        figures,
    )


def correction(found: Findings) -> Section:
    plan = found.plan
    after = plan.on_model(measures.corrected, plan.design.model)
    scores = {"none": found.scores([plan.samples(plan.design.model)])}
    scores["second order"] = found.scores([after])
    table = interval_table(_three_point(scores, "correction"), ["correction"], METRICS)
    names = ["mean_correction_venc", "mean_absolute_correction_venc"]
    sizes = pd.DataFrame(
        {"subject": subject, "tissue": "static"} | {name: float(arrays[name]) for name in names}
        for subject, arrays in found.read(after)
    )
    return Section(
        "Table S4: polynomial correction of 3-point velocities",
        "A second-order fit to static tissue is subtracted from the network's output at 1×.",
        tables={
            "tableS4": Table(table, "Table S4, in the vessel mask."),
            "correction": Table(interval_table(sizes, ["tissue"], names), "What was subtracted."),
        },
        published=published.CORRECTION,
    )


def truth(found: Findings) -> Section:
    title = "Error against the simulator's truth"
    text = (
        "The reference has noise of its own, which no method can predict. The truth is each "
        "voxel's mean velocity, with static tissue as zero, so partial volume counts as error."
    )
    if (metrics := found.scores(found.plan.design.probes(), TRUTH)).empty:
        return Section(title, text, lacking="No test subject is simulated, so none has a truth.")
    return Section(
        title,
        text,
        figures={"truth": acceleration_figure(metrics, found.note, AGAINST[TRUTH])},
        tables={
            "truth": Table(_ordered(interval_table(metrics, POINT, METRICS)), "Against the truth.")
        },
        details={"metrics_truth": metrics},
    )


def equal_time(found: Findings) -> Section:
    plan, rows = found.plan, []
    for against in (REFERENCE, TRUTH):
        for accel, probe in plan.equal_time().items():
            if (four := found.scores([probe], against)).empty:
                continue
            three = found.scores([plan.samples(plan.design.model, accel)], against)
            point = {"against": against, "scan_time": THREE_POINT_TIME / accel}
            point |= {"accel_3_point": accel, "accel_4_point": probe.accel}
            errors = {"rmse_3_point_venc": three[three["method"] == THREE_POINT]["rmse_venc"].array}
            errors["rmse_4_point_venc"] = four["rmse_venc"].array
            rows.append(pd.DataFrame({"subject": four["subject"], **point, **errors}))
    table = interval_table(pd.concat(rows), list(point), list(errors))
    design = plan.design
    curves = equal_time_table(
        partial(found.scores, design.probes(with_companions=True)), design.judge
    )
    note = footnote(design.models + design.companions, found.simulated)
    return Section(
        "Equal scan time",
        "Three encodes take 0.75 of the time of four, so 3-point at R stands against 4-point at "
        "R / 0.75. The reference shares spokes and noise with both, which flatters low R.",
        figures={"equal_time": equal_time_figure(curves, note)},
        details={"equal_time_curves": curves},
        tables={"equal_time": Table(table, "Scan time is a share of the full 4-point scan's.")},
    )


def angles(found: Findings) -> Section:
    rows = pd.DataFrame(
        {"subject": subject, "against": against}
        | labels(probe, method, found.plan.design.settings.subsampling)
        | {"angle_deg": median_angle_deg(arrays[against], arrays[method])}
        for probe in found.plan.design.probes()
        for subject, arrays in found.read(probe)
        for against in (REFERENCE, TRUTH)
        for method in (THREE_POINT, FOUR_POINT)
        if against in arrays
    )
    table = _ordered(interval_table(rows, ["against", *POINT], ["angle_deg"]))
    return Section(
        "Angular error",
        "The angle between velocity vectors, as each subject's median over the vessel mask.",
        tables={"angular_error": Table(table, "In degrees.")},
    )


def median_angle_deg(reference: np.ndarray, estimate: np.ndarray) -> float:
    """Of (3, n) vectors. A still reference has no direction; a still estimate is 90° off."""
    across = np.linalg.norm(np.cross(reference, estimate, axis=0), axis=0)
    angle = np.degrees(np.arctan2(across, np.sum(reference * estimate, axis=0)))
    return float(np.median(np.where(estimate.any(axis=0), angle, 90)[reference.any(axis=0)]))


def _models(found: Findings) -> dict[str, ModelRef]:
    weights = {f"{weight} weight": model for weight, model in found.plan.variants.weights.items()}
    return {found.plan.design.model.name: found.plan.design.model} | weights


def _stacked(parts: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    return pd.concat(part.assign(**{column: label}) for label, part in parts.items())


def _three_point(scores: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    rows = _stacked(scores, column)
    return rows[rows["method"] == THREE_POINT]


def _ordered(table: pd.DataFrame) -> pd.DataFrame:
    """Keep each curve's rows together."""
    curve = table.groupby([c for c in ("against", *CURVE) if c in table], sort=False).ngroup()
    return without_constants(table.iloc[np.argsort(curve, kind="stable")])


def _training(runs: Mapping[str, str]) -> list[str]:
    """The commands that train each folder's model with its options."""
    trainings = [
        f"train dataset --recipe paper {how} -o variants/{name}" for name, how in runs.items()
    ]
    steps = [
        "make-dataset -o dataset",
        *trainings,
        "report --models variants",
    ]
    return [f"accel-study {step}" for step in steps] if runs else []
