"""Whether each reference ranks the methods of a sweep as the simulator's truth does."""

from itertools import combinations
from tempfile import TemporaryDirectory

import pandas as pd
import typer

import accel_study
import recon
from accel_study.sweep.run import TABLES
from recon.simulation import TEST_SEEDS, Protocol


def main(subjects: int = 2, matrix: int = 40, spokes: int = 2000, frames: int = 5) -> None:
    protocol = Protocol(matrix, voxel_size_mm=1.2, coils=2, spokes=spokes)
    cohort = accel_study.simulated_cohort(TEST_SEEDS[:subjects], protocol)
    options = {
        "methods": "llr" if frames > 1 else "sense",
        "accels": [2, 4],
        "reference": "independent",
    }
    settings = recon.Settings(frames=frames)
    with TemporaryDirectory() as folder:
        sweep = accel_study.run_sweep(cohort, folder, fraction=0.005, settings=settings, **options)
    by = ["subject", "accel", "reconstruction", "method"]
    errors = pd.DataFrame(
        {name: sweep.tables[stem].groupby(by)["rmse_venc"].mean() for name, stem in TABLES.items()}
    )
    print(f"Simulated data. RMSE in venc against each:\n{errors.groupby(by[1:]).mean().round(3)}")
    wins = pd.DataFrame(
        one < other
        for _, rows in errors.groupby(by[:2])
        for one, other in combinations((row for _, row in rows.iterrows()), 2)
    )
    agreed = wins.eq(wins["truth"], axis=0).sum().to_dict()
    print(f"Of {len(wins)} pairs of methods, in the truth's order: {agreed}")


if __name__ == "__main__":
    typer.run(main)
