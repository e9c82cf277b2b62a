"""The signal of voxels whose flow is scaled by a waveform.

A voxel at a wall or in a thin vessel mixes fast blood with static tissue. Its phase then grows more
slowly than the flow, and its magnitude falls, which would both pass for less pulse. So its signal
is taken to be exp(λ · (exp(iψs) − 1)) at s times the mean flow. That is a share λ of blood with
the phase ψ among static tissue, and for ψ → 0 it is a voxel of pure blood.
"""

from dataclasses import dataclass

import numpy as np

from recon.plumbing.threads import in_threads, split

LEAST_COHERENCE = 0.1
"""Of a voxel's squared mean phasor. Below it the time average says little of its brightness."""

LEAST_PSI, LOG_GAINS = 0.01, (-5, 1.5)
"""They keep λ and the magnitude finite."""

VOXELS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class SignalModel:
    """All arrays are (voxel, encode).

    Attributes:
        average: complex, the mean of the signal over the cycle.
        phases: the mean flow's, in radians.
        dephasing: the variance of the phase within a voxel over its mean, which is 2 tan(ψ / 2).
    """

    average: np.ndarray
    phases: np.ndarray
    dephasing: np.ndarray

    def scanned(self, waveforms: np.ndarray, with_slope: bool) -> np.ndarray:
        """(voxel, 1 or 2, encode, frame) the signal less its mean, then its slope against s.

        Args:
            waveforms: (voxel, frame) s − 1, with a mean of zero.
            with_slope: whether that is wanted.
        """
        shape = len(waveforms), 1 + with_slope, self.phases.shape[1], waveforms.shape[1]
        values = np.empty(shape, np.complex64)

        def fill(some: slice) -> None:
            psi, real, imaginary, gain = self._course(some, waveforms[some, None])
            signal = self._sized(some, gain, imaginary - self.phases[some, :, None])
            np.subtract(signal, _mean(signal), out=values[some, 0])
            if with_slope:
                np.multiply(signal, _complex(-psi * imaginary, psi * real), out=values[some, 1])

        in_threads(fill, split(len(values), VOXELS_AT_ONCE))
        return values

    def shown(self, waveforms: np.ndarray) -> np.ndarray:
        """(voxel, encode, frame) the signal less its mean, with phases that follow the flow."""
        changes = np.empty((*self.phases.shape, waveforms.shape[1]), np.complex64)

        def fill(some: slice) -> None:
            pulse = waveforms[some, None]
            gain = self._course(some, pulse)[-1]
            signal = self._sized(some, gain, self.phases[some, :, None] * pulse)
            np.subtract(signal, _mean(signal), out=changes[some])

        in_threads(fill, split(len(changes), VOXELS_AT_ONCE))
        return changes

    def _course(self, some: slice, pulse: np.ndarray) -> tuple[np.ndarray, ...]:
        """ψ, the two parts of λ · exp(iψs), and the magnitude against that at the mean flow."""
        psi = 2 * np.arctan(self.dephasing[some, :, None] / 2)
        psi = np.copysign(np.maximum(np.abs(psi), LEAST_PSI), psi)
        share, angle = self.phases[some, :, None] / np.sin(psi), psi * (1 + pulse)
        real, imaginary = share * np.cos(angle), share * np.sin(angle)
        return psi, real, imaginary, np.exp(np.clip(real - share * np.cos(psi), *LOG_GAINS))

    def _sized(self, some: slice, gain: np.ndarray, turn: np.ndarray) -> np.ndarray:
        """The (voxel, encode, frame) signals with this course whose mean is the average."""
        signal = _complex(gain * np.cos(turn), gain * np.sin(turn))
        mean = _mean(signal)
        coherence = np.maximum(np.square(np.abs(mean)), LEAST_COHERENCE)
        signal *= self.average[some, :, None] * mean.conj() / coherence
        return signal


def _complex(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    values = np.empty(real.shape, np.complex64)
    values.real, values.imag = real, imaginary
    return values


def _mean(signal: np.ndarray) -> np.ndarray:
    """(voxel, encode, 1) over the frames. As a product it is several times faster than `mean`."""
    frames = signal.shape[2]
    means = signal.reshape(-1, frames) @ np.full(frames, 1 / frames, np.complex64)
    return means.reshape(*signal.shape[:2], 1)
