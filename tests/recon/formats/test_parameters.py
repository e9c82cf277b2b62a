import numpy as np
import pytest

from recon.formats import ScanOverrides, read_scan
from recon.formats.parameters.overrides import read_sidecar
from recon.plumbing.errors import InputError
from tests.recon.formats.examples import example, radial, write_as, write_sidecar, write_uw_cpp

TRAPEZOID = [[0, 0, 0, 0], [0.1, 20, 0, 10], [1.1, 20, 0, 10], [1.2, 0, 0, 0]]


@pytest.fixture
def parse(tmp_path):
    def parse(text):
        (path := tmp_path / "scan.yaml").write_bytes(
            text.encode() if hasattr(text, "encode") else text
        )
        return read_sidecar(path)

    return parse


@pytest.mark.parametrize(
    "text",
    [
        "venc_cm_s: 60\nmatrix: 48\nfov_mm: 220",
        "\ufeffvenc_cm_s:  60.0 \r\nmatrix: 48.0\r\nfov_mm: [220, 220, 220]\r\n",
        "VENC_cm_s: 600 mm/s\nMatrix: 48x48x48\nFOV_mm: 22 cm # head",
        "venc_cm_s: 0.6M/S\nmatrix: '48'\nfov_mm: 2.2e2\nencoding:",
        "venc_cm_s: 060\nmatrix: 48, 48, 48\nfov_mm: 22x22x22cm",
        "venc_cm_s: 60\nmatrix: 48\nfov_mm: 220".encode("utf-16"),
    ],
)
def test_ways_of_typing_the_same_sidecar(text, parse):
    assert parse(text) == ScanOverrides(venc_cm_s=60, matrix=48, fov_mm=220)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("venc: 80", "unknown key 'venc'; did you mean venc_cm_s"),
        ("zzz: 1", "unknown key 'zzz'; the keys are venc_cm_s"),
        ("venc_cm_s: 0.8", "venc_cm_s: 0.8 is unusual in cm/s; write its unit: '0.8 m/s'"),
        ("venc_cm_s: 800", "'800 mm/s'"),
        ("venc_cm_s: 80 km/h", "venc_cm_s: must be a positive number of cm/s"),
        ("venc_cm_s: -80", "venc_cm_s: must be a positive"),
        ("venc_cm_s: 0", "venc_cm_s: must be from"),
        ("venc_cm_s: .nan", "venc_cm_s"),
        ("venc_cm_s: yes", "venc_cm_s"),
        ("venc_cm_s: 80\nVenc_cm_s: 90", "line 2: .* given twice"),
        ("venc_cm_s:\xa080\nmatrix: 48", "no-break spaces"),
        ("venc_cm_s:80", "key: value"),
        ("fov_mm: 0.22", "fov_mm: 0.22 is unusual in mm"),
        ("fov_mm: 220,5", "one value, or three"),
        ("matrix: 48.5", "matrix: .*integer"),
        ("matrix: 100000", "matrix: .*1024"),
        ("fourier_sign: 0", r"-1 or \+1"),
        ("trajectory_units: metres", "trajectory_units: .*cycles_per_fov"),
        ("encoding: [[1, 2], [3, 4]]", "encoding: entry 1"),
        ("maxwell_rad_m2: [[0, 0, 0, 0], [1, 2, x, 4]]", "maxwell_rad_m2: entry 2: entry 3"),
        (f"maxwell_rad_m2: []\ngradient_waveforms: [{TRAPEZOID}]", "not both"),
        ("gradient_waveforms: [[[0, 9, 0, 0], [0.002, 9, 0, 0]]]", "times in ms"),
        ("gradient_waveforms: [[[0, 0.02, 0, 0], [2, 0, 0, 0]]]", "in mT/m"),
        ("orientation: [[1, 0, 0], [1, 0, 0], [0, 0, 1]]", "perpendicular"),
        ("venc_cm_s: !!python/object/apply:print [1]", "not valid YAML"),
        ("matrix: !!set [1, 2]", "not valid YAML"),
        ("matrix: !!bool x", "not valid YAML"),
        ("[" * 600, "not valid YAML"),
        (b"venc_cm_s: 80 # \xb5", "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_gets_one_line_that_names_it(text, message, parse):
    with pytest.raises(InputError, match=rf"scan\.yaml: .*{message}") as refusal:
        parse(text)
    assert "\n" not in str(refusal.value)


def test_unusual_values_survive_being_stored():
    original = ScanOverrides(venc_cm_s="20 mm/s", fov_mm="3 cm", encoding=np.eye(3))
    assert original.venc_cm_s == 2
    assert ScanOverrides.model_validate_json(original.model_dump_json()) == original


def test_priority_rises_from_file_to_flags(tmp_path):
    path = write_uw_cpp(tmp_path / "scan.h5", example(), {f"fov{axis}": 100 for axis in "xyz"})

    def fov(*layers):
        parameters = read_scan(path, *layers).parameters
        return parameters.geometry.fov_mm[0], parameters.origins["fov_mm"], parameters.venc_cm_s

    write_sidecar(path, venc_cm_s=80)
    assert fov() == (100, "file", 80)
    write_sidecar(path, venc_cm_s=80, fov_mm=200)
    assert fov() == (200, "sidecar", 80)
    assert fov(ScanOverrides(fov_mm=300)) == (300, "manifest", 80)
    assert fov(ScanOverrides(fov_mm=300), ScanOverrides(fov_mm=400)) == (400, "flags", 80)


def test_waveforms_give_the_closed_form_and_replace_lower_coefficients(tmp_path):
    path = write_as("stored.npz", tmp_path, example(), fov_mm=200, maxwell_rad_m2=[[1] * 4] * 4)
    overrides = ScanOverrides(gradient_waveforms=[TRAPEZOID] * 4, b0_t="3 T")
    gx, gz, scale = 0.02, 0.01, 2.6752e8 / (2 * 3) * (1e-3 + 2 * 1e-4 / 3)
    expected = -scale * np.array([gx**2, gz**2 / 4, -gx * gz, 0])
    np.testing.assert_allclose(
        read_scan(path, overrides).parameters.maxwell_rad_m2[2], expected, 1e-4
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"maxwell_rad_m2": [[1] * 4] * 4}, "fov_mm is missing: the Maxwell correction"),
        ({"maxwell_rad_m2": [[1] * 4] * 3, "fov_mm": 200}, "has 3 encodes, but the scan has 4"),
        ({"gradient_waveforms": [TRAPEZOID] * 4, "fov_mm": 200}, "b0_t is missing"),
        ({"encoding": "5-point"}, "encoding has 5 encodes"),
        ({"trajectory_units": "radians"}, "matrix is missing"),
        (
            {"trajectory_units": "cycles_per_voxel", "matrix": 16},
            "check matrix and trajectory_units",
        ),
    ],
)
def test_parameters_must_fit_the_scan(keys, message, tmp_path):
    with pytest.raises(InputError, match=rf"stored\.npz: .*{message}"):
        read_scan(write_as("stored.npz", tmp_path, example(), **keys))


def test_a_flag_may_ask_for_a_much_smaller_matrix(tmp_path):
    path = write_as("stored.npz", tmp_path, example(k=radial() * 20), matrix=300)
    assert read_scan(path, flags=ScanOverrides(matrix=32)).parameters.geometry.shape == (32,) * 3


def test_any_number_of_encodes_takes_a_matrix(tmp_path):
    path = write_as("stored.npz", tmp_path, example(encodes=6))
    with pytest.raises(InputError, match="encoding is missing"):
        read_scan(path)
    moments = np.r_[np.eye(3), -np.eye(3)] / 2
    scan = read_scan(path, ScanOverrides(encoding=moments))
    np.testing.assert_array_equal(scan.parameters.first_moments, moments)
