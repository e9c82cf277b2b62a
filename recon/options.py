"""The flags that every command which reconstructs has, whether of one scan or of a cohort."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, TypeAlias, get_type_hints

import typer

from recon.settings import Settings

SharedOptions: TypeAlias = dict[str, Any]
"""Values for the fields of `Settings` that `PANELS` names."""

PANELS = {
    "Reconstruction": {
        "subsampling": "Keep spokes at random, or the first in time, as stopping early gives.",
    },
    "Corrections": {
        "interpolate_readout": "Resample readouts that have too little oversampling.",
        "reject_spikes": "Leave out spokes with a spike.",
        "reject_motion": "Leave out spokes spoilt by motion.",
        "correct_drift": "Even out each spoke's phase and strength.",
        "repair_triggers": "Mend missed and false ECG triggers.",
        "correct_delays": "Estimate and correct gradient delays.",
        "unwrap": "Unwrap velocities beyond venc.",
        "check_encoding": "Test the encoding against the vessels.",
        "background": "The fit to static tissue.",
    },
}
"""The help of each field of `Settings` that is a shared flag. Its type and default are taken."""


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a Typer command the shared flags, which reach it as its `shared` argument."""
    types = get_type_hints(Settings)
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(Settings, name),
            annotation=Annotated[types[name], typer.Option(help=text, rich_help_panel=panel)],
        )
        for panel, helps in PANELS.items()
        for name, text in helps.items()
    ]
    own = [one for one in inspect.signature(command).parameters.values() if one.name != "shared"]

    @wraps(command)
    def expanded(**given: Any) -> None:
        shared = {flag.name: given.pop(flag.name) for flag in flags}
        command(shared=shared, **given)

    expanded.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    expanded.__annotations__ = {one.name: one.annotation for one in (*own, *flags)}
    return expanded
