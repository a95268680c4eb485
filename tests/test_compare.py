import json
from pathlib import Path

import pytest

import perfmodel
from perfmodel import InputError
from perfmodel._workload import EXAMPLES

LAYER = {"m": 16, "n": 8192, "k": 8192}


def test_totals_and_the_ends_of_their_intervals_add_up_over_rows():
    rows = [LAYER | {"count": 3, "name": "up"}, {"family": "reduce", "n": 10**8, "count": 2}]
    buyers = {"cache": "cold", "load": "sustained"}
    layer = perfmodel.predict("matmul", "gb200", **LAYER, **buyers)
    total = perfmodel.predict("reduce", "gb200", n=10**8, **buyers)

    result = perfmodel.compare(rows, ["h100", "gb200"], prices={"NVIDIA GB200": 7.2})

    base, own = result.devices
    for name in ("time_us", "low_us", "high_us"):
        assert own[name] == pytest.approx(3 * getattr(layer, name) + 2 * getattr(total, name))
    assert own["speedup"] == pytest.approx(base["time_us"] / own["time_us"])
    assert own["cost"] == pytest.approx(own["time_us"] * 2e-9)
    assert own["top_rows"].startswith("line 2") and "up" in own["top_rows"]
    assert "no price was given for h100-sxm" in result.notes


def test_it_says_when_it_cannot_tell():
    clear = perfmodel.compare([LAYER], ["l4", "b200"], {"l4": 1, "b200": 22}).verdicts
    close = perfmodel.compare([LAYER], ["b200", "b300"]).verdicts

    assert clear[0].startswith("fastest: b200, by")
    assert clear[1].startswith("cheapest: too close to call")
    assert close[0].startswith("fastest: too close to call")


def test_copies_of_the_weights_must_fit():
    result = perfmodel.compare([LAYER | {"copies": 400}], ["rtx-5090", "l40s", "a100"])

    assert [x["fits"] for x in result.devices] == [False, False, True]
    assert result.devices[0]["needed_bytes"] == 2 * (400 * 8192**2 + 2 * 16 * 8192)


def test_calls_without_copies_get_a_note():
    calls = LAYER | {"count": 80}

    bare, told = (perfmodel.compare([row], ["a100"]) for row in (calls, calls | {"copies": 1}))

    assert ["`copies`" in " ".join(x.notes) for x in (bare, told)] == [True, False]


def test_other_titles_are_named(run):
    Path("layers.csv").write_text("tokens,inputs,outputs\n16,4096,4096\n")

    bare = run("compare layers.csv --device a100")
    renamed = run("compare layers.csv --device a100 --columns m,k,n")

    assert "it has 'tokens', 'inputs', 'outputs'; rename them" in bare.err
    assert "line 1 is a header" in renamed.err


def test_a_device_that_cannot_run_a_row_does_not_stop_the_rest():
    result = perfmodel.compare([LAYER], ["t4", "l4"])

    assert result.verdicts == ["t4 cannot run line 1: no bf16 tensor cores"]
    assert result.devices[1]["speedup"] == 1


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("M,N,K,bias,dtype,outdtype\n16,512,64,False,torch.bfloat16,torch.bfloat16\n", ""),
        ("Layer,M,N,K,\nQKT,16,512,64,\n", ""),
        ("1;16;64;512\n", "--columns batch,m,k,n"),
    ],
)
def test_shape_lists_as_other_tools_write_them(run, text, options):
    Path("shapes.csv").write_text(text)

    outcome = run(f"compare shapes.csv --device h100 --format json {options}")

    expected = perfmodel.compare([{"m": 16, "n": 512, "k": 64}], ["h100"]).devices[0]
    assert json.loads(outcome.out)[0]["time_us"] == expected["time_us"]
    assert ("ignored columns: bias\n" in outcome.err) == ("bias" in text)
    assert "attention" in outcome.err


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.csv")), ids=lambda path: path.stem)
def test_the_examples(run, path):
    outcome = run(f"compare {path.stem} --device a100 --device b200 --price b200=5")

    assert "fastest: b200" in outcome.out
    assert "ignored" not in outcome.err


@pytest.mark.parametrize(
    ("rows", "prices", "message"),
    [
        ([], {}, "is empty"),
        ([LAYER | {"count": -1}], {}, "line 1: count must be"),
        ([LAYER | {"count": 0}], {}, "every count is 0"),
        ([LAYER, {"m": 1, "n": 1}], {}, "line 2: k is blank"),
        ([LAYER, LAYER | {"name": "Total"}], {}, "line 2: .Total. looks like a sum"),
        ([LAYER], {"l4": 1}, "not among the devices"),
        ([LAYER], {"h100": 0}, "positive"),
    ],
)
def test_bad_input_is_named(rows, prices, message):
    with pytest.raises(InputError, match=message):
        perfmodel.compare(rows, ["h100"], prices)
