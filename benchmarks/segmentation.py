"""The segmentation model against the threshold method, in accuracy and in time."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy import ndimage

import recon
from accel_study.segmentation import centreline_dice, dice, load_segmenter, segment
from recon.formats.nifti import write_nifti
from recon.simulation import TEST_SEEDS, Protocol, simulate_subject

app = typer.Typer(add_completion=False)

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


def scores(angiogram: np.ndarray, truth: np.ndarray, model: object) -> dict[str, float]:
    """Dice and centreline Dice of the model and of the threshold method."""
    geometry = recon.Geometry.from_fov(truth.shape, truth.shape)
    masks = {"model": model, "threshold": "threshold"}
    masks = {name: segment(angiogram, geometry, method) for name, method in masks.items()}
    return {
        f"{measure.__name__} {name}": measure(mask, truth)
        for measure in (dice, centreline_dice)
        for name, mask in masks.items()
    }


@app.command()
def subjects(
    model: str = "default", count: int = 16, matrix: int = 128, voxel_mm: float = 0.69
) -> None:
    """Accuracy on held-out simulated subjects."""
    loaded, rows = load_segmenter(model), []
    for seed in TEST_SEEDS[:count]:
        subject = simulate_subject(seed, Protocol(matrix, voxel_mm))
        stenosis = any(lesion.startswith("stenosis") for lesion in subject.truth.lesions)
        for result in recon.reconstruct_accelerations(subject.scan, (1, 4, 6), recon.Settings()):
            case = {"accel": result.attributes["accel"], "stenosis": stenosis}
            rows.append(case | scores(result.angiogram[0], subject.truth.vessel_mask, loaded))
    table = pd.DataFrame(rows)
    means = table.drop(columns="stenosis").groupby("accel").mean()
    means["ratio of 1 - dice"] = (1 - means["dice model"]) / (1 - means["dice threshold"])
    print(means.round(3).to_string())
    groups = table.groupby(["accel", "stenosis"])["dice model"]
    print(groups.agg(["count", "mean", "min"]).round(3).to_string())


def phantoms(shape: Shape) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield a shape's name of filling, angiogram and mask, with partial volume."""
    axis = (np.arange(SIDE * FINE) + 0.5) / FINE - SIDE / 2 + 0.2
    rho = shape(*np.meshgrid(axis, axis, axis, indexing="ij"))
    fillings = {"even": rho < 1, "parabolic": np.sin(1.2 * np.maximum(1 - rho**2, 0))}
    even, parabolic = (
        ndimage.uniform_filter(filling.astype(np.float32), FINE)[1::FINE, 1::FINE, 1::FINE]
        for filling in fillings.values()
    )
    noise = np.random.default_rng(0).normal(size=(2, *even.shape))
    for name, image in (("even", even), ("parabolic", parabolic)):
        for sd in (0, 0.02, 0.1):
            yield f"{name}, noise {sd}", np.hypot(image + sd * noise[0], sd * noise[1]), even > 0.5


@app.command()
def shapes(model: str = "default") -> None:
    """Accuracy on clean, bright vessels and on shapes that neither simulator nor training has."""
    loaded = load_segmenter(model)
    table = pd.DataFrame(
        {"shape": name, "filling": filling} | scores(angiogram, truth, loaded)
        for name, shape in SHAPES.items()
        for filling, angiogram, truth in phantoms(shape)
    )
    for key in ("shape", "filling"):
        print(table.groupby(key, sort=False).mean(numeric_only=True).round(3).to_string())
    lost = table[table["dice model"] < table["dice threshold"]]
    print(f"The model loses {len(lost)} of {len(table)} cases:\n{lost.round(3).to_string()}")


@app.command()
def speed(angiogram: Path | None = None, matrix: int = 320) -> None:
    """Time the whole command, on a file or on a simulated subject (7 GB at 320³)."""
    with tempfile.TemporaryDirectory() as folder:
        if angiogram is None:
            result = recon.reconstruct(simulate_subject(TEST_SEEDS[0], Protocol(matrix)).scan)
            write_nifti(
                angiogram := Path(folder, "angio.nii"), result.angiogram[0], result.geometry
            )
        for model in ("default", "threshold"):
            output, start = Path(folder, f"{model}.nii.gz"), time.perf_counter()
            command = ["accel-study", "segment", angiogram, "--model", model, "-o", output]
            subprocess.run(command, check=True)
            print(f"{model}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    app()
