import json

import numpy as np
import pytest
import sympy

import perfmodel
from perfmodel._partitioning import choosing, partition, weights


def close(value):
    return pytest.approx(value, rel=1e-5)


def test_published_reproduces_the_source(cases):
    assert len(cases) == 400
    for row, arguments in cases:
        result = partition(**arguments, method="published")

        found = {(x.variant, x.kind): x for x in result.estimates}
        for variant in ("col", "row1", "row2"):
            for kind, root, rounded in (("stationary", "x", "p"), ("balance", "r", "q")):
                expected = row[f"{root}_{variant}"], row[f"{rounded}_{variant}"]
                if (variant, kind) in found:
                    own = found[variant, kind]
                    assert (own.root, own.slices) == (close(expected[0]), expected[1]), row["id"]
                else:
                    assert expected[1] is None, row["id"]
        for split in ("col", "row"):
            columns = result.weights(row[f"P_{split}"])
            assert columns[f"{split}_matmul_bytes"][0] == close(row[f"mm_{split}"])
            assert columns["reduce_bytes"][0] == close(row[f"rd_{split}"])
        assert result.cost_bytes == close(row[f"Y_{row['split']}"])
        assert row["noise"] or (result.split, result.slices) == (row["split"], row["P"])


def test_exact_is_the_true_minimum_and_its_estimates_are_the_repaired_ones(cases):
    for row, arguments in cases:
        result = partition(**arguments)

        expected = row["true_split"], row["true_P"], close(row["true_Y"])
        assert (result.split, result.slices, result.cost_bytes) == expected, row["id"]
        assert min(x.cost_bytes for x in result.estimates) == close(row["fix_Y"]), row["id"]


@pytest.mark.parametrize(("mode", "least_excess"), [("dsd", 0.002), ("dds", 0.3)])
def test_what_the_published_choice_costs(cases, mode, least_excess):
    excess = []
    for _, arguments in (x for x in cases if x[1]["mode"] == mode):
        theirs, ours = (partition(**arguments, method=x) for x in ("published", "exact"))
        cost_bytes = ours.weights(theirs.slices)[f"{theirs.split}_cost_bytes"][0]
        excess.append(max(0, cost_bytes / ours.cost_bytes - 1))  # its P may be above the cap

    worse = sum(x > 1e-9 for x in excess)
    print(f"{mode}: {worse} of {len(excess)}, mean {np.mean(excess):.1%}, worst {max(excess):.0%}")
    assert np.mean(excess) > least_excess


def test_stopping_early_loses_no_minimum(cases, monkeypatch):
    monkeypatch.setattr(choosing, "CHUNK_SLICES", 2)

    for row, arguments in cases:
        assert partition(**arguments).slices == row["true_P"]


def test_a_huge_k_is_not_enumerated_to_its_end():
    result = partition("dds", (1, 2**28, 1), nnz=1, tiles=2**20)

    nearby = result.weights(np.arange(result.slices - 50, result.slices + 50))
    assert result.cost_bytes == pytest.approx(nearby["col_cost_bytes"].min(), rel=1e-8)


@pytest.mark.parametrize("mode", ["dsd", "dds"])
@pytest.mark.parametrize("variant", ["col", "row1", "row2"])
def test_the_estimates_solve_their_equations(mode, variant):
    own, w = weights.variants(mode)[variant], weights
    extreme = w.DENSITY if variant == "row1" else 1
    matmul = w.MATMUL[mode, own.split].subs(w.beta, extreme)
    numbers = {w.M: 3, w.K: 70, w.N: 5, w.Z: 11, w.T: 97, w.W_a: 7, w.W_b: 13, w.W_c: 2, w.W_v: 17}

    assert sympy.simplify(matmul.diff(w.P).subs(w.P, own.stationary)) == 0
    root = own.balance.subs(numbers)
    assert root > 0
    assert abs((matmul - w.REDUCE[mode]).subs(numbers).subs(w.P, root).evalf()) < 1e-9


def test_the_weights_are_formulas_and_explain_derives_the_estimates(run):
    assert "W_a*Z/T" in str(perfmodel.formula("partition", "dds_col_matmul"))
    assert "slope = u - h/P**2" in run("explain partition").out
    assert r"\sqrt{h}" in run("explain partition --latex").out

    numbers = "M=8 K=128 N=16 Z=614 T=1472 P=4 W_a=1024 W_b=512 W_c=256 W_v=512"
    terms = json.loads(run(f"explain partition {numbers} --format json").out)
    values = {x["term"]: x["value"] for x in terms}
    result = partition("dsd", (8, 128, 16), (16, 32, 8), nnz=614)
    for estimate in result.estimates:
        assert values[f"dsd_{estimate.variant}_{estimate.kind}"] == pytest.approx(estimate.root)
    assert values["dsd_row_cost"] == pytest.approx(result.weights(4)["row_cost_bytes"][0])
    assert "needs K" in run("explain partition M=1").err
