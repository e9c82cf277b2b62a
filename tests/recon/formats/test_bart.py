import shutil
import subprocess

import numpy as np
import pytest

import recon
from recon.formats import ScanOverrides, read_scan
from recon.plumbing.errors import InputError
from tests.recon.formats.examples import POINT, all_samples, example, write_cfl


@pytest.fixture
def bart(tmp_path):
    if not shutil.which("bart"):
        pytest.skip("bart is not installed")
    return lambda line: subprocess.run(
        ["bart", *line.split()], cwd=tmp_path, check=True, capture_output=True
    )


def test_a_point_that_bart_transformed_comes_back_in_its_place(bart, tmp_path):
    image = np.zeros((16, 16, 16))
    image[tuple(POINT + 8)] = 1
    write_cfl(tmp_path / "image.cfl", image)
    bart("traj -r -3 -x 16 -y 300 traj")
    bart("nufft traj image ksp")
    magnitude = recon.reconstruct(tmp_path / "ksp.cfl").magnitude[0]
    assert magnitude.shape == (16, 16, 16)
    assert np.unravel_index(magnitude.argmax(), magnitude.shape) == tuple(POINT[::-1] + 8)


def test_coils_and_encodes_that_bart_joined_come_apart(bart, tmp_path):
    bart("traj -r -3 -x 16 -y 20 flow_traj")
    bart("phantom -3 -k -s 2 -t flow_traj one")
    bart("scale 2 one two")
    bart("join 5 one two one one flow")
    samples = all_samples(read_scan(tmp_path / "flow", ScanOverrides(venc_cm_s=80)))
    assert samples.shape == (4, 2, 20, 16)
    np.testing.assert_array_equal(samples[0].ravel(), np.fromfile(tmp_path / "one.cfl", "c8"))
    np.testing.assert_array_equal(samples[1], 2 * samples[0])


@pytest.mark.parametrize("given", ["s_data.cfl", "s_data.hdr", "s_data"])
def test_finds_the_spokes_in_a_flattened_export(given, tmp_path):
    truth = example(encodes=1)
    write_cfl(tmp_path / "s_data.cfl", truth.samples.reshape(3, -1, 1, 1).T)
    write_cfl(tmp_path / "s_traj.cfl", truth.k.reshape(-1, 1, 3).T)
    write_cfl(tmp_path / "s_dcf.cfl", truth.density.reshape(-1, 1, 1).T)
    scan = read_scan(tmp_path / given)
    np.testing.assert_array_equal(all_samples(scan), truth.samples)
    np.testing.assert_array_equal(scan.spokes[0].density, truth.density)


def test_says_what_is_wrong_with_the_files(tmp_path):
    truth = example()
    path = write_cfl(tmp_path / "scan.cfl", truth.samples.T[None])
    with pytest.raises(InputError, match="no trajectory beside it; name that scan_traj"):
        read_scan(path)
    write_cfl(tmp_path / "traj.cfl", truth.k[1:].T)
    with pytest.raises(InputError, match="the trajectory has shape"):
        read_scan(path)
    write_cfl(path, truth.samples.reshape(2, 2, 3, 60, 16).T[None])
    with pytest.raises(InputError, match="at most one more"):
        read_scan(path)
    path.with_suffix(".hdr").unlink()
    with pytest.raises(InputError, match=r"scan\.hdr"):
        read_scan(path)
