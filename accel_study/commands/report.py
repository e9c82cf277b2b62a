"""`accel-study report`."""

from pathlib import Path
from typing import Annotated

import typer

from accel_study.commands import cohort_options as options
from recon.options import SharedOptions, with_shared_options
from recon.plumbing.console import say
from recon.settings import Settings


@with_shared_options
def report(
    shared: SharedOptions,
    manifest: options.Manifest = None,
    output: options.Output = Path("report"),
    model: options.ModelNames = "default",
    segmentation_model: options.SegmentationModel = "default",
    models: Annotated[
        Path | None,
        typer.Option(help="The loss-weight and fold models; the page says how to train them."),
    ] = None,
    accel: options.Accel = "1,2,3,4,5,6",
    fraction: options.Fraction = 0.001,
    method: options.MethodNames = None,
    seed: options.Seeds = "0",
    reference: options.Reference = "auto",
    tolerance: options.Tolerance = None,
    vessels: options.Vessels = None,
    virtual_coils: options.VirtualCoils = None,
    overwrite: options.Overwrite = False,
    device: options.DeviceName = "auto",
    processes: options.Processes = None,
    gpus: options.Gpus = "",
    scheduler: options.Scheduler = None,
) -> None:
    """Write one HTML page with every figure and table of both papers, for the test subjects."""
    settings = Settings(virtual_coils=virtual_coils, device=device, **shared)
    workers = options.choose_workers(processes, gpus, scheduler)

    from accel_study.report.page import PAGE
    from accel_study.report.run import write_report

    outcome = write_report(
        manifest,
        output,
        model=model,
        segmentation_model=segmentation_model,
        models=models,
        methods=method,
        accels=accel,
        seeds=seed,
        reference=reference,
        tolerance=tolerance,
        vessels=vessels,
        fraction=fraction,
        settings=settings,
        workers=workers,
        overwrite=overwrite,
    )
    say(f"{outcome}. Open {output / PAGE}.")
    outcome.check()
