"""The largest scans that are read. Anything beyond is refused before memory is taken for it."""

from recon.plumbing.errors import InputError

MIN_MATRIX = 8
MAX_MATRIX = 1024
MAX_ENCODES = 32
MAX_COILS = 256
MAX_RECORDS = 2**22
MAX_SPOKE_LENGTH = 16_384
MAX_TRAJECTORY_POINTS = 2**29
"""Samples of one coil over all encodes: 25 times the paper's scan."""
MAX_NOISE_SAMPLES = 2**20
"""Noise samples per coil. Any more are left unread."""
MAX_SEQUENCE_BYTES = 2**28
MAX_SEQUENCE_POINTS = 2**26
"""Corners of one axis's gradient over a whole Pulseq sequence."""


def check_size(encodes: int, coils: int, points: int) -> None:
    """Refuse a scan that is empty or too large. `points` counts one coil's samples."""
    sizes = {
        "encodes": (encodes, MAX_ENCODES),
        "coils": (coils, MAX_COILS),
        "samples per coil": (points, MAX_TRAJECTORY_POINTS),
    }
    for what, (count, limit) in sizes.items():
        if not 1 <= count <= limit:
            raise InputError(f"has {count:,} {what}; from 1 to {limit:,} are supported")
