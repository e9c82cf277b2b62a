"""The `accel-study` command. Each subcommand lives in `accel_study.commands`."""

from typing import Annotated

import typer

from accel_study.commands.export import export
from accel_study.commands.flow import flow
from accel_study.commands.infer import infer
from accel_study.commands.make_dataset import make_dataset
from accel_study.commands.report import report
from accel_study.commands.segment import segment
from accel_study.commands.simulate import simulate
from accel_study.commands.sweep import sweep
from accel_study.commands.train import train
from recon.plumbing.console import run
from recon.version import __version__

app = typer.Typer(
    help="Study 3-point 4D flow: simulate, train, infer, sweep accelerations, measure vessels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (simulate, make_dataset, train, infer, sweep, segment, flow, report, export):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version and stop.")] = False,
) -> None:
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    run(app)
