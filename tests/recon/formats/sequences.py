"""3D radial flow sequences written with PyPulseq, and the signal of spins that move under them."""

import numpy as np
import pypulseq as pp

from recon.velocity.encoding import REFERENCED

FOV_M, MATRIX, VENC_M_S, B0_T = 0.2, 16, 0.8, 2.89
SYSTEM = pp.Opts(max_grad=60, grad_unit="mT/m", max_slew=300, slew_unit="T/m/s")
AXES = np.r_[np.eye(3), -np.eye(3)]


def spiral(count):
    z = 1 - (np.arange(count) + 0.5) / count
    angle = (np.arange(count) + 1) * np.pi * (3 - np.sqrt(5))
    return np.c_[np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]


def interleaved(directions, rows=REFERENCED):
    return [(direction, row) for direction in directions for row in rows]


def write_sequence(path, shots, dummies=(), shaped=False, fov=True, matrix=MATRIX, **options):
    """Play each (direction, row of first moments), after `dummies` that have no readout."""
    sequence = pp.Sequence(SYSTEM)
    pulse = pp.make_block_pulse(0.1, duration=1e-4, system=SYSTEM, use="excitation")
    readout = pp.make_trapezoid("x", flat_area=matrix / FOV_M, flat_time=16e-4, system=SYSTEM)
    adc = pp.make_adc(2 * matrix, duration=16e-4, delay=readout.rise_time, system=SYSTEM)
    rewinder = pp.make_trapezoid("x", area=-readout.area / 2, duration=6e-4, system=SYSTEM)
    spoiler = pp.make_trapezoid("z", area=300, duration=6e-4, system=SYSTEM)
    # Lobes of area A that lie T apart have a first moment of −A·T, so the phase is 2π·A·T·v.
    lobe = pp.make_trapezoid("x", area=1 / (2 * VENC_M_S * 8e-4), duration=8e-4, system=SYSTEM)
    if shaped:
        half_sine = np.sin(np.pi * (np.arange(80) + 0.5) / 80)
        half_sine *= lobe.area / half_sine.sum() / 1e-5
        lobe = pp.make_arbitrary_grad("x", half_sine, first=0, last=0, system=SYSTEM)

    def along(gradient, vector):
        parts = [pp.scale_grad(gradient, float(size)) for size in vector]
        for part, channel in zip(parts, "xyz", strict=True):
            part.channel = channel
        return parts

    for number, (direction, row) in enumerate([*dummies, *shots]):
        sequence.add_block(pulse)
        sequence.add_block(*along(lobe, row))
        sequence.add_block(*along(lobe, -row))
        sequence.add_block(*along(rewinder, direction))
        sequence.add_block(*along(readout, direction), *[adc] * (number >= len(dummies)))
        sequence.add_block(spoiler)
    if fov:
        sequence.set_definition("FOV", [FOV_M] * 3)
    sequence.write(str(path), check_timing=False, **options)
    return sequence


def signal(sequence, positions_m, velocities_m_s, magnet_from_gradients=None):
    """Return (spin, readout, sample) of unit spins, by steps through the field that each meets.

    With `magnet_from_gradients` the field's concomitant part is there too.
    """
    gradients = sequence.get_gradients()
    excitations = np.array(sequence.rf_times()[0])
    sampled = sequence.adc_times()[0].reshape(-1, 2 * MATRIX)
    rows = []
    for times in sampled:
        start = excitations[excitations < times[0]].max()
        edges = np.arange(start, times[-1] + 1e-5, 5e-6)
        middles = (edges[1:] + edges[:-1]) / 2
        hz_m = np.transpose([gradient(middles) for gradient in gradients])
        places = positions_m[:, None] + velocities_m_s[:, None] * (middles[:, None] - times.mean())
        hz = (places * hz_m).sum(axis=-1)
        if magnet_from_gradients is not None:
            gx, gy, gz = magnet_from_gradients @ hz_m.T
            x, y, z = np.moveaxis(places @ magnet_from_gradients.T, -1, 0)
            across = (gx * z - gz * x / 2) ** 2 + (gy * z - gz * y / 2) ** 2
            hz += across / (2 * B0_T * SYSTEM.gamma)
        cycles = np.cumsum(hz, axis=1)[:, np.rint((times - start) / 5e-6).astype(int) - 1] * 5e-6
        rows.append(np.exp(-2j * np.pi * cycles))
    return np.array(rows, np.complex64).swapaxes(0, 1)
