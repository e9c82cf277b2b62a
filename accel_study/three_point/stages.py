"""Runs the default network on a whole image: the scout by tiles, then the refiner on its finds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from accel_study.networks.devices import autocast
from accel_study.networks.memory import reusing_memory
from accel_study.networks.model_file import Model
from accel_study.networks.tiling import STRIDE, Tile, Window, block_around, cover, crop
from accel_study.three_point import scout, shared_moment
from accel_study.three_point.demodulation import Demodulation
from accel_study.three_point.features import aliased
from accel_study.three_point.phase_network import PhaseNetwork
from accel_study.three_point.reference import with_encode_0
from accel_study.three_point.scout import FlowCells
from accel_study.three_point.sparse import CELL, to_cells

TILE = 64
"""Small enough to follow the head's outline and stay in cache; large beside the scout's reach."""

CELLS_AT_ONCE = 300_000
"""The refiner needs about 12 kB for each. A head has fewer, but a phantom can be full of flow."""


SAMPLE = 48
"""Voxels along each side of the block in which the shared moment is checked."""


class Prediction(NamedTuple):
    """One frame's answer.

    Attributes:
        velocity: (3, z, y, x) float32 in venc.
        uncertainty: (z, y, x) float32, the RMS error of a component, if the model has learnt it.
        moment: the `shared_moment` that was taken.
    """

    velocity: np.ndarray
    uncertainty: np.ndarray | None = None
    moment: np.ndarray | None = None


@reusing_memory()
def predict_in_stages(
    encodes: np.ndarray,
    model: Model,
    mixed_precision: bool,
    moment: np.ndarray | None,
    measured: tuple[np.ndarray, ...] = (),
) -> Prediction:
    """Run `model` on (3, z, y, x) complex64 encodes on cubic voxels. Air gets zero.

    The pieces overlap by all that each stage can see, so the result does not depend on them.
    The stages see the same one of an image and its conjugate, or with `both_signs` the two, so
    reversing all phases reverses the answer exactly.
    `measured` is the (1, z, y, x) magnitude and the velocity, for a model of four encodes.
    """
    network, signs = model.network, 1 + model.recipe.both_signs
    assert isinstance(network, PhaseNetwork)
    demodulation = Demodulation.estimate(encodes)
    if model.recipe.target == "voxel_mean":  # such a model takes a lone streak for a bare tube
        demodulation = replace(demodulation, tissue=demodulation.solid)
    depth, height, width = (cells * STRIDE for cells in demodulation.tissue.shape)
    grid = depth, height, width
    estimate = np.zeros((4, *grid), np.float32)
    out = torch.from_numpy(estimate)

    def read(window: Window) -> Tensor:
        volumes = (torch.from_numpy(volume) for volume in (encodes, *measured))
        raw, *four_point = (crop(volume, window).to(model.device) for volume in volumes)
        block = demodulation.apply(raw, window)
        block = with_encode_0(block, raw, four_point[0][0], four_point[1]) if measured else block
        return block.conj_physical_() if demodulation.is_reversed else block

    # A model of four encodes needs no shared moment, and older recipes teach only the usual one.
    minds_moment = not measured and model.recipe.other_moment_share > 0
    if minds_moment and moment is not None:
        sample = read(block_around(demodulation.busiest, grid, min(SAMPLE, *grid)))
        with autocast(model.device, mixed_precision):
            blind = network(shared_moment.as_usual(sample, None)[None])[0][0, :3]
        moment = shared_moment.checked(moment, sample, blind)

    def look(tile: Tile) -> FlowCells:
        block = read(tile.window)
        block = shared_moment.as_usual(block, moment) if minds_moment else block
        blocks = torch.stack([block, block.conj()]) if signs == 2 else block[None]
        with autocast(model.device, mixed_precision):
            scouting = network.scout(blocks).cropped(tile.inner)
        tissue = demodulation.tissue_voxels(tile.core).to(model.device)
        out[:, *tile.core] = _reconciled(*scouting.estimate).mul_(tissue)
        scouting.log_odds[:] = scouting.log_odds.mean(0)  # so that both signs have the same cells
        flow = FlowCells.select(blocks[:, :, *tile.inner], scouting, tissue[::CELL, ::CELL, ::CELL])
        flow.places[:, 1:] += flow.places.new_tensor([side.start // CELL for side in tile.core])
        return flow

    if found := [look(tile) for tile in cover(demodulation.tissue, TILE, scout.REACH)]:
        flow = FlowCells.join(found)
        for part, own in _parts(flow, flow.presence[:, 0] > 0, network.refiner.reach):
            with autocast(model.device, mixed_precision):
                refined = network.refiner(_padded(part))[: len(own)]
            rows = [own & (part.places[:, 0] == sign) for sign in range(signs)]
            index = part.places[rows[0]].cpu().unbind(1)
            answer = _reconciled(*(refined[one].movedim(-1, 0) for one in rows))
            to_cells(out[None])[index] = answer.movedim(0, -1).cpu()
    estimate = np.ascontiguousarray(estimate[:, *map(slice, encodes.shape[1:])])
    if demodulation.is_reversed:
        estimate[:3] *= -1
    is_unsure = model.recipe.loss_weight == "uncertainty"
    return Prediction(
        estimate[:3],
        estimate[3] if is_unsure else None,
        shared_moment.USUAL if measured else moment,
    )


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


def _reconciled(plain: Tensor, conjugate: Tensor | None = None) -> Tensor:
    """The mean of a (4, ...) estimate and its reverse's reverse, though one may have aliased."""
    velocity = plain[:3]
    if conjugate is not None:
        velocity = velocity.sub(aliased(velocity + conjugate[:3]), alpha=0.5)
        plain[3:].lerp_(conjugate[3:], 0.5)
    plain[:3] = aliased(velocity)
    return plain
