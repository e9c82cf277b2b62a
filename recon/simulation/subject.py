"""From a seed to a raw scan and its truth."""

import hashlib
from dataclasses import dataclass

import numpy as np

from recon.geometry import Geometry
from recon.plumbing.arrays import phasor
from recon.plumbing.threads import serial_blas
from recon.scan import RawScan, ScanParameters, Spokes
from recon.simulation import acquisition, fields
from recon.simulation.adult.scanning import AdultBody
from recon.simulation.adult.varied import varied_protocol
from recon.simulation.protocol import Protocol, random_stream
from recon.simulation.receiver import MAP_AXIS, MAP_SIDE, Receiver
from recon.simulation.scaled import ScaledBody
from recon.simulation.truth import Truth
from recon.velocity.maxwell import maxwell_phase

NOISE_RECORD_SAMPLES = 4096
DEFAULT_PROTOCOL = Protocol()
_BODIES: dict[int, type[ScaledBody | AdultBody]] = {1: ScaledBody, 2: AdultBody}


@dataclass(frozen=True, eq=False)
class Subject:
    """A simulated person's scan, and what is known exactly about them."""

    scan: RawScan
    truth: Truth


@serial_blas()
def simulate_subject(seed: int = 0, protocol: Protocol = DEFAULT_PROTOCOL) -> Subject:
    """Make the person that `seed` stands for, and scan them.

    In version 2 that is the same person in any field of view; in version 1, in the same one.
    """
    protocol = _resolved(seed, protocol)
    body = _BODIES[protocol.version](seed, protocol)
    truth = body.truth()
    return Subject(_scan(seed, body, protocol), truth)


@serial_blas()
def simulate_truth(seed: int = 0, protocol: Protocol = DEFAULT_PROTOCOL) -> Truth:
    """Return `simulate_subject(seed, protocol).truth`, without the work of scanning."""
    return _BODIES[protocol.version](seed, _resolved(seed, protocol)).truth()


def _resolved(seed: int, protocol: Protocol) -> Protocol:
    if not protocol.varied:
        return protocol
    kept = {name: getattr(protocol, name) for name in ("matrix", *protocol.fixed)}
    kept.update(protocol.changed(), varied=False, fixed=())
    return varied_protocol(seed, **kept)


def _scan(seed: int, body: ScaledBody | AdultBody, protocol: Protocol) -> RawScan:
    receiver = Receiver.draw(random_stream(seed, "coils"), protocol.coils)
    maxwell = fields.maxwell_terms(random_stream(seed, "maxwell"), protocol)
    # These phases are so smooth that they can ride on the coil maps.
    smooth_phases = fields.eddy_phases(random_stream(seed, "eddy"), protocol, MAP_AXIS)
    map_grid = Geometry.from_fov((MAP_SIDE,) * 3, protocol.fov_mm)
    smooth_phases += [maxwell_phase(terms, map_grid) for terms in maxwell]
    samples = body.signals(receiver.maps, phasor(smooth_phases))

    rng, sd = (
        random_stream(seed, f"noise {protocol.noise_seed}"),
        acquisition.sample_noise_sd(protocol),
    )
    for signal in samples:
        signal += receiver.noise(rng, signal[0].size, sd).reshape(signal.shape)
    k = acquisition.trajectory(protocol)
    description = (
        f"{protocol.version} {seed} {protocol if protocol.version == 1 else protocol.identity()}"
    )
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
