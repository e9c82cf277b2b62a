import subprocess
import sys

from accel_study import load_manifest
from recon.simulation import Protocol, simulate_truth


def test_the_command_saves_an_adult_of_version_2(tmp_path):
    flags = "--seeds 3 --simulator 2 --matrix 16 --coils 1 --tilt 20 0 0 --processes 1"
    program = [sys.executable, "-c", "from accel_study.cli import main; main()"]
    subprocess.run([*program, "simulate", "-o", tmp_path, *flags.split()], check=True)
    _, truth = load_manifest(tmp_path / "data_manifest.yaml").subject("sim-3").load()
    expected = simulate_truth(3, Protocol(version=2, matrix=16, tilt_deg=(20, 0, 0)))
    assert truth.velocity.any()
    assert (truth.velocity == expected.velocity).all()


def test_a_manifest_asks_for_version_2(tmp_path):
    (path := tmp_path / "cohort.yaml").write_text(
        "version: 1\nsimulation: {version: 2, tilt_deg: [10, 0, 0], spoke_order: golden}\n"
        "subjects: [{seed: 3000, split: test}]\n"
    )
    (subject,) = load_manifest(path).subjects
    assert subject.protocol == Protocol(version=2, tilt_deg=(10, 0, 0), spoke_order="golden")
