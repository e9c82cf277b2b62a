"""`accel-study export`."""

from pathlib import Path
from typing import Annotated

import typer

from recon.plumbing.console import say
from recon.plumbing.errors import InputError


def export(
    result: Annotated[
        Path, typer.Argument(help="A result of recon-radial or infer, or flow images.")
    ],
    to: Annotated[str, typer.Option(help="Any of nifti,vtk,qvt.")] = "nifti",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="How the files' names start.", show_default="RESULT's, here"
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace different earlier files.")
    ] = False,
) -> None:
    """Write a result as NIfTI for ITK and 3D Slicer, as VTK for ParaView, or for QVT."""
    from recon.formats import open_result, result_files
    from recon.formats.exports import kinds
    from recon.quality.summary import velocity_notes

    if not kinds.parse_kinds(to):
        raise InputError("--to: give any of nifti,vtk,qvt")
    stem = _stem(result) if output is None else output
    stem = stem / _stem(result) if output and output.is_dir() else stem
    with open_result(result) as opened:
        if "imported_from" in opened.attributes:
            for note in velocity_notes(opened.attributes):
                say(note)
        written = kinds.export(opened, to, stem, overwrite, result_files(result))
    say("Wrote " + ", ".join(str(path) for path in written if path.suffix != ".vti"))


def _stem(result: Path) -> Path:
    """The name without its suffixes. `Flow.h5` says nothing, so it takes its folder's."""
    result = result.resolve()
    if result.is_dir():
        return Path(result.name)
    if result.name.lower() in ("flow.h5", "mag.dat", "pcvipr_header.txt"):
        return Path(result.parent.name)
    return Path(Path(result.name.removesuffix(".gz")).stem)
