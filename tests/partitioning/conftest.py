import csv
from pathlib import Path

import numpy as np
import pytest


def _number(text):
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text or None


def _table(name):
    """Each row, and the arguments of `partition` for it."""
    with (Path(__file__).parent / name).open() as stream:
        for texts in csv.DictReader(stream):
            mask = texts.pop("mask", None)
            row = {title: _number(text) for title, text in texts.items()}
            arguments = {
                "mode": row["mode"].lower(),
                "blocks": (row["M"], row["K"], row["N"]),
                "block_shape": (row["bm"], row["bk"], row["bn"]),
                "element_bytes": (row["s_in"], row["s_out"], row["s_part"]),
                "tiles": row["T"],
            }
            if mask:
                yield row, arguments | {"mask": np.array(list(mask)).reshape(-1, row["N"]) == "1"}
            else:
                yield row, arguments | {"nnz": row["nnz"]}


@pytest.fixture(scope="session")
def cases():
    return list(_table("cases.csv"))


@pytest.fixture(scope="session")
def placements():
    return list(_table("placement.csv"))
