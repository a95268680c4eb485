"""The list of commands. Each imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

import perfmodel
from perfmodel._cli import (
    catalogue,
    compare,
    explain,
    explore,
    figures,
    hardware,
    partition,
    predict,
    scoring,
    simulate,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"perfmodel {perfmodel.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """How long a CUDA kernel will take, and why, on a GPU you may not own."""


for command in (
    predict.predict,
    explain.explain,
    simulate.simulate,
    compare.compare,
    partition.partition,
    explore.sweep,
    explore.sensitivity,
    explore.solve,
    explore.crossover,
    explore.timeline,
    catalogue.families,
    catalogue.devices,
    hardware.calibrate,
    hardware.measure,
    hardware.inspect,
    scoring.fit,
    scoring.validate,
    figures.figures,
):
    app.command()(command)
