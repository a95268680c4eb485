"""Reading the public tables that may not be kept here. docs/accuracy.md lists them."""

from collections.abc import Iterator
from pathlib import Path

from perfmodel._devices import card_named
from perfmodel._tables import read_table
from perfmodel.validation.measurement import Measurement, from_table

LEAST_US = 200  # these collectors include the host's time, which spoils shorter rows
SOURCES = ("neusight", "deepbench")


def records(path: Path, *columns: str) -> Iterator[dict[str, str]]:
    table = read_table(path, columns)
    return (dict(zip(table.titles, row, strict=True)) for row in zip(*table.columns, strict=True))


def long_gemms(folder: Path) -> list[Measurement]:
    """NeuSight's and DeepBench's rows for the catalogue's cards, as sustained launches."""
    rows = []
    for record in records(folder / "gemm_public.csv", "source", "gpu", "time_us", "method_note"):
        time_us, method = float(record["time_us"]), record["method_note"]
        if record["source"] not in SOURCES or time_us <= LEAST_US or not card_named(record["gpu"]):
            continue
        m, n, k, batch = (int(record[name]) for name in ("m", "n", "k", "batch"))
        shape = f"{m}x{n}x{k}"
        layout = "nt" if ";NT" in method else "nn"
        if "colmajor" in method:  # the same product, transposed, is row-major
            m, n, layout = n, m, method[:-3:-1].lower()
        point = {"m": m, "n": n, "k": k, "batch": batch, "dtype": record["dtype"], "layout": layout}
        conditions = {"cache": "warm", "load": "sustained", "launch": "stream"}
        rows.append(
            from_table(record["source"], "matmul", point, conditions, shape, record["gpu"], time_us)
        )
    return rows
