"""Pulseq's `.seq` files: the trajectory and the flow encoding that a sequence's gradients give."""

from recon.formats.raw.pulseq.sequence import FlowSequence, read_sequence

__all__ = ["FlowSequence", "read_sequence"]
