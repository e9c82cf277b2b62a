"""Everything from a `.seq`: checked against PyPulseq's k, and against spins that move."""

import re

import numpy as np
import pypulseq as pp
import pytest
from scipy.spatial.transform import Rotation

import recon
from recon.formats import describe_scan, read_scan
from recon.formats.raw.pulseq import read_sequence
from recon.plumbing.errors import InputError
from recon.velocity.encoding import BALANCED, REFERENCED, three_point_encodes, three_point_gains
from recon.velocity.maxwell import maxwell_phase
from tests.recon.formats import twix_files
from tests.recon.formats.examples import mrd_xml, record, write_records, write_sidecar
from tests.recon.formats.sequences import AXES, interleaved, signal, spiral, write_sequence

VOXEL = np.array([5, -4, 6])
VELOCITY_CM_S = np.array([30, -45, 20])
TILT = Rotation.from_euler("xyz", [25, 40, -15], degrees=True)
SPOKES = spiral(12)
ZERO = np.zeros(3)
LEADS = {
    "none": [],
    "one dummy again and again": [(SPOKES[0], REFERENCED[0])] * 5,
    "the first spokes as dummies": interleaved(SPOKES[:3]),
    "axes with no encoding": interleaved(AXES, [ZERO]),
    "axes in every encode, then dummies": interleaved([*AXES, SPOKES[0], SPOKES[0]]),
    "no gradient": [(ZERO, ZERO)] * 3,
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """A 4-point sequence with a lead-in, and the signal of one moving spin in a tilted scan."""
    path = tmp_path_factory.mktemp("played") / "flow.seq"
    lead = [*interleaved(AXES, [ZERO]), *interleaved(spiral(60)[:1])]
    sequence = write_sequence(path, lead + interleaved(spiral(60)), dummies=lead[:2])
    # A supine patient's LPS is the magnet's frame with x and y reversed.
    magnet = np.diag([-1, -1, 1]) @ TILT.as_matrix()[:, [1, 0, 2]]
    return path, signal(sequence, VOXEL[None] / 80, VELOCITY_CM_S[None] / 100, magnet), sequence


def write_twix(path, samples):
    head = twix_files.heads(samples.shape[1], quaternion=TILT.as_quat(scalar_first=True))
    text = twix_files.protocol(matrix=128, fov_mm=300)  # the interpreter's, and not the sequence's
    pieces = twix_files.blocks(head, samples.swapaxes(0, 1).conj())
    return twix_files.write_measurements(path, [(text, pieces)])


def test_a_twix_file_and_its_sequence_give_the_velocity_with_nothing_else_typed(played, tmp_path):
    seq, samples, _ = played
    scan = read_scan(write_sidecar(write_twix(tmp_path / "meas.dat", samples), trajectory=str(seq)))
    parameters = scan.parameters
    assert parameters.venc_cm_s == 80 and not parameters.encoding_is_assumed
    np.testing.assert_allclose(parameters.first_moments, REFERENCED, atol=1e-3)
    np.testing.assert_allclose(parameters.geometry.voxel_size_mm, 12.5)
    assert [len(spokes.k) for spokes in scan.spokes] == [60] * 4
    assert scan.spokes[3].k is scan.spokes[0].k and seq in scan.files
    result = recon.reconstruct(scan, recon.Settings(background="off"))
    brightest = np.unravel_index(result.magnitude[0].argmax(), (16,) * 3)
    assert brightest == tuple(VOXEL[::-1] + 8)
    np.testing.assert_allclose(result.velocity[0][:, *brightest], VELOCITY_CM_S, atol=0.3)


def test_the_maxwell_terms_are_the_phase_that_a_still_spin_gets(tmp_path):
    sequence = write_sequence(tmp_path / "s.seq", interleaved(SPOKES, REFERENCED + 0.5))
    magnet = np.diag([-1, -1, 1]) @ TILT.as_matrix()[:, [1, 0, 2]]
    samples, ideal = (signal(sequence, VOXEL[None] / 80, ZERO[None], m) for m in (magnet, None))
    path = write_twix(tmp_path / "meas.dat", samples)
    parameters = read_scan(path, trajectory=tmp_path / "s.seq").parameters
    found = [maxwell_phase(row, parameters.geometry) for row in parameters.maxwell_rad_m2]
    expected = np.angle(samples / ideal)[0, :, 16].reshape(-1, 4).mean(axis=0)
    assert np.ptp(expected) > 0.03
    np.testing.assert_allclose(np.array(found)[:, *VOXEL[::-1] + 8], expected, atol=2e-4)


def test_k_is_pypulseq_s(played):
    seq, _, sequence = played
    expected = sequence.calculate_kspace()[0].T.reshape(-1, 32, 3)[10:]
    for encode, k in enumerate(read_sequence(seq).k):
        np.testing.assert_allclose(k, expected[encode::4], atol=2e-3)


@pytest.mark.parametrize("form", ["npz", "npz of encodes", "mat order", "mrd", "other sign"])
def test_any_file_of_the_readouts_is_sorted_by_the_sequence(form, played, tmp_path):
    seq, samples, _ = played
    expected = samples[:, 10:].reshape(1, 60, 4, 32).transpose(2, 0, 1, 3)
    path, sign = tmp_path / "scan.npz", 1 if form == "other sign" else -1
    np.savez(path, ksp={"npz of encodes": expected, "mat order": samples.T}.get(form, samples))
    if form == "mrd":
        records = [record(np.ascontiguousarray(one)) for one in samples.swapaxes(0, 1)]
        path = write_records(tmp_path / "scan.mrd", records, mrd_xml(venc=150))
    scan = read_scan(path, trajectory=seq, fourier_sign=sign)
    np.testing.assert_array_equal([scan.read(e, slice(1)) for e in range(4)], expected)
    np.testing.assert_allclose(scan.parameters.first_moments, -sign * REFERENCED, atol=1e-3)
    assert "80  (sequence)" in describe_scan(path, trajectory=seq)


@pytest.mark.parametrize("options", [{}, {"shaped": True}, {"v141_compat": True, "shaped": True}])
def test_a_three_point_sequence_gives_the_network_its_input(options, tmp_path):
    shots = interleaved(spiral(30), REFERENCED[[3, 1, 2]])
    sequence = write_sequence(tmp_path / "s.seq", shots, **options)
    samples = signal(sequence, VOXEL[None] / 80, VELOCITY_CM_S[None] / 100)
    np.savez(tmp_path / "scan.npz", ksp=samples)
    scan = read_scan(tmp_path / "scan.npz", trajectory=tmp_path / "s.seq")
    assert three_point_encodes(scan.parameters.first_moments) == (1, 2, 0)
    np.testing.assert_allclose(three_point_gains(scan.parameters.first_moments), 1, atol=2e-3)
    result = recon.reconstruct(scan)
    phases = np.angle(result.three_point_input[0][:, *VOXEL[::-1] + 8])
    expected = np.pi * REFERENCED[1:] @ VELOCITY_CM_S / 80
    assert result.velocity is None and result.venc_cm_s == pytest.approx(80, abs=0.1)
    np.testing.assert_allclose(np.diff(phases), np.diff(expected), atol=0.01)


@pytest.mark.parametrize("lead", LEADS)
def test_dummy_and_pre_scan_spokes_are_left_out(lead, tmp_path):
    write_sequence(tmp_path / "s.seq", LEADS[lead] + interleaved(SPOKES))
    found = read_sequence(tmp_path / "s.seq")
    np.testing.assert_array_equal(found.encodes, len(LEADS[lead]) + np.arange(48).reshape(-1, 4).T)


@pytest.mark.parametrize(
    ("shots", "rows"),
    [
        (interleaved(SPOKES, BALANCED), BALANCED),
        (interleaved(SPOKES, REFERENCED * [1, 1, 0.5]), REFERENCED * [1, 1, 0.5]),
        ([(spoke, row) for row in REFERENCED for spoke in SPOKES], REFERENCED),
        ([(spoke, REFERENCED[n % 4]) for n, spoke in enumerate(spiral(48))], REFERENCED),
        (interleaved([*SPOKES, *SPOKES], REFERENCED[:2]), REFERENCED[:2]),
    ],
    ids=["balanced", "venc per axis", "encode by encode", "own spokes", "two averages"],
)
def test_encodes_are_found_in_any_order(shots, rows, tmp_path):
    write_sequence(tmp_path / "s.seq", shots)
    found = read_sequence(tmp_path / "s.seq")
    assert found.venc_cm_s == 80 and found.spoke_count == len(shots)
    np.testing.assert_allclose(-1.6 * found.moments_s_m, rows, atol=1e-3)


@pytest.mark.parametrize("cut_after", ["num_samples 80\n", "num_samples 80\n0.0", "[TRAP]\n", ""])
def test_an_unsigned_sequence_that_is_cut_short_is_refused(cut_after, tmp_path):
    write_sequence(path := tmp_path / "s.seq", interleaved(SPOKES[:2]), shaped=True)
    path.write_text(path.read_text().split(cut_after or "#")[0] + cut_after)
    np.savez(tmp_path / "scan.npz", ksp=np.ones((1, 8, 32), "c8"))
    with pytest.raises(InputError, match=r"s\.seq: is damaged"):
        read_scan(tmp_path / "scan.npz", trajectory=path)


def test_labels_do_no_harm_unless_their_list_is_a_circle(tmp_path):
    sequence = write_sequence(path := tmp_path / "s.seq", interleaved(SPOKES))
    sequence.add_block(
        pp.make_label("LIN", "SET", 1), pp.make_label("REP", "INC", 1), pp.make_delay(1e-3)
    )
    sequence.write(str(path), create_signature=False, check_timing=False)
    assert read_sequence(path).venc_cm_s == 80
    path.write_text(re.sub(r"(\[EXTENSIONS\]\n1 \d \d) 0", r"\1 2", path.read_text()))
    with pytest.raises(InputError, match="may never end"):
        read_sequence(path)


def test_says_what_does_not_fit(played, tmp_path):
    seq, samples, _ = played
    with pytest.raises(InputError, match=r"has 250 readouts of 32 samples, .* the scan has 249"):
        read_scan(write_twix(tmp_path / "meas.dat", samples[:, 1:]), trajectory=seq)
    path = write_twix(tmp_path / "meas.dat", samples)
    with pytest.raises(InputError, match="venc_cm_s is 100, but the sequence has 80"):
        read_scan(path, trajectory=seq, venc_cm_s=100)
    (edited := tmp_path / "edited.seq").write_text(seq.read_text().replace("0.2 0.2", "0.3 0.2"))
    with pytest.raises(InputError, match=r"edited\.seq: does not match its \[SIGNATURE\]"):
        read_scan(path, trajectory=edited)
    edited.write_bytes(seq.read_bytes().replace(b"\n", b"\r\n"))
    assert read_scan(path, trajectory=edited).parameters.venc_cm_s == 80
    write_sequence(edited, interleaved(SPOKES), fov=False)
    np.savez(tmp_path / "scan.npz", ksp=samples[:, :48])
    with pytest.raises(InputError, match="fov_mm is missing"):
        read_scan(tmp_path / "scan.npz", trajectory=edited)
