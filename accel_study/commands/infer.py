"""`accel-study infer`."""

from pathlib import Path
from typing import Annotated

import typer

from recon.plumbing.console import say
from recon.plumbing.errors import InputError


def infer(
    result: Annotated[
        Path, typer.Argument(help="A result of recon-radial, or a file of a training set.")
    ],
    model: Annotated[
        str,
        typer.Option(
            help="default, four-point, default-1x, a model file or folder, or a Keras .wts."
        ),
    ] = "default",
    venc: Annotated[
        str | None,
        typer.Option(metavar="CM_S", help="The scan's true venc; goes before the file's."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The result to write.", show_default="NAME_3pt.h5 or NAME_4pt.h5"
        ),
    ] = None,
    correct_background: Annotated[
        bool,
        typer.Option("--correct-background", help="Subtract a polynomial fit to static tissue."),
    ] = False,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a different earlier result.")
    ] = False,
) -> None:
    """Predict velocities from encodes 1 to 3, or denoise 4-point ones, for every frame."""
    from accel_study.three_point import infer_file, load_model
    from recon import open_result
    from recon.plumbing.outputs import claim_file
    from recon.quality.preview import is_preview, write_preview

    loaded = load_model(model, device)
    output = output or Path(f"{result.stem}_{loaded.recipe.encodes}pt.h5")
    if output.suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(f"{output}: the result is HDF5; give a name that ends in .h5")
    preview = output.with_suffix(".png")
    claim_file(preview, overwrite=overwrite, inputs=[result], is_same=is_preview)
    infer_file(
        result,
        output,
        loaded,
        venc_cm_s=venc,
        correct_background=correct_background,
        overwrite=overwrite,
    )
    with open_result(output) as inferred:
        write_preview(
            preview,
            inferred,
            f"{loaded.recipe.encodes}-point velocities by the model {loaded.name}",
        )
        warning = inferred.attributes.get("model_warning")
    say(f"Wrote {output} and {preview} with the model {loaded.name}. {loaded.notice}")
    if warning:
        say(f"Do not trust these velocities: the scan is beyond the model, for {warning}.")
