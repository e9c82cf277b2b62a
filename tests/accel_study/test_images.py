"""Images wherever a result is accepted."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from accel_study import load_manifest, make_dataset, measure_cohort
from accel_study.cli import app
from recon import InputError, read_result, write_result
from recon.formats.nifti import read_nifti, write_nifti
from tests.recon.formats.images import writers
from tests.recon.formats.images.tubes import RADIUS_MM, grid, tubes

GRID = grid(shape=(40, 40, 40), voxel_mm=(1.5, 1.5, 1.5))
FLOW_ML_S = np.pi * (RADIUS_MM / 10) ** 2 * 60 * 0.8 / 2


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    volumes = writers.uw_volumes(*writers.along_axes(GRID))
    writers.write_dat(tmp_path / "uw", volumes, writers.uw_header(GRID))
    writers.write_siemens(tmp_path / "siemens", GRID)
    write_nifti("mask.nii", tubes(GRID).lumen, GRID)
    return tmp_path


def command(line):
    CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_export_takes_a_result_or_images_and_guards_earlier_files(archive):
    write_result("own.h5", original := read_result("uw"))
    command("export own.h5 --to nifti,VTK,qvt")
    command("export uw/MAG.dat")
    for name in ("own_velocity.nii.gz", "own_qvt", "uw_velocity.nii.gz"):
        np.testing.assert_allclose(read_result(name).velocity, original.velocity, atol=1e-3)
    assert len(list(archive.glob("own_vtk/*.vti"))) == 3
    with pytest.raises(InputError, match="use --overwrite"):
        command("export siemens -o own")
    with pytest.raises(InputError, match="is an input"):
        command("export own_velocity.nii.gz -o own --overwrite")


def test_segment_takes_images(archive):
    command("segment siemens/f_6_ph.nii.gz --model threshold -o found.nii")
    found, lumen = read_nifti("found.nii")[0] > 0, tubes(GRID).lumen
    assert found.sum() > lumen.sum() / 2 and lumen[found].all()


def test_a_manifest_of_images_gives_the_tubes_flows(archive, capsys):
    (archive / "cohort.yaml").write_text("""
version: 1
scan: {matrix: 320}
images: {heart_rate_bpm: 50}
subjects:
  - {name: a, file: uw, split: test, mask: mask.nii, group: control, heart_rate_bpm: 75}
  - {name: b, file: siemens/f_5.nii.gz, split: test, mask: mask.nii, components: [L, P, S]}
""")
    for subject, cycle_s in zip(load_manifest("cohort.yaml").subjects, (0.8, 1.2), strict=True):
        with subject.open_result() as result:
            assert result.attributes["cardiac_cycle_s"] == cycle_s
    measure_cohort("cohort.yaml", "flow")
    tables = [pd.read_csv(path) for path in archive.glob("flow/**/branches.csv")]
    flows = pd.concat(tables).net_flow_ml_s
    assert len(flows) == 6 and np.allclose(flows, FLOW_ML_S, 0.02)
    failed = make_dataset("cohort.yaml", "set").failed
    assert failed["a"].endswith("uw: holds images, and this needs raw k-space")


def test_a_copy_of_images_cannot_be_in_two_splits_nor_k_space_have_their_keys(archive):
    lines = ["version: 1", "subjects:", "- {name: a, file: uw, split: test}"]
    (path := archive / "m.yaml").write_text(
        "\n".join([*lines, "- {name: b, file: uw/MAG.dat, split: train}"])
    )
    with pytest.raises(InputError, match="the same scan"):
        load_manifest(path)
    path.write_text("\n".join([*lines, "- {name: b, file: raw.h5, split: test, components: LPS}"]))
    with pytest.raises(InputError, match="components goes with images"):
        load_manifest(path).subject("b").load()
