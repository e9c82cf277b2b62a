from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accel_study as study
import recon
from accel_study.three_point.cine import with_phase_changes
from recon import Settings
from recon.methods.coarse import CoarseGrid
from recon.methods.llr.signal_model import SignalModel
from recon.nufft.exact import exact_adjoint
from recon.velocity.cine import phase_waveforms
from recon.velocity.encoding import BALANCED, REFERENCED
from tests.recon.methods.tubes import PULSING, SIZE, STEADY, VENC, scan_of

FRAMES = 20
CINE = Settings(frames=FRAMES)


@pytest.fixture(scope="module")
def scan():
    return scan_of(PULSING)


@pytest.fixture(scope="module")
def cine(scan):
    return recon.reconstruct(scan, CINE, compact=True)


def from_three(cine):
    """With the 4-point mean in place of the network's, so that only the changes are on trial."""
    return with_phase_changes(cine.average, cine.three_point_input, REFERENCED[1:])


def amplitude(tube, result):
    true, found = tube.true_frames(FRAMES), tube.measured_frames(result.velocity)
    true -= true.mean(axis=0)
    return (true * found).sum() / (true**2).sum()


@pytest.mark.parametrize("name", PULSING)
@pytest.mark.parametrize("encodes", [4, 3])
def test_each_tube_has_its_own_pulse(cine, name, encodes):
    result = cine if encodes == 4 else from_three(cine)
    assert amplitude(PULSING[name], result) == pytest.approx(1, abs=0.1)


def test_a_delay_of_two_frames_is_kept(cine):
    first, later = (PULSING[n].measured_frames(cine.velocity)[:, 2] for n in ("artery", "delayed"))
    turn = np.angle(np.fft.rfft(first)[1] / np.fft.rfft(later)[1])
    assert turn / (2 * np.pi) * FRAMES == pytest.approx(2, abs=0.3)


def test_steady_flow_gets_no_pulse():
    result = recon.reconstruct(scan_of(STEADY), CINE, compact=True)
    for velocity in (result.velocity, from_three(result).velocity):
        for tube in STEADY.values():
            flow = tube.measured_frames(velocity)[:, 2]
            assert np.ptp(flow) / abs(flow.mean()) < 0.1


def test_balanced_encodes_give_the_same_pulses():
    result = recon.reconstruct(scan_of(PULSING, BALANCED), CINE, compact=True)
    for name in ("artery", "reversal", "touching vein"):
        assert amplitude(PULSING[name], result) == pytest.approx(1, abs=0.1)


def test_systole_is_unwrapped_along_the_waveform_unless_that_is_off(scan, cine):
    tube = PULSING["aliased in systole"]
    axis = (slice(None), 2, SIZE // 2, SIZE // 2 + tube.y, SIZE // 2 + tube.x)
    assert np.abs(cine.velocity[axis] / VENC - tube.true_frames(FRAMES)[:, 2]).max() < 0.2
    assert cine.attributes["quality_aliased_share"] > 0.005
    wrapped = recon.reconstruct(scan, replace(CINE, unwrap=False), compact=True).velocity[axis]
    assert wrapped.min() < -0.7 * VENC < wrapped.max() <= VENC


def test_the_time_average_is_the_ungated_result(scan, cine):
    ungated = recon.reconstruct(scan)
    for name, volume in cine.time_average.volumes.items():
        assert np.array_equal(volume, ungated.volumes[name])


def test_a_true_3_point_scan_gives_the_cine_of_the_last_three_encodes(scan, cine):
    three = replace(
        scan,
        spokes=scan.spokes[1:],
        read=lambda encode, coils: scan.read(encode + 1, coils),
        parameters=replace(scan.parameters, first_moments=REFERENCED[1:]),
    )
    result = recon.reconstruct(three, CINE)
    assert result.velocity is None
    assert np.array_equal(result.three_point_input, cine.three_point_input)


def test_typing_the_defaults_changes_nothing(scan, cine):
    made = cine.attributes
    typed = {name: made[name] for name in ("method", "iterations", "regularisation")}
    assert typed == {"method": "llr", "iterations": 3, "regularisation": 1}
    again = recon.reconstruct(scan, replace(CINE, **typed), compact=True)
    assert np.array_equal(again.velocity.values, cine.velocity.values)


def test_the_file_is_small_and_plain_h5py_reads_its_frames(cine, tmp_path):
    recon.write_result(path := tmp_path / "cine.h5", cine)
    whole = cine.in_memory()
    assert path.stat().st_size < 0.55 * sum(volume.nbytes for volume in whole.volumes.values())
    with h5py.File(path.rename(tmp_path / "moved.h5")) as file:
        for name, volume in whole.volumes.items():
            assert np.array_equal(file[name][7], volume[7])
            assert np.array_equal(file[name][:, ..., 20, :], volume[:, ..., 20, :])
    read = recon.read_result(tmp_path / "moved.h5")
    assert np.array_equal(read.velocity, whole.velocity)
    assert np.array_equal(read.time_average.angiogram, cine.average.angiogram)


def test_infer_runs_the_network_once_and_keeps_the_pulses(cine, monkeypatch):
    from accel_study.three_point import inference

    calls, predict = [], inference.predict
    monkeypatch.setattr(inference, "predict", lambda *a, **k: calls.append(1) or predict(*a, **k))
    compact, whole = study.infer(cine), study.infer(cine.in_memory())
    assert len(calls) == 2
    assert np.allclose(compact.velocity, whole.velocity, atol=1e-3)
    for name in ("artery", "reversal", "turning jet"):
        assert amplitude(PULSING[name], compact) == pytest.approx(1, abs=0.1)


@given(st.tuples(*[st.integers(6, 11)] * 3), st.integers(0, 99))
def test_the_coarse_grid_is_one_blur_in_k_space_on_volumes_and_on_voxels(shape, seed):
    rng, grid = np.random.default_rng(seed), CoarseGrid(shape)
    k, samples = rng.integers(-3, 4, (30, 3)).astype(np.float32), rng.standard_normal(30)
    image = exact_adjoint(samples, k, shape)
    coarse = exact_adjoint(samples * grid.response(k), grid.own_k(k), grid.shape)
    assert np.allclose(grid.restrict(image), coarse, atol=1e-3)
    inner = np.zeros(shape)
    inner[2:-2, 2:-2, 2:-2] = rng.random(shape)[2:-2, 2:-2, 2:-2]
    matrix, cells = grid.restriction(voxels := np.flatnonzero(inner))
    assert np.allclose(matrix @ inner.flat[voxels], grid.restrict(inner).flat[cells])


@pytest.mark.parametrize("shape", [(32, 32, 32), (31, 36, 33)])
def test_band_limiting_keeps_the_inner_half_of_k_space_and_folds_none_of_the_rest(shape):
    grid, axes = CoarseGrid(shape), np.ix_(*(np.arange(n) - n // 2 for n in shape))
    cells = np.ix_(*(2 * (np.arange(n) - n // 2) for n in grid.shape))

    def packet(z, y, x, cycles):
        return np.exp(2j * np.pi * (0.1 * z - 0.05 * y + cycles * x) - (z**2 + y**2 + x**2) / 32)

    volume = (packet(*axes, 0.08) + packet(*axes, 0.42)).astype(np.complex64)
    assert np.allclose(grid.band_limited(volume), packet(*cells, 0.08), atol=2e-3)


@given(st.floats(0.01, 0.1), st.floats(0.3, 1.8), st.sampled_from([-1, 1]))
def test_the_signal_model_follows_a_little_blood_among_static_tissue(blood, phase, sign):
    waveform = 0.6 * np.cos(np.arange(12, dtype=np.float32) * np.float32(np.pi / 6))[None]
    turned = blood * np.exp(1j * sign * phase * (1 + waveform))
    true, logarithm = 1 - blood + turned, np.log(1 - blood + blood * np.exp(1j * sign * phase))
    known = (
        np.complex64(true.mean()),
        *np.float32([logarithm.imag, -2 * logarithm.real / logarithm.imag]),
    )
    model = SignalModel(*(value.reshape(1, 1) for value in known))
    changes, slope = model.scanned(waveform, with_slope=True)[0]
    assert np.allclose(changes, true - true.mean(), atol=0.05 * blood * phase)
    assert np.allclose(slope, 1j * sign * phase * turned, atol=0.15 * blood * phase)


@given(st.floats(0, 7), st.floats(-3, 3), st.integers(0, 19))
def test_phase_waveforms_follow_any_swing_and_one_bad_frame_moves_no_other(swing, mean, bad):
    true = mean + swing * np.sin(2 * np.pi * np.arange(20) / 20)
    assert np.ptp(phase_waveforms(np.exp(1j * true)) - true) < 1e-4
    spoilt = true / 7 + 3.1 * (np.arange(20) == bad)
    assert np.ptp(np.delete(phase_waveforms(np.exp(1j * spoilt)) - true / 7, bad)) < 1e-4


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("encodes", "shape", "options"),
    [
        (4, (31, 36, 33), {"frames": 2}),
        (4, (32, 32, 32), {"frames": 3, "regularisation": 0, "iterations": 1}),
        (2, (32, 32, 32), {"frames": 5}),
        (1, (32, 32, 32), {"frames": 8}),
    ],
)
def test_any_encodes_grid_and_frames_give_a_cine_round_its_average(scan, encodes, shape, options):
    geometry = recon.Geometry.from_fov(shape, 2 * SIZE)
    parameters = replace(scan.parameters, geometry=geometry, first_moments=REFERENCED[:encodes])
    scan = replace(scan, spokes=scan.spokes[:encodes], parameters=parameters)
    result = recon.reconstruct(scan, Settings(accel=2, **options))
    assert all(np.isfinite(volume).all() for volume in result.volumes.values())
    mean = result.average.magnitude[0]
    assert np.std(result.magnitude.mean(axis=0) - mean) < 0.05 * mean.max()


def test_a_scan_in_which_nothing_moves_stores_no_change(tmp_path):
    still = {"tube": replace(STEADY["artery"], velocity=lambda phase: (0, 0, 0))}
    recon.reconstruct_to_file(scan_of(still, spokes=1000), tmp_path / "r.h5", Settings(frames=8))
    with recon.open_result(tmp_path / "r.h5") as result:
        assert len(result.velocity.voxels) < 0.01 * SIZE**3
        inferred = study.infer(result)
        assert np.abs(inferred.velocity[3] - inferred.average.velocity[0]).max() < 0.02 * VENC
