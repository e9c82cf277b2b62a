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
    model: options.ModelName = "default",
    segmentation_model: Annotated[
        str, typer.Option(help="The segmentation model: default, a file, or a folder from train.")
    ] = "default",
    models: Annotated[
        Path | None,
        typer.Option(help="The loss-weight and fold models; the page says how to train them."),
    ] = None,
    accel: options.Accel = "1,2,3,4,5,6",
    fraction: options.Fraction = 0.001,
    seed: options.Seed = 0,
    virtual_coils: options.VirtualCoils = None,
    overwrite: options.Overwrite = False,
    device: options.DeviceName = "auto",
    processes: options.Processes = None,
    gpus: options.Gpus = "",
    scheduler: options.Scheduler = None,
) -> None:
    """Write one HTML page with every figure and table of both papers, for the test subjects."""
    settings = Settings(seed=seed, virtual_coils=virtual_coils, device=device, **shared)
    workers = options.choose_workers(processes, gpus, scheduler)

    from accel_study.report.page import PAGE
    from accel_study.report.run import write_report

    outcome = write_report(
        manifest,
        output,
        model=model,
        segmentation_model=segmentation_model,
        models=models,
        accels=accel,
        fraction=fraction,
        settings=settings,
        workers=workers,
        overwrite=overwrite,
    )
    say(f"{outcome}. Open {output / PAGE}.")
    outcome.check()
