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
    model: options.ModelName = "default",
    accel: options.Accel = "1,2,3,4,5,6",
    fraction: options.Fraction = 0.001,
    method: options.MethodName = "gridding",
    frames: Annotated[int, typer.Option(help="Cardiac frames, which llr needs.")] = 1,
    seed: options.Seed = 0,
    virtual_coils: options.VirtualCoils = None,
    overwrite: options.Overwrite = False,
    device: options.DeviceName = "auto",
    processes: options.Processes = None,
    gpus: options.Gpus = "",
    scheduler: options.Scheduler = None,
) -> None:
    """Compare 3-point and 4-point velocities at each acceleration, and draw Figure 5."""
    settings = Settings(
        seed=seed,
        frames=frames,
        method=method,
        virtual_coils=virtual_coils,
        device=device,
        **shared,
    )
    workers = options.choose_workers(processes, gpus, scheduler)

    from accel_study.sweep.metrics import CURVE, METRICS
    from accel_study.sweep.run import run_sweep

    done = run_sweep(
        manifest,
        output,
        model=model,
        accels=accel,
        fraction=fraction,
        settings=settings,
        workers=workers,
        overwrite=overwrite,
    )
    means = done.summary.sort_values(list(CURVE))[[*CURVE, *METRICS]]
    print(
        means.to_string(
            index=False, float_format="{:.4f}".format, formatters={"accel": "{:g}".format}
        )
    )
    say(f"{done.outcome}. Wrote metrics.csv, summary.csv and figure5.png and .pdf to {output}.")
    done.outcome.check()
