"""`accel-study sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from accel_study.commands import cohort_options as options
from recon.options import SharedOptions, with_shared_options
from recon.plumbing.console import say
from recon.settings import Settings


@with_shared_options
def sweep(
    shared: SharedOptions,
    manifest: options.Manifest = None,
    output: options.Output = Path("sweep"),
    model: options.ModelNames = "default",
    accel: options.Accel = "1,2,3,4,5,6",
    fraction: options.Fraction = 0.001,
    method: options.MethodNames = None,
    frames: Annotated[int, typer.Option(help="Cardiac frames, by llr.")] = 1,
    seed: options.Seeds = "0",
    reference: options.Reference = "auto",
    flows: Annotated[
        bool,
        typer.Option(
            "--flows",
            help="Measure the vessels too, and find the shortest scan. "
            "--tolerance and --vessels imply it.",
        ),
    ] = False,
    tolerance: options.Tolerance = None,
    vessels: options.Vessels = None,
    segmentation_model: options.SegmentationModel = "default",
    virtual_coils: options.VirtualCoils = None,
    overwrite: options.Overwrite = False,
    device: options.DeviceName = "auto",
    processes: options.Processes = None,
    gpus: options.Gpus = "",
    scheduler: options.Scheduler = None,
) -> None:
    """Compare 3-point and 4-point velocities at each acceleration, and draw Figure 5."""
    settings = Settings(frames=frames, virtual_coils=virtual_coils, device=device, **shared)
    workers = options.choose_workers(processes, gpus, scheduler)

    from accel_study.sweep.figure import AGAINST
    from accel_study.sweep.metrics import METRICS, POINT
    from accel_study.sweep.run import run_sweep

    done = run_sweep(
        manifest,
        output,
        model=model,
        methods=method,
        accels=accel,
        seeds=seed,
        reference=reference,
        flows=flows,
        tolerance=tolerance,
        vessels=vessels,
        segmentation_model=segmentation_model,
        fraction=fraction,
        settings=settings,
        workers=workers,
        overwrite=overwrite,
    )
    means = done.summary.sort_values(list(POINT))[[*POINT, *METRICS]].drop(columns="subsampling")
    print(f"Against {AGAINST[done.summary['against'][0]]}:")
    print(
        means.to_string(
            index=False, float_format="{:.4f}".format, formatters={"accel": "{:g}".format}
        )
    )
    if done.advice:
        print(f"\n{done.advice}")
    tables = ", ".join(f"{stem}.csv" for stem in done.tables)
    say(f"{done.outcome}. Wrote {tables} and the figures to {output}.")
    done.outcome.check()
