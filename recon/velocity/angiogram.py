"""The complex-difference angiogram: Eq. 2 of Kim et al., doi 10.1002/mrm.29469."""

import math

from recon.plumbing.arrays import Array, namespace, sum_of_products


def angiogram(magnitude: Array, velocity: Array, venc_cm_s: float) -> Array:
    """Return M · sin(π |v| / 2 venc), or M from venc on.

    Args:
        magnitude: (..., z, y, x).
        velocity: (..., 3, z, y, x) in cm/s.
        venc_cm_s: the encoding velocity.
    """
    xp = namespace(velocity)
    angle = xp.sqrt(sum_of_products(velocity, velocity, axis=-4))
    angle *= math.pi / 2 / float(venc_cm_s)
    xp.minimum(angle, math.pi / 2, out=angle)
    return magnitude * xp.sin(angle, out=angle)
