"""Raw scans of a given flow, which owe nothing to the simulator that the networks learnt from."""

import numpy as np
from scipy.spatial.transform import Rotation

from recon import Geometry
from recon.nufft import Nufft
from recon.scan import RawScan, ScanParameters, Spokes
from recon.velocity.encoding import REFERENCED

VENC = 80.0


def straight_tube(direction, radius=3.5, peak=0.7, side=48):
    """Poiseuille flow along `direction` (x, y, z): (3, z, y, x) in cm/s, and the share of blood."""
    along, fine = np.array(direction) / np.linalg.norm(direction), 3
    z, y, x = np.ix_(*[(np.arange(side * fine, dtype="f") - 1) / fine - side // 2] * 3)
    height = np.float32(along[0]) * x + np.float32(along[1]) * y + np.float32(along[2]) * z
    depth = 1 - (x**2 + y**2 + z**2 - height**2) / radius**2
    speed, blood = (
        one.reshape((side, fine) * 3).mean(axis=(1, 3, 5)) for one in (depth.clip(0), depth > 0)
    )
    inside = body(blood.shape)
    return np.multiply.outer(along * peak * VENC, speed * inside), blood * inside


def body(shape):
    """A rounded box that nearly fills the grid."""
    return sum(((i - n // 2) / (0.46 * n)) ** 6 for i, n in zip(np.indices(shape), shape)) < 1  # noqa: B905


def scanned(velocity, blood, contrast=2.7, snr=30, moments=REFERENCED, declared=None, tissue=1):
    """Scan with three coils at half of Nyquist's spokes. `snr` is about that of blood."""
    shape, rng = blood.shape, np.random.default_rng(0)
    z, y, x = ((i - n // 2) / n for i, n in zip(np.indices(shape), shape, strict=True))
    of_blood = velocity / np.maximum(blood, 1e-3)
    phases = np.pi / VENC * np.tensordot(moments, of_blood, 1)
    images = tissue * (1 - blood) * body(shape) + contrast * blood * np.exp(1j * phases)
    images = images * np.exp(1j * (2 * x + 3 * y * z - 2 * z * z))
    images += contrast / snr * (rng.normal(size=(*images.shape, 2)) @ [1, 1j])
    side = max(shape)
    directions = Rotation.random(int(0.8 * side**2), 0).apply([0, 0, 1]) * shape[::-1] / side
    k = (directions[:, None] * np.arange(-side / 2, side / 2, 2 / 3)[:, None]).astype(np.float32)
    maps = np.exp(np.stack([x + 1j * y, -x + 0.5j * z, z - y])).astype(np.complex64)
    nufft = Nufft(k, shape)
    samples = [nufft.forward(image.astype(np.complex64), maps) for image in images]
    stated = moments if declared is None else declared
    parameters = ScanParameters(Geometry.from_fov(shape, shape), stated, VENC)
    spokes = (Spokes(k),) * len(moments)
    return RawScan("phantom", "", spokes, 3, lambda e, coils: samples[e][coils], parameters)
