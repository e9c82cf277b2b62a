"""The options that the commands on whole cohorts share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from recon.plumbing.errors import InputError
from recon.settings import METHODS, Device

if TYPE_CHECKING:
    from accel_study.jobs.workers import Workers

_WHERE = "Where the work runs"

Manifest = Annotated[
    Path | None, typer.Option(help="The cohort.", show_default="built-in simulated subjects")
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The folder to write or resume.")]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite", help="Take a folder made with other options; work that fits is still reused."
    ),
]
Accel = Annotated[str, typer.Option(help="Accelerations: numbers ≥ 1, with commas between.")]
Seeds = Annotated[str, typer.Option(help="Each picks the spokes that are kept; such as 0,1,2.")]
VirtualCoils = Annotated[int | None, typer.Option(help="Compress to this many coils first.")]
ModelNames = Annotated[
    str,
    typer.Option(help="Models, with commas between: shipped names, files or folders from train."),
]
MethodNames = Annotated[
    str | None, typer.Option(help=f"Reconstructions to set beside gridding: {', '.join(METHODS)}.")
]
Reference = Annotated[
    Literal["auto", "shared", "independent", "truth"],
    typer.Option(
        help="What Figure 5 compares with. shared: all spokes, as in the paper. independent: "
        "spokes that the image lacks. auto: shared for time-averaged gridding, else a fair one."
    ),
]
Tolerance = Annotated[
    float | None,
    typer.Option(help="The error, in percent, that 95% of vessels must keep.", show_default="5"),
]
Vessels = Annotated[
    str | None,
    typer.Option(help="Those that decide the protocol, such as MCA,BA.", show_default="all"),
]
SegmentationModel = Annotated[
    str, typer.Option(help="The segmentation model: default, a file, or a folder from train.")
]
Fraction = Annotated[
    float, typer.Option(help="The vessel mask takes this brightest share of the angiogram.")
]
DeviceName = Annotated[Device, typer.Option(help="auto prefers a GPU.", rich_help_panel=_WHERE)]
Processes = Annotated[
    int | None, typer.Option(help="Work on this many subjects at once.", rich_help_panel=_WHERE)
]
Gpus = Annotated[
    str, typer.Option(help="GPUs such as 0,1, with one subject on each.", rich_help_panel=_WHERE)
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.", rich_help_panel=_WHERE),
]


def choose_workers(processes: int | None, gpus: str, scheduler: str | None) -> "Workers":
    from accel_study.jobs.workers import Workers

    numbers = gpus.replace(",", " ").split()
    if not all(number.isdecimal() for number in numbers):
        raise InputError(f"gpus must be device numbers such as 0,1, not {gpus!r}")
    return Workers(processes, tuple(map(int, numbers)), scheduler)
