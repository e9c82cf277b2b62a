"""A result in a few words."""

import numpy as np

from recon.quality.figures import summarise
from recon.result import Result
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
    if "gradient_delays_samples" in made:
        x, y, z = np.diagonal(made["gradient_delays_samples"])
        lines.append(f"Gradient delays: x {x:.2f}, y {y:.2f}, z {z:.2f} samples")
    if made.get("quality_aliased_share", 0) > 0.001 and not made["unwrap"]:
        lines.append("Some velocities are beyond venc; --unwrap recovers them.")
    if made.get("fov_origin") == ASSUMED:
        lines.append("The scan has no FOV, so voxels are taken as 1 mm; give --fov.")
    return "\n".join(lines)
