"""The arguments and options that several commands share."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from perfmodel._errors import InputError, unknown
from perfmodel._output import Format

if TYPE_CHECKING:
    from perfmodel._devices.device import Device
    from perfmodel._model import Model

DEFAULT_DEVICE = "h100-sxm"
MOST_COMBINATIONS = 100_000


FamilyName = Annotated[
    str, typer.Argument(help="A name from `perfmodel families`, or mine.py:name.")
]
Settings = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Parameters.")
]
DeviceName = Annotated[
    str, typer.Option("--device", help="A name, a device file, or deviceQuery's output.")
]
OwnDevice = Annotated[
    str | None,
    typer.Option("--device", help="The GPU's device file, if it is not in the catalogue."),
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Change a field of the device; may repeat."),
]
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the results.")]
TablePath = Annotated[
    Path | None, typer.Option("--table", help="A CSV file with a column for each parameter.")
]
Columns = Annotated[
    str, typer.Option("--columns", help="The table's columns, such as m,k,n, if it has no header.")
]


def split_settings(settings: list[str] | None) -> dict[str, str]:
    texts: dict[str, str] = {}
    for setting in settings or []:
        name, equals, text = setting.partition("=")
        if not equals or not text.strip():
            raise InputError(f"expected NAME=VALUE, not {setting!r}")
        if name.strip() in texts:
            raise InputError(f"{name} is given twice")
        texts[name.strip()] = text
    return texts


def parse_field(name: str, text: str) -> float:
    from perfmodel._devices.schema import FIELDS
    from perfmodel._tables import parse_number

    if name not in FIELDS:
        raise unknown("device field", name, FIELDS)
    value = parse_number(name, text, FIELDS[name].whole)
    return int(value) if FIELDS[name].whole and value.is_integer() else value


def changed_device(name: str, changes: list[str] | None) -> "Device":
    from perfmodel._devices import find_device

    fields = {x: parse_field(x, text) for x, text in split_settings(changes).items()}
    return find_device(name).replace(**fields)


def parse_lists(model: "Model", settings: list[str] | None) -> dict[str, list[Any]]:
    """Each parameter's values: `warps=4,8,16` has three, and so has `warps=4:16:x2`."""
    from perfmodel._exploration.axes import axis_of, listed
    from perfmodel._expressions import Expression

    lists = {}
    for given, text in split_settings(settings).items():
        name = given if given in model.parameters else given.lower()
        if name not in model.parameters:
            raise unknown(f"parameter of {model.name}", given, model.parameters)
        if name in lists:
            raise InputError(f"{name} is given twice")
        parameter = model.parameters[name]
        axis = axis_of(parameter, text)
        if isinstance(axis, Expression):
            raise InputError(f"{name} must be a number, not {text!r:.60}")
        lists[name] = [parameter.plain(x) for x in listed(name, axis, MOST_COMBINATIONS)]
    return lists


def parse_point(model: "Model", settings: list[str] | None) -> dict[str, Any]:
    lists = parse_lists(model, settings)
    for name in (name for name, values in lists.items() if len(values) > 1):
        raise InputError(f"{name} takes one value here, with no comma; many go in a table")
    return {name: values[0] for name, values in lists.items()}


def parse_combinations(model: "Model", settings: list[str] | None) -> list[dict[str, Any]]:
    lists = parse_lists(model, settings)
    rows = list(itertools.islice(itertools.product(*lists.values()), MOST_COMBINATIONS + 1))
    if len(rows) > MOST_COMBINATIONS:
        raise InputError(f"these lists make more than {MOST_COMBINATIONS:,} combinations")
    return [dict(zip(lists, row, strict=True)) for row in rows]


def column_titles(columns: str) -> list[str]:
    return [title.strip() for title in columns.split(",")] if columns else []
