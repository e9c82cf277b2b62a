"""An imperfect scanner, and tubes to put in it. `benchmarks/faults.py` uses them too."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from recon.geometry import Geometry
from recon.nufft import Nufft
from recon.scan import RawScan, ScanParameters, Spokes
from recon.velocity.encoding import REFERENCED

CYCLE_S, REPETITION_S, FOV_MM = 0.9, 0.0077, 160.0


@dataclass(frozen=True)
class Scanner:
    """What goes wrong before a sample is taken. Lengths are in FOVs.

    `delays` has one (x, y, z) in samples, or one for each encode. `moved` is the start and the end
    of a movement, as shares of the scan, and its size in voxels.
    """

    matrix: int = 32
    spokes: int = 1200
    coils: int = 3
    oversampling: float = 1.5
    pole_to_pole: bool = False
    delays: tuple = (0, 0, 0)
    venc_cm_s: float = 80.0
    moments: tuple = tuple(map(tuple, REFERENCED))
    cubic_rad: float = 0.0
    moved: tuple = (0, 0, 0)
    pulsatile: bool = False
    tissue: float = 0.4
    noise: float = 0.002
    noise_seed: int = 0

    def trajectory(self, delays=(0, 0, 0)):
        heights = 1 - 2 * (np.arange(self.spokes) + 0.5) / self.spokes
        turns, ring = np.arange(self.spokes) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - heights**2)
        directions = np.stack([ring * np.cos(turns), ring * np.sin(turns), heights], axis=-1)
        if not self.pole_to_pole:
            directions = np.random.default_rng(0).permutation(directions)
        length = round(self.oversampling * self.matrix)
        steps = (np.arange(length) - length // 2)[:, None] + np.array(delays)
        return (directions[:, None] * steps / self.oversampling).astype(np.float32)

    def cubic_phase(self, encode, x, y, z):
        shapes = np.stack(np.broadcast_arrays(x * y * y + z**3, y**3 - x * x * z, x**3 + x * y * z))
        return 8 * self.cubic_rad * np.tensordot(self.moments[encode], shapes, 1)

    def shifts(self):
        """(spoke, 3) where the subject is."""
        start, end, voxels = self.moved
        share = np.arange(self.spokes) / self.spokes
        return np.outer((start <= share) & (share < end), (0.6, 0.64, 0.48)) * voxels / self.matrix


TUBES = (
    ((-0.17, 0.08, 0), (0.15, 0.1, 1), 0.07, 55),
    ((0.17, 0.12, 0), (-0.1, 0.3, 1), 0.06, -45),
    ((0, -0.2, 0.05), (1, 0.1, 0.3), 0.055, 50),
)
"""A point on the axis, the direction, the radius and the time-mean peak speed in cm/s."""


def tube_anatomy(size, shift=(0, 0, 0)):
    """Return (x, y, z), the body, each tube's lumen, and the (3, z, y, x) velocity."""
    z, y, x = np.meshgrid(*[(np.arange(size) - size // 2) / size] * 3, indexing="ij")
    place = np.stack([x, y, z], axis=-1) - shift
    body = np.square(place / (0.4, 0.43, 0.41)).sum(axis=-1) < 1
    lumens, velocity = [], np.zeros((3, *x.shape))
    for point, direction, radius, peak in TUBES:
        axis = np.array(direction) / np.linalg.norm(direction)
        depth = 1 - np.square(np.cross(place - point, axis)).sum(axis=-1) / radius**2
        lumens.append(body & (depth > 0))
        velocity += np.multiply.outer(peak * axis, depth * lumens[-1])
    return (x, y, z), body, lumens, velocity


def tube_axes_mm():
    """By name, points along the middle of each tube."""
    along = np.linspace(-0.15, 0.15, 30)[:, None]
    axes = (point + along * way / np.linalg.norm(way) for point, way, *_ in TUBES)
    return {f"tube {number}": FOV_MM * axis for number, axis in enumerate(axes, 1)}


def pulse(phase):
    """Flow over its mean, with a sharp systole."""
    return 0.8 + 0.2 * np.exp(4 * np.cos(2 * np.pi * (phase - 0.25))) / np.i0(4)


@cache
def scan_tubes(scanner):
    """Three tubes through an ellipsoid, under fixed coils, on a finer grid than the image's."""
    rng, size, encodes = np.random.default_rng(0), 3 * scanner.matrix // 2, len(scanner.moments)
    times_s = REPETITION_S * np.arange(encodes * scanner.spokes).reshape(-1, encodes).T
    triggers_s = np.cumsum(rng.normal(CYCLE_S, 0.03, int(times_s.max() / CYCLE_S) + 9)) - 1.3
    levels = pulse(np.interp(times_s, triggers_s, np.arange(len(triggers_s))))
    levels = np.round(levels * 6) / 6 if scanner.pulsatile else np.ones_like(levels)
    delays = np.broadcast_to(scanner.delays, (encodes, 3))
    k, shifts = scanner.trajectory(), scanner.shifts()
    samples = np.zeros((encodes, scanner.coils, *k.shape[:2]), np.complex64)
    nufft = Nufft(k, (size,) * 3)
    for shift in np.unique(shifts, axis=0):
        (x, y, z), body, lumens, velocity = tube_anatomy(size, shift)
        spins = np.where(np.any(lumens, axis=0), 1, scanner.tissue * body) * np.exp(2j * x * y)
        sides = 2 * np.pi * np.arange(scanner.coils)[:, None, None, None] / scanner.coils
        maps = np.exp((1.2 + 1j) * (np.cos(sides) * x + np.sin(sides) * y) + z * np.cos(2 * sides))
        for encode, moment in enumerate(scanner.moments):
            true_k, here = scanner.trajectory(delays[encode]), (shifts == shift).all(axis=1)
            flow = np.pi / scanner.venc_cm_s * np.tensordot(moment, velocity, 1)
            eddy = np.dot(moment, (0.1, -0.05, 0.08)) * (1 + 3 * x - 4 * y * z)
            eddy += scanner.cubic_phase(encode, x, y, z)
            for level in np.unique(levels[encode, here]):
                rows = here & (levels[encode] == level)
                image = spins * np.exp(1j * (level * flow + eddy).astype(np.float32))
                samples[encode][:, rows] = nufft.with_trajectory(true_k[rows]).forward(image, maps)
    samples /= size**3
    rng = np.random.default_rng(scanner.noise_seed)
    noise = rng.standard_normal((*samples.shape, 2), np.float32).view(np.complex64)[..., 0]
    samples += np.float32(0.03 * scanner.noise) * noise
    since_s = times_s - triggers_s[np.searchsorted(triggers_s, times_s) - 1]
    geometry = Geometry.from_fov((scanner.matrix,) * 3, FOV_MM)
    return RawScan(
        name="tubes",
        identity=repr(scanner),
        spokes=tuple(Spokes(k, None, *clocks) for clocks in zip(since_s, times_s, strict=True)),
        coil_count=scanner.coils,
        read=lambda encode, coils: samples[encode][coils],
        parameters=ScanParameters(geometry, np.array(scanner.moments), scanner.venc_cm_s),
    )


def changed(scan, change):
    """The scan with `change(encode, samples)` applied in place to copies of its samples."""
    encodes = [scan.read(encode, slice(None)).copy() for encode in range(len(scan.spokes))]
    for encode, samples in enumerate(encodes):
        change(encode, samples)
    return replace(scan, read=lambda encode, coils: encodes[encode][coils])


def with_gain(scan, gain):
    """Multiply each spoke by `gain(share of the scan's time)`."""
    end_s = max(spokes.time_s.max() for spokes in scan.spokes)

    def multiply(encode, samples):
        samples *= gain(scan.spokes[encode].time_s / end_s)[:, None].astype(np.complex64)

    return changed(scan, multiply)


def with_drift(scan, radians=3.0):
    return with_gain(scan, lambda share: np.exp(1j * radians * share))


def with_approach(scan):
    """The signal starts at three times its steady state."""
    return with_gain(scan, lambda share: 1 + 2 * np.exp(-share / 0.1))


def with_spoke_phases(scan, sd_rad=0.4):
    rng = np.random.default_rng(1)
    return with_gain(scan, lambda share: np.exp(1j * rng.normal(0, sd_rad, len(share))))


def with_spikes(scan, places, size=3.0):
    """Add `size` times the echo's peak at each (encode, spoke, share of the readout)."""

    def add(encode, samples):
        peak, columns = np.abs(samples).max(), np.arange(samples.shape[-1])
        for _, spoke, share in (place for place in places if place[0] == encode):
            samples[:, spoke] += size * peak * np.sinc(columns - share * len(columns))

    return changed(scan, add)


def with_triggers(scan, mend):
    """Give the ECG the triggers `mend(true triggers)`. The first true one stays."""
    own = scan.spokes[0]
    true_s = np.unique(np.round(own.time_s - own.ecg_s, 6))
    seen_s = np.union1d(mend(true_s), true_s[:1])

    def since(time_s):
        return time_s - seen_s[np.maximum(np.searchsorted(seen_s, time_s, "right") - 1, 0)]

    return replace(scan, spokes=tuple(replace(one, ecg_s=since(one.time_s)) for one in scan.spokes))


def half_missed(true_s):
    return np.random.default_rng(2).permutation(true_s)[::2]


def every_second_missed(true_s):
    return true_s[::2]


def t_waves(true_s):
    return np.append(true_s, true_s + np.random.default_rng(3).normal(0.3, 0.005, len(true_s)))
