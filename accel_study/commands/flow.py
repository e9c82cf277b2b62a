"""`accel-study flow`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recon.plumbing.console import say
from recon.plumbing.errors import InputError
from recon.settings import Device

if TYPE_CHECKING:
    from accel_study.cohort.subject import Subject
    from accel_study.flow import Flow

_NAMES, _COMPARE = "Naming vessels", "Comparing on the same planes"
_SHOWN_BRANCHES = 15


def flow(
    result: Annotated[
        Path | None, typer.Argument(help="A result file.", show_default="a simulated subject")
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(help="A NIfTI vessel mask.", show_default="segment the result")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder.", show_default="NAME_flow")
    ] = None,
    model: Annotated[
        str, typer.Option(help="Segments with no mask: default, threshold, or a model's path.")
    ] = "default",
    heart_rate: Annotated[
        float | None, typer.Option(help="Beats per minute.", show_default="from the ECG")
    ] = None,
    device: Annotated[Device, typer.Option(help="Where the segmentation runs.")] = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other results.")] = False,
    name: Annotated[
        list[str] | None,
        typer.Option(
            help="LICA=3 for a branch, or BA=x,y,z in mm. Repeat.", rich_help_panel=_NAMES
        ),
    ] = None,
    manifest: Annotated[
        Path | None, typer.Option(help="Gives a subject's names and mask.", rich_help_panel=_NAMES)
    ] = None,
    subject: Annotated[
        str | None,
        typer.Option(
            help="Of the manifest; reconstructed if no result is given.", rich_help_panel=_NAMES
        ),
    ] = None,
    compare: Annotated[
        Path | None, typer.Option(help="A second result file.", rich_help_panel=_COMPARE)
    ] = None,
    compare_mask: Annotated[
        Path | None, typer.Option(help="A second mask.", rich_help_panel=_COMPARE)
    ] = None,
) -> None:
    """Trace the vessels, and measure the flow in every branch."""
    from accel_study.flow import FlowJob, run_flow

    names = dict(map(_parse_name, name or ()))
    chosen = _choose_subject(manifest, subject, has_result=result is not None)
    job = FlowJob(result, mask, chosen, names, compare, compare_mask, model, heart_rate)
    output = output or Path(f"{result.stem if result else chosen and chosen.name}_flow")
    _summarise(run_flow(job, output, device=device, overwrite=overwrite), output)
    if compare or compare_mask:
        say("The comparison is in pairs.csv, and for three or more vessels in agreement.csv.")


def _parse_name(text: str) -> tuple[str, float | list[float]]:
    name, _, place = (part.strip() for part in text.rpartition("="))
    try:
        numbers = [float(part) for part in place.strip("[]()").replace(",", " ").split()]
    except ValueError:
        numbers = []
    if not name or not name.isprintable() or len(numbers) not in (1, 3):
        raise InputError(f"--name takes NAME=BRANCH or NAME=X,Y,Z in mm, not {text!r}")
    return name, numbers if len(numbers) == 3 else numbers[0]


def _choose_subject(manifest: Path | None, name: str | None, has_result: bool) -> "Subject | None":
    from accel_study.cohort.manifest import load_manifest

    if has_result and not manifest and not name:
        return None
    cohort = load_manifest(manifest)
    if name:
        return cohort.subject(name)
    if manifest and len(cohort.subjects) > 1:
        raise cohort.error("lists several subjects: choose one with --subject")
    return cohort.subjects[0] if manifest else cohort.split("test")[0]


def _summarise(measured: "Flow", output: Path) -> None:
    branches = measured.branches
    shown = (
        branches[branches["vessel"] != ""] if measured.tree.names else branches[:_SHOWN_BRANCHES]
    )
    columns = ["branch", "vessel", "net_flow_ml_s", "peak_velocity_cm_s", "area_mm2", "planes"]
    print(shown[columns].to_string(index=False, float_format="{:.2f}".format))
    if measured.missing:
        say(f"Not named, as no branch lies there: {', '.join(measured.missing)}.")
    if measured.imbalance_percent is not None:
        say(f"Inflow and outflow at the junctions differ by {measured.imbalance_percent:.1f}%.")
    say(f"Wrote {output}: {len(branches)} branches, {branches['planes'].sum()} planes.")
