"""Velocity, magnitude and angiogram from the images of all encodes."""

import math
from typing import NamedTuple

import numpy as np

from recon.plumbing.arrays import Array, host_voxels, namespace
from recon.plumbing.errors import InputError
from recon.scan import ScanParameters
from recon.velocity.angiogram import angiogram
from recon.velocity.background import Background
from recon.velocity.decoding import Decoder
from recon.velocity.phase_fit import wrap
from recon.velocity.polar import polar
from recon.velocity.slabs import for_each_slab

FAINTEST = 0.3
"""Of the tissue's magnitude. The phase of fainter voxels is too noisy to tell wraps apart."""


class VelocityField(NamedTuple):
    """One frame, float32.

    Attributes:
        velocity: (3, z, y, x) in cm/s.
        magnitude: (z, y, x), the mean over the encodes.
        angiogram: (z, y, x).
    """

    velocity: Array
    magnitude: Array
    angiogram: Array


def measure_velocity(
    images: Array, parameters: ScanParameters, background: Background
) -> VelocityField:
    """Decode (encode, z, y, x) complex64 images, which are left as they are.

    The background is taken off before the differences are wrapped. That is the same as
    multiplying each image by exp(−iφ), so the background's own wraps do no harm.
    """
    if parameters.venc_cm_s is None:
        raise InputError("venc_cm_s is not known, and velocities need it")
    venc = float(parameters.venc_cm_s)
    decoder = Decoder.of(parameters.first_moments)
    xp, shape = namespace(images), images.shape[1:]
    flow = VelocityField(*(xp.empty(size, xp.float32) for size in ((3, *shape), shape, shape)))

    def measure(planes: slice) -> None:
        sizes, phases = polar(images[:, planes])
        magnitude = sizes.mean(axis=0)
        phases -= background.phases(shape, planes, xp)
        differences = (phases[1:] - phases[0]).reshape(len(images) - 1, -1)
        differences *= 1 / math.pi
        has_signal = magnitude.ravel() > FAINTEST * background.tissue_level
        velocity = decoder.velocity(differences, has_signal).reshape(3, *magnitude.shape)
        # Where the coil maps are cropped there is no phase, and the background must not show.
        velocity *= (magnitude > 0) * xp.float32(venc)
        flow.velocity[:, planes] = velocity
        flow.magnitude[planes] = magnitude
        flow.angiogram[planes] = angiogram(magnitude, velocity, venc)

    for_each_slab(measure, images)
    return flow


def phases_at(
    images: Array, background: Background, voxels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (difference, voxel) wrapped phases less their background, and (voxel,) magnitudes."""
    sizes, phases = polar(host_voxels(images, voxels))
    phases -= background.at(voxels, images.shape[1:])
    return wrap(phases[1:] - phases[0]), sizes.mean(axis=0)
