"""The scan parameters that a sidecar, a manifest entry or the flags can give."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    TypeAdapter,
    WrapValidator,
    model_validator,
)

from recon.formats.limits import MAX_ENCODES, MAX_MATRIX, MIN_MATRIX
from recon.formats.parameters.counters import counter_name, parse_selection
from recon.formats.parameters.orientation import is_orthonormal
from recon.formats.parameters.units import FIELD, FOV, VENC
from recon.plumbing.errors import InputError
from recon.plumbing.yaml_file import load_yaml, validated

MAX_WAVEFORM_POINTS = 20_000
MAXWELL_KEYS = ("maxwell_rad_m2", "gradient_waveforms")

_UNIT_NAMES = {
    "normalised": "cycles_per_voxel",
    "normalized": "cycles_per_voxel",
    "cycles_per_pixel": "cycles_per_voxel",
    "radians_per_voxel": "radians",
    "rad": "radians",
    **dict.fromkeys(["1_per_m", "per_m", "cycles_per_m", "cycles_per_meter"], "cycles_per_metre"),
}


def _per_axis(value: Any) -> Any:
    """Turn one value, or text such as `200x256x256`, into three."""
    if isinstance(value, str):
        value = re.split(r"[x×,]", value.lower())
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, 3):
        raise ValueError("must be one value, or three along (z, y, x)")
    return values * (3 // len(values))


def _lengths(value: Any) -> list[float]:
    """Parse one length or three. In text, a unit at the end holds for all."""
    lengths = _per_axis(value)
    if isinstance(value, str) and (unit := re.search(r"[cm]?m\s*$", lengths[-1])):
        lengths = [text if "m" in text else text + unit[0] for text in lengths]
    return [FOV.parse(length) for length in lengths]


def _vencs(value: Any) -> float | tuple[float, ...]:
    """Parse one venc, or three along (x, y, z). In text, a unit at the end holds for all."""
    if isinstance(value, str) and len(parts := re.split(r"[x×,]", value.lower())) == 3:
        unit = re.sub(r"^[\s\d.]*", "", parts[-1])
        value = [part if "m" in part else part + unit for part in parts]
    if not isinstance(value, list | tuple):
        return VENC.parse(value)
    if len(value) != 3:
        raise ValueError("must be one value, or three along (x, y, z)")
    vencs = tuple(map(VENC.parse, value))
    return vencs if len(set(vencs)) > 1 else vencs[0]


def _spell_vencs(value: Any) -> Any:
    return [VENC.spell(venc) for venc in value] if np.ndim(value) else VENC.spell(value)


def _trajectory_file(path: Path) -> Path:
    if path.suffix.lower() not in (".npy", ".seq") and path.suffix not in (".cfl", ".hdr"):
        raise ValueError(f"must name a .npy, a .cfl or a Pulseq .seq, not {path.name!r}")
    return (path.with_suffix(".cfl") if path.suffix == ".hdr" else path).expanduser()


def _unit_name(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    name = re.sub(r"[\s_-]+", "_", value.strip().lower().replace("/", " per "))
    return _UNIT_NAMES.get(name, name)


def _sign(value: float) -> int:
    if value not in (-1, 1):
        raise ValueError(f"must be -1 or +1, the sign in exp(±2πi k·r), not {value:g}")
    return int(value)


def _name_or_matrix(value: Any, _: Callable) -> Any:
    """Validate as one member of the union, so that an error speaks of that member alone."""
    return value if isinstance(value, str) else TypeAdapter(Vectors).validate_python(value)


def _rising(rows: list) -> list:
    if any(later[0] < earlier[0] for earlier, later in pairwise(rows)):
        raise ValueError("each row is [time_ms, Gx, Gy, Gz], and the times must rise")
    if not 0.05 <= (duration := rows[-1][0] - rows[0][0]) <= 200:
        raise ValueError(f"lasts {duration:g} ms; give times in ms from excitation to echo")
    if not 0.5 <= (peak := np.abs(np.array(rows)[:, 1:]).max()) <= 2000 and peak:
        raise ValueError(f"peaks at {peak:g} mT/m; give gradients in mT/m")
    return rows


def _orthonormal(directions: tuple) -> tuple:
    if not is_orthonormal(directions):
        raise ValueError("must be three perpendicular unit vectors")
    return directions


Number: TypeAlias = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False)]
Vector: TypeAlias = tuple[Number, Number, Number]
Vectors: TypeAlias = Annotated[list[Vector], Field(max_length=MAX_ENCODES)]
Directions: TypeAlias = Annotated[tuple[Vector, Vector, Vector], AfterValidator(_orthonormal)]
Row: TypeAlias = tuple[Number, Number, Number, Number]
Count: TypeAlias = Annotated[int, Field(ge=MIN_MATRIX, le=MAX_MATRIX)]
Length: TypeAlias = Annotated[float, PlainSerializer(FOV.spell)]
Venc: TypeAlias = Annotated[
    float | tuple[float, ...], BeforeValidator(_vencs), PlainSerializer(_spell_vencs)
]
Units: TypeAlias = Literal["cycles_per_fov", "cycles_per_metre", "cycles_per_voxel", "radians"]
Numbers: TypeAlias = Annotated[
    tuple[Annotated[int, Field(ge=0, le=65_535)], ...], Field(min_length=1)
]
Position: TypeAlias = Literal["HFS", "HFP", "HFDR", "HFDL", "FFS", "FFP", "FFDR", "FFDL"]
Waveform: TypeAlias = Annotated[
    list[Row], Field(min_length=2, max_length=MAX_WAVEFORM_POINTS), AfterValidator(_rising)
]
_UPPER_CASE = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)


class ScanOverrides(BaseModel):
    """Scan parameters from one source. None means that this source does not say.

    Attributes:
        venc_cm_s: a number, or text with a unit such as `800 mm/s`; or three along (x, y, z).
        fov_mm: the FOV that the trajectory's cycles refer to; one length or three along (z, y, x).
        matrix: voxels to reconstruct; one count or three along (z, y, x).
        encoding: a name or an (encode, 3) matrix; see `recon.velocity.encoding`.
        trajectory: a `.npy`, `.cfl` or `.seq` file that gives k. In a sidecar or a manifest, it is
            found from there.
        select: for some loop counters, the values of the records to use.
        encode_counter: the counter that holds the flow encodes, or `none`.
        conjugate: take the complex conjugate of the samples, as Siemens's need.
        trajectory_units: `cycles_per_voxel` spans ±0.5 and `radians` ±π.
        fourier_sign: the sign in the signal's exp(±2πi k·r).
        maxwell_rad_m2: a row (A, B, C, D) per encode.
        gradient_waveforms: per encode, rows (time in ms, Gx, Gy, Gz in mT/m along magnet axes)
            from excitation to echo, joined by straight lines.
        b0_t: the field strength.
        orientation: the image's x, y and z directions in RAS+, one per row.
        centre_mm: the FOV's centre in RAS+, from isocentre.
        patient_position: as in DICOM; it places the magnet's axes in RAS+.
        tick_ms: the unit of an MRD file's time stamps.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    venc_cm_s: Venc | None = None
    fov_mm: Annotated[tuple[Length, Length, Length], BeforeValidator(_lengths)] | None = None
    matrix: Annotated[tuple[Count, Count, Count], BeforeValidator(_per_axis)] | None = None
    encoding: Annotated[str | Vectors, WrapValidator(_name_or_matrix)] | None = None
    trajectory: Annotated[Path, AfterValidator(_trajectory_file)] | None = None
    select: Annotated[dict[str, Numbers], BeforeValidator(parse_selection)] | None = None
    encode_counter: (
        Annotated[str, BeforeValidator(lambda name: counter_name(name, "none"))] | None
    ) = None
    conjugate: bool | None = None
    trajectory_units: Annotated[Units, BeforeValidator(_unit_name)] | None = None
    fourier_sign: Annotated[float, AfterValidator(_sign)] | None = None
    maxwell_rad_m2: Annotated[list[Row], Field(max_length=MAX_ENCODES)] | None = None
    gradient_waveforms: Annotated[list[Waveform], Field(max_length=MAX_ENCODES)] | None = None
    b0_t: Annotated[float, BeforeValidator(FIELD.parse)] | None = None
    orientation: Directions | None = None
    centre_mm: Vector | None = None
    patient_position: Annotated[Position, _UPPER_CASE] | None = None
    tick_ms: Annotated[float, Field(ge=1e-6, le=100)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _plain_keys_and_values(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return {
            str(key).lower(): value.tolist() if hasattr(value, "tolist") else value
            for key, value in data.items()
        }

    @model_validator(mode="after")
    def _one_maxwell_source(self) -> Self:
        if self.maxwell_rad_m2 is not None and self.gradient_waveforms is not None:
            raise ValueError("give maxwell_rad_m2 or gradient_waveforms, not both")
        return self

    def relative_to(self, folder: Path) -> Self:
        """Return these parameters as they are meant in a file that lies in `folder`."""
        return self.model_copy(update={"trajectory": self.trajectory and folder / self.trajectory})


def merged(layers: Iterable[ScanOverrides]) -> ScanOverrides:
    """Lay each source over those before it. Either form of the Maxwell terms replaces both."""
    values: dict[str, Any] = {}
    for layer in layers:
        given = {key: value for key, value in layer if value is not None}
        values |= (dict.fromkeys(MAXWELL_KEYS) if given.keys() & MAXWELL_KEYS else {}) | given
    return ScanOverrides().model_copy(update=values)


def parse_overrides(values: Mapping[str, Any], source: str | Path) -> ScanOverrides:
    """Check `values`, raising an `InputError` that names `source`."""
    return validated(ScanOverrides, values, source)


def find_sidecar(scan: Path) -> Path | None:
    """Return the YAML file with the scan's stem (for a folder, its name), if there is one."""
    stem = scan.resolve() if scan.name in ("", "..") else scan
    stem = stem if scan.is_dir() else stem.with_suffix("")
    found = [path for suffix in (".yaml", ".yml") if (path := Path(f"{stem}{suffix}")).exists()]
    if len(found) > 1:
        raise InputError(f"{scan}: has two sidecars, {found[0].name} and {found[1].name}; keep one")
    return found[0] if found else None


def read_sidecar(path: Path) -> ScanOverrides:
    return parse_overrides(load_yaml(path) or {}, path).relative_to(path.parent)
