"""A Pulseq file's gradients and readouts on one time axis.

PyPulseq parses the file. Its own `calculate_kspace` visits every block in Python several times and
gives no first moments, so the waveforms are joined here, each distinct event being decoded once.
"""

import codecs
import hashlib
import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.interpolate import PPoly

from recon.formats.limits import MAX_RECORDS, MAX_SEQUENCE_BYTES, MAX_SEQUENCE_POINTS
from recon.formats.raw.extra import scanner_library
from recon.plumbing.errors import InputError

_RF, _GRADIENTS, _ADC = 1, (2, 3, 4), 5
"""Columns of the table of blocks."""
_LAST_SECTION = b"\n\n[SIGNATURE]\nType none\n\n"


@dataclass(frozen=True, eq=False)
class Timeline:
    """A sequence as it is played. Times are in seconds from its start.

    Attributes:
        gradients: along x, y and z, in Hz/m, as straight pieces.
        first_s, dwell_s, lengths: (readout,) the first sample's time, and the samples' spacing
            and number.
        excited_s: (readout,) the centre of the last pulse before it; NaN if there was none.
        fov_m: the definition `FOV`, along (x, y, z), if there is one.
    """

    gradients: tuple[PPoly, ...]
    first_s: np.ndarray
    dwell_s: np.ndarray
    lengths: np.ndarray
    excited_s: np.ndarray
    fov_m: np.ndarray | None

    @classmethod
    def read(cls, path: Path) -> Self:
        pypulseq = scanner_library("pypulseq")
        try:
            with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
                # In a file that is cut short its parser never stops, unless a section follows.
                (closed := Path(folder, "copy.seq")).write_bytes(_text(path) + _LAST_SECTION)
                sequence = pypulseq.Sequence(use_block_cache=False)
                sequence.read(str(closed), remove_duplicates=False)
                return cls._of(_Blocks(sequence), pypulseq.calc_rf_center)
        except (AssertionError, NameError, Warning) as error:  # how its parser meets damage
            raise InputError(f"is damaged or is no Pulseq file: {error}") from error

    @classmethod
    def _of(cls, blocks: "_Blocks", rf_centre: Callable) -> Self:
        pulse_starts, which, pulses = blocks.events(_RF, "rf")
        if any(getattr(pulse, "use", "") == "refocusing" for pulse in pulses):
            raise InputError("has refocusing pulses; only gradient echoes are understood")
        centres = np.array([pulse.delay + rf_centre(pulse)[0] for pulse in pulses])
        pulses_s = np.r_[np.nan, pulse_starts + centres[which]]
        starts, which, adcs = blocks.events(_ADC, "adc")
        if not 1 <= len(starts) <= MAX_RECORDS or not pulses:
            raise InputError(f"needs pulses and 1 to {MAX_RECORDS:,} readouts, not {len(starts):,}")
        delay, dwell, lengths = np.array([[a.delay, a.dwell, a.num_samples] for a in adcs])[which].T
        first = starts + delay + dwell / 2
        fov = np.ravel(blocks.sequence.definitions.get("FOV", []))
        return cls(
            tuple(map(blocks.gradient, range(3))),
            first,
            dwell,
            lengths.astype(np.int64),
            pulses_s[np.searchsorted(pulses_s[1:], first)],
            fov if fov.shape == (3,) and fov.dtype.kind == "f" else None,
        )


class _Blocks:
    """The blocks of a `pypulseq.Sequence`."""

    def __init__(self, sequence: Any) -> None:
        self.sequence, self.numbers = sequence, list(sequence.block_events)
        if not self.numbers:
            raise InputError("is damaged or is no Pulseq file: it has no blocks")
        self.table = np.array(list(sequence.block_events.values()))
        if self.table.shape[1] <= _ADC or self.table.min() < 0:
            raise InputError("is damaged: a block does not list its events")
        self.edges_s = np.cumsum([0, *(sequence.block_durations[n] for n in self.numbers)])

    def events(self, column: int, name: str) -> tuple[np.ndarray, np.ndarray, list]:
        """Return the start of each block with such an event, which one it has, and those events."""
        rows = np.flatnonzero(self.table[:, column])
        _, firsts, which = np.unique(self.table[rows, column], True, True)
        events = [getattr(self.sequence.get_block(self.numbers[r]), name) for r in rows[firsts]]
        return self.edges_s[rows], which, events

    def gradient(self, axis: int) -> PPoly:
        starts, which, events = self.events(_GRADIENTS[axis], "g" + "xyz"[axis])
        shapes = [_corners(event) for event in events]
        sizes = np.array([shape.shape[1] for shape in shapes], int)
        if (counts := sizes[which]).sum() > MAX_SEQUENCE_POINTS:
            raise InputError(f"has more than {MAX_SEQUENCE_POINTS:,} gradient points on an axis")
        offsets = np.repeat((np.cumsum(sizes) - sizes)[which] - np.cumsum(counts) + counts, counts)
        times, values = np.hstack([np.zeros((2, 0)), *shapes])[:, offsets + np.arange(len(offsets))]
        times = np.r_[0, times + np.repeat(starts, counts), self.edges_s[-1]]
        values, steps = np.r_[0, values, 0], np.diff(times)
        if not (np.isfinite(values).all() and steps.min() > -1e-7):
            raise InputError("is damaged: a gradient outlasts its block, or is not finite")
        lasts = steps > 1e-9
        slopes = np.diff(values)[lasts] / steps[lasts]
        return PPoly(np.stack([slopes, values[:-1][lasts]]), np.r_[times[:-1][lasts], times[-1]])


def _corners(event: Any) -> np.ndarray:
    """Return (2, corner): times from the block's start, and amplitudes, from zero to zero."""
    if event.type == "trap":
        times = np.cumsum([event.delay, event.rise_time, event.flat_time, event.fall_time])
        return np.array([times, [0, event.amplitude, event.amplitude, 0]])
    # Samples on the raster lie in the middle of its steps, and the edges are given apart.
    end = event.tt[-1] + event.tt[0] if event.tt[0] else event.tt[-1]
    end = getattr(event, "shape_dur", end)
    times = event.delay + np.r_[0, 0, event.tt, end, end]
    return np.array([times, np.r_[0, event.first, event.waveform, event.last, 0]])


def _text(path: Path) -> bytes:
    """Return all but the signature, if that still fits and the rest is safe to parse."""
    if path.stat().st_size > MAX_SEQUENCE_BYTES:
        raise InputError(f"is larger than {MAX_SEQUENCE_BYTES // 2**20} MB")
    body, _, signature = path.read_bytes().replace(b"\r\n", b"\n").partition(b"\n[SIGNATURE]")
    if any(int(n) > MAX_SEQUENCE_POINTS for n in re.findall(rb"num_samples +(\d{1,30})", body)):
        raise InputError(f"has a shape of more than {MAX_SEQUENCE_POINTS:,} points")
    extensions = body.partition(b"\n[EXTENSIONS]")[2].partition(b"\n\n")[0]
    links = re.findall(rb"^\s*(\S+)\s.*\s(\S+)\s*$", extensions, re.MULTILINE)
    if any(float(following) >= float(own) for own, following in links):
        raise InputError("is damaged: a list of extensions may never end")
    if stated := re.search(rb"Type +md5\s+Hash +(\w+)", signature):
        forms = (body, body.replace(b"\n", b"\r\n"))
        if all(
            hashlib.md5(f, usedforsecurity=False).hexdigest() != stated[1].decode() for f in forms
        ):
            raise InputError("does not match its [SIGNATURE]; delete that if you edited the file")
    return body.removeprefix(codecs.BOM_UTF8)
