"""Where and when the spokes are taken, and the heart that beats meanwhile."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recon.simulation.protocol import REPETITION_TIME_S, Protocol

PULSE_STEPS = 240
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_GOLDEN_MEANS = np.array([0.465571231876768, 0.682327803828019])
_INTERLEAVES = 34


@dataclass(frozen=True, eq=False)
class Heart:
    """A subject's heartbeat during the scan.

    Attributes:
        cycle_s: the mean R-R interval.
        triggers_s: (beat,) rising, from before the scan's start to after its end.
        pulse: (phase,) arterial flow over its mean, less 1, in equal steps through a beat.
    """

    cycle_s: float
    triggers_s: np.ndarray
    pulse: np.ndarray

    @classmethod
    def draw(
        cls,
        rng: np.random.Generator,
        duration_s: float,
        rates_per_minute: tuple[float, float] = (55, 85),
    ) -> Self:
        """Pick a rate in the range, and a pulsatility index of 0.65 to 1.1."""
        cycle_s = 60 / rng.uniform(*rates_per_minute)
        phase = (np.arange(PULSE_STEPS) + 0.5) / PULSE_STEPS
        systole = rng.uniform(0.16, 0.22)
        waves = ((0, 1, 9), (0.13, rng.uniform(0.45, 0.75), 6), (0.36, rng.uniform(0.3, 0.45), 1.8))
        pulse = np.sum(
            [
                height * np.exp(sharpness * (np.cos(2 * np.pi * (phase - systole - delay)) - 1))
                for delay, height, sharpness in waves
            ],
            axis=0,
        )
        pulse = (pulse - pulse.mean()) / np.ptp(pulse) * rng.uniform(0.65, 1.1)
        start_s = -cycle_s * rng.random()
        beats_s = cycle_s * rng.uniform(0.96, 1.04, int(1.1 * duration_s / cycle_s) + 3)
        return cls(cycle_s, start_s + np.append(0, beats_s.cumsum()), pulse)

    def since_trigger_s(self, time_s: np.ndarray) -> np.ndarray:
        return time_s - self.triggers_s[np.searchsorted(self.triggers_s, time_s, "right") - 1]

    def step_at(self, time_s: np.ndarray) -> np.ndarray:
        """Return the step of the pulse at the given times. It stretches with each beat."""
        beats = np.interp(time_s, self.triggers_s, np.arange(len(self.triggers_s)))
        return (beats % 1 * PULSE_STEPS).astype(int)


def spiral_directions(heights: np.ndarray, start_rad: float = 0.0) -> np.ndarray:
    """Return (n, 3) unit vectors with the given z, each a golden angle round from the last."""
    angles = start_rad + _GOLDEN_ANGLE * np.arange(len(heights))
    across = np.sqrt(1 - heights**2)
    return np.stack([across * np.cos(angles), across * np.sin(angles), heights], axis=-1)


def trajectory(protocol: Protocol, delays: tuple[float, float, float] = (0, 0, 0)) -> np.ndarray:
    """Return (spoke, sample, 3) float32 in cycles per FOV: spokes in the order of acquisition.

    Args:
        protocol: gives the counts.
        delays: see `Protocol.gradient_delays`.
    """
    directions, length = _directions(protocol), protocol.readout_length
    steps = (np.arange(length) - length // 2)[:, None] + np.array(delays)
    return (directions[:, None] * steps * protocol.matrix / length).astype(np.float32)


def _directions(protocol: Protocol) -> np.ndarray:
    """Return (spoke, 3) unit vectors, which are the same for every subject."""
    count, rng = protocol.spoke_count, np.random.default_rng(0)
    number = np.arange(count)
    directions = spiral_directions((number + 0.5) / count)
    if protocol.spoke_order in ("golden", "random"):
        shares = number[:, None] * _GOLDEN_MEANS % 1
        height, turn = (shares if protocol.spoke_order == "golden" else rng.random((count, 2))).T
        across = np.sqrt(1 - height**2) * np.exp(2j * np.pi * turn)
        directions = np.stack([across.real, across.imag, height], axis=-1)
    directions[1::2] *= -1
    if protocol.spoke_order == "interleaved":
        # Every 34th spoke of the spiral is close to the last: smooth sweeps from equator to pole.
        return directions[np.argsort(number % _INTERLEAVES, kind="stable")]
    return rng.permutation(directions) if protocol.spoke_order == "shuffled" else directions


def spoke_times_s(protocol: Protocol) -> np.ndarray:
    """Return (encode, spoke). Each spoke is taken with every encode before the next spoke."""
    encodes = len(protocol.first_moments)
    return REPETITION_TIME_S * np.arange(encodes * protocol.spoke_count).reshape(-1, encodes).T


def sample_noise_sd(protocol: Protocol) -> float:
    """Return the noise SD of a sample's real part that gives `protocol.snr` for a signal of 1.

    Gridding weights each sample by the volume of k-space that it stands for.
    """
    step = protocol.matrix / protocol.readout_length
    radius = step * (np.arange(protocol.readout_length) - protocol.readout_length // 2)
    volumes = 2 * np.pi * radius**2 * step / protocol.spoke_count
    gain = np.sqrt(protocol.spoke_count * (volumes**2).sum()) / protocol.matrix**3
    return float(1 / (protocol.snr * gain))
