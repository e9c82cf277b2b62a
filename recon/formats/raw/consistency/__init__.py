"""A header, a unit or a set of weights is believed only if the trajectory and the samples agree.

Each check gives the right value where that is clear, and otherwise one line that names the cause
and the key to set. Every format passes through all of them.
"""

from recon.formats.raw.consistency.grid import Grid, settle_grid
from recon.formats.raw.consistency.protocol import settle_tick_ms, settle_venc
from recon.formats.raw.consistency.sampling import check_echoes, checked_sampling

__all__ = [
    "Grid",
    "check_echoes",
    "checked_sampling",
    "settle_grid",
    "settle_tick_ms",
    "settle_venc",
]
