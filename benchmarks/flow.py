"""Flow: its accuracy, its agreement between masks and between methods, and its time."""

import resource
import subprocess
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import accel_study
import recon
from accel_study.flow import Flow, flow_agreement, measure_flow, pair_flows
from accel_study.segmentation import segment
from recon.simulation import TEST_SEEDS, Truth, simulate_subject
from tests.accel_study.flow.tubes import Tube, grid, helix, scan, through

app = typer.Typer(add_completion=False)

SHOWN = ["n", "slope", "slope_low", "slope_high", "r_squared", "icc", "limits_percent"]


def show(table: pd.DataFrame) -> None:
    print(table.to_string(float_format="{:.4f}".format), end="\n\n")


@app.command()
def closed_forms() -> None:
    """The worst error of net flow over radii, profiles, contrasts and places on the grid."""
    rng, rows = np.random.default_rng(0), []
    shapes = {
        "straight": lambda: through((0, 0, 1)),
        "oblique": lambda: through(rng.normal(size=3)),
        "bend": lambda: helix(10),
        "helix": lambda: helix(8, 14, 1.5),
    }
    voxels = [(1, 1, 1), (1, 0.5, 0.7)]
    for shape, voxel, radius, power, tissue in product(shapes, voxels, (2, 3, 4), (2, 9), (0.4, 1)):
        tube = Tube(shapes[shape]() + rng.uniform(-0.5, 0.5, 3), radius, power=power)
        flows = measure_flow(*scan([tube], grid(32, voxel), tissue=tissue)).branches[
            "net_flow_ml_s"
        ]
        rows.append((shape, voxel, 100 * np.abs(flows / tube.flow_ml_s - 1).max()))
    errors = pd.DataFrame(rows, columns=["shape", "voxel_mm", "error_percent"])
    show(errors.groupby(["shape", "voxel_mm"], sort=False).agg(["count", "median", "max"]))


@app.command()
def phantom(folder: Path) -> None:
    """The three tubes of the UW flow phantom in FOLDER, from its raw scan."""
    result, truth = recon.reconstruct(folder / "MRI_Raw.h5"), np.load(folder / "truth.npz")
    masks = {m: segment(result.angiogram[0], result.geometry, m) for m in ("default", "threshold")}
    for name, mask in (masks | {"true": truth["velocity"].any(axis=0)}).items():
        flows = measure_flow(result, mask).branches["net_flow_ml_s"]
        errors = 100 * (flows.nlargest(3).to_numpy() / truth["flow_ml_s"] - 1)
        print(f"{name} mask: {len(flows)} branches, errors in percent {errors.round(1)}")


def against_truth(flow: Flow, truth: Truth) -> pd.DataFrame:
    pairs = pair_flows(flow, flow).query("measure == 'net_flow_ml_s'")
    true = {vessel.name: vessel.flow_ml_s for vessel in truth.vessels}
    return pairs.assign(reference=pairs["vessel"].map(true)).dropna()


@app.command()
def agreement(subjects: int = 8, accels: str = "1,2,3,4,5,6") -> None:
    """Automatic against true masks, and 3-point against 4-point flow, on held-out subjects."""
    model, parts = accel_study.load_model(), []
    for seed in TEST_SEEDS[:subjects]:
        subject, reference = simulate_subject(seed), None
        truth, factors = subject.truth, [1.0, *sorted(set(map(float, accels.split(","))) - {1})]
        names, mask = {v.name: v.centreline_mm for v in truth.vessels}, truth.vessel_mask
        for result in recon.reconstruct_accelerations(subject.scan, factors, recon.Settings()):
            four = measure_flow(result, mask, names, reference and reference.tree)
            reference, tree = reference or four, four.tree
            three = measure_flow(accel_study.infer(result, model), mask, tree=tree)
            automatic = segment(result.angiogram[0], result.geometry)
            pairs = {
                "automatic against true mask": pair_flows(
                    four, measure_flow(result, automatic, tree=tree)
                ),
                "3-point against 4-point at 1x": pair_flows(reference, three),
                "4-point against 4-point at 1x": pair_flows(reference, four),
                "automatic mask and its planes against truth": against_truth(
                    measure_flow(result, automatic, names), truth
                ),
            }
            accel = result.attributes["accel"]
            parts += [rows.assign(test=test, accel=accel) for test, rows in pairs.items()]
    table = flow_agreement(pd.concat(parts), ["test", "accel"])
    print(f"Simulated subjects {TEST_SEEDS[0]} to {TEST_SEEDS[subjects - 1]}.")
    show(table.set_index(["test", "measure", "group", "accel"]).sort_index()[SHOWN])


@app.command()
def timing(result: Path) -> None:
    """Time the whole command on RESULT, segmentation and page included."""
    with tempfile.TemporaryDirectory() as output:
        started = time.perf_counter()
        subprocess.run(["accel-study", "flow", result, "-o", output], check=True)
        wall_s, page_mb = (
            time.perf_counter() - started,
            Path(output, "flow.html").stat().st_size / 1e6,
        )
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{wall_s:.1f} s ({used.ru_utime + used.ru_stime:.1f} CPU s), {used.ru_maxrss / 1e6:.1f} GB"
    )
    print(f"flow.html: {page_mb:.1f} MB")


if __name__ == "__main__":
    app()
