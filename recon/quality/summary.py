"""A result in a few words."""

from collections.abc import Mapping
from typing import Any

from recon.quality.figures import summarise
from recon.quality.table import quality_flags
from recon.result import Result
from recon.sampling.notes import acquisition_notes
from recon.scan import ASSUMED


def headline(result: Result) -> str:
    """One line: the grid, the sampling and the method."""
    made = result.attributes
    parts = [
        " × ".join(map(str, result.geometry.shape)),
        f"R = {made['accel']:g} ({made['spokes']} spokes)",
        f"{made['coils']} coil{'s' * (made['coils'] != 1)}",
        f"{made['method']} on {made['device'].upper()}",
    ]
    if result.frame_count > 1:
        parts.append(f"{result.frame_count} frames")
    if result.venc_cm_s:
        parts.append(f"venc {result.venc_cm_s:g} cm/s")
    return ", ".join(parts)


def summary(result: Result) -> str:
    """The headline, what the result holds, its quality, and what the user should know."""
    made = result.attributes
    lines = [headline(result), f"Holds: {', '.join(result.volumes)}", f"Quality: {summarise(made)}"]
    lines += acquisition_notes(made) + velocity_notes(made)
    if made.get("fov_origin") == ASSUMED:
        lines.append("The scan has no FOV, so voxels are taken as 1 mm; give --fov.")
    if flags := quality_flags(made):
        lines.append(f"Check this scan: {', '.join(flags)}.")
    return "\n".join(lines)


def velocity_notes(made: Mapping[str, Any]) -> list[str]:
    """A line on each thing that the encoding check, the background fit or unwrapping found."""
    notes = []
    if made.get("encoding_check") == "changed":
        notes.append(
            "Encoding: none was given, and under the usual one blood crosses the vessels' walls. "
            f"Took the one that fits: {made['encoding_change']}."
        )
    if made.get("encoding_check") == "contradicted":
        notes.append(
            "Encoding: blood crosses the vessels' walls, but several other encodings fit alike, "
            "so it was left as it is. Check `encoding`."
        )
    if made.get("background_order") == 3:
        notes.append("Background: fitted to the third order.")
    if made.get("quality_aliased_share", 0) > 0.001:
        remedy = "were unwrapped" if made.get("unwrap") else "are left wrapped, as asked"
        notes.append(f"Some velocities are beyond venc, and {remedy}.")
    return notes
