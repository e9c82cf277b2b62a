"""`accel-study segment`."""

from pathlib import Path
from typing import Annotated

import typer

from recon.plumbing.console import say


def segment(
    angiogram: Annotated[
        Path | None,
        typer.Argument(
            help="A result, flow images, or a NIfTI angiogram.", show_default="a simulated subject"
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The mask.", show_default="NAME_mask.nii.gz"),
    ] = None,
    model: Annotated[
        str, typer.Option(help="default, threshold, a model file or a training folder.")
    ] = "default",
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a different mask.")
    ] = False,
) -> None:
    """Find the vessels in a result or an angiogram, and save their mask on the same grid."""
    from accel_study.segmentation import files

    if angiogram is None:
        say("No angiogram given: using a built-in simulated subject.")
    output = output or files.default_mask_path(angiogram)
    summary = files.segment_file(angiogram, output, model, device=device, overwrite=overwrite)
    say(f"Wrote {output}: {summary}")
