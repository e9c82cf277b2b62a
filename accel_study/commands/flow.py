"""`accel-study flow`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from accel_study.commands import cohort_options as options
from recon.options import SharedOptions, with_shared_options
from recon.plumbing.console import say
from recon.plumbing.errors import InputError
from recon.settings import Settings

if TYPE_CHECKING:
    from accel_study.cohort.subject import Subject
    from accel_study.flow import Flow
    from accel_study.workflows.flow_cohort import CohortFlow

_NAMES, _COMPARE = "Names and edits", "Comparing on the same planes"
_COHORT, _RAW = "Cohorts", "Reconstruction"
_SHOWN_BRANCHES = 15
_HEADINGS = {
    "vessel": "vessel",
    "branch": "branch",
    "net_flow_ml_s": "mL/s",
    "net_flow_uncertainty_ml_s": "±",
    "peak_velocity_cm_s": "peak cm/s",
    "area_mm2": "mm²",
    "pulsatility_index": "pulsatility",
}


@with_shared_options
def flow(
    shared: SharedOptions,
    result: Annotated[
        Path | None,
        typer.Argument(help="A result file, or images.", show_default="a simulated subject"),
    ] = None,
    mask: Annotated[
        Path | None,
        typer.Option(help="A NIfTI or NRRD vessel mask.", show_default="segment the result"),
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
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other results.")] = False,
    name: Annotated[
        list[str] | None,
        typer.Option(
            help="LICA=3 for a branch, or BA=x,y,z in mm. Repeat.", rich_help_panel=_NAMES
        ),
    ] = None,
    edits: Annotated[
        Path | None,
        typer.Option(
            help="The file that flow.html saved; for a cohort, a folder of them.",
            rich_help_panel=_NAMES,
        ),
    ] = None,
    compare: Annotated[
        Path | None, typer.Option(help="A second result file.", rich_help_panel=_COMPARE)
    ] = None,
    compare_mask: Annotated[
        Path | None, typer.Option(help="A second mask.", rich_help_panel=_COMPARE)
    ] = None,
    manifest: Annotated[
        Path | None, typer.Option(help="Measure every subject in it.", rich_help_panel=_COHORT)
    ] = None,
    subject: Annotated[
        str | None,
        typer.Option(help="Take only this one, with its names and mask.", rich_help_panel=_COHORT),
    ] = None,
    frames: Annotated[
        int, typer.Option(help="Cardiac frames of a raw scan.", rich_help_panel=_RAW)
    ] = 1,
    accel: Annotated[
        float, typer.Option(help="Keep one in this many spokes.", rich_help_panel=_RAW)
    ] = 1,
    velocity_model: Annotated[
        str, typer.Option(help="The 3-point model, for three encodes.", rich_help_panel=_RAW)
    ] = "default",
    virtual_coils: options.VirtualCoils = None,
    device: options.DeviceName = "auto",
    processes: options.Processes = None,
    gpus: options.Gpus = "",
    scheduler: options.Scheduler = None,
) -> None:
    """Find and name the vessels, and measure their flow, in one scan or in a cohort."""
    settings = Settings(accel, frames=frames, virtual_coils=virtual_coils, device=device, **shared)
    if manifest and not (result or subject):
        own = {"mask": mask, "name": name, "compare": compare, "compare-mask": compare_mask}
        _refuse(own | {"heart-rate": heart_rate}, "is for one scan: choose it with --subject")
        workers = options.choose_workers(processes, gpus, scheduler)

        from accel_study.workflows.flow_cohort import measure_cohort

        output = output or Path(f"{manifest.stem}_flow")
        done = measure_cohort(
            manifest,
            output,
            model=model,
            velocity_model=velocity_model,
            edits=edits,
            settings=settings,
            workers=workers,
            overwrite=overwrite,
        )
        return _summarise_cohort(done, output)

    _refuse({"processes": processes, "gpus": gpus, "scheduler": scheduler}, "is for a whole cohort")
    if result and settings != Settings(device=device):
        raise InputError(f"{result}: is reconstructed already, so takes no reconstruction options")

    from accel_study.flow import FlowJob, run_flow

    names = dict(map(_parse_name, name or ()))
    chosen = _choose_subject(manifest, subject, has_result=result is not None)
    job = FlowJob(result, mask, chosen, names, compare, compare_mask, model, heart_rate)
    job = replace(job, edits=edits, settings=settings, velocity_model=velocity_model)
    output = output or Path(f"{result.stem if result else chosen and chosen.name}_flow")
    _summarise(run_flow(job, output, device=device, overwrite=overwrite), output)
    if compare or compare_mask:
        say("The comparison is in pairs.csv, and for three or more vessels in agreement.csv.")


def _refuse(given: dict[str, object], cause: str) -> None:
    for option, value in given.items():
        if value not in (None, "", []):
            raise InputError(f"--{option} {cause}")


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
    from accel_study.flow import scan_summary

    shown = measured.vessels if len(measured.vessels) else measured.branches[:_SHOWN_BRANCHES]
    shown = shown.filter(list(_HEADINGS)).rename(columns=_HEADINGS)
    print(shown.to_string(index=False, float_format="{:.2f}".format))
    row, wave = scan_summary(measured), measured.pulse_wave
    for total in ("total_cerebral_flow", "venous_outflow"):
        if parts := row[f"{total}_from"]:
            figures = f"{row[f'{total}_ml_s']:.2f} ± {row[f'{total}_uncertainty_ml_s']:.2f}"
            say(f"{total.replace('_', ' ').capitalize()} ({parts}): {figures} mL/s.")
    if not wave.withheld:
        interval = f"{wave.low_m_s:.1f} to {wave.high_m_s:.1f}"
        say(f"Pulse wave velocity: {wave.velocity_m_s:.1f} m/s ({interval}).")
    elif "pulsatility_index" in measured.branches:
        say(f"No pulse wave velocity: {wave.withheld}.")
    if measured.imbalance_percent is not None:
        say(f"Inflow and outflow at the junctions differ by {measured.imbalance_percent:.1f}%.")
    if row["flags"]:
        say(f"Check this scan: {row['flags']}.")
    say(f"Wrote {len(measured.branches)} branches to {output}. Open {output / 'flow.html'}.")


def _summarise_cohort(done: "CohortFlow", output: Path) -> None:
    for row in done.table.query("flags != ''").itertuples():
        say(f"Check {row.subject}: {row.flags}.")
    tables = "cohort.csv, vessels.csv" + ", groups.csv" * bool(len(done.groups))
    say(f"{done.outcome}. Wrote {tables} to {output}. Open {output / 'index.html'}.")
    done.outcome.check()
