"""What was found in a scan's spokes and triggers, in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def acquisition_notes(made: Mapping[str, Any]) -> list[str]:
    """Lines for the user from a result's attributes: the heart rate, and what was corrected."""
    lines = []
    if rate := made.get("quality_heart_rate_bpm"):
        counts = {
            "quality_missed_triggers": "missed triggers put back",
            "quality_false_triggers": "false triggers taken out",
            "quality_rejected_beats": "irregular beats",
        }
        found = [f"{text}: {made[name]}" for name, text in counts.items() if made.get(name)]
        lines.append("; ".join([f"Heart rate: {rate:.0f} a minute", *found]))
    elif "heart_rate_note" in made:
        lines.append(f"Heart rate: not known, as {made['heart_rate_note']}")
    if "gradient_delays_note" in made:
        lines.append(f"Gradient delays: not estimated, as {made['gradient_delays_note']}")
    elif made.get("quality_delay_samples"):
        x, y, z = np.diagonal(made["gradient_delays_samples"])
        differ = ", and differing by encode" * ("gradient_delays_per_encode" in made)
        lines.append(f"Gradient delays: x {x:.2f}, y {y:.2f}, z {z:.2f} samples{differ}; corrected")
    done = []
    if factor := made.get("readout_interpolation"):
        done.append(f"readouts interpolated {factor:g} times")
    if count := made.get("quality_spike_spokes"):
        done.append(f"{count} with a spike left out")
    if count := made.get("quality_moved_spokes"):
        done.append(f"{count} spoilt by motion, {made['moved_spokes_dropped']} of them left out")
    if phase := made.get("quality_phase_drift_rad"):
        done.append(f"phases evened out by {phase:.2f} rad RMS")
    if change := made.get("quality_signal_change"):
        done.append(f"strengths evened out by {change:.0%} RMS")
    return lines + [f"Spokes: {'; '.join(done)}"] * bool(done)
