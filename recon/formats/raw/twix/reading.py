"""From the blocks of a twix file to spokes, encodes and noise."""

from dataclasses import replace
from io import FileIO
from pathlib import Path

import numpy as np

from recon.formats.raw.contents import Contents, Request
from recon.formats.raw.counters import sort_records
from recon.formats.raw.records import RECORD, record_contents
from recon.formats.raw.twix.blocks import Blocks, flag_mask, measurements, read_blocks
from recon.formats.raw.twix.protocol import Protocol

_COUNTERS = {
    **{"line": "Lin", "partition": "Par", "average": "Ave", "slice": "Sli", "contrast": "Eco"},
    **{"phase": "Phs", "repetition": "Rep", "set": "Set", "segment": "Seg"},
    **{f"user_{number}": f"Id{letter}" for number, letter in enumerate("abcde")},
}
_NOT_IMAGING = (
    *("NOISEADJSCAN", "RTFEEDBACK", "HPFEEDBACK", "PHASCOR", "PHASESTABSCAN", "REFPHASESTABSCAN"),
    *("RETRO_DUMMYSCAN", "noname60"),
)


def read_twix(path: Path, request: Request) -> Contents:
    """Describe the last measurement, with its own noise or else that of an adjustment scan."""
    with FileIO(path) as file:
        *adjustments, scan = measurements(file)
        protocol, blocks = Protocol(file, scan), read_blocks(file, scan)
        records = _records(blocks, protocol)
        sorting = sort_records(records, request, has_venc=bool(protocol.vencs()))
        imaging = np.concatenate(sorting.encodes)
        for adjustment in reversed(adjustments):
            if len(sorting.noise):
                break
            other = _records(read_blocks(file, adjustment), Protocol(file, adjustment))
            noise = other[other["is_noise"] & (other["coils"] == records["coils"][imaging[0]])]
            sorting = replace(sorting, noise=len(records) + np.arange(len(noise)))
            records = np.concatenate([records, noise])
    contents = record_contents("Siemens twix", path, records, sorting)
    encoded, shown = protocol.spaces()
    header = protocol.parameters(blocks.head[imaging])
    return replace(contents, header=header, encoded=encoded, shown=shown)


def _records(blocks: Blocks, protocol: Protocol) -> np.ndarray:
    head = blocks.head

    def flagged(*names: str) -> np.ndarray:
        return head["EvalInfoMask"] & np.uint64(flag_mask(*names)) != 0

    records = np.zeros(len(head), RECORD)
    for name, own_name in _COUNTERS.items():
        records[name] = head["Counter"][own_name]
    only_calibration = flagged("PATREFSCAN") & ~flagged("PATREFANDIMASCAN")
    records["is_imaging"] = ~(flagged(*_NOT_IMAGING) | only_calibration)
    records["is_noise"] = flagged("NOISEADJSCAN")
    before, after = (head["CutOff"][end].astype(np.int64) for end in ("Pre", "Post"))
    records["coils"] = head["UsedChannels"]
    records["length"] = head["SamplesInScan"] - before - after
    records["samples_at"], records["coil_bytes"] = blocks.samples_at + 8 * before, blocks.coil_bytes
    records["dwell_us"] = protocol.dwell_us
    records["time"], records["ecg"] = head["TimeStamp"], head["PMUTimeStamp"]
    return records
