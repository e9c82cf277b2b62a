"""What the default network sees of a cell. None of it changes with the scale or the background."""

from typing import NamedTuple

import numpy as np

from accel_study.segmentation.images import Images
from accel_study.segmentation.survey import FLOW, HEIGHT, MAGNITUDE, Survey, flow_vectors

PATCH, PATCH_CHANNELS = 4, 4
"""A patch is a cell's voxels and one more on every side."""

AROUND = 5
CONTEXT_CHANNELS = 3 * AROUND**3 + 11

_FLOOR = 0.01
"""Of the vessel level. Fainter ripples in an image with no noise are not scaled up any further."""

_BELL = np.einsum("i,j,k->ijk", *[np.array([1, 3, 3, 1], np.float32) / 8] * 3).ravel()
_WIDE_BELL = np.einsum("i,j,k->ijk", *[np.array([1, 2, 2, 2, 1], np.float32) / 8] * 3).ravel()


class Features(NamedTuple):
    """float32 rows, one for each cell. What needs a velocity is zero without one.

    Attributes:
        patch: (cell, 4, 4³) voxels: the angiogram above its background, the flow along the cell's
            own direction of flow, the magnitude, and the speed along that direction.
        context: (cell, `CONTEXT_CHANNELS`): the first three in the 5³ cells around, with the
            flow along their common direction; then how coherent and how bright the cell is.
    """

    patch: np.ndarray
    context: np.ndarray


def describe(images: Images, survey: Survey, places: np.ndarray) -> Features:
    """Describe the cells at (cell, 3) `places`, which are (z, y, x) in cells."""
    count, level = len(places), np.float32(survey.levels.vessel)
    patch = np.zeros((count, PATCH_CHANNELS, PATCH**3), np.float32)
    context = np.zeros((count, CONTEXT_CHANNELS), np.float32)
    around = context[:, : 3 * AROUND**3].reshape(count, 3, AROUND**3)
    summary = context[:, 3 * AROUND**3 :]

    voxels = cube_indices(2 * places - 1, PATCH, images.angiogram.shape)
    near = images.map(lambda volume: _take(volume, voxels[None])).from_velocity()
    near = near.map(lambda volume: volume.squeeze(-3))
    far = _take(survey.means, cube_indices(places - AROUND // 2, AROUND, survey.candidates.shape))
    far /= level

    height = (near.angiogram - survey.background[*places.T][:, None]) / level
    scale = _rms(np.maximum(height, 0)) + _FLOOR
    patch[:, 0], around[:, 0] = np.maximum(height / scale, -1), _soft(far[HEIGHT] / scale)
    summary[:, :1] = np.log(scale) + 2
    if near.velocity is None or near.magnitude is None:
        return Features(patch, context)

    flow = flow_vectors(near.angiogram / level, near.velocity)
    direction = _unit((flow * np.maximum(height, _FLOOR)) @ _BELL)
    wide_flow = far[FLOW] @ _WIDE_BELL
    wide_direction = _unit((far[FLOW] * np.abs(far[FLOW]).sum(axis=0)) @ _WIDE_BELL)
    along = np.einsum("cnv,cn->nv", flow, direction)
    magnitude = np.maximum(near.magnitude / level, 0) + _FLOOR / 10
    brightness, speed = _rms(magnitude), along / magnitude
    top_speed = _rms(speed) + _FLOOR
    patch[:, 1], patch[:, 3] = _soft(along / scale), speed / top_speed
    patch[:, 2] = 3 * (magnitude / brightness - 1)
    around[:, 1] = _soft(np.einsum("cnv,cn->nv", far[FLOW], wide_direction) / scale * 2)
    around[:, 2] = _soft(3 * (far[MAGNITUDE] / brightness - 1))
    summary[:, 1:] = np.hstack(
        [
            np.ones_like(scale),
            2 * (direction * wide_direction).sum(axis=0)[:, None],
            np.log(np.linalg.norm(wide_flow, axis=0)[:, None] / scale + 0.03) + 1.5,
            np.log(brightness),
            np.log(brightness / (survey.levels.tissue / level + _FLOOR / 10)),
            np.log(top_speed) + 2,
            3 * top_speed,
            _soft(along.mean(1, keepdims=True) / scale),
            3 * (along @ _BELL / (near.angiogram @ _BELL / level + _FLOOR))[:, None] - 1.5,
            np.log(magnitude.min(1, keepdims=True) / brightness) / 2,
        ]
    )
    return Features(patch, context)


def cube_indices(corners: np.ndarray, side: int, shape: tuple[int, ...]) -> np.ndarray:
    """Return (cube, side³) flat indices for (cube, 3) corners. The volume's faces are repeated."""
    z, y, x = (
        np.clip(start[:, None] + np.arange(side), 0, size - 1)
        for start, size in zip(corners.T, shape, strict=True)
    )
    rows = ((z[:, :, None] * shape[1] + y[:, None]) * shape[2]).reshape(len(corners), side**2, 1)
    return (rows + x[:, None]).reshape(len(corners), side**3)


def _take(volume: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return volume.reshape(*volume.shape[:-3], -1).take(indices, axis=-1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=0) + 1e-12)


def _rms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nv,nv->n", rows, rows) / rows.shape[1])[:, None]


def _soft(values: np.ndarray) -> np.ndarray:
    """Leave small values as they are, and take about the root of large ones."""
    return values / np.sqrt(1 + np.abs(values) / 2)
