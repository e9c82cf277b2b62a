"""How each segment's flow changes over the cycle, and the profile of each harmonic."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import jv

from recon.simulation.adult.flows import flow_at_speed
from recon.simulation.adult.segments import Segment

HARMONICS = np.arange(17)
PHASES = 48
"""Instants of a cycle at which the blood's signal is worked out. It holds 23 harmonics."""

RINGS = np.linspace(0, 1, 25)
"""The values of ρ² at which profiles are tabulated."""

VISCOSITY_MM2_S = 3.3
_STEAL_CHANCE = 0.12
_ALPHAS = np.geomspace(0.2, 40, 256)
# Systole, its reflection, the dicrotic wave and the run-off: delay in cycles, and sharpness.
_DELAYS, _SHARPNESS = np.array([[0, 0.085, 0.32, 0.3], [30, 9, 10, 1.2]])


@dataclass(frozen=True)
class _Pulse:
    """Its range over the mean flow, the heights of its four waves, and how it is blurred."""

    index: float
    heights: np.ndarray
    systole: float
    cutoff: float

    def harmonics(self) -> np.ndarray:
        """Return (harmonic,) complex, for a waveform with a mean of 0 and a range of 1."""
        phase = np.arange(256)[:, None] / 256 - self.systole - _DELAYS
        wave = np.exp(_SHARPNESS * (np.cos(2 * np.pi * phase) - 1)) @ self.heights
        spectrum = np.fft.rfft(wave)[HARMONICS] * np.exp(-((HARMONICS / self.cutoff) ** 2))
        spectrum[0] = 0
        return spectrum / np.ptp(waveform(spectrum, 256))


def waveform(harmonics: np.ndarray, steps: int, offset: float = 0.0) -> np.ndarray:
    """Return (..., step) from (..., harmonic), at the phases (step + `offset`) / `steps`."""
    shift = np.exp(2j * np.pi * HARMONICS * offset / steps).astype(harmonics.dtype)
    return np.fft.irfft(harmonics * shift, steps, norm="forward")


def draw_pulses(
    rng: np.random.Generator, segments: list[Segment], scale: float
) -> dict[Segment, np.ndarray]:
    """Return each segment's flow in mL/s as (harmonic,) complex, before the pulse's travel.

    Args:
        rng: draws the subject's pulse, and how each segment's differs from its parent's.
        segments: each after its parent.
        scale: multiplies all but the mean.
    """
    heights = rng.uniform((0.8, 0.45, 0.15, 0.3), (1, 0.8, 0.35, 0.5))
    aortic = _Pulse(rng.uniform(0.75, 1.3), heights, rng.uniform(0.14, 0.22), rng.uniform(12, 20))
    venous = _Pulse(rng.uniform(0.2, 0.55), heights, aortic.systole + rng.uniform(0.06, 0.16), 4)
    # A bed of high resistance sends a wave back that reverses the flow early in diastole.
    resistive = replace(aortic, index=rng.uniform(4, 7), heights=np.array([1, 0.7, -0.45, 0]))
    steal = rng.random() < _STEAL_CHANCE
    pulses: dict[Segment | None, _Pulse] = {}
    flows = {}
    for segment in segments:
        pulse = pulses.get(segment.parent, venous if segment.venous else aortic)
        new = not segment.parent or segment.name != segment.parent.name
        spread = 0.1 if new else 0.02
        damping = (0.94 if new else 0.98) if segment.parent else 1
        pulse = replace(
            pulse,
            index=pulse.index * damping * np.exp(rng.normal(0, 0.8 * spread)),
            heights=pulse.heights * np.exp(rng.normal(0, spread, 4)),
            systole=pulse.systole + rng.normal(0, 0.15 * spread) * segment.venous,
            cutoff=pulse.cutoff * damping,
        )
        if segment.territory[1:] == "E":
            pulse = resistive
        elif segment.territory[1:] == "O":
            pulse = replace(pulse, index=1.8 * aortic.index)
        elif steal and segment.joins and segment.name.endswith("VA"):
            pulse = replace(resistive, index=0.7 * resistive.index)
        pulses[segment] = pulse
        swing = pulse.index * segment.flow_ml_s
        if segment.to_and_fro:
            swing = flow_at_speed(segment, rng.uniform(15, 35)) * rng.choice([-1, 1])
        flows[segment] = scale * swing * pulse.harmonics()
        flows[segment][0] = segment.flow_ml_s
    return flows


def profiles(radius_mm: np.ndarray, bluntness: np.ndarray, cycle_s: float) -> np.ndarray:
    """Return (station, ring, harmonic) complex64: the speed over its mean on the cross-section.

    The mean flow has the profile 1 − ρⁿ, and each harmonic Womersley's (J Physiol 127, 1955).
    """
    alpha = radius_mm[:, None] * np.sqrt(2 * np.pi * HARMONICS / cycle_s / VISCOSITY_MM2_S)
    rows = np.minimum(np.searchsorted(_ALPHAS, alpha), len(_ALPHAS) - 1)
    table = _womersley()[rows].transpose(0, 2, 1)
    table[..., 0] = _unit_mean(1 - RINGS ** (bluntness[:, None] / 2))
    return table


@cache
def _womersley() -> np.ndarray:
    z = 1j**1.5 * _ALPHAS[:, None]
    return _unit_mean(1 - jv(0, z * np.sqrt(RINGS)) / jv(0, z)).astype(np.complex64)


def _unit_mean(profile: np.ndarray) -> np.ndarray:
    return profile / np.trapezoid(profile, RINGS)[:, None]
