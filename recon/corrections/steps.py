"""The corrections, in the order in which they run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from recon.coils.calibration import calibration_radius
from recon.corrections import delays
from recon.corrections.centre import RADIUS
from recon.corrections.gains import is_uneven, levelling, scaled_scan, without_pulse
from recon.corrections.motion import WINDOW_S, lone_misfits, moved_spokes
from recon.corrections.readout import oversampled
from recon.corrections.spikes import spiked_spokes
from recon.corrections.surveyed import Surveyed
from recon.plumbing.arrays import namespace
from recon.sampling.heartbeats import heartbeats_of
from recon.sampling.rays import Rays
from recon.sampling.survey import survey
from recon.scan import RawScan, Spokes, trajectory_groups
from recon.settings import Settings
from recon.velocity.encoding import calibration_encodes

Correction: TypeAlias = Callable[[Surveyed], Surveyed]
"""Learns from the used spokes alone, and notes what it did."""


def reject_spikes(state: Surveyed) -> Surveyed:
    encodes, spiked = state.scan.spokes, {}
    for encode, own in state.surveys.items():
        alike = (e for e in state.speakers if e != encode and encodes[e].k is encodes[encode].k)
        spiked[encode] = spiked_spokes(encodes[encode], own, [state.surveys[e] for e in alike])
    state = state.without(spiked).judged()
    lone = {e: state.scan.spokes[e].used[lone_misfits(one)] for e, one in state.agreements.items()}
    count = sum(map(len, (*spiked.values(), *lone.values())))
    return state.without(lone).noting(quality_spike_spokes=count)


def reject_motion(state: Surveyed) -> Surveyed:
    state, dropped, found, looked_at = state.judged(), {}, 0, 0
    lead = state.time_s(state.leader)
    matrix_xyz = state.extent * state.scan.parameters.geometry.shape[::-1]
    for encode, agreement in state.agreements.items():
        spokes, time_s = state.scan.spokes[encode], state.time_s(encode)
        if encode != state.leader and abs(time_s.mean() - lead.mean()) < WINDOW_S:
            continue  # taken in turn with the leader, which speaks for it
        moved = moved_spokes(agreement, time_s, _ends(spokes), matrix_xyz)
        dropped[encode] = spokes.used[moved.dropped]
        found, looked_at = found + int(moved.found.sum()), looked_at + len(time_s)
    if not looked_at:
        return state
    return state.without(dropped).noting(
        quality_moved_spokes=found,
        quality_moved_share=found / looked_at,
        moved_spokes_dropped=sum(map(len, dropped.values())),
    )


def correct_drift(state: Surveyed) -> Surveyed:
    state, factors, phases, strengths = state.judged(), {}, [], []
    turned = levelled = False
    lead = np.ones(len(state.scan.spokes[state.leader].k), complex)
    for encode, agreement in state.agreements.items():
        spokes, gain = state.scan.spokes[encode], agreement.gain.astype(complex)
        if turned or levelled or is_uneven(np.abs(gain / gain.mean() - 1), agreement.misfit):
            gain = _without_pulse(state, encode, gain)
        strength = np.abs(gain) / np.abs(gain).mean()
        # The phase that all spokes share is flow. Spoke by spoke, the leader's drift hides none.
        turn = np.exp(1j * np.angle(gain))
        turn *= np.exp(-1j * np.angle(np.vdot(lead.take(spokes.used, mode="clip"), turn)))
        turns = turned or is_uneven(np.angle(turn), agreement.misfit)
        levels = levelled or is_uneven(strength - 1, agreement.misfit)
        if encode == state.leader:
            turned, levelled, lead[spokes.used] = turns, levels, turn if turns else 1
        factor = turn.conj()[:, None] if turns else np.ones((len(turn), 1))
        if levels:
            power = state.surveys[encode].power[spokes.used].mean(axis=0)
            factor = factor * levelling(strength, Rays.of(_ends(spokes)).direction, power)
        if turns or levels:
            factors[encode] = np.ones((len(spokes.k), factor.shape[1]), np.complex64)
            factors[encode][spokes.used] = factor
        phases.append(float(np.sqrt(np.mean(np.angle(turn) ** 2))) * turns)
        strengths.append(float(strength.std()) * levels)
    if not phases:
        return state
    for encode, factor in factors.items():
        own = state.surveys[encode]
        xp, central = namespace(own.centre), np.broadcast_to(factor, own.power.shape)
        # In place, as a copy would cost more than all else here.
        xp.multiply(own.centre, xp.asarray(central[:, own.columns].copy()), out=own.centre)
    state = replace(state, scan=scaled_scan(state.scan, factors))
    return state.noting(quality_phase_drift_rad=max(phases), quality_signal_change=max(strengths))


def correct_delays(state: Surveyed) -> Surveyed:
    state = state.judged()
    encodes, lead = state.scan.spokes, state.judgements[state.leader]
    each = np.stack([state.judgements[encode].delays for encode in range(len(encodes))])
    moved: dict[tuple[int, bytes], Spokes] = {}
    corrected_encodes = []
    for spokes, group, own in zip(encodes, trajectory_groups(encodes), each, strict=True):
        if (key := (group, own.tobytes())) not in moved:
            moved[key] = delays.correct_delays(spokes, own)
        corrected_encodes.append(replace(spokes, k=moved[key].k, density=moved[key].density))
    state = replace(state, scan=replace(state.scan, spokes=tuple(corrected_encodes)))
    if (each != lead.delays).any():
        state = state.noting(gradient_delays_per_encode=each)
    if lead.obstacle:
        return state.noting(gradient_delays_note=lead.obstacle)
    largest = float(np.abs(each).max())
    return state.noting(gradient_delays_samples=lead.delays, quality_delay_samples=largest)


def interpolate_readout(state: Surveyed) -> Surveyed:
    scan, surveys = oversampled(state.scan, state.surveys)
    return replace(state, scan=scan, surveys=surveys)


CORRECTIONS: Sequence[Correction] = (
    reject_spikes,
    reject_motion,
    correct_drift,
    correct_delays,
    interpolate_readout,
)
"""Each is named as its switch in `Settings`. Those that move the samples come last."""


def corrected(scan: RawScan, settings: Settings) -> Surveyed:
    """Read a scan once, and apply every correction that `settings` leaves on."""
    chosen = [step for step in CORRECTIONS if getattr(settings, step.__name__)]
    radii = dict.fromkeys(range(len(scan.spokes)) if chosen else (), RADIUS + 1)
    radius = float(calibration_radius(scan.parameters.geometry.shape).max())
    radii |= dict.fromkeys(calibration_encodes(scan.parameters.first_moments), radius)
    state = Surveyed(scan, survey(scan, radii), {})
    for step in chosen:
        state = step(state)
    return state


def _ends(spokes: Spokes) -> np.ndarray:
    return spokes.k[:, [0, -1]][spokes.used]


def _without_pulse(state: Surveyed, encode: int, gain: np.ndarray) -> np.ndarray:
    spokes = state.scan.spokes[encode]
    if rhythm := heartbeats_of(spokes, spokes.used):
        order = np.argsort(state.time_s(encode), kind="stable")
        gain[order] = without_pulse(gain[order], rhythm.phase[order])
    return gain
