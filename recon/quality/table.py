"""A result's quality as one row of a table, so that a bad scan stands out in a cohort."""

from collections.abc import Mapping
from typing import Any

FIGURES = (
    "quality_snr",
    "quality_vessel_noise_cm_s",
    "quality_vnr",
    "quality_aliased_share",
    "quality_static_offset_cm_s",
    "quality_conservation_misfit",
    "quality_heart_rate_bpm",
    "quality_rejected_beats",
    "quality_missed_triggers",
    "quality_false_triggers",
    "quality_spike_spokes",
    "quality_moved_share",
    "quality_dead_coils",
    "quality_model_uncertainty",
)

LOWEST_VNR = 2.5
MOST_ALIASED, MOST_UNWRAPPED = 0.005, 0.2
MOST_OFFSET_CM_S = 1.5
MOST_MISFIT = 0.2
MOST_MOVED = 0.1
HEART_RATES_BPM = (40, 130)


def quality_row(attributes: Mapping[str, Any]) -> dict[str, float | str | None]:
    """Return the same keys for any result's attributes, with None for a figure that it lacks.

    `quality_flags` holds its `quality_flags(attributes)` as text, which is empty for a sound scan.
    """
    figures = {name: float(attributes[name]) if name in attributes else None for name in FIGURES}
    return {"quality_flags": "; ".join(quality_flags(attributes)), **figures}


def quality_flags(attributes: Mapping[str, Any]) -> list[str]:
    """Return a few words on each reason to look at a result before trusting it."""
    figures = {name.removeprefix("quality_"): attributes.get(name, 0) for name in FIGURES}
    slowest, fastest = HEART_RATES_BPM
    is_unwrapped, aliased = bool(attributes.get("unwrap")), figures["aliased_share"]
    # The streaks of bright blood shift noisy tissue's phase, but not the vessels'.
    streaks_cm_s = attributes.get("quality_velocity_noise_cm_s", 0) / 5
    flags = {
        "noisy vessels": attributes.get("quality_vnr", LOWEST_VNR) < LOWEST_VNR,
        "aliased": not is_unwrapped and aliased > MOST_ALIASED,
        "venc far too low": is_unwrapped and aliased > MOST_UNWRAPPED,
        "static offset": figures["static_offset_cm_s"] > max(MOST_OFFSET_CM_S, streaks_cm_s),
        "no static tissue": lacks_static_tissue(attributes),
        "encoding changed": attributes.get("encoding_check") == "changed",
        "flow not conserved": attributes.get("encoding_check") == "contradicted"
        or figures["conservation_misfit"] > MOST_MISFIT,
        "motion": figures["moved_share"] > MOST_MOVED,
        "unusual heart rate": not slowest <= (figures["heart_rate_bpm"] or slowest) <= fastest,
        "unreliable triggers": "heart_rate_note" in attributes,
        "dead coils": figures["dead_coils"] > 0,
        "beyond the model": "model_warning" in attributes,
    }
    return [flag for flag, is_raised in flags.items() if is_raised]


def lacks_static_tissue(attributes: Mapping[str, Any]) -> bool:
    """Tell whether a background fit was wanted, and found nothing to fit."""
    is_wanted = attributes.get("background") != "off"
    return is_wanted and not attributes.get("quality_background_fitted", True)
