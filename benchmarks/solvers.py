"""SENSE and LLR: their error on simulated test subjects, and their speed on ducc0's NUFFT."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import typer
from nufft import best_setting
from peers import Ducc

from recon import Nufft, Settings, reconstruct
from recon.imaging import Imaging
from recon.methods.llr import locally_low_rank
from recon.methods.sense import sense
from recon.sampling.selection import Selection
from recon.simulation import TEST_SEEDS, Protocol, Subject, simulate_subject

FRAMES = 8
app = typer.Typer(add_completion=False)


def errors(subject: Subject, settings: Settings) -> list[float]:
    """In the true vessels: RMSE in venc, slope, and the slope of the change over the cycle."""
    truth = subject.truth
    true = truth.velocity_frames(FRAMES) if settings.frames > 1 else truth.velocity[None]
    result = reconstruct(subject.scan, settings)
    pair = np.stack([true, result.velocity])[..., truth.vessel_mask] / result.venc_cm_s
    figures = [np.sqrt(np.mean(np.diff(pair, axis=0) ** 2)), np.polyfit(*pair.reshape(2, -1), 1)[0]]
    if settings.frames > 1:
        changes = pair - pair.mean(axis=1, keepdims=True)
        figures.append(np.polyfit(*changes.reshape(2, -1), 1)[0])
    return figures


@app.command()
def accuracy(subjects: int = 3) -> None:
    """Print mean errors against the simulator's truth."""
    gated = Settings(frames=FRAMES)
    studies = {
        Protocol(): [Settings(accel=r, method=m) for r in (1, 6) for m in ("gridding", "sense")],
        Protocol(matrix=80, voxel_size_mm=1.1, spokes=1760, pulsatile=True): [
            gated,
            replace(gated, view_sharing=2),
            replace(gated, method="llr"),
        ],
    }
    print(
        "| R | Frames | Shared | Method | RMSE | Slope | Slope of the pulse |\n" + "|---" * 7 + "|"
    )
    for protocol, runs in studies.items():
        cohort = (simulate_subject(seed, protocol) for seed in TEST_SEEDS[:subjects])
        table = [[errors(subject, run) for run in runs] for subject in cohort]
        for run, rows in zip(runs, zip(*table, strict=True), strict=True):
            figures = " | ".join(f"{mean:.3f}" for mean in np.mean(rows, axis=0))
            print(f"| {run.accel} | {run.frames} | {run.view_sharing} | {run.method} | {figures} |")


def on_ducc(selection: Selection) -> Selection:
    other, shape = replace(selection), selection.work_space.shape
    vars(other)["nufft"] = Ducc(selection.k, shape, best_setting("ducc0", "cpu", shape), 1)
    return other


@app.command()
def speed(matrix: int = 128, coils: int = 8) -> None:
    """Time each solver, with three iterations a round, on our NUFFT and on ducc0's."""
    scan = simulate_subject(TEST_SEEDS[0], Protocol(matrix=matrix, coils=coils)).scan
    settings = Settings(frames=4, iterations=3)
    imaging = Imaging.prepare(scan, settings, Nufft(np.zeros((0, 3)), (matrix,) * 3))
    average, known = imaging.average(), (imaging.coils.maps, imaging.trusted, settings)
    cine = np.stack(list(imaging.frames(average)))
    print("| Method | NUFFT | Seconds |\n|---|---|---|")
    for name, convert in {"radial-flow": lambda selection: selection, "ducc0": on_ducc}.items():
        whole = [convert(imaging.selections[0])] * len(average)
        frames = [
            [convert(imaging.frame_selections(n)[0])] * len(average) for n in range(len(cine))
        ]
        for method, work in {
            "sense": partial(sense, average, whole, *known),
            "llr": partial(locally_low_rank, cine.copy(), average, frames, *known),
        }.items():
            started = time.perf_counter()
            work()
            print(f"| {method} | {name} | {time.perf_counter() - started:.1f} |", flush=True)


if __name__ == "__main__":
    app()
