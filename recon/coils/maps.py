"""Coil maps from low-resolution coil images."""

import numpy as np

from recon.coils.espirit import espirit
from recon.plumbing.arrays import Array, namespace, to_host, unit


def merge_encodes(images: list[Array]) -> Array:
    """Average the encodes' (coil, z, y, x) images, after taking out their phase differences."""
    xp = namespace(images[0])
    first = images[0].conj()
    turns = [unit((image * first).sum(axis=0)) for image in images]
    # The mean sine is the mean phase where the encodes nearly agree, so that none is favoured,
    # and unlike the phase of their sum it stays smooth where they do not.
    mean = xp.exp(1j * sum(turn.imag for turn in turns) / len(images)).astype(np.complex64)
    return sum(image * (turn.conj() * mean) for image, turn in zip(images, turns, strict=True))


def lowres_maps(images: Array) -> Array:
    """Divide (coil, z, y, x) images by their root sum of squares. The object's phase stays in."""
    xp = namespace(images)
    sizes = xp.abs(images)
    peak = float(sizes.max()) or 1.0  # squares of raw units can leave float32's range
    return images * (1 / peak / xp.maximum(xp.sqrt(xp.square(sizes / peak).sum(axis=0)), 1e-12))


def with_smoother_phase(maps: Array, blurred: Array) -> Array:
    """Give (coil, z, y, x) `maps` the phase of more `blurred` ones, where that is near theirs.

    Whatever phase the maps hold is lost from the images, and a 3-point scan needs its vessels'.
    A far phase fades out: there the blur has cancelled the signal, and its phase is not smooth.
    """
    xp, overlap = namespace(maps), (blurred * maps.conj()).sum(axis=0)
    turn = overlap.imag * xp.maximum(overlap.real, 0)
    return maps * xp.exp(1j * turn).astype(np.complex64)


def espirit_maps(images: Array, calibration_width: int, phase_like: Array) -> Array:
    """ESPIRiT on (coil, z, y, x) images, with the phase of `phase_like`."""
    found = espirit(to_host(images), calibration_width, to_host(phase_like))
    maps = namespace(images).asarray(found)
    return maps * unit((phase_like * maps.conj()).sum(axis=0))
