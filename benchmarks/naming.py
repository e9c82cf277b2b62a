"""Naming: on real people's labelled graphs, and from raw simulated scans."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy.spatial import KDTree

import recon
from accel_study.flow import measure_flow
from accel_study.flow.tree import VesselTree
from accel_study.naming import MAIN_VESSELS, VESSELS, find_landmarks, name_vessels, read_model
from accel_study.naming.training.people import read_people, score_landmarks
from recon.simulation import TEST_SEEDS, NamedVessel, Protocol, simulate_subject

app = typer.Typer(add_completion=False)

FIELDS = {"circle": (96, 0.69), "head": (176, 1.2)}
"""The matrix and the voxel size in mm."""

ACCELS = (1.0, 4.0)
MAX_TILT_DEG = np.array([25, 15, 20])
IN_VIEW_MM = 10
"""A sinus counts once this much of it lies in the field of view."""


@app.command()
def people(folder: Path, split: str = "test", model: Path | None = None) -> None:
    """The landmarks of the artery graphs in FOLDER, by their authors' measures."""
    graphs, network = read_people(folder, split), model and read_model(model)
    scores = score_landmarks(graphs, (find_landmarks(one.graph, network) for one in graphs))
    started = time.process_time()
    for person in graphs:
        name_vessels(person.graph, network)
    each_ms = 1e3 * (time.process_time() - started) / len(graphs)
    print(f"{len(graphs)} people, {each_ms:.0f} ms of processor time each. In percent:")
    print(pd.Series(scores).to_string(float_format="{:.2f}".format))


def protocol_of(seed: int, field: str, graphs: Path | None) -> Protocol:
    """Every second head is tilted, and two in three have a real person's arteries."""
    matrix, voxel_mm = FIELDS[field]
    tilt = np.random.default_rng(seed).uniform(-1, 1, 3) * MAX_TILT_DEG * (seed % 2)
    return Protocol(
        version=2,
        matrix=matrix,
        voxel_size_mm=voxel_mm,
        coils=4,
        tilt_deg=tuple(tilt.round(1).tolist()),
        artery_graphs=str(graphs) if graphs and seed % 3 else None,
    )


def is_right(tree: VesselTree, name: str, vessels: tuple[NamedVessel, ...]) -> bool:
    """Whether the branch is mainly that vessel, or holds half of it and runs on with no fork."""
    line = tree.branches[tree.names[name]]
    points = line.points_mm[line.planes]
    distances = {v.name: KDTree(v.centreline_mm).query(points)[0] - v.radius_mm for v in vessels}
    if name not in distances:
        return False
    inside = distances[name] <= np.minimum(np.min(list(distances.values()), axis=0), 1)
    length_mm = next(_length_mm(vessel) for vessel in vessels if vessel.name == name)
    return bool(inside.sum() >= min(len(points), length_mm) / 2)


def _length_mm(vessel: NamedVessel) -> float:
    return float(np.linalg.norm(np.diff(vessel.centreline_mm, axis=0), axis=1).sum())


def outcomes(tree: VesselTree, vessels: tuple[NamedVessel, ...]) -> Iterator[tuple[str, str]]:
    """Each vessel that is there or was named, with `right`, `wrong` or `unnamed`."""
    there = {v.name for v in vessels if v.kind != "sinus" or _length_mm(v) >= IN_VIEW_MM}
    for name in VESSELS:
        if name in tree.names:
            yield name, "right" if is_right(tree, name, vessels) else "wrong"
        elif name in there:
            yield name, "unnamed"


def scanned(seed: int, protocol: Protocol) -> tuple[tuple[NamedVessel, ...], list[recon.Result]]:
    """A subject's true vessels, and its results at each of `ACCELS`."""
    subject = simulate_subject(seed, protocol)
    results = recon.reconstruct_accelerations(subject.scan, ACCELS, recon.Settings())
    return subject.truth.vessels, list(results)


def summary(rows: list[tuple]) -> pd.DataFrame:
    """Counts of the outcomes, from rows of (seed, field, accel, name, outcome)."""
    table = pd.DataFrame(rows, columns=["seed", "field", "accel", "name", "outcome"])
    table["vessels"] = np.where(table["name"].isin(MAIN_VESSELS), "main", "minor")
    table = pd.concat([table, table.assign(field="all")])
    counts = pd.crosstab([table["vessels"], table["accel"], table["field"]], table["outcome"])
    return counts.assign(right_percent=100 * counts["right"] / counts.sum(axis=1))


@app.command()
def scans(graphs: Path | None = None, circles: int = 24, heads: int = 8) -> None:
    """From raw scans of held-out subjects, with default settings. GRAPHS is test.jsonl.gz."""
    rows = []
    for seed, field in zip(TEST_SEEDS, ["circle"] * circles + ["head"] * heads, strict=False):
        vessels, results = scanned(seed, protocol_of(seed, field, graphs))
        for accel, result in zip(ACCELS, results, strict=True):
            found = outcomes(measure_flow(result).tree, vessels)
            rows += [(seed, field, accel, *outcome) for outcome in found]
    print("Simulated subjects. Main vessels that are not right:")
    print(*(row for row in rows if row[3] in MAIN_VESSELS and row[4] != "right"), sep="\n")
    print(summary(rows).to_string(float_format="{:.1f}".format))


if __name__ == "__main__":
    app()
