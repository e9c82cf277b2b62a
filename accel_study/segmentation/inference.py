"""Runs a segmentation model over a volume."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from accel_study.networks.devices import autocast, on_the_cpu_if_need_be
from accel_study.networks.memory import reusing_memory
from accel_study.networks.model_file import Model, read_model
from accel_study.segmentation.air import in_air
from accel_study.segmentation.cell_network import CellNetwork
from accel_study.segmentation.decision import decide
from accel_study.segmentation.dense_inference import predict_densely
from accel_study.segmentation.features import describe
from accel_study.segmentation.images import Images
from accel_study.segmentation.recipe import SegmentationRecipe
from accel_study.segmentation.survey import MAGNITUDE, Survey
from recon.plumbing.threads import in_threads, split

SHIPPED_MODEL = "segmentation"

CELLS_AT_ONCE = 100_000
"""Each takes about 8 kB."""

_CELLS_IN_CACHE = 1024


def load_segmenter(name_or_path: str | Path = "default", device: str = "auto") -> Model:
    """Load the shipped segmentation model, a model file, or the model in a training folder."""
    is_default = isinstance(name_or_path, str) and name_or_path.lower() == "default"
    return read_model(SHIPPED_MODEL if is_default else name_or_path, SegmentationRecipe, device)


@on_the_cpu_if_need_be
def predict_mask(images: Images, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Return the (z, y, x) bool voxels that are likely to be vessel, and those that surely are."""
    with torch.inference_mode(), autocast(model.device):
        if not isinstance(model.network, CellNetwork):
            mask = predict_densely(images.angiogram, model)
            return mask, mask
        log_odds = _log_odds(images.without_offset(), model.network, model.device)
    return decide(log_odds, images)


@reusing_memory()
def _log_odds(images: Images, network: CellNetwork, device: torch.device) -> np.ndarray:
    """Return each voxel's log odds of being vessel, rounded up to int8."""
    survey = Survey.of(images)
    wanted = survey.candidates
    if images.magnitude is not None:
        wanted = wanted & ~in_air(survey.means[MAGNITUDE])
    depth, height, width = wanted.shape
    volume = np.full((depth, 2, height, 2, width, 2), -128, np.int8)
    for places, own in _slabs(np.argwhere(wanted), network.reach):
        pieces = [places[rows] for rows in split(len(places), _CELLS_IN_CACHE)]
        features = in_threads(lambda piece: describe(images, survey, piece), pieces)
        columns = zip(*features, strict=True)
        inputs = (np.pad(places, [(0, 0), (1, 0)]), *map(np.concatenate, columns))
        logits = network(*(torch.from_numpy(rows).to(device) for rows in inputs))[own]
        z, y, x = places[own].T
        volume[z, :, y, :, x, :] = logits.ceil().clamp(-99, 99).view(-1, 2, 2, 2).cpu().numpy()
    return volume.reshape(2 * depth, 2 * height, 2 * width)[*map(slice, images.angiogram.shape)]


def _slabs(places: np.ndarray, margin: int) -> Iterator[tuple[np.ndarray, slice]]:
    """Cut cells, sorted by z, into slabs with margins. Yield each one's cells, and its own rows."""
    z = places[:, 0]
    for own in split(len(places), CELLS_AT_ONCE):
        start, stop = np.searchsorted(z, [z[own.start] - margin, z[own.stop - 1] + margin + 1])
        yield places[start:stop], slice(own.start - start, own.stop - start)
