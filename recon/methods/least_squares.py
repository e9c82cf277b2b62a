"""The linear problem that an iterative method solves."""

import math
from collections.abc import Callable

import numpy as np

from recon.plumbing.arrays import Array, namespace, sum_of_products
from recon.sampling.selection import Selection

Operator = Callable[[Array], Array]


def regrid(image: Array, selection: Selection, maps: Array) -> Array:
    """Sample an image and grid it again: the normal operator, the identity if fully sampled.

    A gridded image is this operator's output for the true one, so it is the right-hand side, and
    the solvers never read the samples.
    """
    nufft = selection.nufft
    result = nufft.xp.zeros(nufft.shape, np.complex64)
    for coils in nufft.coil_groups(len(maps)):
        nufft.adjoint(nufft.forward(image, maps[coils]), maps[coils], selection.weights, result)
    result *= 1 / math.prod(nufft.shape)
    return result


def solve(normal: Operator, gridded: Array, prior: Operator, penalty: float, steps: int) -> Array:
    """Solve (normal + penalty · prior⁻¹) x = gridded by conjugate gradients.

    `prior` is the covariance that x is expected to have. It is also the preconditioner, so it is
    never inverted and may be singular, which rules out a library's solver.
    """
    xp = namespace(gridded)
    scale = float(xp.abs(gridded).max()) or 1.0  # keeps the sums of squares in float32's range
    residual = gridded / scale
    solution, direction, latent = (xp.zeros_like(gridded) for _ in range(3))
    previous = math.inf
    for _ in range(steps):
        shaped = prior(residual)
        energy = _dot(residual, shaped)
        if energy <= 0:
            break
        for vector, update in (
            (direction, shaped),
            (latent, residual),
        ):  # direction = prior(latent)
            vector *= energy / previous
            vector += update
        response = normal(direction)
        response += penalty * latent
        length, previous = energy / _dot(direction, response), energy
        solution += length * direction
        residual -= length * response
    solution *= scale
    return solution


def _dot(left: Array, right: Array) -> float:
    """Re Σ conj(left) · right. BLAS's sum would change with the number of threads."""
    left, right = (one.view(np.float32).reshape(-1, 2 * left.shape[-1]) for one in (left, right))
    return float(sum_of_products(left, right, axis=1).sum(dtype=np.float64))
