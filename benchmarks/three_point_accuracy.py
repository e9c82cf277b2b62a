"""Accuracy of 3-point models on simulated test subjects, in the paper's vessel mask."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from scipy import ndimage

import recon
from accel_study import load_model, vessel_mask
from accel_study.statistics import regress, rmse
from accel_study.three_point.channels import to_encodes
from accel_study.three_point.prediction import predict_velocity
from accel_study.three_point.training_set import find_subjects
from recon.simulation import TEST_SEEDS, Protocol, simulate_subject
from recon.velocity.static_tissue import find_tissue

app = typer.Typer(add_completion=False)

UNSEEN = {
    "as in training": Protocol(),
    "venc 50 cm/s": Protocol(venc_cm_s=50),
    "venc 150 cm/s": Protocol(venc_cm_s=150),
    "voxels of 0.55 mm": Protocol(matrix=160, voxel_size_mm=0.552),
    "voxels of 1.1 mm": Protocol(matrix=80, voxel_size_mm=1.104),
    "SNR 10": Protocol(snr=10),
    "SNR 90": Protocol(snr=90),
    "1.5 T": Protocol(field_strength_t=1.5),
    "7 T": Protocol(field_strength_t=7),
}


def score(reference: np.ndarray, estimate: np.ndarray) -> dict[str, float]:
    """Figures of two (3, voxel) velocities in venc, averaged over the components."""
    lines = [regress(*pair) for pair in zip(reference, estimate, strict=True)]
    modulo = (estimate - reference + 1) % 2 - 1
    return {
        "slope": float(np.mean([line.slope for line in lines])),
        "r2": float(np.mean([line.r_squared for line in lines])),
        "rmse": float(np.mean(list(map(rmse, reference, estimate)))),
        "rmse_without_wraps": float(np.sqrt(np.mean(modulo**2, axis=1)).mean()),
    }


def compare(
    seed: int, protocol: Protocol, models: list[str], accels: Iterable[float]
) -> Iterator[dict[str, Any]]:
    """Score 4-point and every model at each acceleration, of which the first is 1."""
    subject, venc = simulate_subject(seed, protocol), protocol.venc_cm_s
    vessels = subject.truth.vessel_mask
    for result in recon.reconstruct_accelerations(subject.scan, accels):
        assert result.velocity is not None and result.angiogram is not None
        assert result.three_point_input is not None
        if (accel := result.attributes["accel"]) == 1:
            mask, reference = vessel_mask(result.angiogram[0]), result.velocity[0] / venc
        velocities = {"4-point": result.velocity[0] / venc}
        for model in map(load_model, models if accel in (1, 6) else []):
            encodes = result.three_point_input[0]
            velocities[model.name] = predict_velocity(encodes, model, mixed_precision=True)
        for method, velocity in velocities.items():
            truth = score(subject.truth.velocity[:, mask] / venc, velocity[:, mask])
            figures = score(reference[:, mask], velocity[:, mask])
            everywhere = score(reference[:, vessels], velocity[:, vessels])["rmse"]
            figures |= {"rmse_truth": truth["rmse"], "rmse_all_vessels": everywhere}
            yield {"accel": accel, "method": method, **figures}


def show(rows: Iterable[dict[str, Any]], *keys: str) -> None:
    means = pd.DataFrame(rows).groupby(list(keys), sort=False).mean()
    print(means.to_string(float_format="{:.4f}".format))


@app.command()
def table(
    models: list[str], subjects: int = 8, accelerated: bool = True, matrix: int = 128
) -> None:
    """Score models at 1× and 6×. 4-point scans take as long as those at 1.33× and 8×."""
    accels = (1, 4 / 3, 6, 8) if accelerated else (1,)
    seeds, protocol = TEST_SEEDS[:subjects], Protocol(matrix=matrix)
    rows = (row for seed in seeds for row in compare(seed, protocol, models, accels))
    show(rows, "accel", "method")


@app.command()
def unseen(model: str = "default", subjects: int = 3) -> None:
    """Score a model on protocols that it was not trained on."""
    rows = (
        {"protocol": name, **row}
        for name, protocol in UNSEEN.items()
        for seed in TEST_SEEDS[:subjects]
        for row in compare(seed, protocol, [model], [1])
    )
    show(rows, "protocol", "method")


@app.command()
def floor(subjects: int = 8) -> None:
    """Find the RMSE that the reference's own noise would leave to a perfect model."""
    show((row for seed in TEST_SEEDS[:subjects] for row in noise_floors(seed)), "source")


def noise_floors(seed: int) -> Iterator[dict[str, Any]]:
    """Scan twice. Two draws of the thermal noise differ by √2 times what one adds."""
    subject, again = (simulate_subject(seed, Protocol(noise_seed=draw)) for draw in (0, 1))
    scan, other, venc = subject.scan, again.scan, Protocol().venc_cm_s
    rescans = {
        "encode 0": replace(scan, read=lambda e, coils: (scan if e else other).read(e, coils)),
        "all encodes": replace(scan, read=other.read),
    }
    reference = recon.reconstruct(scan)
    assert reference.velocity is not None and reference.angiogram is not None
    mask = vessel_mask(reference.angiogram[0])
    for name, rescan in rescans.items():
        pair = np.stack([reference.velocity, np.asarray(recon.reconstruct(rescan).velocity)])
        error = score(*pair[:, 0][..., mask] / venc)["rmse_without_wraps"] / np.sqrt(2)
        yield {"source": f"thermal noise of {name}", "rmse": error}

    # Beside the vessels the common mode is zero, so what the reference shows there is noise and
    # streaks. Those add to the signal, and turn its phase in inverse proportion to its magnitude.
    magnitude, velocity = reference.magnitude[0], reference.velocity[0] / venc
    blood = ndimage.binary_dilation(subject.truth.blood_fraction > 0)
    beside = ndimage.binary_dilation(mask, iterations=5) & ~blood & find_tissue(magnitude)[0]
    added = np.mean((velocity.mean(axis=0) * magnitude)[beside] ** 2)
    error = np.sqrt(added * np.mean(magnitude[mask] ** -2.0))
    yield {"source": "noise and streaks in the common mode", "rmse": error}

    missed = (velocity - subject.truth.velocity / venc + 1)[:, mask] % 2 - 1
    error = np.sqrt(np.mean(missed.mean(axis=0) ** 2))
    yield {"source": "exact differences and the true common mode", "rmse": error}


@app.command()
def folds(dataset: Path, folders: list[Path]) -> None:
    """Score each fold's model on that fold's own test subjects, at 1×."""
    examples = {subject.name: subject.examples[0] for subject in find_subjects(dataset)}
    rows = []
    for folder in folders:
        model = load_model(folder)
        for name in json.loads((folder / "split.json").read_bytes())["test"]:
            image, velocity, angiogram = examples[name].read_many(
                ["image", "velocity", "angiogram"]
            )
            mask = vessel_mask(angiogram[0])
            predicted = predict_velocity(to_encodes(image), model, mixed_precision=True)
            rows.append({"fold": model.name, **score(velocity[:, mask], predicted[:, mask])})
    show(rows, "fold")


if __name__ == "__main__":
    app()
