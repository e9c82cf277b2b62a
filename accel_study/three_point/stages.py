"""Runs the default network on a whole image: the scout by tiles, then the refiner on its finds."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from accel_study.networks.devices import autocast
from accel_study.networks.memory import reusing_memory
from accel_study.networks.model_file import Model
from accel_study.networks.tiling import STRIDE, Tile, cover, crop
from accel_study.three_point import scout
from accel_study.three_point.demodulation import Demodulation
from accel_study.three_point.phase_network import PhaseNetwork
from accel_study.three_point.scout import FlowCells
from accel_study.three_point.sparse import CELL, to_cells

TILE = 64
"""Small enough to follow the head's outline and stay in cache; large beside the scout's reach."""

CELLS_AT_ONCE = 300_000
"""The refiner needs about 12 kB for each. A head has fewer, but a phantom can be full of flow."""


@reusing_memory()
def predict_in_stages(encodes: np.ndarray, model: Model, mixed_precision: bool) -> np.ndarray:
    """Turn (3, z, y, x) complex64 encodes on cubic voxels into velocities in venc; air gets zero.

    The pieces overlap by all that each stage can see, so the result does not depend on them.
    Both stages also see the conjugate image, in which all flow is reversed. The mean of the two
    answers errs less than either, and favours no direction.
    """
    network = model.network
    assert isinstance(network, PhaseNetwork)
    demodulation = Demodulation.estimate(encodes)
    velocity = np.zeros((3, *np.multiply(demodulation.tissue.shape, STRIDE)), np.float32)
    out = torch.from_numpy(velocity)

    def look(tile: Tile) -> FlowCells:
        block = crop(torch.from_numpy(encodes), tile.window).to(model.device)
        block = demodulation.apply(block, tile.window)
        pair = torch.stack([block, block.conj()])
        with autocast(model.device, mixed_precision):
            scouting = network.scout(pair).cropped(tile.inner)
        tissue = demodulation.tissue_voxels(tile.core).to(model.device)
        out[:, *tile.core] = _reconciled(*scouting.velocity).mul_(tissue)
        scouting.log_odds[:] = scouting.log_odds.mean(0)  # so that the two have the same cells
        flow = FlowCells.select(pair[:, :, *tile.inner], scouting, tissue[::CELL, ::CELL, ::CELL])
        flow.places[:, 1:] += flow.places.new_tensor([side.start // CELL for side in tile.core])
        return flow

    if found := [look(tile) for tile in cover(demodulation.tissue, TILE, scout.REACH)]:
        flow = FlowCells.join(found)
        for part, own in _parts(flow, flow.presence[:, 0] > 0, network.refiner.reach):
            with autocast(model.device, mixed_precision):
                refined = network.refiner(_padded(part))[: len(own)]
            plain, conjugate = (own & (part.places[:, 0] == side) for side in range(2))
            index = part.places[plain].cpu().unbind(1)
            to_cells(out[None])[index] = _reconciled(refined[plain], refined[conjugate]).cpu()
    return np.ascontiguousarray(velocity[:, *map(slice, encodes.shape[1:])])


def _parts(flow: FlowCells, own: Tensor, margin: int) -> Iterator[tuple[FlowCells, Tensor]]:
    """Halve the rows that `own` marks until they fit, each half with a margin of other cells."""
    if not own.any():
        return
    low, high = flow.places[own].aminmax(dim=0)
    axis = (high - low).argmax()
    if len(own) <= CELLS_AT_ONCE or high[axis] - low[axis] < margin:
        yield flow, own
        return
    beyond_middle = flow.places[:, axis] - (low[axis] + high[axis] + 0.5) / 2
    for distance in (beyond_middle, -beyond_middle):
        rows = distance < margin
        yield from _parts(flow.take(rows), (own & (distance < 0))[rows], margin)


def _padded(flow: FlowCells) -> FlowCells:
    """Append absent cells up to a round count: a CPU keeps compiled code for each that it meets."""
    count = len(flow.places)
    step = max(256, 2 ** (count.bit_length() - 4))
    spare = flow.take(flow.places.new_zeros(-count % step))
    spare.places[:, 0], spare.presence[:] = 2, 0  # in an image of their own
    return FlowCells.join([flow, spare])


def _reconciled(plain: Tensor, conjugate: Tensor) -> Tensor:
    """The mean of a velocity and its reverse's reverse, though one of them may have aliased."""
    return _aliased(plain.sub(_aliased(plain + conjugate), alpha=0.5))


def _aliased(velocity: Tensor) -> Tensor:
    """Wrap into ±venc, as a phase difference does."""
    return velocity.sub((velocity / 2).round_(), alpha=2)
