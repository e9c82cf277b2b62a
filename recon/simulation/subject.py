"""From a seed to a raw scan and its truth."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from recon.geometry import Geometry
from recon.nufft import Nufft
from recon.plumbing.arrays import phasor
from recon.plumbing.errors import InputError
from recon.plumbing.threads import serial_blas
from recon.scan import RawScan, ScanParameters, Spokes
from recon.simulation import acquisition, fields
from recon.simulation.acquisition import Heart
from recon.simulation.head import Head
from recon.simulation.lumen import POINTS_PER_VOXEL, SLAB_EDGE, Lumen, fill_lumen
from recon.simulation.magnetisation import Magnetisation, magnetise
from recon.simulation.protocol import SIMULATOR_VERSION, Protocol
from recon.simulation.receiver import MAP_AXIS, MAP_SIDE, Receiver
from recon.simulation.truth import NamedVessel, Truth, VesselKind
from recon.simulation.tubes import Tube
from recon.simulation.vasculature import grow_vessels
from recon.velocity.maxwell import maxwell_phase

NOISE_RECORD_SAMPLES = 4096
DEFAULT_PROTOCOL = Protocol()


@dataclass(frozen=True, eq=False)
class Subject:
    """A simulated person's scan, and what is known exactly about them."""

    scan: RawScan
    truth: Truth


@dataclass(frozen=True, eq=False)
class _Body:
    head: Head
    heart: Heart
    tubes: list[Tube]
    lesions: tuple[str, ...]
    lumen: Lumen


@serial_blas()
def simulate_subject(seed: int = 0, protocol: Protocol = DEFAULT_PROTOCOL) -> Subject:
    """Make the person that `seed` stands for, and scan them.

    Protocols with the same field of view give the same head shape and vessels.
    """
    body = _draw_body(seed, protocol)
    return Subject(_scan(seed, body, protocol), _truth(body, protocol))


def simulate_truth(seed: int = 0, protocol: Protocol = DEFAULT_PROTOCOL) -> Truth:
    """Return `simulate_subject(seed, protocol).truth`, without the work of scanning."""
    return _truth(_draw_body(seed, protocol), protocol)


def _stream(seed: int, purpose: str) -> np.random.Generator:
    """Give each part its own random numbers, so that changing one setting changes one thing."""
    return np.random.default_rng([seed, *purpose.encode()])


def _draw_body(seed: int, protocol: Protocol) -> _Body:
    if seed < 0:
        raise InputError(f"a subject's seed must be at least 0, not {seed}")
    head = Head.draw(_stream(seed, "head"), protocol.fov_mm)
    heart = Heart.draw(_stream(seed, "heart"), acquisition.spoke_times_s(protocol).max())
    tubes, lesions = grow_vessels(_stream(seed, "vessels"), head, protocol.fov_mm)
    return _Body(head, heart, tubes, lesions, fill_lumen(tubes, protocol))


def _truth(body: _Body, protocol: Protocol) -> Truth:
    lumen = body.lumen
    voxels, averaging = lumen.averaging(POINTS_PER_VOXEL)
    fraction = averaging.sum(axis=1)
    volumes = np.zeros((5, *protocol.geometry.shape), np.float32)
    volumes.reshape(5, -1)[:, voxels] = np.vstack(
        [(averaging @ lumen.velocity).T, fraction, averaging @ lumen.pulsatility / fraction]
    )
    return Truth(
        geometry=protocol.geometry,
        velocity=volumes[:3],
        blood_fraction=volumes[3],
        pulsatility=volumes[4],
        pulse=body.heart.pulse,
        cardiac_cycle_s=body.heart.cycle_s,
        vessels=tuple(_named(tube, protocol) for tube in body.tubes if tube.name),
        lesions=body.lesions,
    )


def _named(tube: Tube, protocol: Protocol) -> NamedVessel:
    seen = tube.points_mm[:, 2] > SLAB_EDGE * protocol.fov_mm + protocol.voxel_size_mm
    artery: VesselKind = "large artery" if tube.name.endswith(("ICA", "BA")) else "small artery"
    return NamedVessel(
        name=tube.name,
        kind="sinus" if tube.venous else artery,
        centreline_mm=tube.points_mm[seen],
        radius_mm=float(np.median(tube.radius_mm[seen])),
        flow_ml_s=float(tube.flow_ml_s[0]),
    )


def _scan(seed: int, body: _Body, protocol: Protocol) -> RawScan:
    receiver = Receiver.draw(_stream(seed, "coils"), protocol.coils)
    maxwell = fields.maxwell_terms(_stream(seed, "maxwell"), protocol)
    # These phases are so smooth that they can ride on the coil maps.
    smooth_phases = fields.eddy_phases(_stream(seed, "eddy"), protocol, MAP_AXIS)
    map_grid = Geometry.from_fov((MAP_SIDE,) * 3, protocol.fov_mm)
    smooth_phases += [maxwell_phase(terms, map_grid) for terms in maxwell]
    spins = magnetise(_stream(seed, "tissue"), body.head, body.lumen, protocol)
    samples = list(_signals(body, spins, receiver.maps, phasor(smooth_phases), protocol))

    rng, sd = _stream(seed, f"noise {protocol.noise_seed}"), acquisition.sample_noise_sd(protocol)
    for signal in samples:
        signal += receiver.noise(rng, signal[0].size, sd).reshape(signal.shape)
    k = acquisition.trajectory(protocol)
    description = f"{SIMULATOR_VERSION} {seed} {protocol}"
    return RawScan(
        name=f"simulated subject {seed}",
        identity=hashlib.sha256(description.encode()).hexdigest(),
        spokes=tuple(
            Spokes(k, ecg_s=body.heart.since_trigger_s(time_s), time_s=time_s)
            for time_s in acquisition.spoke_times_s(protocol)
        ),
        coil_count=protocol.coils,
        read=lambda encode, coils: samples[encode][coils],
        parameters=ScanParameters(
            geometry=protocol.geometry,
            first_moments=np.array(protocol.first_moments, float),
            venc_cm_s=protocol.venc_cm_s,
            maxwell_rad_m2=maxwell,
            origins=dict.fromkeys(
                ("venc_cm_s", "fov_mm", "matrix", "encoding", "maxwell_rad_m2"), "simulation"
            ),
        ),
        noise=receiver.noise(rng, NOISE_RECORD_SAMPLES, sd) if sd else None,
    )


def _signals(
    body: _Body, spins: Magnetisation, maps: np.ndarray, offsets: np.ndarray, protocol: Protocol
) -> Iterator[np.ndarray]:
    """Yield each encode's noise-free (coil, spoke, sample), with its (z, y, x) phase `offsets`."""
    k = acquisition.trajectory(protocol, protocol.gradient_delays)
    nufft = Nufft(k, spins.static.shape)
    to_image_grid = phasor(-2 * np.pi * k.sum(axis=-1) * spins.offset_mm / protocol.fov_mm)
    to_image_grid *= protocol.matrix**3 / spins.static.size
    times_s = acquisition.spoke_times_s(protocol)
    for moment, offset, time_s in zip(protocol.first_moments, offsets, times_s, strict=True):
        mean = body.lumen.velocity @ np.float32(np.pi / protocol.venc_cm_s * np.array(moment))
        swing = mean * body.lumen.pulsatility
        levels, weights = _pulse_levels(body.heart.pulse, np.abs(swing).max(initial=0))
        phasors = (phasor(mean + level * swing) for level in levels)
        if protocol.pulsatile:
            shares = weights(body.heart.pulse_at(time_s)).T.astype(np.float32)
            signal = sum(
                share[:, None] * nufft.forward(spins.with_blood(blood), maps * offset)
                for share, blood in zip(shares, phasors, strict=True)
            )
        else:
            shares = weights(body.heart.pulse).mean(axis=0, dtype=np.float32)
            time_mean = sum(share * blood for share, blood in zip(shares, phasors, strict=True))
            signal = nufft.forward(spins.with_blood(np.asarray(time_mean)), maps * offset)
        yield signal * to_image_grid


def _pulse_levels(
    pulse: np.ndarray, swing_rad: float
) -> tuple[np.ndarray, BarycentricInterpolator]:
    """Return a few levels of the pulse, and the weights that give the signal at any other.

    The signal depends on time only through the pulse, and smoothly, so Chebyshev interpolation
    gives every spoke its own instant, to 1%, from a handful of transforms.
    """
    half_range = np.ptp(pulse) / 2
    count = 3 + int(np.ceil(1.3 * swing_rad * half_range))
    nodes = np.polynomial.chebyshev.chebpts1(count)
    levels = (pulse.min() + half_range * (1 + nodes)).astype(np.float32)
    barycentric = (-1) ** np.arange(count) * np.sqrt(1 - nodes**2)
    return levels, BarycentricInterpolator(levels, np.eye(count), wi=barycentric)
