"""The sections on vessels: flow through planes, streamlines and segmentation."""

import re

import pandas as pd

from accel_study.flow import bland_altman_figure, flow_agreement, regression_figure
from accel_study.flow.compare import ALL, MEASURES
from accel_study.report import measures, pictures, published
from accel_study.report.page import Section, Table, without_constants
from accel_study.report.plan import Findings
from accel_study.statistics import agreement_table, interval_table
from accel_study.sweep.metrics import CURVE, POINT
from accel_study.sweep.protocol import error_table, protocol_table
from accel_study.sweep.samples import FOUR_POINT, THREE_POINT

_REGRESSION = ("n", "slope", "r_squared", "p_value")
_AGREEMENT = ("n", "slope", "bias", "limits_percent", "icc")
_PAPER_VESSELS = r"(?<![a-z])(?:l|r|left|right)?(ica|mca|ba|sss)[lr]?(?![a-z])"
_PAPER_MEASURES = ("net_flow_ml_s", "peak_velocity_cm_s")
_NO_MASKS = "No test subject has a known mask: give some a NIfTI file under mask in the manifest."
_NO_FLOW = "No flow could be measured."


def flows(found: Findings) -> Section:
    title = "Figure 3 and Table S2: flow measurements"
    text = (
        "3-point against 4-point at 1×, on the same planes, for the named vessels or, in a "
        "subject without names, for every branch. Intervals here are those of the regression."
    )
    design = found.plan.design
    first = {"accel": 1, "seed": design.seeds[0], "reconstruction": design.method}
    pairs = found.flows.dropna(subset="estimate")
    is_shown = (pairs[list(first)] == pd.Series(first)).all(axis=1) & pairs["measure"].isin(
        MEASURES
    )
    if (pairs := pairs[is_shown & (pairs["model"] == design.model.name)]).empty:
        return Section(title, text, published=published.FLOWS, lacking=_NO_FLOW)
    kind = pairs["vessel"].str.extract(_PAPER_VESSELS, re.IGNORECASE, expand=False).str.upper()
    kinds = pd.concat([pairs.assign(vessel=ALL), pairs.assign(vessel=kind).dropna()])
    table = agreement_table(kinds.sort_values("measure", kind="stable"), ["measure", "vessel"])
    return Section(
        title,
        text,
        figures={"figure3": found.noted(regression_figure(pairs, FOUR_POINT, THREE_POINT))},
        tables={"tableS2": Table(table, "Table S2.", ("measure", "vessel", *_REGRESSION))},
        published=published.FLOWS,
    )


def streamlines(found: Findings) -> Section:
    plan, title = found.plan, "Figure 4: streamlines"
    probes = {r: plan.on_vessels(measures.streamlines, r) for r in (1, plan.design.accels[-1])}
    traced = (name for name, lines in found.read(probes[1]) if len(lines[FOUR_POINT]) > 1)
    if (subject := next(traced, None)) is None:
        return Section(title, "", published=published.STREAMLINES, lacking=_NO_FLOW)
    lines = {accel: next(found.read(probe, [subject]))[1] for accel, probe in probes.items()}
    return Section(
        title,
        f"Subject {subject}, seen along z, from the same seeds in every panel. They lie "
        "in the named arteries, which form the circle of Willis, or else in every branch.",
        figures={"figure4": found.noted(pictures.streamline_figure(lines))},
        published=published.STREAMLINES,
    )


def accelerated_flows(found: Findings) -> Section:
    pairs = found.flows.dropna(subset="estimate")
    net = pairs[pairs["measure"] == "net_flow_ml_s"].sort_values(list(CURVE), kind="stable")
    by = [*POINT, "seed"] if len(found.plan.design.seeds) > 1 else POINT
    agreement = without_constants(agreement_table(net, by))
    shown = [name for name in by if name in agreement]
    table = Table(agreement, "Net flow in mL/s.", (*shown, *_AGREEMENT))
    return Section(
        "Flow at each acceleration",
        "Each method against the reference, on the reference's planes. Vessels are pooled. "
        "A scan in which only noise is left adds nothing to n.",
        tables={"flow_acceleration": table},
        details={"flows": found.flows},
    )


def shortest_scan(found: Findings) -> Section:
    requirement = found.plan.requirement
    percent = requirement.tolerance_percent
    errors = error_table(requirement.sets(found.flows), percent)
    protocol = protocol_table(errors, percent, found.plan.design.method)
    curve = [name for name in CURVE if name in without_constants(protocol)]
    shown = ("vessels", "measure", *curve, "n", "accel", "scan_time", "scan_minutes", "share")
    return Section(
        "The shortest scan",
        f"The highest tested R up to which 95% of vessels stay within {percent:g}% of the full "
        "scan. In brackets: the highest that is sure, and the highest that is not ruled out.",
        tables={"protocol": Table(protocol, "Scan time is a share of the full scan's.", shown)},
        details={"flow_errors": errors},
    )


def overlaps(found: Findings) -> Section:
    plan, title = found.plan, "Segmentation: Dice and overlays"
    text = "Automatic masks against known ones: the manifest's, or else the simulator's."
    if (
        scores := found.table(plan.on_masks(measures.overlaps, r) for r in plan.design.accels)
    ).empty:
        return Section(title, text, published=published.DICE, lacking=_NO_MASKS)
    by_method = scores.sort_values("segmentation", kind="stable")
    table = interval_table(by_method, ["segmentation", "accel"], ["dice", "centreline_dice"])
    ranked = scores[(scores["segmentation"] == measures.NETWORK) & (scores["accel"] == 1)]
    shown = ranked.sort_values("dice").iloc[[len(ranked) // 2, 0]]
    rows = {
        f"{name}, Dice {dice:.2f}": next(found.read(plan.on_masks(measures.overlay), [name]))[1]
        for name, dice in zip(shown["subject"], shown["dice"], strict=True)
    }
    return Section(
        title,
        f"{text} The overlays show the median and the worst subject at 1×.",
        figures={"overlays": found.noted(pictures.overlay_figure(rows), plan.segmenter)},
        tables={"dice": Table(table, "The network, and a threshold as its baseline.")},
        details={"dice_subjects": scores},
        published=published.DICE,
    )


def mask_agreement(found: Findings) -> Section:
    title = "Segmentation: Bland–Altman plots and ICC"
    text = "4-point flow at 1× in the automatic mask against the known one, on the same planes."
    if (pairs := _mask_pairs(found)).empty:
        return Section(title, text, published=published.MASK_AGREEMENT, lacking=_NO_MASKS)
    figure = bland_altman_figure(pairs, "known mask", "Automatic")
    table = flow_agreement(pairs).sort_values("measure", kind="stable")
    return Section(
        title,
        text,
        figures={"bland_altman": found.noted(figure, found.plan.segmenter)},
        tables={"icc": Table(table, "Vessels are pooled.", ("measure", "group", *_AGREEMENT))},
        details={"mask_flows": pairs},
        published=published.MASK_AGREEMENT,
    )


def mask_medians(found: Findings) -> Section:
    title, text = "Segmentation: flow by vessel group", "The same measurements, as medians."
    if (pairs := _mask_pairs(found)).empty:
        return Section(title, text, published=published.MASK_MEDIANS, lacking=_NO_MASKS)
    if pairs["cardiac_cycle_s"].notna().all():  # the paper gives flow per beat
        is_flow = pairs["measure"] == "net_flow_ml_s"
        for column in ("reference", "estimate"):
            pairs.loc[is_flow, column] *= pairs["cardiac_cycle_s"]
        pairs.loc[is_flow, "measure"] = "Net flow (mL per beat)"
    groups = pairs.groupby(["measure", "group"])
    quantiles = {
        f"{mask}{end}": groups[column].quantile(share)
        for mask, column in (("known_mask", "reference"), ("automatic_mask", "estimate"))
        for end, share in (("", 0.5), ("_low", 0.25), ("_high", 0.75))
    }
    table = Table(pd.DataFrame(quantiles).reset_index(), "Median [interquartile range].")
    return Section(title, text, tables={"mask_medians": table}, published=published.MASK_MEDIANS)


def _mask_pairs(found: Findings) -> pd.DataFrame:
    """The paper's two measures, in the known and the automatic mask."""
    pairs = found.table([found.plan.on_masks(measures.mask_flows)])
    return pairs if pairs.empty else pairs[pairs["measure"].isin(_PAPER_MEASURES)].copy()
