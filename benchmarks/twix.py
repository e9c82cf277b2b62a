"""Time `recon-radial` on one scan, stored as Siemens twix and as UW's HDF5.

    python benchmarks/twix.py FOLDER [--matrix 320] [--coils 32] [--spokes 11000] [--repeats 2]

The defaults are the paper's size. FOLDER gets a simulated `MRI_Raw.h5`, unless it has one, and the
same scan as `meas.dat`: 5.4 GB each.
"""

import sys
from pathlib import Path

import h5py
import numpy as np
import typer
import yaml
from nufft import in_a_process
from processes import into_page_cache, recon_radial

sys.path.insert(0, str(Path(__file__).parents[1]))  # the tests know how other programs write

from recon.formats import read_scan, write_uw
from recon.simulation import Protocol, simulate_subject
from tests.recon.formats.examples import Example, write_twix


def write_both(folder: Path, protocol: Protocol) -> None:
    if not (folder / "MRI_Raw.h5").exists():
        write_uw(folder / "MRI_Raw.h5", simulate_subject(3000, protocol).scan)
    scan = read_scan(folder / "MRI_Raw.h5")
    samples = [scan.read(encode, slice(None)) for encode in range(len(scan.spokes))]
    times = (np.array([getattr(s, name) for s in scan.spokes]) for name in ("time_s", "ecg_s"))
    # Both get the same axes, so that the same Maxwell terms fit.
    sidecar = yaml.safe_load((folder / "MRI_Raw.yaml").read_text())
    sidecar |= {"trajectory": "k.npy", "orientation": np.eye(3).tolist()}
    (folder / "meas.yaml").write_text(yaml.safe_dump(sidecar))
    example = Example(scan.spokes[0].k, samples, None, scan.noise, *times)
    geometry = scan.parameters.geometry
    write_twix(folder / "meas.dat", example, matrix=geometry.shape[2], fov_mm=geometry.fov_mm[2])


def run(scan: Path) -> tuple[float, ...]:
    """Return seconds, processor seconds and peak GB, with the scan in the page cache."""
    result = scan.with_name(f"{scan.stem}_result.h5")
    return recon_radial([into_page_cache(scan), "-o", result, "--overwrite"])[0][:3]


def main(
    folder: Path, matrix: int = 320, coils: int = 32, spokes: int = 11_000, repeats: int = 2
) -> None:
    """Print each format's best run, and how far the two results differ."""
    scans = {"UW": folder / "MRI_Raw.h5", "twix": folder / "meas.dat"}
    if not scans["twix"].exists():
        in_a_process(write_both, folder, Protocol(matrix=matrix, coils=coils, spokes=spokes))
    print("| Format | Seconds | Processor seconds | Peak GB |\n|---|---|---|---|")
    best = {}
    for name, scan in scans.items():
        best[name] = np.min([run(scan) for _ in range(repeats)], axis=0)
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in best[name])} |", flush=True)
    print(f"| twix / UW | {' | '.join(f'{ratio:.2f}' for ratio in best['twix'] / best['UW'])} |")
    with (
        h5py.File(folder / "MRI_Raw_result.h5") as uw,
        h5py.File(folder / "meas_result.h5") as twix,
    ):
        difference = np.abs(uw["velocity"][0] - twix["velocity"][0])
    print(f"Velocities differ by {np.median(difference):.2g} cm/s in the median voxel.")


if __name__ == "__main__":
    typer.run(main)
