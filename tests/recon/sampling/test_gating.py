from dataclasses import replace

import numpy as np
import pytest

import recon
from recon.plumbing.errors import InputError
from recon.quality.summary import summary
from recon.sampling.gating import gate
from recon.sampling.heartbeats import find_heartbeats, heartbeats_of
from recon.sampling.subsample import kept_spokes
from recon.scan import Spokes
from recon.simulation import Protocol, simulate_subject
from tests.recon.corrections import faults

COUNT = 4000
EVERY = np.arange(COUNT)


def record(missed=(), start_s=0.0, variation=0.05):
    """Return the ECG times, clock times and true phases of spokes under a 0.9 s heartbeat."""
    triggers = np.cumsum(np.random.default_rng(0).normal(0.9, 0.9 * variation, 200)) - 1.2
    time_s = start_s + EVERY * 0.0308
    seen = np.delete(triggers, list(missed))
    ecg_s = time_s - seen[np.searchsorted(seen, time_s) - 1]
    return ecg_s, time_s, np.interp(time_s, triggers, np.arange(len(triggers))) % 1


@pytest.fixture(scope="module")
def encodes(trajectory):
    k = trajectory(COUNT, np.arange(-12, 12))[np.random.default_rng(1).permutation(COUNT)]
    return [Spokes(k, None, *record([20, 70], 0.0077 * encode)[:2]) for encode in range(4)]


def test_each_beat_is_stretched_and_unrepaired_triggers_are_rejected():
    ecg_s, time_s, truth = record(missed=[10, 50, 90])
    order = np.random.default_rng(0).permutation(COUNT)
    beats = find_heartbeats(ecg_s[order], time_s[order], repair=False)
    assert beats.rejected == 3
    assert beats.cycle_s == pytest.approx(0.9, rel=0.02)
    assert np.isnan(beats.phase).mean() == pytest.approx(6 * 0.9 / time_s[-1], abs=0.005)
    assert np.nanquantile(np.abs(beats.phase - truth[order]), 0.99) < 1e-6


@pytest.mark.parametrize("clock", [None, np.zeros(COUNT)])
def test_without_a_clock_many_missed_triggers_do_not_lengthen_the_cycle(clock):
    ecg_s, _, truth = record(missed=range(5, 130, 6), variation=0.02)
    beats = find_heartbeats(ecg_s, clock)
    assert 2 * np.median(ecg_s) > 1.05
    assert beats.cycle_s == pytest.approx(0.9, rel=0.02)
    assert beats.rejected == 21
    assert np.nanquantile(np.abs(beats.phase - truth), 0.99) < 0.06


def test_beats_that_lost_all_their_spokes_are_not_missed_triggers():
    ecg_s, time_s, _ = record()
    kept = kept_spokes(COUNT, 15, 0)
    beats = find_heartbeats(ecg_s[kept], time_s[kept])
    assert beats.rejected == 0
    assert beats.cycle_s == pytest.approx(0.9, rel=0.02)


def doubled_at_random(true_s):
    rng = np.random.default_rng(4)
    return np.append(true_s, (true_s[:-1] + np.diff(true_s) * rng.uniform(0.15, 0.85, 299))[::2])


TRIGGER_FAULTS = {
    "none": lambda true_s: true_s,
    "half missed": faults.half_missed,
    "every third missed": lambda true_s: np.delete(true_s, np.s_[::3]),
    "T waves": faults.t_waves,
    "T waves on half": lambda true_s: np.append(true_s, faults.half_missed(true_s) + 0.3),
    "doubled at random": doubled_at_random,
    "missed and T waves": lambda true_s: faults.t_waves(np.delete(true_s, np.s_[::5])),
}


@pytest.mark.parametrize("fault", TRIGGER_FAULTS)
@pytest.mark.parametrize("cycle_s", [0.7, 0.9, 1.3])
@pytest.mark.parametrize(("accel", "has_clock"), [(1, True), (6, True), (2, False)])
def test_the_true_cycle_is_found_under_bad_triggers(fault, cycle_s, accel, has_clock):
    true_s = np.cumsum(np.random.default_rng(5).normal(cycle_s, 0.04 * cycle_s, 300)) - 2
    seen_s, time_s = np.union1d(TRIGGER_FAULTS[fault](true_s), true_s[:1]), EVERY * 0.0308
    ecg_s = np.round(time_s - seen_s[np.searchsorted(seen_s, time_s) - 1], 3)
    kept = kept_spokes(COUNT, accel, 0)
    beats = heartbeats_of(Spokes(None, None, ecg_s, time_s if has_clock else None), kept)
    assert beats.doubt is None
    assert beats.cycle_s == pytest.approx(cycle_s, rel=0.02)
    off = np.abs((beats.phase - np.interp(time_s[kept], true_s, np.arange(300)) + 0.5) % 1 - 0.5)
    assert np.mean(off < 0.07) > 0.85


@pytest.mark.parametrize(("cycle_s", "variation"), [(0.12, 0.03), (0.4, 0.05), (0.8, 0.15)])
def test_fast_and_uneven_hearts_are_taken_as_they_are(cycle_s, variation):
    true_s = np.cumsum(np.random.default_rng(6).normal(cycle_s, variation * cycle_s, 300))
    time_s = np.linspace(true_s[1], true_s[-2], COUNT)
    beats = find_heartbeats(time_s - true_s[np.searchsorted(true_s, time_s) - 1], time_s)
    assert beats.cycle_s == pytest.approx(cycle_s, rel=0.03)
    assert beats.false + beats.missed <= 3
    assert np.isnan(beats.phase).mean() < 0.08


def test_an_ectopic_beat_is_rejected_with_its_pause():
    true_s = np.arange(140.0) - 0.5
    true_s[50] -= 0.4
    time_s = EVERY * 0.0308
    beats = find_heartbeats(time_s - true_s[np.searchsorted(true_s, time_s) - 1], time_s)
    assert np.array_equal(np.isnan(beats.phase), (true_s[49] < time_s) & (time_s < true_s[51]))


@pytest.fixture(scope="module")
def pulsing_tubes():
    return faults.scan_tubes(faults.Scanner(pulsatile=True))


@pytest.mark.parametrize("fault", [faults.half_missed, faults.every_second_missed, faults.t_waves])
def test_bad_triggers_lose_no_systole(pulsing_tubes, fault):
    settings, velocity = recon.Settings(frames=6, method="gridding"), faults.tube_anatomy(32)[-1]
    results = [
        recon.reconstruct(scan, settings)
        for scan in (pulsing_tubes, faults.with_triggers(pulsing_tubes, fault))
    ]
    expected, found = ((one.velocity * velocity).sum(axis=(1, 2, 3, 4)) for one in results)
    np.testing.assert_allclose(found, expected, rtol=0.03)
    assert "Heart rate: 67 a minute; " in summary(results[1])


def test_triggers_that_cannot_be_mended_are_refused_unless_asked_for(pulsing_tubes):
    steady = faults.with_triggers(faults.scan_tubes(faults.Scanner()), faults.every_second_missed)
    halfway = faults.with_triggers(pulsing_tubes, lambda true_s: np.append(true_s, true_s + 0.45))
    for scan, cause in ((steady, "33 a minute"), (halfway, "pulses at 0.5 times")):
        with pytest.raises(InputError, match=cause):
            recon.reconstruct(scan, recon.Settings(frames=4))
        assert cause in summary(recon.reconstruct(scan))
    as_given = recon.Settings(frames=2, method="gridding", repair_triggers=False)
    cycle_s = recon.reconstruct(steady, as_given).attributes["cardiac_cycle_s"]
    assert cycle_s == pytest.approx(1.8, rel=0.02)


@pytest.mark.parametrize("fault", [faults.half_missed, faults.t_waves])
def test_bad_triggers_in_no_order_and_with_no_clock_are_refused(pulsing_tubes, fault):
    spokes = faults.with_triggers(pulsing_tubes, fault).spokes[0]
    unordered = Spokes(spokes.k, ecg_s=np.random.default_rng(0).permutation(spokes.ecg_s))
    with pytest.raises(InputError, match="give no cardiac frames"):
        gate([unordered], [unordered.used], 4)


def test_interleaved_encodes_share_their_frames_and_ignore_the_reference(encodes):
    gating = gate(encodes, [EVERY] * 4, 10)
    assert gating.rhythm.missed == 2
    scrambled = replace(encodes[0], ecg_s=encodes[0].ecg_s[::-1])
    other = gate([scrambled, *encodes[1:]], [EVERY] * 4, 10)
    three_point = gate(encodes[1:], [EVERY] * 3, 10)
    for bins in (*gating.bins, *other.bins[1:], *three_point.bins):
        np.testing.assert_array_equal(bins, gating.bins[2])


def test_encodes_scanned_one_after_another_follow_their_own_ecg(encodes):
    ecg_s, time_s, truth = record(start_s=30.3)
    gating = gate([Spokes(encodes[0].k, None, ecg_s, time_s), *encodes[1:]], [EVERY] * 4, 10)
    assert np.mean(gating.bins[0] == (truth[gating.accepted[0]] * 10).astype(int)) > 0.99


def test_dropped_spokes_play_no_part(encodes):
    kept = kept_spokes(COUNT, 3, 0)
    spoilt = replace(encodes[0], ecg_s=np.where(np.isin(EVERY, kept), encodes[0].ecg_s, 7))
    np.testing.assert_array_equal(*(gate([s], [kept], 5).bins[0] for s in (encodes[0], spoilt)))


@pytest.mark.parametrize("view_sharing", [0, 1, 9])
def test_every_frame_gives_the_true_image(view_sharing, encodes, blobs):
    gating = gate(encodes[:1], [EVERY], 6)
    for frame in (0, 3, 5):
        indices, weights = gating.frame(0, frame, view_sharing)
        assert blobs.error(encodes[0].k[indices], weights) < 0.04


def test_shared_views_fill_only_the_outer_k_space(encodes):
    gating = gate(encodes[:1], [EVERY], 10)
    indices, weights = gating.frame(0, 0, view_sharing=1)
    bins = gating.bins[0][np.searchsorted(gating.accepted[0], indices)]
    assert set(bins) == {9, 0, 1}
    assert not weights[bins != 0, 10:15].any()
    assert weights[bins != 0, 0].sum() / weights[:, 0].sum() == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.parametrize("ecg_s", [None, np.zeros(COUNT), np.full(COUNT, np.nan), EVERY * 0.03])
def test_frames_need_an_ecg(ecg_s, encodes):
    spokes = replace(encodes[0], ecg_s=ecg_s)
    assert heartbeats_of(spokes, EVERY) is None
    with pytest.raises(InputError, match="ECG"):
        gate([spokes], [EVERY], 10)


def test_too_many_frames_are_refused(encodes):
    with pytest.raises(InputError, match="use fewer"):
        gate(encodes[:1], [EVERY[:300]], 100)


@pytest.mark.parametrize("method", ["gridding", "llr"])
def test_gated_reconstruction_follows_the_pulse(method):
    protocol = Protocol(matrix=32, voxel_size_mm=2, coils=2, spokes=6000, pulsatile=True)
    subject = simulate_subject(2000, protocol)
    result = recon.reconstruct(subject.scan, recon.Settings(frames=6, method=method))
    vessels, mean = subject.truth.vessel_mask, subject.truth.velocity
    measured, true = (
        (velocity * mean)[..., vessels].sum(axis=(1, 2))
        for velocity in (result.velocity, subject.truth.velocity_frames(6))
    )
    assert np.ptp(true) > 0.3 * true.mean()
    np.testing.assert_allclose(measured / measured.mean(), true / true.mean(), atol=0.05)
    brightness = result.magnitude[:, 10:22, 10:22, 10:22].mean(axis=(1, 2, 3))
    assert np.ptp(brightness) < 0.03 * brightness.mean()
