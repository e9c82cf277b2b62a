"""Linear combinations of coils: whitening and compression. Matrices are (new coil, coil)."""

from dataclasses import replace
from functools import reduce
from operator import iadd

import numpy as np

from recon.plumbing.arrays import Array, namespace, to_host
from recon.plumbing.threads import in_threads, split
from recon.scan import RawScan


def whitening_matrix(noise: np.ndarray | None, coil_count: int) -> np.ndarray:
    """Decorrelate the coils' (coil, sample) noise, keeping its mean power (doi 10.1002/mrm.1241).

    Without a noise record this is the identity. A coil with no noise is off, and is left out.
    """
    if noise is None or not noise.any():
        return np.eye(coil_count, dtype=np.complex64)
    noise = noise.astype(np.complex128)
    covariance = noise @ noise.conj().T
    power = covariance.diagonal().real
    live = power > 1e-8 * power.max()
    # A short record gives a nearly singular covariance, so it leans towards the diagonal.
    shrinkage = coil_count / (coil_count + noise.shape[1])
    covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(power)
    variances, modes = np.linalg.eigh(covariance[np.ix_(live, live)] / power[live].mean())
    matrix = np.zeros((coil_count, coil_count), np.complex64)
    matrix[np.ix_(live, live)] = (modes / np.sqrt(variances)) @ modes.conj().T
    return matrix


def compression_matrix(signals: Array, virtual_coils: int) -> np.ndarray:
    """Project onto the strongest principal components of whitened (coil, ...) `signals`."""
    flat = signals.reshape(len(signals), -1)
    _, modes = np.linalg.eigh(to_host(flat @ flat.conj().T).astype(np.complex128))
    return modes[:, ::-1][:, :virtual_coils].conj().T.astype(np.complex64)


def mix(matrix: np.ndarray, signals: Array) -> Array:
    """Apply `matrix` to (coil, ...) `signals`."""
    xp = namespace(signals)
    flat, weights = signals.reshape(len(signals), -1), xp.asarray(matrix)
    mixed = xp.empty((len(matrix), flat.shape[1]), np.complex64)
    parts = split(flat.shape[1], 1 << 16) if xp is np else [slice(None)]
    in_threads(lambda part: xp.matmul(weights, flat[:, part], out=mixed[:, part]), parts)
    return mixed.reshape(len(matrix), *signals.shape[1:])


def mixed_scan(scan: RawScan, matrix: np.ndarray) -> RawScan:
    """The scan as the new coils would have recorded it, mixed as it is read."""

    def read(encode: int, coils: slice) -> Array:
        parts = (mix(matrix[coils, old], scan.read(encode, old)) for old in scan.coil_batches())
        return reduce(iadd, parts)

    return replace(scan, coil_count=len(matrix), read=read, noise=None)
