"""The `recon-radial` command. It imports its work late, to keep `--help` quick."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recon.options import SharedOptions, with_shared_options
from recon.plumbing.console import run, say
from recon.plumbing.errors import InputError
from recon.plumbing.locks import reserved_file
from recon.settings import METHODS, Device, MapMethod, Settings
from recon.version import __version__

if TYPE_CHECKING:
    from recon.formats import ScanOverrides
    from recon.scan import RawScan

DEMO_SEED = 3000

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _option(panel: str, text: str, *names: str, **details: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **details)


def _scan(text: str, metavar: str) -> Any:
    return _option(
        "Scan parameters (these override the file and its sidecar)", text, metavar=metavar
    )


def _method(text: str, *names: str, **details: Any) -> Any:
    return _option("Reconstruction", text, *names, **details)


@app.command()
@with_shared_options
def recon_radial(
    shared: SharedOptions,
    scan: Annotated[
        Path | None,
        typer.Argument(
            help="Siemens .dat, MRD, UW .h5, .npz, .npy, .mat or .cfl. Default: a simulation."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The result. Default: SCAN_rR.h5, here.")
    ] = None,
    accel: Annotated[float, _method("Keep one in R spokes.", metavar="R")] = 1.0,
    seed: Annotated[int, _method("Picks the kept spokes.")] = 0,
    frames: Annotated[int, _method("Cardiac frames.")] = 1,
    view_sharing: Annotated[int, _method("Frames on each side that share outer k-space.")] = 0,
    method: Annotated[
        str | None, _method(f"{', '.join(METHODS)}. Default: llr with --frames, else gridding.")
    ] = None,
    maps: Annotated[MapMethod, _method("How coil maps are estimated.")] = "lowres",
    iterations: Annotated[int | None, _method("Per round of sense or llr.")] = None,
    regularisation: Annotated[float | None, _method("Of sense or llr.")] = None,
    virtual_coils: Annotated[int | None, _method("Compress to this many coils.")] = None,
    venc: Annotated[str | None, _scan("Encoding velocity: one, or X,Y,Z.", "CM_S")] = None,
    fov: Annotated[str | None, _scan("Field of view: one length, or ZxYxX.", "MM")] = None,
    matrix: Annotated[str | None, _scan("Voxels: one size, or ZxYxX.", "N")] = None,
    device: Annotated[Device, typer.Option(help="auto takes a GPU that passes a check.")] = "auto",
    threads: Annotated[int | None, typer.Option(help="CPU threads. Default: all cores.")] = None,
    export: Annotated[str, typer.Option(help="Also write any of nifti,vtk,qvt.")] = "",
    info: Annotated[bool, typer.Option("--info", help="Describe the scan and stop.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other results.")] = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version and stop.")] = False,
) -> None:
    """Reconstruct a 3D radial scan: 4-point velocities, angiogram and the raw 3-point input."""
    if version:
        print(__version__)
        return
    started = time.perf_counter()
    settings = Settings(
        accel=accel,
        seed=seed,
        frames=frames,
        view_sharing=view_sharing,
        method=method,
        maps=maps,
        iterations=iterations,
        regularisation=regularisation,
        virtual_coils=virtual_coils,
        device=device,
        **shared,
    )
    from recon import formats, set_threads
    from recon.formats.parameters.overrides import parse_overrides

    flags = parse_overrides({"venc_cm_s": venc, "fov_mm": fov, "matrix": matrix}, "command line")
    if threads is not None:
        set_threads(threads)
    if info:
        if scan is None:
            raise InputError("--info describes a file: name one")
        print(formats.describe_scan(scan, flags=flags))
        return
    raw = _simulated(flags, frames) if scan is None else formats.read_scan(scan, flags=flags)
    output = output or Path(f"{scan.resolve().stem if scan else 'simulated'}_r{accel:g}.h5")
    with reserved_file(output):
        written = _write_all(raw, output, settings, export, overwrite, is_simulated=scan is None)
    say(f"Wrote {_listed(written)} in {time.perf_counter() - started:.1f} s")


def _simulated(flags: "ScanOverrides", frames: int) -> "RawScan":
    from recon.simulation import Protocol, simulate_subject

    say("No scan was given, so this is a built-in simulated one.")
    usual = Protocol()
    sizes, lengths = set(flags.matrix or [usual.matrix]), set(flags.fov_mm or [usual.fov_mm])
    if len(sizes) > 1 or len(lengths) > 1:
        raise InputError("the simulated scan is a cube: give one size for --matrix and --fov")
    size, venc = sizes.pop(), flags.venc_cm_s or usual.venc_cm_s
    if isinstance(venc, tuple):
        raise InputError("the simulated scan has one venc: give one value for --venc")
    protocol = Protocol(size, lengths.pop() / size, venc, pulsatile=frames > 1)
    return simulate_subject(DEMO_SEED, protocol).scan


def _write_all(
    scan: "RawScan",
    output: Path,
    settings: Settings,
    kinds: str,
    overwrite: bool,
    is_simulated: bool,
) -> list[Path]:
    """Write the result, its preview and its exports, after refusing what can be foreseen."""
    from recon import reconstruct_to_file
    from recon.formats.exports.kinds import export, export_paths, parse_kinds
    from recon.formats.result_file import open_result
    from recon.plumbing.outputs import claim_file
    from recon.quality.preview import is_preview, write_preview
    from recon.quality.summary import headline, summary
    from recon.velocity.encoding import gives_velocity

    if output.suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(f"{output}: the result is HDF5; give a name that ends in .h5")
    if "qvt" in parse_kinds(kinds) and not gives_velocity(scan.parameters.first_moments):
        raise InputError(f"{scan.name}: has too few encodes for velocities, which qvt needs")
    preview = output.with_suffix(".png")
    claim_file(preview, overwrite=overwrite, inputs=scan.files, is_same=is_preview)
    reconstruct_to_file(scan, output, settings, overwrite=overwrite)
    with open_result(output) as result:
        write_preview(preview, result, ("Simulated: " if is_simulated else "") + headline(result))
        say(summary(result))
        stem = output.with_suffix("")
        exported = export(result, kinds, stem, overwrite, scan.files)
        every = export_paths(result, "nifti,vtk" + ",qvt" * (result.velocity is not None), stem)
    if earlier := [path for path in every if path.exists() and path not in exported]:
        say(f"Left from an earlier run, and not renewed without --export: {_listed(earlier)}")
    return [output, preview, *exported]


def _listed(paths: list[Path]) -> str:
    """Name the files, but for the frames of a VTK series, which its `.pvd` stands for."""
    return ", ".join(str(path) for path in paths if path.suffix != ".vti")


def main() -> None:
    run(app)
