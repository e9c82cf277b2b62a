"""Accuracy of velocity models on test subjects of simulator version 2, and on other flows.

Give `--model` once for each model to compare. Plain 4-point gridding is always among them.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from scipy import ndimage, optimize

import recon
from accel_study import infer, load_model, vessel_mask
from accel_study.flow import measure_flow
from accel_study.naming import MAIN_VESSELS
from accel_study.segmentation import dice, segment_result
from accel_study.sweep.flows import flow_on_planes
from recon import Result
from recon.simulation import TEST_SEEDS, Protocol, simulate_subject, simulate_truth, varied_protocol

sys.path.insert(0, str(Path(__file__).parents[1]))  # the tests know how to scan a given flow

from tests.accel_study.three_point.phantoms import VENC, scanned, straight_tube

app = typer.Typer(add_completion=False)

MODELS = typer.Option(["default", "four-point"], "--model")
GRIDDING = "4-point gridding"


def each_method(result: Result, models: Iterable[str]) -> Iterator[tuple[str, Result]]:
    yield GRIDDING, result
    for name in models:
        yield name, infer(result, load_model(name))


def against(true: np.ndarray, result: Result, mask: np.ndarray) -> dict[str, float]:
    """Figures in venc of a result's velocities against (3, z, y, x) others in cm/s."""
    found, true = result.volumes["velocity"][0][:, mask], true[:, mask]
    error = np.sqrt(np.mean((found - true) ** 2)) / result.venc_cm_s
    return {"rmse": error, "slope": (found * true).sum() / (true * true).sum()}


def calibration(true: np.ndarray, result: Result, mask: np.ndarray) -> dict[str, float]:
    """How the errors compare with the model's own uncertainty, and whether it warned."""
    if result.uncertainty is None:
        return {}
    error, sd = (result.volumes["velocity"][0] - true)[:, mask], result.uncertainty[0][mask]
    return {
        "within 1.96 SD": np.mean(abs(error) < 1.96 * sd),
        "error over SD": np.sqrt(np.mean(error**2) / np.mean(sd**2)),
        "uncertain": result.attributes.get("quality_model_uncertainty", np.nan),
        "warned": "model_warning" in result.attributes,
    }


def score_subject(
    seed: int, protocol: Protocol, models: list[str], accels: list[float], segmenters: list[str]
) -> Iterator[dict[str, Any]]:
    """A row per method and acceleration. Flows are on the planes of the true mask at 1×."""
    subject = simulate_subject(seed, protocol)
    truth, lumen = subject.truth, subject.truth.vessel_mask
    vessels = {one.name: one for one in truth.vessels if one.name in MAIN_VESSELS}
    for result in recon.reconstruct_accelerations(subject.scan, accels):
        if (accel := result.attributes["accel"]) == 1:
            reference, bright = result.volumes["velocity"][0], vessel_mask(result.angiogram[0])
            planes = measure_flow(result, lumen, {n: v.centreline_mm for n, v in vessels.items()})
        for method, found in each_method(result, models):
            row = {"seed": seed, "R": accel, "method": method}
            row |= against(truth.velocity, found, lumen) | calibration(truth.velocity, found, lumen)
            row |= {f"{k} to 4-point": v for k, v in against(reference, found, bright).items()}
            row |= {f"dice {n}": dice(segment_result(found, n), lumen) for n in segmenters}
            flow = flow_on_planes(planes, found, lumen)
            for name, number in planes.tree.names.items():
                if flow and name in vessels:
                    net = flow.branches.set_index("branch")["net_flow_ml_s"][number]
                    row[name] = 100 * (net / abs(true_flow(vessels[name], planes, number)) - 1)
            yield row


def true_flow(vessel: Any, flow: Any, branch: int) -> float:
    """The median true flow at a branch's planes, since side branches make it step."""
    line = flow.tree.branches[branch]
    distances = np.linalg.norm(line.points_mm[line.planes, None] - vessel.centreline_mm, axis=2)
    return float(np.median(vessel.flow_along_ml_s[distances.argmin(axis=1)]))


def show(table: pd.DataFrame, *keys: str) -> None:
    figures = table.drop(columns=["seed", *MAIN_VESSELS], errors="ignore")
    means = figures.groupby(list(keys), sort=False, observed=True).mean(numeric_only=True)
    print(means.to_string(float_format="{:.4f}".format), "\n")


@app.command()
def heads(
    models: list[str] = MODELS,
    subjects: int = 12,
    matrix: int = 96,
    coils: int = 8,
    accel: str = "1,2,4,6",
    artery_graphs: str | None = None,
    first_seed: int = TEST_SEEDS[0],
    segmenter: list[str] = typer.Option([]),  # noqa: B008
) -> None:
    """The paper's protocol: circles of Willis, or whole heads with --matrix 320 --coils 32."""
    protocol = Protocol(matrix, version=2, coils=coils, artery_graphs=artery_graphs)
    accels, seeds = list(map(float, accel.split(","))), range(first_seed, first_seed + subjects)
    table = pd.DataFrame(
        row for seed in seeds for row in score_subject(seed, protocol, models, accels, segmenter)
    )
    show(table, "R", "method")
    flows = table.melt(["R", "method"], table.columns.intersection(MAIN_VESSELS), "vessel").dropna()
    groups = flows.groupby(["R", "method"], sort=False)["value"]
    summary = groups.agg(vessels="size", bias="mean", limits=lambda error: 1.96 * error.std())
    by_vessel = flows.pivot_table("value", ["R", "method"], "vessel")
    print(f"Net flow against the truth, %:\n{summary.join(by_vessel).round(1).to_string()}")


@app.command()
def varied(
    models: list[str] = MODELS,
    subjects: int = 30,
    artery_graphs: str | None = None,
    first_seed: int = TEST_SEEDS[0],
) -> None:
    """At 1×, each subject with a protocol of its own; grouped by thirds of each setting."""
    rows = []
    for seed in range(first_seed, first_seed + subjects):
        protocol = varied_protocol(seed, 64, coils=4, artery_graphs=artery_graphs)
        subject = simulate_subject(seed, protocol)
        true, lumen = subject.truth.velocity, subject.truth.vessel_mask
        about = {"contrast": protocol.blood_contrast, "voxel": protocol.voxel_size_mm}
        about |= {"peak": abs(true).max() / protocol.venc_cm_s, "snr": protocol.snr}
        for method, found in each_method(recon.reconstruct(subject.scan), models):
            figures = against(true, found, lumen) | calibration(true, found, lumen)
            figures["slope within 5%"] = abs(figures["slope"] - 1) <= 0.05
            rows.append({"method": method, **about, **figures})
    table = pd.DataFrame(rows).astype({"warned": float})
    show(table.drop(columns=list(about)), "method")
    print(table.groupby("method", sort=False)["slope"].agg(["min", "max"]).round(3), "\n")
    for name in about:
        thirds = table.assign(**{name: pd.qcut(table[name], 3, precision=2)})
        print(thirds.pivot_table("slope", "method", name, observed=True).round(3).to_string(), "\n")


def with_divergence(velocity: np.ndarray, lumen: np.ndarray, seed: int) -> np.ndarray:
    """Add sources and sinks in the lumen, until the divergence is as large as its terms."""
    potential = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=lumen.shape), 1.5)
    extra = np.stack(np.gradient(potential)[::-1]) * np.linalg.norm(velocity, axis=0)
    inside = ndimage.binary_erosion(lumen)

    def excess(size: float) -> float:
        flow = velocity + size * extra
        terms = np.stack([np.gradient(flow[i], axis=2 - i)[inside] for i in range(3)])
        return terms.sum(axis=0).std() / terms.std() - 1

    return velocity + optimize.brentq(excess, 0, 1e4) * extra


def other_flows(field: Path | None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield a name, a (3, z, y, x) velocity in cm/s, and the share of blood in each voxel."""
    for direction in [(0, 0, 1), (1, 1, 0), (1, 2, 3), (2, 1, -2), (1, 1, 1.3), (1, 1, 1)]:
        yield f"tube along {direction}", *straight_tube(direction)
    for seed in TEST_SEEDS[:4]:
        truth = simulate_truth(seed, Protocol(64, version=2))
        velocity = with_divergence(truth.velocity, truth.vessel_mask, seed)
        yield "circle of Willis, divergent", velocity, truth.blood_fraction
    if field:
        arrays = np.load(field)
        velocity = arrays["velocity"].astype(np.float32)
        velocity *= VENC / 1.1 / abs(velocity).max()
        yield field.name, velocity, arrays["mask"].astype(np.float32)


@app.command()
def others(models: list[str] = MODELS, field: Path | None = None) -> None:
    """Flows in even tissue on a smooth background. `field` has a `velocity` and its `mask`."""
    rows = []
    for name, velocity, blood in other_flows(field):
        result, lumen = recon.reconstruct(scanned(velocity, blood)), blood > 0.5
        for method, found in each_method(result, models):
            figures = against(velocity, found, lumen) | calibration(velocity, found, lumen)
            figures["rmse to 4-point"] = against(result.velocity[0], found, lumen)["rmse"]
            rows.append({"flow": name, "method": method, **figures})
    show(pd.DataFrame(rows).astype({"warned": float}), "flow", "method")


if __name__ == "__main__":
    app()
