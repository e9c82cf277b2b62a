"""Locally low rank reconstruction across cardiac frames, by reweighted least squares.

Each frame is the time average plus a change. Within a block of voxels the changes follow a few
waveforms, so the block's frame × frame covariance in the last estimate is the prior for the next.
That shrinks its small singular values as thresholding does, in far fewer transforms.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from recon.imaging import Imaging
from recon.methods.least_squares import regrid, solve
from recon.methods.sense import Sense, flow_variance
from recon.plumbing.arrays import Array, namespace
from recon.plumbing.console import progress
from recon.sampling.selection import Selection
from recon.settings import Settings

BLOCK = 8
STEPS, PENALTY = 8, 0.1
REWEIGHTINGS = 2
LEAST_VARIANCE = 0.003
"""Of the change outside vessels, against that inside."""

COPIES = 10
"""Cines of one encode that the solver holds at once, besides the data and the estimate."""


class LocallyLowRank(Sense):
    name = "llr"

    def frames(self, imaging: Imaging, average: Array) -> Iterator[Array]:
        selections = [imaging.frame_selections(n) for n in range(imaging.settings.frames)]
        gridded = namespace(average).stack([imaging.grid(frame) for frame in selections])
        known = imaging.coils.maps, imaging.calibration_encodes, imaging.settings
        return iter(locally_low_rank(gridded, average, selections, *known))

    def volumes_held(self, encodes: int, settings: Settings) -> int:
        return (2 * encodes + COPIES) * settings.frames

    def options(self, settings: Settings) -> Mapping[str, Any]:
        return {"iterations": settings.iterations, "regularisation": settings.regularisation}


def locally_low_rank(
    gridded: Array,
    average: Array,
    selections: Sequence[Sequence[Selection]],
    maps: Array,
    calibration_encodes: Sequence[int],
    settings: Settings,
) -> Array:
    """Improve on gridded (frame, encode, z, y, x) images, which are overwritten.

    Args:
        gridded: see above.
        average: (encode, z, y, x), the SENSE solution for all frames' spokes.
        selections: by frame and encode.
        maps: the whitened coil maps.
        calibration_encodes: the only encodes that shape the prior.
        settings: for the iterations and the regularisation.
    """
    xp = namespace(gridded)
    steps = settings.iterations or STEPS
    penalty = PENALTY if settings.regularisation is None else settings.regularisation

    def normal(cine: Array, encode: int) -> Array:
        frames = zip(cine, selections, strict=True)
        return xp.stack([regrid(image, frame[encode], maps) for image, frame in frames])

    for encode, image in enumerate(average):
        gridded[:, encode] -= normal([image] * len(gridded), encode)
    spread = xp.sqrt(
        LEAST_VARIANCE + flow_variance([average[encode] for encode in calibration_encodes])
    )
    changes = xp.zeros_like(gridded)
    covariance = xp.asarray(_smooth_cycle(len(gridded)))
    for rounds_left in progress(range(REWEIGHTINGS + 1)[::-1], "LLR"):
        prior = partial(_prior, covariance=covariance, spread=spread)
        for encode in calibration_encodes if rounds_left else range(len(average)):
            operator = partial(normal, encode=encode)
            changes[:, encode] = solve(operator, gridded[:, encode].copy(), prior, penalty, steps)
        if rounds_left:
            covariance = _block_covariance([changes[:, encode] for encode in calibration_encodes])
    changes += average
    return changes


def _smooth_cycle(frames: int) -> np.ndarray:
    """(frame, frame), the first prior: the heartbeat's harmonics, falling with their order."""
    order = np.abs(np.fft.fftfreq(frames, 1 / frames))
    power = 1 / np.maximum(order, 1) ** 2
    lags = np.fft.ifft(power / power.mean())
    return lags[np.subtract.outer(range(frames), range(frames))].astype(np.complex64)


def _block_covariance(cines: Sequence[Array]) -> Array:
    """(block, frame, frame), with a mean variance of 1 in each block."""
    xp = namespace(cines[0])
    scale = 1 / (float(abs(cines[0]).max()) or 1)
    blocks = (_to_blocks(cine * scale) for cine in cines)
    covariance: Array = sum(block @ block.conj().swapaxes(1, 2) for block in blocks)
    variance = xp.einsum("bff->b", covariance).real / len(cines[0])
    return covariance / xp.maximum(variance, 1e-30)[:, None, None]


def _prior(cine: Array, covariance: Array, spread: Array) -> Array:
    return _from_blocks(covariance @ _to_blocks(cine * spread), cine.shape) * spread


def _to_blocks(cine: Array) -> Array:
    """(frame, z, y, x) to (block, frame, voxel), padded with zeros."""
    padded = namespace(cine).pad(cine, [(0, 0), *((0, -size % BLOCK) for size in cine.shape[1:])])
    z, y, x = (size // BLOCK for size in padded.shape[1:])
    cut = padded.reshape(len(cine), z, BLOCK, y, BLOCK, x, BLOCK)
    return cut.transpose(1, 3, 5, 0, 2, 4, 6).reshape(-1, len(cine), BLOCK**3)


def _from_blocks(blocks: Array, shape: tuple[int, ...]) -> Array:
    z, y, x = (-(-size // BLOCK) for size in shape[1:])
    cut = blocks.reshape(z, y, x, shape[0], BLOCK, BLOCK, BLOCK).transpose(3, 0, 4, 1, 5, 2, 6)
    return cut.reshape(shape[0], z * BLOCK, y * BLOCK, x * BLOCK)[tuple(map(slice, shape))]
