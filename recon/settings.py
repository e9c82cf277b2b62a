"""The choices that shape a reconstruction."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from recon.plumbing.errors import InputError

METHODS = {
    "gridding": "recon.methods.gridding:Gridding",
    "sense": "recon.methods.sense:Sense",
    "llr": "recon.methods.llr.method:LocallyLowRank",
}
"""The methods that have a name. Each is imported when it is used, to keep `--help` quick."""

MapMethod: TypeAlias = Literal["lowres", "espirit"]
BackgroundFit: TypeAlias = Literal["auto", "second-order", "third-order", "off"]
Subsampling: TypeAlias = Literal["random", "first"]
Device: TypeAlias = Literal["auto", "cpu", "cuda"]

MAX_FRAMES = 200


@dataclass(frozen=True)
class Settings:
    """How to reconstruct a scan. Every field is stored in the result.

    Attributes:
        accel: keep one in `accel` spokes; any real number ≥ 1.
        seed: picks the kept spokes. For one seed they are nested across accelerations.
        frames: cardiac frames; 1 averages over the cycle.
        view_sharing: frames on each side whose outer k-space each frame borrows.
        method: a name in `METHODS`, or an instance of your own `recon.Method`. None takes `llr`
            for a cine without view sharing, and `gridding` otherwise.
        maps: how coil maps are estimated.
        iterations: of `sense` or `llr`; None takes the method's default.
        regularisation: of `sense` or `llr`; None takes the method's default.
        virtual_coils: compress to this many coils first; None keeps them all.
        correct_delays: estimate gradient delays from the spokes, and correct them.
        unwrap: unwrap velocities beyond venc.
        check_encoding: test the encoding against the direction of the vessels.
        background: the polynomial fitted to static tissue. `auto` takes the third order only
            where held-out tissue clearly asks for it.
        subsampling: `first` keeps the first spokes in time, as stopping the scan early would.
        interpolate_readout: resample readouts that have too little oversampling.
        reject_spikes: leave out spokes with a spike.
        reject_motion: leave out spokes that were taken while the subject was out of place.
        correct_drift: even out each spoke's phase and strength, by the centre of k-space.
        repair_triggers: put back missed ECG triggers, and take out false ones.
        device: `auto` takes a GPU that passes a check against the exact sum, else the CPU.
    """

    accel: float = 1.0
    seed: int = 0
    frames: int = 1
    view_sharing: int = 0
    method: Any = None
    maps: MapMethod = "lowres"
    iterations: int | None = None
    regularisation: float | None = None
    virtual_coils: int | None = None
    correct_delays: bool = True
    unwrap: bool = True
    device: Device = "auto"
    check_encoding: bool = True
    background: BackgroundFit = "auto"
    subsampling: Subsampling = "random"
    interpolate_readout: bool = True
    reject_spikes: bool = True
    reject_motion: bool = True
    correct_drift: bool = True
    repair_triggers: bool = True

    def __post_init__(self) -> None:
        lowest = {"accel": 1, "seed": 0, "frames": 1, "view_sharing": 0}
        lowest |= {"iterations": 1, "regularisation": 0, "virtual_coils": 1}
        for name, limit in lowest.items():
            value = getattr(self, name)
            if value is not None and not limit <= value < math.inf:
                raise InputError(f"{name} must be a number of at least {limit}, not {value}")
        choices = {"maps": get_args(MapMethod), "device": get_args(Device)}
        choices |= {"background": get_args(BackgroundFit), "subsampling": get_args(Subsampling)}
        if isinstance(self.method, str):
            choices["method"] = tuple(METHODS)
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
        if self.frames > MAX_FRAMES:
            raise InputError(f"frames must be at most {MAX_FRAMES}, not {self.frames}")
        if self.method == "llr" and self.frames == 1:
            raise InputError("method llr works across cardiac frames: give frames of 2 or more")
        if self.method == "llr" and self.view_sharing:
            raise InputError("method llr takes no view sharing: leave out one of the two")
