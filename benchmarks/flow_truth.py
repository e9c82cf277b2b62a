"""Flows, their uncertainties and the figures of the pulse, against the simulator's truth."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from scipy.spatial import KDTree

import accel_study
import recon
from accel_study.flow import Flow, measure_flow
from accel_study.flow.waveform import peak_phase, pulsatility_index
from accel_study.naming import MAIN_VESSELS
from recon.simulation import TEST_SEEDS, Protocol, simulate_subject, varied_protocol
from recon.simulation.adult.anatomy import Adult, draw_adult
from recon.simulation.adult.pulses import waveform

app = typer.Typer(add_completion=False)

STEPS_PER_FRAME = 48


def true_waveforms(flow: Flow, adult: Adult, frames: int) -> Iterator[np.ndarray]:
    """For each branch, the true (frame,) flow at its planes: 0 at those that lie in no vessel."""
    vessels = [vessel for vessel in adult.vessels if not vessel.sac]
    points, tangents, radius, harmonics = (
        np.concatenate([getattr(vessel, name) for vessel in vessels])
        for name in ("points_mm", "tangents", "radius_mm", "flow_ml_s")
    )
    stations = KDTree(points)
    for number in flow.branches["branch"]:
        line = flow.tree.branches[number]
        distance, nearest = stations.query(line.points_mm[line.planes])
        way = np.sign(np.sum(tangents[nearest] * line.tangents[line.planes], axis=1))
        way *= distance < radius[nearest] + 1.5 * flow.blood.voxels.size_mm
        fine = waveform(harmonics[nearest] * way[:, None], frames * STEPS_PER_FRAME, 0.5)
        yield np.median(fine.reshape(len(way), frames, -1).mean(axis=2), axis=0)


def scored(result: recon.Result, adult: Adult, **labels: Any) -> pd.DataFrame:
    """A row per branch, measured and named with no help from the truth."""
    flow, frames = measure_flow(result), result.frame_count
    table, true = flow.branches.copy(), list(true_waveforms(flow, adult, frames))
    net, reach = table["net_flow_ml_s"], table["net_flow_uncertainty_ml_s"]
    is_main = table["branch"].isin([flow.tree.names.get(name) for name in MAIN_VESSELS])
    table["kind"] = np.where(is_main, "main vessels", "other branches")
    table["covered"] = abs(net - np.mean(true, axis=1)) <= reach
    table["uncertainty_percent"] = 100 * reach / net
    table["flow_error_percent"] = 100 * abs(net / np.mean(true, axis=1) - 1)
    if frames > 1:
        ratio = table["pulsatility_index"] / list(map(pulsatility_index, true))
        table["pulsatility_error_percent"] = 100 * abs(ratio - 1)
        late = table["time_of_peak_cycles"] - list(map(peak_phase, true))
        table["peak_error_frames"] = frames * abs((late + 0.5) % 1 - 0.5)
        ratio.index = table["branch"]
        upstream = table["vessel"].map(flow.vessels.set_index("vessel")["upstream"])
        damping = upstream.map(flow.tree.names).map(ratio) / ratio.to_numpy()
        table["damping_error_percent"] = 100 * abs(damping - 1)
        wave = flow.pulse_wave
        found = f"{wave.velocity_m_s:.2f} ({wave.low_m_s:.2f} to {wave.high_m_s:.2f})"
        print(labels, f"pulse wave {adult.pulse_wave_velocity_m_s:.2f}:", wave.withheld or found)
    return table.assign(**labels)


def show(table: pd.DataFrame, by: list[str]) -> None:
    groups = table.groupby([*by, "kind"])
    errors = groups[list(table.filter(regex="_error_|uncertainty_percent"))].median()
    summary = pd.concat([groups["covered"].agg(n="size", covered="mean"), errors], axis=1)
    print(f"Simulated data. Errors and uncertainties are medians.\n{summary.round(3).to_string()}")
    print(f"Covered in all: {table['covered'].mean():.3f} of {len(table)}")


@app.command()
def coverage(
    subjects: int = 12,
    first_seed: int = TEST_SEEDS[0],
    matrix: int = 96,
    frames: int = 1,
    accels: str = "1,4",
    three_point: bool = False,
    artery_graphs: str | None = None,
) -> None:
    """Circles of Willis, from raw scans. Odd seeds draw their own protocol."""
    tables, factors = [], list(map(float, accels.split(",")))
    for seed in range(first_seed, first_seed + subjects):
        fixed = {"pulsatile": frames > 1, "artery_graphs": artery_graphs, "centre": "circle"}
        usual = Protocol(matrix, version=2, **fixed)
        protocol = varied_protocol(seed, matrix, **fixed) if seed % 2 else usual
        scan, adult = simulate_subject(seed, protocol).scan, draw_adult(seed, protocol)
        settings = recon.Settings(frames=frames)
        for result in recon.reconstruct_accelerations(scan, factors, settings, compact=True):
            results = {4: result} | ({3: accel_study.infer(result)} if three_point else {})
            labels = {"seed": seed, "accel": result.attributes["accel"]}
            labels["protocol"] = "varied" if seed % 2 else "default"
            for encodes, one in results.items():
                try:
                    tables.append(scored(one, adult, **labels, encodes=encodes))
                except recon.InputError as error:
                    print(f"{labels}, {encodes} encodes: refused: {error}")
    show(pd.concat(tables), ["encodes", "accel"])
    show(pd.concat(tables), ["protocol", "accel"])


@app.command()
def saved(result: Path, seed: int, artery_graphs: str | None = None) -> None:
    """A result of the subject SEED, which was simulated with the default voxel size."""
    with recon.open_result(result) as opened:
        protocol = Protocol(opened.geometry.shape[0], version=2, artery_graphs=artery_graphs)
        show(scored(opened, draw_adult(seed, protocol), seed=seed), ["seed"])


if __name__ == "__main__":
    app()
