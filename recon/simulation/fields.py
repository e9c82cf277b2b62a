"""The phases that are not flow: susceptibility, shim, transmit field, eddy currents, Maxwell."""

import numpy as np
from scipy import fft

from recon.plumbing.threads import thread_count
from recon.simulation.protocol import Protocol
from recon.velocity.maxwell import GAMMA_RAD_S_T, maxwell_coefficients

FAT_SHIFT_PPM = -3.4
BLUR_VOXELS = 0.71
"""The SD of the Gaussian that `dipole_field` smooths with."""

_PADDING = 4 / 3
_LOBE_S, _RAMP_S = 0.6e-3, 0.15e-3


def radians_per_ppm(protocol: Protocol) -> float:
    return GAMMA_RAD_S_T * protocol.field_strength_t * 1e-6 * protocol.echo_time_ms * 1e-3


def dipole_field(susceptibility: np.ndarray) -> np.ndarray:
    """Return the Lorentz-corrected field shift of a cubic (z, y, x) float32 map, in its unit.

    B0 is along z. The map is zero outside the grid, but carries on below it, as a neck does.
    """
    side = len(susceptibility)
    size = fft.next_fast_len(round(_PADDING * side), real=True)
    padded = np.zeros((size,) * 3, np.float32)
    padded[:side, :side, :side] = susceptibility
    padded[(side + size) // 2 :, :side, :side] = susceptibility[0]
    spectrum = fft.rfftn(padded, workers=thread_count())
    del padded
    k = fft.fftfreq(size).astype(np.float32)
    across = k[:, None] ** 2 + fft.rfftfreq(size).astype(np.float32) ** 2 + np.float32(1e-20)
    for plane, kz in zip(spectrum, k, strict=True):
        k2 = across + kz**2
        # A Gaussian of SD 0.7 voxel hides the staircase of the tissue borders.
        plane *= (1 / 3 - kz**2 / k2) * np.exp(-10 * k2)
    spectrum[0, 0, 0] = 0
    field = fft.irfftn(spectrum, (size,) * 3, overwrite_x=True, workers=thread_count())
    return field[:side, :side, :side].copy()


def polynomial(coefficients: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Return Σ coefficients[i, j, k] zⁱ yʲ xᵏ on the cubic grid with coordinates `axis`."""
    powers = np.vander(axis, len(coefficients), increasing=True).astype(np.float32)
    values = coefficients.astype(np.float32)
    for _ in range(3):
        values = np.tensordot(values, powers, (0, 1))
    return values


def random_polynomial(rng: np.random.Generator, sd_by_order: tuple[float, ...]) -> np.ndarray:
    """Return coefficients for `polynomial`, drawn with one SD for each total order."""
    order = np.indices((len(sd_by_order),) * 3).sum(axis=0)
    sd = np.pad(sd_by_order, (0, 2 * len(sd_by_order)))[order]
    return rng.normal(0, sd)


def shim(field: np.ndarray, region: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Return the second-order `polynomial` coefficients that best cancel `field` in `region`."""
    stride = max(1, len(axis) // 24)
    sparse = (slice(None, None, stride),) * 3
    coordinates = axis[::stride][np.array(np.nonzero(region[sparse]))]
    powers = np.array([p for p in np.ndindex(3, 3, 3) if sum(p) <= 2])
    design = (coordinates.T[:, None] ** powers).prod(axis=-1)
    coefficients = np.zeros((3, 3, 3))
    coefficients[tuple(powers.T)] = -np.linalg.lstsq(design, field[sparse][region[sparse]])[0]
    return coefficients


def shimmed_phase(
    rng: np.random.Generator,
    field_ppm: np.ndarray,
    brain: np.ndarray,
    axis: np.ndarray,
    protocol: Protocol,
) -> np.ndarray:
    """Turn a field into radians in place, with an imperfect shim of the brain and the RF field."""
    shim_ppm = shim(field_ppm, brain, axis) + random_polynomial(rng, (0.1, 0.2, 0.2))
    transmit = random_polynomial(rng, (np.pi, 0.2, 0.1))
    # The RF wavelength in tissue shortens with the field, which leaves a bowl of phase.
    transmit[[2, 0, 0], [0, 2, 0], [0, 0, 2]] -= 0.3 * protocol.field_strength_t
    field_ppm *= radians_per_ppm(protocol)
    field_ppm += polynomial(radians_per_ppm(protocol) * shim_ppm + transmit, axis)
    return field_ppm


def eddy_phases(rng: np.random.Generator, protocol: Protocol, axis: np.ndarray) -> np.ndarray:
    """Return (encode, z, y, x) radians, on a grid whose `axis` runs from −1 to 1 over the FOV.

    Each gradient leaves a phase in proportion to its bipolar pulse: a few percent of venc, with
    a small cubic part that a second-order fit cannot remove.
    """
    sd_rad = (0.06, 0.08, 0.05, 0.005)
    per_gradient = [polynomial(random_polynomial(rng, sd_rad), axis) for _ in range(3)]
    strength = np.array(protocol.first_moments) * 80 / protocol.venc_cm_s
    return np.tensordot(strength, per_gradient, 1)


def maxwell_terms(rng: np.random.Generator, protocol: Protocol) -> np.ndarray:
    """Return (encode, 4) A, B, C and D in rad/m², from bipolar trapezoids of the right moment.

    The first lobes also carry the slab's rephaser and the readout's prephaser, as they do
    in a sequence with the shortest echo time, so every term differs between the encodes.
    """
    corners = np.array([0, _RAMP_S, _LOBE_S - _RAMP_S, _LOBE_S])
    times_s = np.concatenate([corners, _LOBE_S + corners[1:]])
    first, second = np.array([[0, 1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1, 0]])[..., None]
    moments = np.pi * np.array(protocol.first_moments) / (GAMMA_RAD_S_T * protocol.venc_cm_s / 100)
    bipolar_mt_m = 1e3 * moments[:, None] / ((_LOBE_S - _RAMP_S) * _LOBE_S)
    shared_mt_m = rng.uniform((-8, -8, -20), (8, 8, -10))
    gradients = bipolar_mt_m * (first - second) + shared_mt_m * first
    return maxwell_coefficients(gradients, times_s, protocol.field_strength_t)
