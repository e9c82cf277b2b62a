"""The tables and pictures that `accel-study flow` writes."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from accel_study.figures.files import save_figure, write_csv
from accel_study.figures.style import mark_simulated
from accel_study.flow.agreement_plots import bland_altman_figure, regression_figure
from accel_study.flow.compare import flow_agreement, pair_flows
from accel_study.flow.measure import Flow
from accel_study.flow.pictures import branch_figure, streamline_figure, waveform_figure
from accel_study.flow.streamlines import trace_streamlines
from accel_study.flow.summary import scan_summary
from recon.formats.exports.vtk import write_polylines


def write_flow(flow: Flow, folder: Path, *, is_simulated: bool = False) -> None:
    """Write one scan's tables, pictures and streamlines."""
    summary = scan_summary(flow)
    write_csv(pd.DataFrame([summary]), folder / "scan.csv")
    write_csv(flow.vessels.assign(flags=summary["flags"]), folder / "vessels.csv")
    for name in ("branches", "planes", "waveforms", "junctions"):
        write_csv(getattr(flow, name), folder / f"{name}.csv")
    _write_pictures(flow, folder, is_simulated)


def _write_pictures(flow: Flow, folder: Path, is_simulated: bool) -> None:
    lines = trace_streamlines(flow)
    speeds = {"speed_cm_s": [line[:, 3] for line in lines]}
    write_polylines(folder / "streamlines.vtp", [line[:, :3] for line in lines], speeds)
    _save(branch_figure(flow), folder / "branches", is_simulated)
    _save(waveform_figure(flow), folder / "waveforms", is_simulated)
    _save(streamline_figure(lines), folder / "streamlines", is_simulated)


def write_comparison(
    flow: Flow, other: Flow | None, folder: Path, *, is_simulated: bool = False
) -> None:
    """Write how `other` agrees with `flow`. With no `other`, remove any earlier comparison."""
    if other is None:
        for name in ("pairs.csv", "agreement.csv", "regression.png", "bland_altman.png"):
            (folder / name).unlink(missing_ok=True)
        return
    pairs, labels = pair_flows(flow, other), ("Reference", "Compared")
    write_csv(pairs, folder / "pairs.csv")
    write_csv(flow_agreement(pairs), folder / "agreement.csv")
    _save(regression_figure(pairs, *labels), folder / "regression", is_simulated)
    _save(bland_altman_figure(pairs, *labels), folder / "bland_altman", is_simulated)


def _save(figure: Figure, stem: Path, is_simulated: bool) -> None:
    if is_simulated:
        mark_simulated(figure)
    save_figure(figure, stem, ["png"])
