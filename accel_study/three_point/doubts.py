"""Whether a scan lies within what a model can do, by the model's own uncertainty."""

import numpy as np

from recon.result import Result

MOST_UNCERTAIN = 0.2
"""Of the speed, in the fastest vessels."""

FAST_SHARE, FASTEST_VOXELS, LEAST_SPEED = 0.5, 200, 0.02
"""Those are the voxels above this share of the speed that so many reach, in venc."""


def doubts(result: Result, moment: np.ndarray | None) -> dict[str, float | str]:
    """A frame's `quality_model_uncertainty` and, if there is cause, its `model_warning`."""
    if result.uncertainty is None or not result.venc_cm_s:
        return {}
    velocity = result.volumes["velocity"][0]
    speed = np.einsum("czyx,czyx->zyx", velocity, velocity).ravel()
    moving = np.flatnonzero(speed > (LEAST_SPEED * result.venc_cm_s) ** 2)
    if len(moving) < FASTEST_VOXELS // 10:
        return {"model_warning": "it finds no flow"}
    speed = np.sqrt(speed[moving])
    fast = speed >= FAST_SHARE * np.sort(speed)[-min(FASTEST_VOXELS, len(speed) // 10)]
    share = float(np.median(result.uncertainty.ravel()[moving[fast]] / speed[fast]))
    reasons = []
    if share > MOST_UNCERTAIN:
        reasons.append(f"its uncertainty in the fastest vessels is {share:.0%} of their speed")
    if moment is None:
        reasons.append("the phase that the encodes share does not follow the flow")
    warning = {"model_warning": ", and ".join(reasons)} if reasons else {}
    return {"quality_model_uncertainty": share, **warning}
