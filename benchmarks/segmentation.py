"""Segmentation models against the threshold method, in accuracy and in time.

Give `--model` once for each model to compare; the threshold method is always among them.
"""

import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy import ndimage

import recon
from accel_study.segmentation import centreline_dice, dice, load_segmenter, segment, segment_result
from accel_study.segmentation.cell_network import CellNetwork
from recon.formats.nifti import read_nifti
from recon.simulation import TEST_SEEDS, Protocol, read_truth, simulate_subject
from recon.velocity.angiogram import angiogram

app = typer.Typer(add_completion=False)

MODELS = typer.Option(["default"], "--model")
BACKGROUNDS, NOISES = (0, 0.2, 0.5), (0, 0.02, 0.05, 0.1)
"""As shares of the angiogram's peak."""

SIDE, FINE = 64, 3
Shape = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
# Each gives the distance from the axis in radii. Training saw only warped capsules and heads.
SHAPES: dict[str, Shape] = {
    "straight tube, radius 2": lambda z, y, x: np.hypot(y, x) / 2,
    "oblique tube, radius 4": lambda z, y, x: np.hypot(y - 0.4 * z, x + 0.7 * z) / 4,
    "wide tube, radius 12": lambda z, y, x: np.hypot(y - 0.2 * x, z) / 12,
    "ring": lambda z, y, x: np.hypot(np.hypot(x, y) - 18, z - 0.3 * x) / 3,
    "helix": lambda z, y, x: np.hypot(x - 10 * np.cos(z / 7), y - 10 * np.sin(z / 7)) / 4,
    "square duct": lambda z, y, x: np.maximum(abs(y - 0.3 * z), abs(x + 0.1 * z)) / 4.3,
    "ribbon": lambda z, y, x: np.hypot((y - 0.2 * x) / 12, (z + 0.3 * y) / 2),
    "lattice": lambda z, y, x: (
        np.hypot(x % 16 - 8, np.minimum(abs(y % 16 - 8), abs(z % 16 - 8))) / 2.5
    ),
}


def load(names: list[str]) -> dict[str, object]:
    return {Path(name).stem: load_segmenter(name) for name in names} | {"threshold": "threshold"}


def show(rows: list[dict], *groupings: list[str]) -> None:
    table = pd.DataFrame(rows)
    for keys in groupings:
        print(table.groupby(keys, sort=False).mean(numeric_only=True).round(3).to_string(), "\n")


def result_scores(result: recon.Result, truth: np.ndarray, models: dict) -> Iterator[dict]:
    """Score each model on the result, and a model that uses velocities on its angiogram too."""
    far = ~ndimage.maximum_filter(truth, 7)
    for name, model in models.items():
        masks = {name: segment_result(result, model)}
        if isinstance(getattr(model, "network", None), CellNetwork):
            masks[f"{name}, angiogram alone"] = segment(result.angiogram[0], result.geometry, model)
        for method, mask in masks.items():
            yield {
                "method": method,
                "dice": dice(mask, truth),
                "centreline dice": centreline_dice(mask, truth),
                "share far from vessels": (mask & far).sum() / max(mask.sum(), 1),
            }


@app.command()
def subjects(
    models: list[str] = MODELS, count: int = 8, matrix: int = 128, first: int = TEST_SEEDS[0]
) -> None:
    """Accuracy on held-out simulated subjects at the paper's protocol, whole heads at 320³."""
    loaded, rows = load(models), []
    for seed in range(first, first + count):
        subject = simulate_subject(seed, Protocol(matrix, version=2))
        for result in recon.reconstruct_accelerations(subject.scan, (1, 4, 6), recon.Settings()):
            case = {"accel": f"{result.attributes['accel']:g}×"}
            rows += [case | row for row in result_scores(result, subject.truth.vessel_mask, loaded)]
    show(rows, ["accel", "method"])


@app.command()
def saved(truth: Path, results: list[Path], models: list[str] = MODELS) -> None:
    """Accuracy on the result files of one simulated subject."""
    loaded, mask = load(models), read_truth(truth).vessel_mask
    rows = [
        {"file": path.name} | row
        for path in results
        for row in result_scores(recon.read_result(path).time_average, mask, loaded)
    ]
    show(rows, ["file", "method"])


def background_scores(image: np.ndarray, truth: np.ndarray, models: dict) -> Iterator[dict]:
    """Each model's Dice with each background and noise added to a clean angiogram."""
    geometry = recon.Geometry.from_fov(truth.shape, truth.shape)
    noise = np.random.default_rng(0).standard_normal((2, *image.shape), np.float32)
    for background, sd in product(BACKGROUNDS, NOISES):
        lifted = background + (1 - background) * image / image.max()
        noisy = np.hypot(lifted + sd * noise[0], sd * noise[1])
        scores = {name: dice(segment(noisy, geometry, m), truth) for name, m in models.items()}
        yield {"background": str(background), "noise": str(sd)} | scores


def show_losses(rows: list[dict], models: dict) -> None:
    table = pd.DataFrame(rows)
    for name in list(models)[:-1]:
        lead = table[name] - table["threshold"]
        count = f"{(lead < -0.02).sum()} of {len(table)} cases"
        print(f"{name} is over 0.02 below the threshold in {count}; worst lead {lead.min():+.3f}")


@app.command()
def shapes(models: list[str] = MODELS) -> None:
    """Accuracy on the angiograms of closed-form shapes, with backgrounds and noise."""
    loaded, rows = load(models), []
    axis = (np.arange(SIDE * FINE, dtype=np.float32) + 0.5) / FINE - SIDE / 2 + 0.2
    for name, shape in SHAPES.items():
        rho = np.broadcast_to(shape(*np.ix_(axis, axis, axis)), (len(axis),) * 3)
        even, parabolic = (
            filling.reshape((SIDE, FINE) * 3).mean(axis=(1, 3, 5))
            for filling in (rho < 1, np.sin(1.2 * np.maximum(1 - rho**2, 0)))
        )
        for filling, image in (("even", even), ("parabolic", parabolic)):
            case = {"shape": name, "filling": filling}
            rows += [case | row for row in background_scores(image, even > 0.5, loaded)]
    show(rows, ["shape"], ["background"], ["filling", "noise"])
    show_losses(rows, loaded)


@app.command()
def measured(file: Path, models: list[str] = MODELS) -> None:
    """Accuracy on a NIfTI angiogram whose background was cut away: what is left is vessel."""
    loaded, (image, _) = load(models), read_nifti(file)
    rows = list(background_scores(image.astype(np.float32), image > 0, loaded))
    show(rows, ["background", "noise"])
    show_losses(rows, loaded)


@app.command()
def field(file: Path, models: list[str] = MODELS) -> None:
    """Accuracy on an `.npz` with a `velocity` and its `mask`, in tissue, with noise and offsets."""
    loaded, rows, arrays = load(models), [], np.load(file)
    truth, venc = arrays["mask"], 1.1 * float(np.abs(arrays["velocity"]).max())
    geometry = recon.Geometry.from_fov(truth.shape, truth.shape)
    phases = np.pi / venc * np.concatenate([np.zeros((1, *truth.shape)), arrays["velocity"]])
    noise = np.random.default_rng(0).standard_normal((*phases.shape, 2)).view(complex)[..., 0]
    for snr, offset in product((100, 30, 8), (0, 0.05)):
        encodes = np.where(truth, 1, 0.4) * np.exp(1j * phases) + noise / snr
        velocity = venc * (np.angle(encodes[1:] * encodes[0].conj()) / np.pi + offset)[None]
        result = recon.Result(geometry, abs(encodes).mean(axis=0)[None], velocity, venc_cm_s=venc)
        result = replace(result, angiogram=angiogram(result.magnitude, velocity, venc))
        case = {"snr": str(snr), "offset, venc": str(offset)}
        rows += [case | row for row in result_scores(result, truth, loaded)]
    print(pd.DataFrame(rows).pivot(index=list(case), columns="method", values="dice").round(3))


@app.command()
def speed(file: Path | None = None, models: list[str] = MODELS, matrix: int = 320) -> None:
    """Time the whole command, on a file or on a simulated subject (7 GB at 320³)."""
    with tempfile.TemporaryDirectory() as folder:
        if file is None:
            scan = simulate_subject(TEST_SEEDS[0], Protocol(matrix, version=2)).scan
            recon.write_result(file := Path(folder, "result.h5"), recon.reconstruct(scan))
        for number, model in enumerate((*models, "threshold")):
            output, start = Path(folder, f"{number}.nii.gz"), time.perf_counter()
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            command = ["accel-study", "segment", file, "--model", model, "-o", output]
            subprocess.run(command, check=True)
            cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            print(f"{model}: {time.perf_counter() - start:.1f} s, {cpu_s:.1f} processor seconds")


if __name__ == "__main__":
    app()
