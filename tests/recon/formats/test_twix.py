"""Siemens's files, and the keys `trajectory` and `select` that they need."""

import sys

import h5py
import numpy as np
import pytest
import twixtools
from typer.testing import CliRunner

import recon
from accel_study.cohort.manifest import load_manifest
from recon.cli import app
from recon.formats import describe_scan, read_scan, scan_identity
from recon.plumbing.errors import InputError
from tests.recon.formats import twix_files
from tests.recon.formats.examples import (
    all_samples,
    complex_noise,
    example,
    radial,
    write_as,
    write_cfl,
    write_sidecar,
    write_twix,
)


@pytest.fixture
def path(tmp_path):
    return write_sidecar(tmp_path / "meas.dat", trajectory="k.npy")


@pytest.fixture
def lungs(shared_data, tmp_path):
    for file in (shared_data / "siemens_3d_radial").iterdir():
        (tmp_path / file.name).symlink_to(file)
    keys = {"trajectory": "trajectory.npy", "select": {"contrast": 0}, "matrix": 64, "fov_mm": 400}
    return [write_sidecar(tmp_path / name, **keys) for name in ("meas.dat", "converted.mrd")]


def test_a_scanner_s_file_and_its_conversion_give_the_same_lungs(lungs):
    twix, mrd = map(read_scan, lungs)
    np.testing.assert_array_equal(all_samples(twix), all_samples(mrd))
    np.testing.assert_array_equal(twix.spokes[0].time_s, mrd.spokes[0].time_s)
    for name in ("affine", "magnet_from_world"):
        geometries = (getattr(scan.parameters.geometry, name) for scan in (twix, mrd))
        np.testing.assert_allclose(*geometries, atol=1e-3)
    assert twix.spokes[0].ecg_s is mrd.spokes[0].ecg_s is None  # the stamp runs on with no trigger
    full, fast = (result.magnitude[0] for result in recon.reconstruct_accelerations(twix, [1, 4]))
    # The reference is of the samples as they are stored, and so is mirrored.
    reference = np.roll(np.flip(np.load(lungs[0].with_name("magnitude.npy"))), 1, (0, 1, 2))
    assert np.corrcoef(full.ravel(), reference.ravel())[0, 1] > 0.95
    inside = reference > np.quantile(reference, 0.97)
    assert fast[inside].mean() > 3 * fast[~inside].mean()


def test_a_scanner_s_files_are_described_with_no_sidecar(lungs):
    for file in lungs:
        file.with_suffix(".yaml").unlink()
        text = " ".join(describe_scan(file).split())
        assert "contrast 0 to 1" in text and "left out 30 records" in text
        assert "Missing trajectory" in text and "select: {contrast: 0}" in text


@pytest.mark.parametrize("is_vb", [False, True])
def test_noise_ecg_and_venc_come_from_the_file(is_vb, path):
    truth = example()
    scan = read_scan(write_twix(path, truth, is_vb=is_vb, vencs=[70] * 3))
    np.testing.assert_allclose(scan.noise, truth.noise)
    np.testing.assert_allclose([s.ecg_s for s in scan.spokes], truth.ecg_s, atol=1e-9)
    np.testing.assert_allclose([s.time_s for s in scan.spokes], truth.time_s, atol=1e-9)
    assert scan.parameters.venc_cm_s == 70 and scan.parameters.encoding_is_assumed


@pytest.mark.parametrize("is_vb", [False, True])
def test_twixtools_finds_the_same_samples_and_what_it_writes_is_read(is_vb, path):
    truth = example(k=radial(12))
    write_twix(path, truth, is_vb=is_vb, vencs=[80])
    parsed = twixtools.read_twix(str(path), parse_pmu=False, parse_geometry=False, verbose=False)
    theirs = np.array([block.data for block in parsed[-1]["mdb"] if block.is_image_scan()])
    ours = all_samples(read_scan(path))
    np.testing.assert_array_equal(ours.transpose(2, 0, 1, 3).reshape(theirs.shape), theirs.conj())
    if not is_vb:
        twixtools.write_twix(parsed, again := path.with_stem("again"))
        scan = read_scan(again, trajectory=path.with_name("k.npy"))
        np.testing.assert_array_equal(all_samples(scan), ours)


def test_the_centre_and_the_directions_are_in_the_patient_s_frame(path):
    coronal = (0.5**0.5, -(0.5**0.5), 0, 0)
    write_twix(path, example(encodes=1), place=(coronal, (10, -20, 30)), position="FFS")
    geometry = read_scan(path).parameters.geometry
    np.testing.assert_allclose(geometry.centre_mm, [-10, 20, 30], atol=1e-4)
    # Read runs to the feet, phase to the left and slice to the back.
    np.testing.assert_allclose(geometry.axes.T, [[0, 0, -1], [-1, 0, 0], [0, -1, 0]], atol=1e-6)
    np.testing.assert_array_equal(geometry.magnet_from_world, np.diag([-1, 1, -1]))


@pytest.mark.parametrize(("step", "scale"), [(1, 0.5), (0.5, 1)])
def test_the_step_tells_an_oversampled_fov_from_a_wrong_base_resolution(step, scale, path):
    k = radial(radii=np.arange(-16, 16, step))
    scan = read_scan(write_twix(path, example(encodes=1, k=k), matrix=16), matrix=32)
    np.testing.assert_allclose(scan.spokes[0].k, scale * k)


def test_other_blocks_and_cut_off_samples_stay_out(path):
    truth = example(encodes=1)
    names = ["RTFEEDBACK", "PHASCOR", "PATREFSCAN", "RETRO_DUMMYSCAN", "RAWDATACORRECTION"]
    head = twix_files.heads(len(names) + 60)
    head["EvalInfoMask"] = [twix_files.flags(name) for name in names + names[-1:] * 60]
    head["CutOff"] = 2, 1
    padded = np.pad(truth.samples[0].conj(), [(0, 0), (0, 0), (2, 1)], constant_values=np.nan)
    others = [*complex_noise((4, 3, 19)), complex_noise((3, 512))]
    pieces = twix_files.blocks(head, [*others, *padded.swapaxes(0, 1)])
    twix_files.write_measurements(write_twix(path, truth), [(twix_files.protocol(), pieces)])
    np.testing.assert_array_equal(all_samples(read_scan(path)), truth.samples)


def test_no_name_or_date_reaches_an_output(path, tmp_path):
    write_twix(path, example(), vencs=[80])
    output = tmp_path / "out" / "result.h5"
    runs = [["--info"], ["-o", str(output), "--export", "nifti,vtk"]]
    done = [CliRunner().invoke(app, [str(path), *more], catch_exceptions=False) for more in runs]
    with h5py.File(output) as file:
        texts = [repr(dict(file.attrs)), *(run.output for run in done)]
    texts += [file.read_bytes().decode("latin1") for file in output.parent.rglob("*.*")]
    assert all(word.encode() in path.read_bytes() for word in twix_files.PRIVATE)
    assert not any(word in text for word in twix_files.PRIVATE for text in texts)


def test_a_missing_extra_is_one_line(path, monkeypatch):
    write_twix(path, example())
    monkeypatch.setitem(sys.modules, "twixtools", None)
    with pytest.raises(InputError, match=r"meas\.dat: needs twixtools: pip install .*\[scanners\]"):
        read_scan(path)


@pytest.mark.parametrize("name", ["meas.dat", "mrd.h5", "uw-cpp.h5", "stored.npz", "bart.cfl"])
@pytest.mark.parametrize("form", ["npy", "npy per encode", "npy as in MATLAB", "cfl"])
def test_a_named_trajectory_goes_before_the_file_s_own(name, form, tmp_path):
    truth = example()
    path, k = write_as(name, tmp_path, truth), -truth.k
    coord = {"npy per encode": np.stack([k] * 4)[..., ::-1], "npy as in MATLAB": k[..., ::-1].T}
    np.save(tmp_path / "other.npy", coord.get(form, k[..., ::-1]))
    write_cfl(tmp_path / "other.cfl", k.T)
    scan = read_scan(write_sidecar(path, venc_cm_s=80, trajectory=f"other.{form[:3]}"))
    np.testing.assert_array_equal(scan.spokes[0].k, k)
    assert scan.spokes[3].k is scan.spokes[0].k


@pytest.mark.parametrize("name", ["meas.dat", "uw-cpp.h5", "folder", "bart.cfl", "hdf5.mat"])
def test_a_file_with_no_trajectory_is_described(name, tmp_path):
    path = write_as(name, tmp_path, example())
    for file in ("folder/coord.npy", "bart_traj.cfl", f"{path.stem}.yaml"):
        (tmp_path / file).unlink(missing_ok=True)
    if path.is_file() and h5py.is_hdf5(path):
        with h5py.File(path, "r+") as file:
            del file["coord" if "coord" in file else "Kdata/KX_E0"]
    text = " ".join(describe_scan(path).split())
    assert "encodes 4 coils 3 spokes 60 samples per spoke 16" in text
    assert "Missing trajectory" in text


def test_the_trajectory_is_an_input_like_the_scan(path, tmp_path):
    write_twix(path, example(encodes=1))
    before = read_scan(path).identity, scan_identity(path)
    np.save(k := tmp_path / "k.npy", -np.load(k))
    assert read_scan(path).identity != before[0] and scan_identity(path) != before[1]
    (tmp_path / "result.h5").hardlink_to(k)
    with pytest.raises(InputError, match="is an input"):
        recon.reconstruct_to_file(path, tmp_path / "result.h5", overwrite=True)
    k.unlink()
    with pytest.raises(InputError, match=r"meas\.dat: trajectory: .*k\.npy: no such file"):
        read_scan(path)


def test_a_manifest_names_the_trajectory_from_its_own_folder(tmp_path):
    write_twix(tmp_path / "meas.dat", example(), vencs=[80])
    entry = "{name: a, file: meas.dat, split: test, select: {set: 2}}"
    text = f"version: 1\nscan: {{trajectory: k.npy}}\nsubjects: [{entry}]"
    (tmp_path / "cohort.yaml").write_text(text)
    (subject,) = load_manifest(tmp_path / "cohort.yaml").subjects
    np.testing.assert_array_equal(all_samples(subject.load()[0]), example().samples[2:3])
    before = subject.identity()
    np.save(tmp_path / "k.npy", -radial())
    assert subject.identity() != before


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"select": {"set": 7}}, "no record has set 7; the imaging records have 0 to 3"),
        (
            {"select": {"line": [0, 1]}},
            "has 60 spokes of 16 samples, but the scan has 4 × 2 spokes",
        ),
        ({"select": {"echoes": 0}}, "'echoes' is no counter"),
        ({"select": 0}, r"as in \{contrast: 0\}"),
        ({"encode_counter": "average"}, "same average; those that differ are line, set"),
        ({"trajectory": "k.txt"}, "must name a .npy"),
    ],
)
def test_keys_that_do_not_fit_are_named(keys, message, path):
    with pytest.raises(InputError, match=rf"meas\.dat: .*{message}"):
        read_scan(write_twix(path, example(), vencs=[80]), **keys)
