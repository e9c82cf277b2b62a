"""The wheel works away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.build import build_wheel

ROOT = Path(__file__).parents[1]
CHECK = """
import accel_study
from accel_study.three_point import load_model

load_model()
assert accel_study.load_manifest().subjects
print(accel_study.shipped_path("models"))
"""


def test_the_wheel_brings_its_models_and_cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        wheel.extractall(tmp_path / "site")
    packages = {path.name for path in (tmp_path / "site").iterdir() if "." not in path.name}
    assert packages == {"recon", "accel_study", "radial_flow_data"}
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    found = subprocess.check_output([sys.executable, "-c", CHECK], cwd=tmp_path, env=environment)
    assert Path(found.decode().strip()) == tmp_path / "site" / "radial_flow_data" / "models"


def test_run_installs_gpu_support_once_a_driver_is_there(tmp_path):
    for name in ("run", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tools := tmp_path / ".venv" / "bin").mkdir(parents=True)
    for name, script in {"python": 'echo "$*"', "nvidia-smi": "exit $SMI_STATUS"}.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)

    def extras_installed(has_driver):
        environment = {"PATH": f"{tools}:{os.environ['PATH']}", "PYTHON": "true"}
        environment["SMI_STATUS"] = "0" if has_driver else "9"
        done = subprocess.run([tmp_path / "run", "true"], env=environment, capture_output=True)
        assert done.returncode == 0
        return re.findall(r"\[(.*)\]", done.stderr.decode())

    found = [extras_installed(has_driver) for has_driver in (False, False, True, True, False)]
    assert found == [["dev"], [], ["dev,gpu"], [], []]
