"""The time average inside the vessels: with less noise, and as the phases that its flow gives."""

import numpy as np

from recon.methods.along import line_average, smoothed
from recon.methods.scattered import apply
from recon.methods.vessels import Vessels
from recon.plumbing.arrays import phasor, unit
from recon.velocity.cine import Request
from recon.velocity.encoding import gives_velocity

NOISE_ALLOWANCE = 1.3
"""Streaks add to the thermal noise of the time average."""

CROSS_ALLOWANCE = 2.0
"""Times the usual energy of the flow across the vessels, up to which it is taken for noise."""

BLOOD_RAD = 0.1
"""A voxel whose encodes differ in phase by this much is surely blood."""

SUSCEPTIBILITY_RAD = 0.4
"""How far the phase that all encodes share may differ from that of the tissue nearby, at rest."""

CROSSING = 0.2
"""The share of its speed with which blood may seem to cross its vessel."""


def quieter(mean: np.ndarray, vessels: Vessels, along: np.ndarray, variance: float) -> np.ndarray:
    """Take noise from (voxel, encode) values, whose thermal noise has about this `variance`."""
    return _straightened(_smoothed_along(mean, vessels, along, variance), vessels)


def _smoothed_along(
    mean: np.ndarray, vessels: Vessels, along: np.ndarray, variance: float
) -> np.ndarray:
    """Smooth `along` the vessels, as far as noise explains the change."""
    average = line_average(vessels.voxels, vessels.grid.fine_shape, along)
    removed = mean - smoothed(mean, average)
    energy = apply(average, np.square(np.abs(removed)).mean(axis=1))
    return mean - removed * np.minimum(NOISE_ALLOWANCE * variance / (energy + 1e-30), 1)[:, None]


def _straightened(mean: np.ndarray, vessels: Vessels) -> np.ndarray:
    """Smooth the flow across its local direction: that has most of the noise, and little detail."""

    def energy(values: np.ndarray) -> np.ndarray:
        return np.square(values).sum(axis=1, keepdims=True) + np.float32(1e-20)

    turn = unit(mean.mean(axis=1, keepdims=True))
    flow = (mean * turn.conj()).imag
    local = vessels.near(flow)
    across = flow - local * (flow * local).sum(axis=1, keepdims=True) / energy(local)
    across -= vessels.near(across)
    nearby = vessels.near(energy(across))
    noise = np.median(nearby)
    share = np.minimum(CROSS_ALLOWANCE * noise / np.maximum(nearby, energy(across)), 1)
    has_direction = energy(local) / (energy(local) + 0.3 * noise)
    return mean - 1j * turn * across * share * has_direction


def flow_phases(
    mean: np.ndarray, request: Request, voxels: np.ndarray, along: np.ndarray, pulsing: np.ndarray
) -> np.ndarray:
    """Return the (voxel, encode) float32 phases in radians that the mean flow gives.

    Their differences are measured. What they share is also turned by susceptibility and by the
    coil maps, so it is inferred where it can be.

    Args:
        mean: (voxel, encode) complex, without the phase of static tissue.
        request: see `Request`.
        voxels: (voxel,) flat indices.
        along: (voxel, 3) the vessels' directions, in voxels along (z, y, x).
        pulsing: (voxel,) see `Support`.
    """
    moments = request.parameters.first_moments[[*request.encodes]].astype(np.float32)
    if request.flow_phases:
        near = request.flow_phases(voxels)
        near = near + np.angle((mean * phasor(-near)).sum(axis=1, keepdims=True))
    else:
        near = np.angle(mean.sum(axis=1, keepdims=True))
    phases = near + np.angle(mean * phasor(-near))
    shared = phases.mean(axis=1)
    apart = phases - shared[:, None]
    shared *= np.clip(np.maximum(apart.std(axis=1) / BLOOD_RAD, pulsing), 0, 1)
    if gives_velocity(moments):
        shared = apart @ (moments.mean(axis=0) @ np.linalg.pinv(moments - moments.mean(axis=0)))
    elif np.linalg.matrix_rank(moments) == 3:
        direction = (along * request.parameters.geometry.voxel_size_mm)[:, ::-1]
        shared = _along_the_vessel(apart, shared, np.linalg.inv(moments), direction)
    return (apart + shared[:, None]).astype(np.float32)


def _along_the_vessel(
    apart: np.ndarray, seen: np.ndarray, decoding: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """The (voxel,) shared phase of three encodes that best keeps blood inside its vessel.

    That says nothing in a vessel along (1, 1, 1), where the phase that was `seen` decides.
    """
    direction = direction / np.linalg.norm(direction, axis=1, keepdims=True)
    known, per_radian = apart @ decoding.T, decoding.sum(axis=1)
    across = per_radian - direction * (direction @ per_radian)[:, None]
    speed2 = np.square(known).sum(axis=1) + BLOOD_RAD**2
    slack = CROSSING**2 * (speed2 + 0.1 * np.square(seen) * (per_radian @ per_radian))
    trust = slack / SUSCEPTIBILITY_RAD**2
    return (trust * seen - (across * known).sum(axis=1)) / (trust + np.square(across).sum(axis=1))
