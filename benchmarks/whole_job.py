"""Time the whole job: from a raw file to the table of named vessels' flow in each cardiac frame.

A head with a pulse is simulated into FOLDER once: 5.4 GB at the paper's size, the default.
"""

import csv
import tempfile
from dataclasses import replace
from pathlib import Path

import typer
from command import PAPER, simulate
from nufft import in_a_process
from processes import into_page_cache, recon_radial, run


def main(
    folder: Path, matrix: int = PAPER.matrix, coils: int = PAPER.coils, frames: int = 20
) -> None:
    """Print a Markdown table of seconds and peak memory."""
    if not (scan := folder / f"pulsing_{matrix}_{coils}.h5").exists():
        spokes = PAPER.spokes if matrix == PAPER.matrix else None
        protocol = replace(PAPER, matrix=matrix, coils=coils, spokes=spokes)
        in_a_process(simulate, scan, replace(protocol, version=2, pulsatile=True))
    with tempfile.TemporaryDirectory(dir=folder) as results:
        cine, tables = Path(results, "cine.h5"), Path(results, "flow")
        recon, _, _ = recon_radial([into_page_cache(scan), "--frames", frames, "-o", cine])
        flow = run("-c", "from accel_study.cli import main; main()", "flow", cine, "-o", tables)
        with (tables / "vessels.csv").open(encoding="utf-8") as file:
            named = len(list(csv.DictReader(file)))
    print("| Work | Seconds | Peak memory, GB |\n|---|---|---|")
    for label, steps in {
        f"`recon-radial --frames {frames}`": [recon],
        f"`accel-study flow`, which names {named} vessels": [flow],
        "The whole job": [recon, flow],
    }.items():
        seconds, peak = sum(step.seconds for step in steps), max(step.peak_gb for step in steps)
        print(f"| {label} | {seconds:.0f} | {peak:.1f} |")


if __name__ == "__main__":
    typer.run(main)
