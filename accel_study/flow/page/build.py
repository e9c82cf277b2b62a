"""Gathering a scan's figures and pictures into the page."""

import json
import math
import zlib
from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from accel_study.flow.edits import Edits
from accel_study.flow.measure import Flow
from accel_study.flow.page.sections import LEVELS, SIDE, across, cross_sections
from accel_study.flow.summary import scan_summary
from accel_study.flow.tree import Centreline, VesselTree
from accel_study.naming import VESSELS
from recon.plumbing.identity import file_identity
from recon.plumbing.outputs import atomic
from recon.result import Result

PAGE = "flow.html"
MAX_SECTIONS = 5000
"""Beyond this, the unnamed branches show only some of their planes."""

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("accel_study.flow", "page"), autoescape=True
)


def write_page(
    path: Path, flow: Flow, average: Result, edits: Edits, about: Mapping[str, str | None]
) -> None:
    """Write the page of `flow`.

    Args:
        path: the file.
        flow: the measurements.
        average: the time average of their result, for the anatomy.
        edits: those that were applied, which the page's own add to.
        about: the `subject`'s name if it has one, and a `notice` on the data.
    """
    planes, rows = _shown_planes(flow), flow.branches.set_index("branch").to_dict("index")
    points = {n: flow.tree.branches[n].planes.start + shown.index for n, shown in planes.items()}
    waveforms = flow.waveforms.groupby("branch")["flow_ml_s"].agg(list)
    branches, pixels = [], []
    for number, (images, scale) in zip(planes, cross_sections(flow, average, points), strict=True):
        pixels.append(images.tobytes())
        shown = planes[number]
        branches.append(
            {
                "number": number,
                "names": [name for name, n in flow.tree.names.items() if n == number],
                "part_of": [name for name in flow.tree.names if number in flow.tree.course(name)],
                "middle": flow.tree.branches[number].middle_mm,
                "figures": rows.get(number, {}),
                "waveform": waveforms.get(number, []),
                "line": _line(flow.tree.branches[number], flow.tree),
                "planes": {"point": points[number], **shown.to_dict("list")},
                **scale,
            }
        )
    arrivals = flow.pulse_wave.arrivals
    data = {
        **about,
        "summary": scan_summary(flow),
        "cycle_s": flow.attributes.get("cardiac_cycle_s"),
        "vessels": flow.vessels.to_dict("records"),
        "arrivals": None if arrivals is None else arrivals.to_dict("list"),
        "branches": branches,
        "links": [_line(line, flow.tree) for line in flow.tree.links],
        "sections": {"side": SIDE, "levels": LEVELS},
        "edits": edits.model_dump(exclude={"numbers"}),
        "known_names": VESSELS,
    }
    page = TEMPLATES.get_template("scan.html").render(
        data=_packed(json.dumps(_plain(data), separators=(",", ":")).encode()),
        pixels=_packed(b"".join(pixels)),
        # Importing plotly would take longer than all the rest.
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )
    with atomic(path) as partial:
        partial.write_text(page, "utf-8")


def page_identity() -> str:
    """A digest that changes with the page's templates, styles and scripts."""
    folder = Path(__file__).parent
    return file_identity(
        *sorted(p for p in folder.glob("*") if p.suffix in (".html", ".css", ".js"))
    )


def _shown_planes(flow: Flow) -> dict[int, pd.DataFrame]:
    """For each branch, a row per plane that the page shows, with its waveform as a list."""
    frames = flow.planes["frame"].max() + 1
    table = flow.planes[::frames].set_index("plane")
    waveforms = flow.planes["flow_ml_s"].to_numpy().reshape(-1, frames)
    table = table.assign(flow_ml_s=waveforms.mean(axis=1), waveform=list(waveforms))
    named = table["vessel"] != ""
    stride = math.ceil(np.sum(~named) / max(MAX_SECTIONS - named.sum(), MAX_SECTIONS / 5)) or 1
    table = table[named | table["rejected"] | (table.index % stride == 0)]
    columns = ["distance_mm", "flow_ml_s", "area_mm2", "pulsatility_index", "rejected", "waveform"]
    return dict(list(table.filter(columns).groupby(table["branch"].to_numpy(), sort=False)))


def _line(line: Centreline, tree: VesselTree) -> dict[str, Any]:
    parts = {"points": line.points_mm, "radius": line.radius_mm, "across": across(line)}
    ends = [tree.junctions_mm.get(junction) for junction in line.junctions]
    return {name: part.round(2) for name, part in parts.items()} | {"junctions": ends}


def _plain(value: Any) -> Any:
    """JSON values, with null for NaN and no more digits than the page shows."""
    if isinstance(value, np.ndarray | pd.Index | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, float):
        return round(value, 4) if math.isfinite(value) else None
    return value


def _packed(data: bytes) -> str:
    """In base64 no text of the user's can end the script that holds it."""
    return b64encode(zlib.compress(data, 3)).decode()
