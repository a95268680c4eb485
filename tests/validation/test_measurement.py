from dataclasses import replace

import pytest

from perfmodel import InputError
from perfmodel.validation.measurement import (
    append_measurement,
    is_held_out,
    read_measurements,
    write_measurements,
)


def test_rows_round_trip_and_later_ones_win(tmp_path, make_row):
    path, first, second = tmp_path / "rows.jsonl", make_row(n=1), make_row(n=2)
    counted = replace(first, counters={"l2_read_bytes": 32})

    write_measurements(path, [first, second])
    append_measurement(path, counted)

    assert read_measurements(path) == [counted, second]


@pytest.mark.parametrize("kept", [3, 40])
def test_a_torn_last_line_costs_only_itself(tmp_path, make_row, kept):
    path = tmp_path / "rows.jsonl"
    write_measurements(path, [make_row(n=1)])
    path.write_text(path.read_text() + path.read_text()[:kept])

    assert read_measurements(path) == [make_row(n=1)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "newer perfmodel"),
        ('"version":1,', "", "no format version"),
        ('"time_us":5.0', '"time_us":-1', "positive"),
        ('"gpu"', '"card"', "card"),
        ("{", "", "not a measurement in JSON"),
    ],
)
def test_a_bad_line_is_named(tmp_path, make_row, old, new, message):
    path = tmp_path / "rows.jsonl"
    write_measurements(path, [make_row(n=1)])
    path.write_text(path.read_text() + path.read_text().replace(old, new))

    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read_measurements(path)


def test_the_split_is_fixed():
    assert all(map(is_held_out, ["128x32x32768", "5120x2064x4096", "64x32x64"]))
    assert sum(is_held_out(str(n)) for n in range(3000)) == pytest.approx(1000, abs=60)
