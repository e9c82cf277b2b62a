"""The simulator's speed, how hard its flow is, and the error of 4-point velocities against it."""

import math
import resource
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import typer
from scipy.ndimage import binary_erosion

import recon
from accel_study import vessel_mask
from recon.simulation import VALIDATION_SEEDS, Protocol, Truth, simulate_subject, simulate_truth

app = typer.Typer()


def four_point_errors(seed: int, protocol: Protocol) -> list[dict[str, object]]:
    """Compare one subject's gridded velocities with its truth, in three regions."""
    subject = simulate_subject(seed, protocol)
    result, truth = recon.reconstruct(subject.scan), subject.truth
    regions = {
        "paper's mask": vessel_mask(result.angiogram[0]),
        "voxels full of blood": truth.blood_fraction > 0.99,
        "true mask": truth.vessel_mask,
    }
    rows = []
    for region, mask in regions.items():
        measured, true = result.velocity[0][:, mask].ravel(), truth.velocity[:, mask].ravel()
        rmse = np.sqrt(np.mean((measured - true) ** 2)) / protocol.venc_cm_s
        slope = np.polyfit(true, measured, 1)[0]
        rows.append({"region": region, "slope": slope, "rmse_venc": rmse})
    return [row | {"snr": protocol.snr} for row in rows]


def flow_figures(truth: Truth) -> dict[str, float]:
    """Say how far the flow is from conserved, and from sharing one pulse of few harmonics."""
    core = binary_erosion(truth.vessel_mask)
    terms = np.array([np.gradient(truth.velocity[a], axis=2 - a)[core] for a in range(3)])
    frames = truth.velocity_at(truth.vessel_mask, 40).reshape(40, -1)
    changes = frames - frames.mean(axis=0)
    patterns = np.linalg.eigvalsh(changes @ changes.T)
    harmonics = (np.abs(np.fft.rfft(changes, axis=0)) ** 2).sum(axis=1)
    return {
        "divergence over its terms": terms.sum(axis=0).std() / terms.std(),
        "pulse that one waveform misses": np.sqrt(max(1 - patterns[-1] / patterns.sum(), 0)),
        "pulse beyond 4 harmonics": np.sqrt(harmonics[5:].sum() / harmonics.sum()),
        "99th centile of peak speed": np.percentile(np.abs(frames).max(axis=0), 99),
    }


@app.command()
def accuracy(
    version: int = 1,
    subjects: int = 6,
    matrix: int = 128,
    artery_graphs: str | None = None,
    noise_free: bool = False,
) -> None:
    """Print gridding's median error and its range over validation subjects."""
    protocol = Protocol(matrix=matrix, version=version, artery_graphs=artery_graphs)
    protocol = replace(protocol, snr=math.inf) if noise_free else protocol
    rows = [r for seed in VALIDATION_SEEDS[:subjects] for r in four_point_errors(seed, protocol)]
    table = pd.DataFrame(rows).groupby(["snr", "region"]).agg(["median", "min", "max"])
    print(table.round(3).to_string())


@app.command()
def flow(version: int = 1, subjects: int = 6, artery_graphs: str | None = None) -> None:
    """Print `flow_figures` of the default protocol, over validation subjects."""
    protocol = Protocol(version=version, artery_graphs=artery_graphs)
    rows = [flow_figures(simulate_truth(seed, protocol)) for seed in VALIDATION_SEEDS[:subjects]]
    print(pd.DataFrame(rows).agg(["median", "min", "max"]).T.round(3).to_string())


@app.command()
def speed(version: int = 2, matrix: int = 128, coils: int = 8, pulsatile: bool = False) -> None:
    """Print the time and the peak memory of one subject."""
    protocol = Protocol(matrix=matrix, coils=coils, pulsatile=pulsatile, version=version)
    simulate_subject(0, replace(protocol, matrix=16))  # compiles or loads the kernels
    start, processor = time.perf_counter(), time.process_time()
    simulate_subject(VALIDATION_SEEDS[0], protocol)
    wall, processor = time.perf_counter() - start, time.process_time() - processor
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{wall:.1f} s, {processor:.1f} s of processor time, {peak_gb:.1f} GB")


if __name__ == "__main__":
    app()
