"""Each fault of a scanner, and all together, on simulated tubes and heads under default settings.

python benchmarks/faults.py flows      # the named vessels' flows, and false vessels
python benchmarks/faults.py harm       # what the corrections do to faultless scans
python benchmarks/faults.py cost FILE  # the processor time that they add
"""

import re
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import typer
from scipy import ndimage

import recon
from accel_study.flow import Flow, measure_flow, measure_on_planes
from accel_study.naming.vessels import MAIN_VESSELS
from recon import InputError, Result, Settings
from recon.scan import DEFAULT, RawScan
from recon.simulation import Protocol, acquisition, fields, simulate_subject, varied_protocol
from recon.simulation.receiver import MAP_SIDE, Receiver
from recon.velocity.encoding import BALANCED, REFERENCED

sys.path.insert(0, str(Path(__file__).parents[1]))  # the tests know how a scanner goes wrong

from tests.recon.corrections import faults
from tests.recon.corrections.faults import Scanner

app = typer.Typer(add_completion=False)
SWITCHES = ("interpolate_readout", "reject_spikes", "reject_motion", "correct_drift")
SWITCHES += ("correct_delays", "repair_triggers", "unwrap", "check_encoding")
OFF = Settings(**dict.fromkeys(SWITCHES, False), background="second-order")
FRAMES = 10
DELAYS = (0.7, 1.0, 1.5)


class Specimen(NamedTuple):
    """`blood` is (z, y, x) bool; `peak_cm_s` is the fastest component of the time mean."""

    scan: Callable[[Scanner], RawScan]
    scanner: Scanner
    names: dict[str, np.ndarray]
    blood: np.ndarray
    peak_cm_s: float


def tubes() -> Specimen:
    _, _, lumens, velocity = faults.tube_anatomy(48)
    scanner, blood = Scanner(matrix=48, spokes=3000, coils=4, venc_cm_s=110), np.any(lumens, axis=0)
    return Specimen(faults.scan_tubes, scanner, faults.tube_axes_mm(), blood, abs(velocity).max())


def head(seed: int, matrix: int, spokes: int, snr: float) -> Specimen:
    usual = Protocol(matrix, 64 / matrix, coils=4, spokes=spokes, snr=snr, version=2)
    truth = simulate_subject(seed, usual).truth
    names = {one.name: one.centreline_mm for one in truth.vessels if one.name in MAIN_VESSELS}
    peak = float(np.quantile(np.abs(truth.velocity[:, truth.vessel_mask]).max(axis=0), 0.999))
    scanner = Scanner(matrix=matrix, spokes=spokes, venc_cm_s=round(1.5 * peak))
    return Specimen(partial(scan_head, seed, usual), scanner, names, truth.blood_fraction > 0, peak)


def scan_head(seed: int, usual: Protocol, scanner: Scanner) -> RawScan:
    """Splice the scan from simulations that each have one set of delays and one position."""
    delays, shifts = np.broadcast_to(scanner.delays, (4, 3)), scanner.shifts()

    def splice(encode: int, samples: np.ndarray) -> None:
        still = replace(scanner, delays=tuple(delays[encode]), moved=(0, 0, 0))
        for shift in np.unique(shifts, axis=0):
            rows = (shifts == shift).all(axis=1)
            part = still_head(seed, usual, still, tuple(shift)).read(encode, slice(None))
            turn = np.exp(-2j * np.pi * still.trajectory(still.delays) @ shift)
            samples[:, rows] = (part * turn)[:, rows]

    first = replace(scanner, delays=tuple(delays[0]), moved=(0, 0, 0))
    return faults.changed(still_head(seed, usual, first, (0, 0, 0)), splice)


@cache
def still_head(seed: int, usual: Protocol, scanner: Scanner, shift: tuple) -> RawScan:
    """A scan in the head's own frame, in which a move of the head moves the coils."""
    if scanner.oversampling == 1:  # the simulator needs some, so half of its samples are dropped
        twice = replace(scanner, oversampling=2, delays=tuple(2 * d for d in scanner.delays))
        scan = still_head(seed, replace(usual, snr=usual.snr * np.sqrt(2)), twice, shift)
        k = scanner.trajectory()
        spokes = tuple(replace(one, k=k) for one in scan.spokes)
        return replace(scan, spokes=spokes, read=lambda *part: scan.read(*part)[..., ::2])
    draw, eddy_phases = Receiver.draw, fields.eddy_phases

    def moved_coils(*arguments: object) -> Receiver:
        receiver, by = draw(*arguments), (0, *(-MAP_SIDE * np.array(shift[::-1])))
        return replace(receiver, maps=ndimage.shift(receiver.maps, by, order=1, mode="nearest"))

    def with_cubic(rng: np.random.Generator, protocol: Protocol, axis: np.ndarray) -> np.ndarray:
        z, y, x = np.meshgrid(*[axis / 2] * 3, indexing="ij")
        return eddy_phases(rng, protocol, axis) + [
            scanner.cubic_phase(e, x, y, z) for e in range(4)
        ]

    protocol = replace(usual, venc_cm_s=scanner.venc_cm_s, first_moments=scanner.moments)
    protocol = replace(protocol, pulsatile=scanner.pulsatile, gradient_delays=scanner.delays)
    protocol = replace(protocol, noise_seed=scanner.noise_seed)
    with (
        mock.patch.object(acquisition, "trajectory", lambda _, *more: scanner.trajectory(*more)),
        mock.patch.object(Protocol, "readout_length", scanner.trajectory().shape[1]),
        mock.patch.object(Receiver, "draw", moved_coils),
        mock.patch.object(fields, "eddy_phases", with_cubic),
    ):
        return simulate_subject(seed, protocol).scan


def undeclared(scan: RawScan) -> RawScan:
    """The scan as a file that does not give its encoding."""
    origins = {**scan.parameters.origins, "encoding": DEFAULT}
    parameters = replace(scan.parameters, first_moments=REFERENCED, origins=origins)
    return replace(scan, parameters=parameters)


def rows(moments: np.ndarray) -> tuple:
    return tuple(map(tuple, moments.tolist()))


def spiked(scan: RawScan) -> RawScan:
    rng, count = np.random.default_rng(0), len(scan.spokes[0].k)
    return faults.with_spikes(scan, [(n % 4, rng.integers(count), rng.random()) for n in range(20)])


class Fault(NamedTuple):
    """`shared` is how the faultless scan is taken too, `own` is wrong, and `after` spoils it."""

    shared: dict
    own: dict
    after: tuple[Callable[[RawScan], RawScan], ...] = ()


def all_faults(peak_cm_s: float) -> dict[str, Fault]:
    polar, cine, zyx = {"pole_to_pole": True}, {"pulsatile": True}, rows(REFERENCED[:, ::-1])
    one_spike = partial(faults.with_spikes, places=[(2, 100, 0.85)])
    missed, halved, doubled = (
        partial(faults.with_triggers, mend=mend)
        for mend in (faults.half_missed, faults.every_second_missed, faults.t_waves)
    )
    wrong = {"delays": DELAYS, "oversampling": 1, "moved": (0.5, 0.6, 3), "cubic_rad": 0.15}
    wrong |= {"venc_cm_s": peak_cm_s / 1.17, "moments": zyx}
    spoilt = spiked, faults.with_drift, faults.with_approach, faults.with_spoke_phases, undeclared
    return {
        "None: other noise": Fault({}, {"noise_seed": 1}),
        "Delays of 0.7, 1 and 1.5 samples": Fault({}, {"delays": DELAYS}),
        "Delays that differ by encode": Fault(
            {}, {"delays": (DELAYS, (1, 1, 1.5), DELAYS, DELAYS)}
        ),
        "No readout oversampling": Fault({}, {"oversampling": 1}),
        "One spike of 3× the echo": Fault({}, {}, (one_spike,)),
        "20 spikes": Fault({}, {}, (spiked,)),
        "3 rad of drift, pole to pole": Fault(polar, {}, (faults.with_drift,)),
        "Approach to steady state, pole to pole": Fault(polar, {}, (faults.with_approach,)),
        "Spoke phases of 0.4 rad": Fault({}, {}, (faults.with_spoke_phases,)),
        "A move of 3 voxels for a tenth of the scan": Fault({}, {"moved": wrong["moved"]}),
        "A peak of 1.17 venc": Fault({}, {"venc_cm_s": wrong["venc_cm_s"]}),
        "Encodes in z, y, x order": Fault({}, {"moments": zyx}, (undeclared,)),
        "x negated": Fault({}, {"moments": rows(REFERENCED * (-1, 1, 1))}, (undeclared,)),
        "Balanced, undeclared": Fault({"moments": rows(BALANCED)}, {}, (undeclared,)),
        "Cubic eddy phase": Fault({}, {"cubic_rad": wrong["cubic_rad"]}),
        "All together": Fault({}, wrong, spoilt),
        "Cine: half the triggers missed": Fault(cine, {}, (missed,)),
        "Cine: every second trigger missed": Fault(cine, {}, (halved,)),
        "Cine: a trigger on every T wave": Fault(cine, {}, (doubled,)),
        "Cine: all together": Fault(cine, wrong, (*spoilt, missed)),
    }


def false_vessels(result: Result, blood: np.ndarray) -> int:
    """Count the automatic mask's branches that lie mostly over two voxels from any blood."""
    near, to_voxels = ndimage.binary_dilation(blood, iterations=2), result.geometry.affine
    count = 0
    for line in measure_flow(result).tree.branches.values():
        xyz = np.linalg.solve(to_voxels[:3, :3], (line.points_mm - to_voxels[:3, 3]).T)
        count += ndimage.map_coordinates(near, xyz[::-1], order=0).mean() < 0.5
    return count


def named_flows(flow: Flow, names: dict) -> dict[str, np.ndarray]:
    """By name, the mean flow and that of the strongest frame."""
    frames = flow.waveforms.groupby("branch")["flow_ml_s"].agg(["mean", "max"])
    found = {name: flow.tree.names.get(name) for name in names}
    return {name: frames.loc[at].to_numpy() for name, at in found.items() if at in frames.index}


@app.command()
def flows(
    seeds: str = "3000,3001",
    matrix: int = 64,
    spokes: int = 3000,
    snr: float = 30,
    only: str = "",
    off: bool = False,
    with_tubes: bool = True,
) -> None:
    """Print the worst change in a named vessel's flow, measured on the faultless scan's planes."""
    specimens = ({"tubes": tubes} if with_tubes else {}) | {
        f"head {seed}": partial(head, int(seed), matrix, spokes, snr)
        for seed in seeds.split(",")
        if seed
    }
    print("| Subject | Fault | Worst flow, % | Median, % | Worst peak, % | False vessels |")
    print("|---" * 6 + "|")
    for label, make in specimens.items():
        specimen, references = make(), {}
        for name, fault in all_faults(specimen.peak_cm_s).items():
            if not re.search(only, name, re.IGNORECASE):
                continue
            sound = replace(specimen.scanner, **fault.shared)
            frames = FRAMES if sound.pulsatile else 1
            if sound not in references:
                result = recon.reconstruct(specimen.scan(sound), Settings(frames=frames))
                false = false_vessels(result, specimen.blood)
                references[sound] = measure_flow(result, names=specimen.names), false
            (reference, usual), scan = references[sound], specimen.scan(replace(sound, **fault.own))
            for spoil in fault.after:
                scan = spoil(scan)
            try:
                result = recon.reconstruct(scan, replace(OFF if off else Settings(), frames=frames))
                found = named_flows(measure_on_planes(reference, result), specimen.names)
                false = false_vessels(result, specimen.blood)
            except InputError as error:
                print(f"| {label} | {name} | refused: {error} | | | |", flush=True)
                continue
            expected = named_flows(reference, specimen.names)
            ratios = np.array([found.get(vessel, 0) / flow for vessel, flow in expected.items()])
            mean, peak = 100 * np.abs(ratios - 1).T
            worst = list(expected)[mean.argmax()]
            cells = (
                f"{mean.max():.1f} ({worst}, {expected[worst][0]:.2f} mL/s)",
                f"{np.median(mean):.1f}",
                f"{peak.max():.1f}" * (frames > 1),
                f"{false} (faultless {usual})",
            )
            print(f"| {label} | {name} | {' | '.join(cells)} |", flush=True)
        still_head.cache_clear()


@app.command()
def harm(first: int = 3000, count: int = 100, matrix: int = 48) -> None:
    """Compare the vessels' RMSE with every correction on and off, over varied faultless scans."""
    changes, touched = [], []
    for seed in range(first, first + count):
        accel, coils = (1, 1, 2, 4, 6)[seed % 5], (1, 2, 4, 8)[seed // 5 % 4]
        protocol = varied_protocol(seed, matrix, coils=coils, pulsatile=seed % 3 == 0)
        subject = simulate_subject(seed, replace(protocol, spokes=3 * protocol.spoke_count))
        scan, truth = undeclared(subject.scan) if seed % 2 else subject.scan, subject.truth
        try:
            on, off = (recon.reconstruct(scan, replace(s, accel=accel)) for s in (Settings(), OFF))
        except InputError as error:
            print(f"{seed}: REFUSED: {error}", flush=True)
            continue
        new, old = (
            np.linalg.norm((one.velocity[0] - truth.velocity)[:, truth.vessel_mask])
            for one in (on, off)
        )
        made = {name.removeprefix("quality_"): value for name, value in on.attributes.items()}
        names = "spike_spokes moved_spokes phase_drift_rad signal_change delay_samples"
        names += " missed_triggers false_triggers"
        acted = [name for name in names.split() if made.get(name)]
        acted += ["encoding"] * (made["encoding_check"] == "changed")
        acted += ["unwrapped"] * bool(made.get("aliased_share")) + [
            f"order {made.get('background_order')}"
        ]
        changes.append(100 * (new / old - 1) if old else 0)
        touched += acted
        if set(acted) & {*names.split(), "encoding"} or changes[-1] > 2:
            print(f"{seed}: RMSE {changes[-1]:+.1f}%, {accel}×, {coils} coils, {acted}", flush=True)
    print(f"{len(changes)} of {count} reconstructed; {touched.count('encoding')} encodings changed")
    print(f"RMSE changed by {min(changes):+.1f}% to {max(changes):+.1f}%")


@app.command()
def cost(path: Path, repeats: int = 2) -> None:
    """Time a raw file with no correction, with all, and with a drift that they must take out."""
    scan = recon.read_scan(path)
    drift = np.exp(3j * np.linspace(0, 1, len(scan.spokes[0].k)))[:, None].astype(np.complex64)

    def drifting(encode: int, coils: slice) -> np.ndarray:
        samples = scan.read(encode, coils)
        return np.multiply(samples, drift, out=samples)

    runs = {"off": (scan, OFF), "on": (scan, Settings())}
    runs |= {f"drifting, {n}": (replace(scan, read=drifting), s) for n, (_, s) in runs.items()}
    for label, run in list(runs.items()) * repeats:
        started = time.perf_counter(), time.process_time()
        recon.reconstruct(*run)
        wall, cpu = time.perf_counter() - started[0], time.process_time() - started[1]
        print(f"{label}: {wall:.2f} s, {cpu:.2f} processor s", flush=True)


if __name__ == "__main__":
    app()
