"""The corrections, in the order in which they run."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from recon.corrections.delays import correct_gradient_delays
from recon.scan import RawScan
from recon.settings import Settings

Correction: TypeAlias = Callable[[RawScan, Settings], RawScan]
"""Learns from the kept spokes alone, and adds what it did to the new scan's `corrections`."""

CORRECTIONS: Sequence[Correction] = (correct_gradient_delays,)


def corrected(scan: RawScan, settings: Settings) -> RawScan:
    """Apply every correction that `settings` leaves on."""
    for correction in CORRECTIONS:
        scan = correction(scan, settings)
    return scan
