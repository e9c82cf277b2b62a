"""An adult's truth, and their noise-free samples."""

from functools import partial

import numpy as np
from scipy.ndimage import map_coordinates

from recon.nufft import Nufft
from recon.plumbing.arrays import phasor
from recon.plumbing.threads import in_threads
from recon.simulation import acquisition
from recon.simulation.acquisition import PULSE_STEPS, Heart
from recon.simulation.adult.anatomy import Adult, draw_adult, excitation
from recon.simulation.adult.blood import Blood, Cells
from recon.simulation.adult.projection import Projector
from recon.simulation.adult.pulses import PHASES
from recon.simulation.adult.tissue import static_signal
from recon.simulation.head import BLOOD_T1_S, saturation
from recon.simulation.magnetisation import fine_axis_mm
from recon.simulation.protocol import Protocol, random_stream
from recon.simulation.truth import Changes, Truth, frame_weights

_SATURATED_BLOOD_OVER_BRAIN = 0.88
_SPOKES_AT_ONCE = 32
_BLOCK = 16


class AdultBody:
    """The subject of version 2."""

    def __init__(self, seed: int, protocol: Protocol) -> None:
        self._seed, self._protocol = seed, protocol
        self._adult = adult = draw_adult(seed, protocol)
        self.heart = adult.heart
        lags_ms = protocol.echo_time_ms * random_stream(seed, "lags").uniform(0.35, 0.6, 3)
        depth = partial(excitation, adult.head, protocol.fov_mm)
        self._blood = Blood(
            adult.vessels, protocol, adult.heart.cycle_s, lags_ms, lambda *at: depth(*at) > 0
        )

    def truth(self) -> Truth:
        return _truth(self._adult, self._blood.velocities(), self._protocol)

    def signals(self, maps: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
        """Return each encode's (coil, spoke, sample), given its (z, y, x) phase `offsets`.

        It gives up the blood's lattice to make room, so `truth` comes first.
        """
        protocol = self._protocol
        floor = min(_SATURATED_BLOOD_OVER_BRAIN / protocol.blood_contrast, 1)
        blood = self._blood.signals(max(float(saturation(BLOOD_T1_S)), floor))
        del self._blood
        rng = random_stream(self._seed, "tissue")
        image, background = static_signal(rng, self._adult, blood, protocol)
        k = acquisition.trajectory(protocol, protocol.gradient_delays)
        samples = [np.zeros((len(maps), *k.shape[:2]), np.complex64) for _ in offsets]
        if protocol.pulsatile:
            for encode, signal in enumerate(samples):
                sensitivity = maps * offsets[encode]
                add_changes(signal, blood, encode, background, sensitivity, self.heart, k, protocol)
        index, means = blood.index, blood.mean * background[:, None]
        del blood

        tissue, nufft = image.reshape(-1)[index], Nufft(k, image.shape)
        offset_mm = fine_axis_mm(protocol)[len(image) // 2]
        to_image_grid = phasor(-2 * np.pi * k.sum(axis=-1) * offset_mm / protocol.fov_mm)
        for signal, mean, offset in zip(samples, means.T, offsets, strict=True):
            image.reshape(-1)[index] = tissue + mean
            for coils in nufft.coil_groups(len(maps)):
                signal[coils] += nufft.forward(image, maps[coils] * offset) * to_image_grid
            signal *= np.float32(protocol.matrix**3 / image.size)
        return samples


def add_changes(
    signal: np.ndarray,
    blood: Cells,
    encode: int,
    background: np.ndarray,
    maps: np.ndarray,
    heart: Heart,
    k: np.ndarray,
    protocol: Protocol,
) -> None:
    """Add to each spoke how the blood then differs from its mean."""
    axis = fine_axis_mm(protocol) / protocol.fov_mm
    index = np.array(np.unravel_index(blood.index, (len(axis),) * 3))
    order = np.lexsort(index[::-1] // _BLOCK)
    index = index[:, order]
    on_maps = (index - len(axis) // 2) * maps.shape[1] / len(axis) + maps.shape[1] // 2
    sensitivity = np.array([map_coordinates(m, on_maps, order=1, mode="nearest") for m in maps])
    projector = Projector(index[::-1].T, axis, (sensitivity * background[order]).T)
    series = np.ascontiguousarray(blood.changes[order, encode].T).view(np.float32)
    steps = heart.step_at(acquisition.spoke_times_s(protocol)[encode])
    interpolation = frame_weights(PULSE_STEPS, PHASES)

    def add(step: int) -> None:
        spokes = np.flatnonzero(steps == step)
        weights = (interpolation[step] @ series).view(np.complex64)
        for batch in np.array_split(spokes, -(-len(spokes) // _SPOKES_AT_ONCE)):
            signal[:, batch] += projector.forward(weights, k[batch])

    in_threads(add, np.unique(steps))


def _truth(adult: Adult, voxels: Cells, protocol: Protocol) -> Truth:
    # The one pulse that best fits all voxels, and how much of it each has.
    along_mean = np.einsum("vap,va->vp", voxels.changes, voxels.mean)
    power = (voxels.mean**2).sum(axis=1)
    pulse = along_mean.sum(axis=0) / (power.sum() + 1e-9)
    pulsatility = along_mean @ pulse / (power * (pulse @ pulse) + 1e-3)
    volumes = np.zeros((5, *protocol.geometry.shape), np.float32)
    volumes.reshape(5, -1)[:, voxels.index] = np.vstack([voxels.mean.T, voxels.blood, pulsatility])
    venous = np.zeros(protocol.geometry.shape, bool)
    venous.reshape(-1)[voxels.index] = voxels.venous > voxels.blood / 2
    return Truth(
        geometry=protocol.geometry,
        velocity=volumes[:3],
        blood_fraction=volumes[3],
        pulsatility=volumes[4],
        pulse=frame_weights(PULSE_STEPS, PHASES) @ pulse,
        cardiac_cycle_s=adult.heart.cycle_s,
        vessels=adult.named,
        lesions=adult.lesions,
        variants=adult.variants,
        pulse_wave_velocity_m_s=adult.pulse_wave_velocity_m_s,
        changes=Changes(voxels.index, voxels.changes.astype(np.float16)),
        venous_mask=venous,
    )
