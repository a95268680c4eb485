"""Times that our harness did not take, from a table: `gpu`, `time_us` and a family's parameters."""

from pathlib import Path

from perfmodel._batches import read_batches
from perfmodel._parameters import CONDITIONS, Choice
from perfmodel.families import find_model
from perfmodel.validation.measurement import Measurement, checked_time, from_table, shape_of

MOST_DISAGREEMENT = 0.15  # a row goes if its `second_collector_us` is further from its time


def read_timings(path: Path) -> list[Measurement]:
    """The family is matmul, unless a column names another."""
    table, batches = read_batches(path, None, {}, None, default_family="matmul")

    def times_us(name: str) -> list[float | None] | None:
        number_of = table.number_parser(name, whole=False)
        return table.parsed(name, lambda text: checked_time(name, number_of(text)))

    gpus, first = (
        table.required("gpu", table.parsed("gpu", str)),
        table.required("time_us", times_us("time_us")),
    )
    second = times_us("second_collector_us") or first
    rows = []
    for batch in batches:
        model = find_model(batch.family)
        # Scores are grouped by words and by sizes, so a row needs those that it left out too.
        defaults = {
            name: x.default
            for name, x in model.parameters.items()
            if name not in batch.parameters
            and (name in model.sizes or (isinstance(x, Choice) and not x.like))
        }
        for index, row in enumerate(batch.rows):
            if abs((second[row] or first[row]) / first[row] - 1) > MOST_DISAGREEMENT:
                continue
            point = batch.point(index) | defaults
            conditions = {name: point.pop(name, x.default) for name, x in CONDITIONS.items()}
            shape = shape_of(model.sizes, point)
            rows.append(
                from_table(path.stem, batch.family, point, conditions, shape, gpus[row], first[row])
            )
    return rows
