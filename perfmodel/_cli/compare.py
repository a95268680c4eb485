"""`perfmodel compare`."""

from typing import Annotated, Any

import typer

from perfmodel._cli import arguments as shared
from perfmodel._errors import InputError
from perfmodel._exporting import is_missing
from perfmodel._output import Format, note, print_records

_DETAILS = ("top_rows", "limiters")


def compare(
    workload: Annotated[
        str, typer.Argument(help="A table, a launch list; or llm-prefill, llm-decode or hpc-mix.")
    ],
    devices: Annotated[
        list[str], typer.Option("--device", help="A name or a file; repeat it for each device.")
    ],
    settings: shared.Settings = None,
    prices: Annotated[
        list[str] | None,
        typer.Option("--price", metavar="DEVICE=PRICE", help="Per GPU-hour; may repeat."),
    ] = None,
    changes: shared.Changes = None,
    columns: shared.Columns = "",
    rows: Annotated[bool, typer.Option("--rows", help="Print every row, not the totals.")] = False,
    style: shared.OutputFormat = Format.table,
) -> None:
    """Compare devices on a workload. Launches are cold and sustained unless you say otherwise."""
    import perfmodel
    from perfmodel._simulator.launches import is_launch_list
    from perfmodel._tables import parse_number
    from perfmodel._workload import DEFAULT_FAMILY
    from perfmodel.families import find_model

    fixed: dict[str, Any] = shared.split_settings(settings)
    if not is_launch_list(workload):
        fixed = shared.parse_point(find_model(DEFAULT_FAMILY), settings)
    price_of = {
        name: parse_number(f"the price of {name}", text, whole=False)
        for name, text in shared.split_settings(prices).items()
    }
    found = [shared.changed_device(x, changes) if changes else x for x in devices]
    result = perfmodel.compare(workload, found, price_of, shared.column_titles(columns), **fixed)
    if rows:
        print_records(result.rows, style, percent=["share"])
    elif style is not Format.table:
        print_records(result.devices, style)
    else:
        totals = result.devices
        shown = [x for x in totals[0] if not all(is_missing(own[x]) for own in totals)]
        shown = [x for x in shown if x not in (*_DETAILS, "error")]
        print_records([{x: own[x] for x in shown} for own in totals], style)
        print()
        print_records([{x: own[x] for x in ("device", *_DETAILS)} for own in totals], style)
        print("", *result.verdicts, sep="\n")
    if rows or style is not Format.table:
        for verdict in result.verdicts:
            note(verdict, "verdict")
    for message in result.notes:
        note(message)
    if is_launch_list(workload) and all(x["error"] for x in result.devices):
        raise InputError(f"no device runs all of {workload}: {result.devices[0]['error']}")
