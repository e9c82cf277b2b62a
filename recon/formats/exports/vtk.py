"""VTK's XML formats, which ParaView opens: images, polylines and time series.

Positions are RAS+ mm, and vectors must be given in the same frame.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO
from xml.sax.saxutils import quoteattr

import numpy as np
from numpy.typing import ArrayLike

from recon.geometry import Geometry
from recon.plumbing.outputs import atomic

_TYPE_NAMES = {"f": "Float", "i": "Int", "u": "UInt"}


def dump_image(stream: IO[bytes], volumes: Mapping[str, np.ndarray], geometry: Geometry) -> None:
    """Write named (z, y, x) scalars and (3, z, y, x) vectors as a `.vti` file."""
    file = _File("ImageData")
    extent = _numbers([(0, count - 1) for count in geometry.shape[::-1]])
    place = (
        f'Origin="{_numbers(geometry.affine[:3, 3])}" Direction="{_numbers(geometry.axes)}" '
        f'Spacing="{_numbers(geometry.voxel_size_mm[::-1])}"'
    )
    points = {
        name: volume.reshape(-1, np.prod(geometry.shape)).T for name, volume in volumes.items()
    }
    piece = f'<Piece Extent="{extent}">{file.point_data(points)}</Piece>'
    file.dump(stream, f'<ImageData WholeExtent="{extent}" {place}>{piece}</ImageData>')


def write_polylines(
    path: str | Path,
    lines: Sequence[np.ndarray],
    values: Mapping[str, Sequence[np.ndarray]] | None = None,
) -> None:
    """Write (point, 3) lines to a `.vtp` file, with (point,) or (point, 3) values per line."""
    file = _File("PolyData")
    points = np.concatenate([np.empty((0, 3)), *lines], dtype=np.float32)
    ends = np.cumsum([len(line) for line in lines], dtype=np.int64)
    joined = {name: np.concatenate(parts) for name, parts in (values or {}).items() if len(parts)}
    cells = file.array("connectivity", np.arange(len(points))) + file.array("offsets", ends)
    body = f"{file.point_data(joined)}<Points>{file.array('points', points)}</Points>"
    counts = f'NumberOfPoints="{len(points)}" NumberOfLines="{len(lines)}"'
    piece = f"<Piece {counts}>{body}<Lines>{cells}</Lines></Piece>"
    with atomic(Path(path)) as partial, partial.open("wb") as stream:
        file.dump(stream, f"<PolyData>{piece}</PolyData>")


def dump_series(stream: IO[bytes], files: Mapping[float, str]) -> None:
    """Write a `.pvd` file, which names the file of each time, relative to its own folder."""
    rows = [f'<DataSet timestep="{t:g}" file={quoteattr(name)}/>\n' for t, name in files.items()]
    _File("Collection").dump(stream, f"<Collection>\n{''.join(rows)}</Collection>")


def _numbers(values: ArrayLike) -> str:
    return " ".join(str(value) for value in np.ravel(values).tolist())


class _File:
    """Collects the arrays that the XML refers to, and appends them to it as raw bytes."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.arrays: list[np.ndarray] = []

    def array(self, name: str, values: np.ndarray) -> str:
        """Add (point,) or (point, component) values, and return their XML element."""
        values = values.view(np.uint8) if values.dtype == bool else values
        offset = sum(8 + earlier.nbytes for earlier in self.arrays)
        self.arrays.append(values)
        return (
            f'<DataArray type="{_TYPE_NAMES[values.dtype.kind]}{8 * values.itemsize}" '
            f'Name={quoteattr(name)} NumberOfComponents="{(*values.shape, 1)[1]}" '
            f'format="appended" offset="{offset}"/>'
        )

    def point_data(self, values: Mapping[str, np.ndarray]) -> str:
        """Add values per point. The first scalar and the first vector become the active ones."""
        roles: dict[str, str] = {}
        for name, array in values.items():
            roles.setdefault("Vectors" if array.shape[1:] == (3,) else "Scalars", quoteattr(name))
        active = "".join(f" {role}={name}" for role, name in roles.items())
        elements = "".join(self.array(name, array) for name, array in values.items())
        return f"<PointData{active}>{elements}</PointData>"

    def dump(self, stream: IO[bytes], body: str) -> None:
        layout = 'version="1.0" byte_order="LittleEndian" header_type="UInt64"'
        stream.write(f'<VTKFile type="{self.kind}" {layout}>\n{body}\n'.encode())
        if self.arrays:
            stream.write(b'<AppendedData encoding="raw">_')
            for array in self.arrays:
                stream.write(array.nbytes.to_bytes(8, "little"))
                stream.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
            stream.write(b"\n</AppendedData>\n")
        stream.write(b"</VTKFile>\n")
