"""Another toolbox's flow phantom, rewritten as others store scans, against its truth."""

from dataclasses import replace

import numpy as np
import pytest

import recon
from accel_study import infer
from recon.formats import read_scan
from recon.velocity.encoding import REFERENCED
from tests.recon.formats.examples import (
    Example,
    all_samples,
    mrd_xml,
    write_many_records,
    write_mat,
    write_npz,
    write_twix,
)

CUBE = (48, 192)


@pytest.fixture(scope="module")
def phantom(shared_data):
    scan = read_scan(shared_data / "uw_flow_phantom" / "MRI_Raw.h5")
    spokes, times = scan.spokes[0], np.zeros((4, len(scan.spokes[0].k)))
    return Example(spokes.k, all_samples(scan), spokes.density, scan.noise, times, times)


@pytest.fixture(scope="module")
def slopes(shared_data):
    """Each component's slope against the truth, in the tubes' cores."""
    truth = np.load(shared_data / "uw_flow_phantom" / "truth.npz")
    expected = truth["velocity"][:, truth["core"]]

    def measure(result):
        stride = result.geometry.shape[0] // 48
        found = result.velocity[0][:, ::stride, ::stride, ::stride][:, truth["core"]]
        return (found * expected).sum(axis=1) / (expected**2).sum(axis=1)

    return measure


def mrd(folder, scan, counter="set", encoded=CUBE, shown=CUBE, **header):
    xml = mrd_xml(encoded, shown, **{"venc": 80, **header})
    return read_scan(write_many_records(folder / "scan.mrd", scan, xml, counter))


def arrays(folder, scan, write=write_npz, name="scan.npz", **keys):
    return read_scan(write(folder / name, scan), **{"venc_cm_s": 80, "fov_mm": 192, **keys})


def normalised(scan):
    return replace(scan, k=scan.k / 48)


def conjugated(scan):
    return replace(scan, samples=scan.samples.conj())


def twix(folder, scan):
    path = write_twix(folder / "meas.dat", scan, matrix=48, fov_mm=192, vencs=[80] * 3)
    return read_scan(path, trajectory=folder / "k.npy")


SLICE = (48, 48, 1), (192, 192, 5)
FORMS = {
    "twix": twix,
    "encodes in repetition": lambda f, s: mrd(f, s, "repetition"),
    "interpolated": lambda f, s: mrd(f, normalised(s), "set", ((48, 900, 1), 192), (96, 192)),
    "doubled y": lambda f, s: mrd(f, normalised(s), "set", ((48, 96, 48), 192)),
    "one slice": lambda f, s: mrd(f, normalised(s), "set", SLICE, SLICE),
    "1/m": lambda f, s: arrays(f, replace(s, k=s.k / 0.192)),
    "weights of |k|": lambda f, s: arrays(f, replace(s, density=np.linalg.norm(s.k, axis=-1))),
    "root of the weights": lambda f, s: arrays(f, replace(s, density=np.sqrt(s.density))),
    "MATLAB": lambda f, s: arrays(f, s, write_mat, "scan.mat"),
}
FOR_THE_NETWORK = {
    "Siemens's converter": lambda f, s: mrd(f, conjugated(s), vendor="Siemens"),
    "mirrored and negated": lambda f, s: arrays(
        f, conjugated(s), fourier_sign=1, encoding=-REFERENCED
    ),
    "(0, +x, +y, +z)": lambda f, s: arrays(f, s, encoding=REFERENCED + 0.5),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_true_velocities(form, phantom, slopes, tmp_path):
    result = recon.reconstruct(FORMS[form](tmp_path, phantom))
    np.testing.assert_allclose(result.geometry.fov_mm, 192)
    np.testing.assert_allclose(slopes(result), 1, atol=0.03)


@pytest.mark.parametrize("form", FOR_THE_NETWORK)
def test_the_network_takes_any_form_of_the_encodes(form, phantom, slopes, tmp_path):
    result = recon.reconstruct(FOR_THE_NETWORK[form](tmp_path, phantom))
    np.testing.assert_allclose(slopes(result), 1, atol=0.03)
    np.testing.assert_allclose(slopes(infer(result, "default")), 1, atol=0.1)
