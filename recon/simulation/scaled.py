"""Version 1 of the simulator: a head scaled to the field of view, with one pulse throughout."""

from collections.abc import Iterator

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from recon.nufft import Nufft
from recon.plumbing.arrays import phasor
from recon.simulation import acquisition
from recon.simulation.acquisition import Heart
from recon.simulation.head import Head
from recon.simulation.lumen import POINTS_PER_VOXEL, SLAB_EDGE, fill_lumen
from recon.simulation.magnetisation import Magnetisation, magnetise
from recon.simulation.named_vessel import NamedVessel, shared_waveform, vessel_kind
from recon.simulation.protocol import Protocol, random_stream
from recon.simulation.truth import Truth
from recon.simulation.tubes import Tube
from recon.simulation.vasculature import grow_vessels


class ScaledBody:
    """The subject of version 1."""

    def __init__(self, seed: int, protocol: Protocol) -> None:
        self._seed, self._protocol = seed, protocol
        self._head = Head.draw(random_stream(seed, "head"), protocol.fov_mm)
        duration_s = acquisition.spoke_times_s(protocol).max()
        self.heart = Heart.draw(random_stream(seed, "heart"), duration_s)
        rng = random_stream(seed, "vessels")
        self.tubes, self.lesions = grow_vessels(rng, self._head, protocol.fov_mm)
        self.lumen = fill_lumen(self.tubes, protocol)

    def truth(self) -> Truth:
        return _truth(self, self._protocol)

    def signals(self, maps: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
        rng = random_stream(self._seed, "tissue")
        spins = magnetise(rng, self._head, self.lumen, self._protocol)
        return list(_signals(self, spins, maps, offsets, self._protocol))


def _truth(body: ScaledBody, protocol: Protocol) -> Truth:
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
        vessels=tuple(_named(tube, body.heart, protocol) for tube in body.tubes if tube.name),
        lesions=body.lesions,
    )


def _named(tube: Tube, heart: Heart, protocol: Protocol) -> NamedVessel:
    seen = tube.points_mm[:, 2] > SLAB_EDGE * protocol.fov_mm + protocol.voxel_size_mm
    kind, flow = vessel_kind(tube.name, tube.venous), float(tube.flow_ml_s[0])
    return NamedVessel(
        name=tube.name,
        kind=kind,
        centreline_mm=tube.points_mm[seen],
        radius_mm=float(np.median(tube.radius_mm[seen])),
        flow_ml_s=flow,
        waveform_ml_s=shared_waveform(flow, kind, heart.pulse),
    )


def _signals(
    body: ScaledBody,
    spins: Magnetisation,
    maps: np.ndarray,
    offsets: np.ndarray,
    protocol: Protocol,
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
            shares = weights(body.heart.pulse[body.heart.step_at(time_s)]).T.astype(np.float32)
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
