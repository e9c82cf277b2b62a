"""`accel-study simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from accel_study.commands import cohort_options as options
from recon.plumbing.console import say
from recon.plumbing.errors import InputError

DEFAULT_SEEDS = "3000-3002"


def simulate(
    output: options.Output = Path("simulated"),
    seeds: Annotated[
        str | None, typer.Option(help="A seed or a range of them.", show_default=DEFAULT_SEEDS)
    ] = None,
    matrix: Annotated[int | None, typer.Option(help="Voxels a side.", show_default="128")] = None,
    voxel_size: Annotated[float | None, typer.Option(help="In mm.", show_default="0.69")] = None,
    venc: Annotated[float | None, typer.Option(help="In cm/s.", show_default="80")] = None,
    coils: Annotated[int | None, typer.Option(help="Receive channels.", show_default="8")] = None,
    pulsatile: Annotated[
        bool | None, typer.Option("--pulsatile", help="Let the flow pulse, for cardiac frames.")
    ] = None,
    version: Annotated[
        int | None,
        typer.Option(
            "--simulator",
            help="1 is a scaled head. 2 is an adult: the circle of Willis, or all at --matrix 320.",
            show_default="1",
        ),
    ] = None,
    artery_graphs: Annotated[
        Path | None, typer.Option(help="Real people's arteries, for simulator 2.")
    ] = None,
    tilt: Annotated[
        tuple[float, float, float] | None,
        typer.Option(help="Turn the head about x, y and z, in degrees, in simulator 2."),
    ] = None,
    varied: Annotated[
        bool | None,
        typer.Option("--varied", help="Draw each seed's other settings, in simulator 2."),
    ] = None,
    manifest: Annotated[
        Path | None, typer.Option(help="Take the seeds and their protocols from this manifest.")
    ] = None,
    overwrite: options.Overwrite = False,
    processes: options.Processes = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Save simulated subjects as raw scans, with their true velocities and vessel masks."""
    from accel_study.cohort.manifest import MANIFEST_NAME, parse_seeds
    from accel_study.workflows import simulation
    from recon.simulation.protocol import Protocol

    flags: dict[str, Any] = {"matrix": matrix, "voxel_size_mm": voxel_size, "venc_cm_s": venc}
    flags |= {"coils": coils, "pulsatile": pulsatile, "version": version, "varied": varied}
    flags |= {"tilt_deg": tilt, "artery_graphs": artery_graphs and artery_graphs.absolute()}
    given = {name: value for name, value in flags.items() if value is not None}
    if manifest and (given or seeds):
        raise InputError(f"{manifest}: sets the seeds and the protocol, so give no flags for them")
    cohort = manifest or simulation.simulated_cohort(
        parse_seeds(seeds or DEFAULT_SEEDS), Protocol.from_settings(**given)
    )
    workers = options.choose_workers(processes, "", scheduler)
    outcome = simulation.simulate(cohort, output, workers=workers, overwrite=overwrite)
    say(f"{outcome}. The simulated scans are listed in {output / MANIFEST_NAME}.")
    outcome.check()
