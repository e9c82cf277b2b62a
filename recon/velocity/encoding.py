"""Flow encodings, as first moments: velocity v gives encode e the phase π · m[e] · v / venc.

In the named encodings, venc is the lowest speed that turns a phase difference by π. Their order
and scale are those of the UW-Madison tools (github.com/uwmri/flow_recon).
"""

import re
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from recon.plumbing.errors import InputError

_TETRAHEDRON = np.array([[-1, -1, -1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]])

REFERENCED = np.array([[-1, -1, -1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 2
BALANCED = _TETRAHEDRON / np.sqrt(8)
FIVE_POINT = np.vstack([np.zeros(3), _TETRAHEDRON / np.sqrt(3)])

ENCODINGS = {
    "referenced": REFERENCED,
    "balanced": BALANCED,
    "hadamard": BALANCED,
    "5-point": FIVE_POINT,
    "3-point": REFERENCED[1:],
    "none": np.zeros((1, 3)),
}
USUAL_ENCODINGS = {1: "none", 3: "3-point", 4: "referenced", 5: "5-point"}

MAX_MOMENT = 16.0
"""A larger first moment is a matrix in other units."""
MAX_GAIN_RATIO = 4.5
"""Between the vencs of a 3-point input's axes."""


def first_moments(encoding: str | ArrayLike | None, encode_count: int) -> np.ndarray:
    """Return the (encode, 3) first moments of a scan.

    Args:
        encoding: a name in `ENCODINGS`, a matrix, or None for the usual one with so many encodes.
        encode_count: the encodes that the scan has.
    """
    if encoding is None:
        if encode_count not in USUAL_ENCODINGS:
            raise InputError(f"encoding: give the first moments of these {encode_count} encodes")
        encoding = USUAL_ENCODINGS[encode_count]
    moments = _named(encoding) if isinstance(encoding, str) else _checked(encoding)
    if len(moments) != encode_count:
        raise InputError(f"encoding has {len(moments)} encodes, but the scan has {encode_count}")
    return moments


def gives_velocity(moments: np.ndarray) -> bool:
    """Tell whether the phase differences of these encodes determine all three components."""
    return bool(np.linalg.matrix_rank(moments - moments[0], tol=1e-3) == 3)


def venc_of(moments: np.ndarray) -> float:
    """Return the speed at which (encode, 3) moments, giving phases π · m · v, reach their venc."""
    if len(moments) == 3 and (order := three_point_encodes(moments)):
        return float(1 / np.abs(_gains(moments[[*order]])).max())
    # The reference is the encode that lies nearest to all the others.
    return float(1 / np.linalg.norm(moments[:, None] - moments, axis=-1).max(axis=1).min())


def three_point_encodes(moments: np.ndarray) -> tuple[int, int, int] | None:
    """Return the x, y and z encodes of the 3-point input, if the differences allow one.

    Each must differ from the other two along its own axis alone, as (+,−,−), (−,+,−) and (−,−,+)
    do. What they have in common plays no part, and nor does each axis's `three_point_gains`.
    """
    orders = np.array(list(permutations(range(len(moments)), 3)), int).reshape(-1, 3)
    rows = moments[orders]
    gains = _gains(rows)
    shared = rows - gains[:, :, None] * np.eye(3)
    sizes = np.abs(gains)
    fits = np.ptp(shared, axis=1).max(axis=1) < 5e-3 * sizes.max(axis=1)
    fits &= sizes.min(axis=1) > sizes.max(axis=1) / MAX_GAIN_RATIO
    if not fits.any():
        return None
    # Where several fit, the one that is most like the referenced encodes, or their negative.
    unlikeness = np.ptp(gains, axis=1) + 0.1 * np.abs(gains - 1).mean(axis=1)
    x, y, z = orders[np.where(fits, unlikeness, np.inf).argmin()].tolist()
    return x, y, z


def three_point_gains(moments: ArrayLike) -> np.ndarray:
    """Return the (x, y, z) gains of an encoding that has a 3-point input.

    Its phase differences are those of the referenced encodes for the velocity gains · v. They are
    1 in the referenced encoding, −1 in the negated one, and below 1 along an axis of higher venc.
    """
    moments = np.asarray(moments, float)
    encodes = three_point_encodes(moments)
    assert encodes is not None
    return _gains(moments[[*encodes]])


def _gains(rows: np.ndarray) -> np.ndarray:
    """For (..., 3, 3) moments, by how much encode i exceeds the other two along axis i."""
    return 1.5 * np.diagonal(rows, axis1=-2, axis2=-1) - 0.5 * rows.sum(axis=-2)


def calibration_encodes(moments: np.ndarray) -> tuple[int, ...]:
    """Return the encodes from which all that the encodes share is learnt, such as coil maps.

    A real 3-point scan has no reference encode, so where there is a 3-point input they are its.
    """
    return three_point_encodes(moments) or tuple(range(len(moments)))


def leading_encode(moments: np.ndarray) -> int:
    """Return the middle calibration encode, which stands for all where one is enough."""
    encodes = calibration_encodes(moments)
    return encodes[len(encodes) // 2]


def _named(name: str) -> np.ndarray:
    key = re.sub(r"[\s_-]", "", name.lower()).replace("pt", "point")
    key = key.replace("three", "3").replace("four", "4").replace("five", "5")
    key = key.removeprefix("4point").replace("point", "-point") or "referenced"
    if key not in ENCODINGS or not name.strip():
        raise InputError(f"encoding must be a matrix or one of {', '.join(ENCODINGS)}: {name!r}")
    return ENCODINGS[key].copy()


def _checked(matrix: ArrayLike) -> np.ndarray:
    try:
        moments = np.array(matrix, float)
    except (TypeError, ValueError) as error:
        raise InputError("encoding must have a row of 3 numbers for each encode") from error
    if moments.ndim != 2 or moments.shape[1] != 3:
        raise InputError("encoding must have a row of 3 numbers for each encode")
    if not (np.abs(moments) <= MAX_MOMENT).all():
        raise InputError(f"encoding must hold phases at venc in units of π, within ±{MAX_MOMENT:g}")
    return moments
