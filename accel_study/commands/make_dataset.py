"""`accel-study make-dataset`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from accel_study.commands import cohort_options as options
from recon.options import SharedOptions, with_shared_options
from recon.plumbing.console import say
from recon.settings import Settings


@with_shared_options
def make_dataset(
    shared: SharedOptions,
    manifest: options.Manifest = None,
    output: options.Output = Path("dataset"),
    accel: options.Accel = "1,2,4,6",
    layout: Annotated[
        Literal["compact", "authors"], typer.Option(help="authors: as ThreePoint4DFlow reads it.")
    ] = "compact",
    seed: options.Seeds = "0",
    frames: Annotated[int, typer.Option(help="Add this many cardiac frames as examples.")] = 1,
    virtual_coils: options.VirtualCoils = None,
    overwrite: options.Overwrite = False,
    device: options.DeviceName = "auto",
    processes: options.Processes = None,
    gpus: options.Gpus = "",
    scheduler: options.Scheduler = None,
) -> None:
    """Make a training set from raw k-space. A rerun does only what is missing or has changed."""
    from accel_study.workflows import dataset

    outcome = dataset.make_dataset(
        manifest,
        output,
        accels=accel,
        seeds=seed,
        layout=layout,
        settings=Settings(frames=frames, virtual_coils=virtual_coils, device=device, **shared),
        workers=options.choose_workers(processes, gpus, scheduler),
        overwrite=overwrite,
    )
    say(f"{outcome}. The training set is in {output}.")
    outcome.check()
