"""Cines against the simulator's truth, beside view sharing and BART's locally low rank `pics`."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

import accel_study
import recon
from benchmarks.flow_truth import scored
from recon.imaging import Imaging
from recon.methods.gridding import Gridding
from recon.products import Decoding, decode
from recon.simulation import TEST_SEEDS, Protocol, simulate_subject
from recon.simulation.adult.anatomy import draw_adult
from recon.simulation.truth import Truth, read_truth
from recon.sparse_frames import take_voxels

FRAMES = 20
CINE = recon.Settings(frames=FRAMES)
SHARINGS = (0, 2, 5, 10)
app = typer.Typer(add_completion=False)


def errors(velocity: Any, truth: Truth, venc_cm_s: float) -> dict[str, float]:
    """Of (frame, 3, z, y, x) in the true vessels: RMSE in venc, slope, and slope of the pulse."""
    true = truth.velocity_at(truth.vessel_mask, len(velocity)) / venc_cm_s
    found = take_voxels(velocity, np.flatnonzero(truth.vessel_mask)) / venc_cm_s
    pulses = ((one - one.mean(axis=0)).ravel() for one in (true, found))
    return {
        "rmse": float(np.sqrt(np.mean((found - true) ** 2))),
        "slope": float(np.polyfit(true.ravel(), found.ravel(), 1)[0]),
        "pulse_slope": float(np.polyfit(*pulses, 1)[0]),
    }


def show(voxels: list[dict[str, Any]], vessels: list[pd.DataFrame]) -> None:
    by = ["accel", "method"]
    print("Simulated data. Means over the subjects, in their true vessels:")
    print(pd.DataFrame(voxels).groupby(by).mean().round(3).to_string())
    table = pd.concat(vessels).query("kind == 'main vessels'")
    columns = ["flow_error_percent", "pulsatility_error_percent", "peak_error_frames"]
    print("The main vessels, found, named and measured with no help:")
    print(table.groupby(by)[columns].describe(percentiles=[0.5, 0.9]).round(2).T.to_string())


def both(result: recon.Result) -> Iterator[tuple[str, recon.Result]]:
    yield "llr, 4 encodes", result
    yield "llr, 3 encodes", accel_study.infer(result)


@app.command()
def accuracy(
    subjects: int = 3,
    first_seed: int = TEST_SEEDS[0],
    matrix: int = 128,
    gridded: bool = True,
    artery_graphs: str | None = None,
) -> None:
    """Circles of Willis at the paper's undersampling, and at 4 times that."""
    protocol = Protocol(matrix, version=2, pulsatile=True, artery_graphs=artery_graphs)
    voxels, vessels, venc = [], [], protocol.venc_cm_s
    for seed in range(first_seed, first_seed + subjects):
        subject, adult = simulate_subject(seed, protocol), draw_adult(seed, protocol)
        for cine in recon.reconstruct_accelerations(subject.scan, [1, 4], CINE, compact=True):
            for method, result in both(cine):
                labels = {"accel": cine.attributes["accel"], "method": method}
                voxels.append(labels | errors(result.velocity, subject.truth, venc))
                vessels.append(scored(result, adult, seed=seed, **labels))
        for sharing in SHARINGS if gridded else ():
            result = recon.reconstruct(
                subject.scan, replace(CINE, method="gridding", view_sharing=sharing)
            )
            labels = {"accel": 1, "method": f"gridding, sharing {sharing:2}"}
            voxels.append(labels | errors(result.velocity, subject.truth, venc))
    show(voxels, vessels)


@app.command()
def saved(result: Path, truth: Path, seed: int, artery_graphs: str | None = None) -> None:
    """A cine of the subject SEED, which `accel-study simulate` saved with its TRUTH."""
    known, voxels, vessels = read_truth(truth), [], []
    protocol = Protocol(known.geometry.shape[0], version=2, artery_graphs=artery_graphs)
    with recon.open_result(result) as cine:
        for method, one in both(cine):
            labels = {"accel": cine.attributes["accel"], "method": method}
            voxels.append(labels | errors(one.velocity, known, one.venc_cm_s))
            vessels.append(scored(one, draw_adult(seed, protocol), seed=seed, **labels))
    show(voxels, vessels)


def cpu_seconds() -> float:
    """Of this process and its finished children."""
    return sum(os.times()[:4])


def write_cfl(stem: Path, array: np.ndarray) -> None:
    stem.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    array.astype(np.complex64).ravel(order="F").tofile(stem.with_suffix(".cfl"))


def write_bart_input(folder: Path, imaging: Imaging) -> None:
    """Our frames, density weights and coil maps, with the frames along BART's dimension 10."""
    scan, gating, shape = imaging.scan, imaging.gating, imaging.scan.parameters.geometry.shape
    assert gating
    frames = [gating.frame(0, number) for number in range(gating.frames)]
    most = max(len(spokes) for spokes, _ in frames)
    spokes = np.stack([np.resize(spokes, most) for spokes, _ in frames])
    weights = np.stack([np.pad(w, [(0, most - len(w)), (0, 0)]) for _, w in frames])

    def in_time(array: np.ndarray) -> np.ndarray:
        return array.reshape(*array.shape[:-1], *[1] * (11 - array.ndim), -1)

    write_cfl(folder / "trajectory", in_time(scan.spokes[0].k[spokes].T))
    write_cfl(folder / "weights", in_time(np.sqrt(abs(weights)).T[None]))
    mixing = np.linalg.lstsq(
        *(m.reshape(len(m), -1).T for m in (imaging.coils.sensitivities, imaging.coils.maps))
    )[0]
    for encode in range(len(scan.spokes)):
        white = np.tensordot(mixing.T, scan.read(encode, slice(None))[:, spokes], 1)
        write_cfl(folder / f"samples{encode}", in_time(white.transpose(3, 2, 0, 1)[None]))
    maps = imaging.coils.maps
    for axis, size in enumerate(shape, 1):
        place = (np.arange(size) - size // 2) * maps.shape[axis] / size + maps.shape[axis] // 2
        maps = np.apply_along_axis(
            lambda line, x=place: np.interp(x, range(len(line)), line), axis, maps
        )
    write_cfl(folder / "maps", maps.T)


@app.command()
def bart(
    matrix: int = 48,
    spokes: int = 1350,
    coils: int = 2,
    seed: int = TEST_SEEDS[0],
    penalties: str = "0.03",
    block: int = 8,
    iterations: int = 30,
) -> None:
    """Time both on one scan. BART's best penalty is picked by the truth, which favours it."""
    subject = simulate_subject(
        seed, Protocol(matrix, version=2, pulsatile=True, spokes=spokes, coils=coils)
    )
    scan, truth, venc = subject.scan, subject.truth, subject.scan.parameters.venc_cm_s
    recon.reconstruct(scan, CINE)  # loads the kernels
    started = cpu_seconds()
    ours = recon.reconstruct(scan, CINE)
    print(f"radial-flow: {cpu_seconds() - started:.2f} CPU s", errors(ours.velocity, truth, venc))
    like = recon.Nufft(np.zeros((0, 3)), truth.geometry.shape)
    imaging = Imaging.prepare(scan, CINE, like, Gridding().reweigh)
    with tempfile.TemporaryDirectory() as name:
        write_bart_input(folder := Path(name), imaging)
        for penalty in penalties.split(","):
            options = f"pics -d0 -e -S -i{iterations} -b{block} -RL:7:7:{penalty}"
            options += " -p weights -t trajectory"
            started, images = cpu_seconds(), []
            for encode in range(len(scan.spokes)):
                command = ["bart", *options.split(), f"samples{encode}", "maps", "out"]
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                images.append(
                    np.fromfile(folder / "out.cfl", np.complex64).reshape(FRAMES, *like.shape)
                )
            seconds, cine = cpu_seconds() - started, np.stack(images, axis=1)
            decoding = Decoding.learn(cine.mean(axis=0), scan.parameters, CINE)
            velocity = np.concatenate([decode(frame, decoding, True).velocity for frame in cine])
            print(
                f"BART, penalty {penalty}: {seconds:.1f} CPU s",
                errors(velocity, truth, venc),
                flush=True,
            )


if __name__ == "__main__":
    app()
