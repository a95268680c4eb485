"""`perfmodel simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from perfmodel._cli import arguments as shared
from perfmodel._errors import InputError
from perfmodel._exporting import readable
from perfmodel._output import Format, bar, note, print_records
from perfmodel._progress import progress_bars

if TYPE_CHECKING:
    from perfmodel._simulator.launches import Entry
    from perfmodel._simulator.simulation import Simulation

_RATES = ("occupancy", "l1_hit_rate", "l2_hit_rate", "share")
_BRIEF = ("name", "time_us", "low_us", "high_us", "limiter", "occupancy", "occupancy_limiter")
SHOWN_LINES = 12
LaunchList = Annotated[Path | None, typer.Option("--launches", help="A launch list, in JSON.")]


def simulate(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE] [NAME=VALUE]...",
            help="A .cu, .ptx or .cubin file; then conditions, and values for names in sizes.",
        ),
    ] = None,
    kernel: Annotated[str, typer.Option(help="Its name, or an instantiation: 'sum<float>'.")] = "",
    grid: Annotated[str | None, typer.Option(help="Blocks, such as 32,32.")] = None,
    block: Annotated[str | None, typer.Option(help="Threads, such as 32,8.")] = None,
    args: Annotated[
        list[str] | None,
        typer.Option("--arg", help="Each argument in turn: 1024, 'f32[1024]', data.npy, '{...}'."),
    ] = None,
    shared_bytes: Annotated[str | None, typer.Option(help="Dynamic shared memory.")] = None,
    cooperative: Annotated[bool, typer.Option("--cooperative", help="For a grid sync.")] = False,
    defines: Annotated[
        list[str] | None, typer.Option("-D", "--define", metavar="NAME[=VALUE]", help="A macro.")
    ] = None,
    includes: Annotated[
        list[str] | None, typer.Option("-I", "--include", metavar="FOLDER", help="Of headers.")
    ] = None,
    constants: Annotated[
        list[str] | None,
        typer.Option("--constant", metavar="NAME=VALUE", help="A __constant__ or __device__."),
    ] = None,
    launches: LaunchList = None,
    lines: Annotated[bool, typer.Option("--lines", help="Print the table by source line.")] = False,
    device: shared.DeviceName = shared.DEFAULT_DEVICE,
    changes: shared.Changes = None,
    style: shared.OutputFormat = Format.table,
) -> None:
    """Predict any CUDA kernel, or a list of launches, from its compiled code. Needs no GPU."""
    from perfmodel._simulator.launches import Entry, is_launch_list
    from perfmodel._simulator.simulation import record_of, simulate_entries

    words = list(words or [])
    source = words.pop(0) if words and ("=" not in words[0] or Path(words[0]).exists()) else None
    if source and is_launch_list(source) and not launches:
        launches, source = Path(source), None
    given = {"source": source, "kernel": kernel, "grid": grid, "block": block, "args": args}
    given |= {"shared_bytes": shared_bytes, "defines": defines, "includes": includes}
    fields = given | {"cooperative": cooperative, "constants": shared.split_settings(constants)}
    fields = {name: value for name, value in fields.items() if value}
    if launches and fields:
        raise InputError(f"a launch list has its own {', '.join(fields)}")
    if not launches and not (source and grid and block):
        raise InputError("give a source with --kernel, --grid, --block and --arg, or --launches")
    found = shared.changed_device(device, changes)
    if launches:
        entries, conditions = listed_entries(launches, words)
    else:
        conditions, parameters = _split(words)
        entries = [Entry(fields | {"parameters": parameters})]

    records, notes = [], dict[str, list[str]]()
    with progress_bars() as progress:
        results = simulate_entries(entries, found, conditions, *[progress] * bool(launches))
        for entry, result in zip(entries, results, strict=True):
            if isinstance(result, InputError):
                if not launches:
                    raise result
                records.append(record_of(entry.name, result))
                continue
            own = [{"name": entry.name, **x} for x in result.lines] if lines else None
            records += own or [record_of(entry.name, result)]
            for warning in result.warnings:
                note(f"{entry.name}: {warning}" if launches else warning, "warning")
            for text in result.notes:
                notes.setdefault(text, []).append(entry.name)

    failures = [x for x in records if x.get("error")]
    if style is not Format.table or lines:
        print_records(records, style, percent=_RATES)
    elif launches:
        print_records([{x: record[x] for x in _BRIEF} for record in records], style, percent=_RATES)
    elif not isinstance(result, InputError):
        _print_report(result)
    for text, names in notes.items():
        few = launches and len(names) < len(entries) - len(failures)
        note(f"{', '.join(names[:3])}{' and more' * (len(names) > 3)}: {text}" if few else text)
    if failures:
        listed = "".join(f"\n{x['name']}: {x['error']}" for x in failures[:10])
        raise InputError(f"{len(failures)} of {len(entries)} launches failed{listed}")


def _split(settings: list[str] | None) -> tuple[dict[str, str], dict[str, Any]]:
    """The conditions, and the other values."""
    from contextlib import suppress

    from perfmodel._parameters import CONDITIONS

    values: dict[str, Any] = shared.split_settings(settings)
    conditions = {name: values.pop(name) for name in CONDITIONS if name in values}
    for name, text in values.items():
        with suppress(ValueError):
            values[name] = float(text)
    return conditions, values


def listed_entries(path: Path, settings: list[str] | None) -> tuple[list["Entry"], dict[str, str]]:
    """A list's entries with the parameters that the settings change, and the conditions."""
    from perfmodel._errors import unknown
    from perfmodel._parameters import CONDITIONS
    from perfmodel._simulator.launches import read_launches
    from perfmodel._simulator.simulation import checked_conditions

    entries, (conditions, values) = read_launches(path), _split(settings)
    if values:
        known = {name for entry in entries for name in entry.parameters}
        for name in values.keys() - known:
            raise unknown(f"parameter of {path}", name, [*known, *CONDITIONS])
        entries = [entry.changed(values) for entry in entries]
    return entries, checked_conditions(conditions)


def _print_report(result: "Simulation") -> None:
    low, high = readable(result.low_us), readable(result.high_us)
    rates = {"L1": result.l1_hit_rate, "L2": result.l2_hit_rate}
    print(f"time       {readable(result.time_us)} us (90% interval: {low} to {high})")
    print(f"limiter    {result.limiter}")
    print(f"occupancy  {result.occupancy:.0%}, limited by {result.occupancy_limiter}")
    if shown := [f"{name} {rate:.0%}" for name, rate in rates.items() if rate is not None]:
        print(f"hit rates  {', '.join(shown)}")
    print()
    files = {x["file"] for x in result.lines if x["line"]}
    table = []
    for x in result.lines[:SHOWN_LINES]:
        place = f"line {x['line']}" if x["line"] else x["file"] or ""
        place = f"{x['file']}, {place}" if len(files) > 1 and x["line"] else place
        own = {"where": place, "share": x["share"], "": bar(x["share"], 10), "cause": x["cause"]}
        table.append(own | {"without_us": x["without_us"]})
    print_records(table, Format.table, percent=_RATES)
    print()
    counters = [{"counter": name, "value": count} for name, count in result.counters.items()]
    print_records(counters, Format.table)
