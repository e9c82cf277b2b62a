"""SENSE: its error on simulated test subjects, and its speed on ducc0's NUFFT."""

import time
from dataclasses import replace

import numpy as np
import typer
from nufft import best_setting
from peers import Ducc

from recon import Nufft, Settings, reconstruct
from recon.imaging import Imaging
from recon.methods.sense import Sense, sense
from recon.sampling.selection import Selection
from recon.simulation import TEST_SEEDS, Protocol, Subject, simulate_subject

app = typer.Typer(add_completion=False)


def errors(subject: Subject, settings: Settings) -> list[float]:
    """In the true vessels: RMSE in venc, and slope."""
    truth, result = subject.truth, reconstruct(subject.scan, settings)
    pair = np.stack([truth.velocity, result.velocity[0]])[..., truth.vessel_mask] / result.venc_cm_s
    return [np.sqrt(np.mean(np.diff(pair, axis=0) ** 2)), np.polyfit(*pair.reshape(2, -1), 1)[0]]


@app.command()
def accuracy(subjects: int = 3, simulator: int = 2, accels: str = "1,6") -> None:
    """Print mean errors against the simulator's truth."""
    factors = map(float, accels.split(","))
    runs = [Settings(accel=r, method=name) for r in factors for name in ("gridding", "sense")]
    cohort = (simulate_subject(seed, Protocol(version=simulator)) for seed in TEST_SEEDS[:subjects])
    table = [[errors(subject, run) for run in runs] for subject in cohort]
    print("| R | Method | RMSE | Slope |\n" + "|---" * 4 + "|")
    for run, (rmse, slope) in zip(runs, np.mean(table, axis=0), strict=True):
        print(f"| {run.accel:g} | {run.method} | {rmse:.3f} | {slope:.3f} |")


def on_ducc(selection: Selection) -> Selection:
    other, shape = replace(selection), selection.work_space.shape
    vars(other)["nufft"] = Ducc(selection.k, shape, best_setting("ducc0", "cpu", shape), 1)
    return other


@app.command()
def speed(matrix: int = 128, coils: int = 8) -> None:
    """Time the solver, with three iterations a round, on our NUFFT and on ducc0's."""
    scan = simulate_subject(TEST_SEEDS[0], Protocol(matrix=matrix, coils=coils)).scan
    settings, like = Settings(iterations=3), Nufft(np.zeros((0, 3)), (matrix,) * 3)
    imaging = Imaging.prepare(scan, settings, like, Sense().reweigh)
    gridded, ours = imaging.grid(imaging.selections), imaging.selections[0]
    print("| NUFFT | Seconds |\n|---|---|")
    for name, selection in {"radial-flow": ours, "ducc0": on_ducc(ours)}.items():
        started = time.perf_counter()
        known = imaging.coils.maps, imaging.calibration_encodes, settings
        sense(gridded, [selection] * len(gridded), *known)
        print(f"| {name} | {time.perf_counter() - started:.1f} |", flush=True)


if __name__ == "__main__":
    app()
