"""Tests an encoding against its rivals: under which does blood stay in its vessels?

Conservation cannot tell a flow from its reverse, so of each rival and its negative only the one
that negates fewer components is considered.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Literal, TypeAlias

import numpy as np

from recon.geometry import Geometry
from recon.plumbing.errors import InputError
from recon.velocity.conservation import FluxGradients, Sampler
from recon.velocity.decoding import least_squares
from recon.velocity.encoding import BALANCED, REFERENCED

Verdict: TypeAlias = Literal["fits", "undecided", "contradicted", "changed"]

MIN_CELLS = 12

REJECT, PREFER = (0.02, 4.0), (0.005, 3.0)
"""By how much misfit, and how many of its standard errors, one encoding must beat another: to
reject the scan's own, and to stand out among the rest. 0.02 is an angle of 12° to the vessels."""

WORST_FIT = 0.75
"""Of the rejected encoding's misfit. A rival that leaves more explains too little."""

ALIKE = 0.97
"""Encodings whose matrices have a larger cosine are one candidate."""


@dataclass(frozen=True, eq=False)
class EncodingCheck:
    """What the vessels say of an encoding.

    Attributes:
        verdict: `fits` if it clearly beats every rival; `changed` if one rival clearly beats it
            and all others; `contradicted` if several rivals beat it alike; else `undecided`.
        first_moments: (encode, 3), the rival's if the verdict is `changed`.
        change: that rival in words.
        misfit: of `first_moments`, from 0 for conserved flow to 1/3 for noise. None without flow.
    """

    verdict: Verdict
    first_moments: np.ndarray
    change: str | None = None
    misfit: float | None = None

    @property
    def attributes(self) -> dict[str, str | float | None]:
        """What a result records. None stands for what does not apply."""
        return {
            "encoding_check": self.verdict,
            "encoding_change": self.change,
            "quality_conservation_misfit": self.misfit,
        }


def check_encoding(
    sample: Sampler,
    geometry: Geometry,
    moments: np.ndarray,
    *,
    is_declared: bool,
    axes_only: bool = False,
) -> EncodingCheck:
    """Judge (encode, 3) first moments, and refuse declared ones that a rival clearly beats.

    Args:
        sample: gives the phase differences to the first encode, less their background.
        geometry: the grid that it samples.
        moments: the encoding to judge.
        is_declared: False if it was only assumed.
        axes_only: the only rivals are swapped and negated components.
    """
    gradients = FluxGradients.of(sample, geometry)
    if len(gradients.products) < MIN_CELLS:
        return EncodingCheck("undecided", moments)
    names, rivals, matrices = _candidates(moments, axes_only)
    misfits, weights = gradients.misfits(matrices), gradients.weights
    means = misfits @ weights
    best = int(means.argmin())
    lead = means - means[best]
    error = np.sqrt((misfits - misfits[best] - lead[:, None]) ** 2 @ weights**2)
    is_rejected, is_beaten = ((lead > least) & (lead > n * error) for least, n in (REJECT, PREFER))
    stands_out = is_beaten.sum() == len(rivals) - 1
    if not is_rejected[0] or means[best] > WORST_FIT * means[0]:
        verdict: Verdict = "fits" if best == 0 and stands_out else "undecided"
        return EncodingCheck(verdict, moments, misfit=float(means[0]))
    if not stands_out:
        return EncodingCheck("contradicted", moments, misfit=float(means[0]))
    if is_declared:
        matrix = "" if axes_only else f", which is {(rivals[best].round(4) + 0).tolist()}"
        raise InputError(
            f"encoding: as declared, blood crosses the vessels' walls. The data fit {names[best]}"
            f"{matrix}. Declare that, or keep yours with --no-check-encoding"
        )
    return EncodingCheck("changed", rivals[best], names[best], float(means[best]))


def _candidates(moments: np.ndarray, axes_only: bool) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return distinct encodings' names, moments and decoding matrices, the scan's own first."""
    families = {"": moments}
    if len(moments) == 4 and not axes_only:
        families |= {"balanced": BALANCED, "referenced": REFERENCED}
        for place in (3, 1, 2):
            moved = np.insert(REFERENCED[1:], place, REFERENCED[0], axis=0)
            families[f"referenced to encode {place}"] = moved
    named = [
        (" with ".join(filter(None, (family, axes))), base @ matrix)
        for axes, matrix in _signed_permutations()
        for family, base in families.items()
    ]
    rivals = np.stack([rival for _, rival in named])
    matrices = least_squares(rivals)
    unit = matrices.reshape(len(named), -1) / np.linalg.norm(matrices, axis=(1, 2))[:, None]
    kept = np.flatnonzero(~np.tril(np.abs(unit @ unit.T) > ALIKE, -1).any(axis=1))
    return [named[n][0] for n in kept], rivals[kept], matrices[kept]


def _signed_permutations() -> list[tuple[str, np.ndarray]]:
    """Return the (3, 3) maps from true to apparent components, in words too, the simplest first."""
    maps = []
    for order in permutations(range(3)):
        for signs in 1 - 2 * np.eye(4, 3, -1):
            axes = ", ".join(
                "−" * (s < 0) + "xyz"[a] for a, s in zip(order, signs.tolist(), strict=True)
            )
            name = "" if axes == "x, y, z" else f"components in the order ({axes})"
            maps.append((name, signs[:, None] * np.eye(3)[list(order)]))
    return maps
