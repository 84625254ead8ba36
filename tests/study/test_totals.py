"""A sure line of totals gives the clean table's result, and no ordinary row is left out."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus.data.rows import as_rows
from paribus.data.totals import without_totals

RNG = np.random.default_rng(2)
X = pd.DataFrame({"pay": RNG.lognormal(5, 1, 300), "debt": RNG.normal(size=300)})
X["years"] = RNG.integers(0, 40, 300)


def line(values, **more):
    return values.to_frame().T.assign(**more)


def stacked(*frames):
    return pd.concat(frames, ignore_index=True)


def subtotalled(**label):
    groups = X[:100], X[100:200], X[200:]
    return stacked(*(stacked(group, line(group.sum(), **label)) for group in groups))


CASES = {
    "sum": (stacked(X, line(X.sum())), "row 300"),
    "rounded": (stacked(X, line(X.sum())).round(1), "row 300"),
    "mean": (stacked(X.assign(who="Ann"), line(X.mean().round(2), who="Average")), "row 300"),
    "both": (stacked(X, line(X.sum()), line(X.mean())), "row 300, row 301"),
    "first": (stacked(line(X.sum()), X), "row 0"),
    "inside": (stacked(X[:70], line(X.sum()), X[70:]), "row 70"),
    "some columns": (stacked(X, line(X.sum()[:2])), "row 300"),
    "array": (stacked(X, line(X.sum())).to_numpy("float32"), "row 300"),
    "polars": (pl.from_pandas(stacked(X, line(X.sum()))), "row 300"),
    "label": (stacked(X.assign(who="Ann"), line(X.sum(), who="TOTAL:")), "'TOTAL:'"),
    "index": (pd.concat([X, line(X.mean()).set_axis(["All"])]), "row 300 ('All')"),
    "grand total": (stacked(subtotalled(who="Subtotal"), line(X.sum(), who="Total")), "row 303"),
    "labelled subtotals": (subtotalled(who="Total"), "row 201 ('Total')"),
}


@pytest.mark.parametrize("case", CASES)
def test_totals_are_left_out_and_named(case):
    rows, words = CASES[case]
    with pytest.warns(paribus.ParibusWarning) as said:
        clean = without_totals(as_rows(rows))
    assert clean.notes == (str(said.pop().message),)
    assert words in clean.notes[0]
    np.testing.assert_allclose(clean.column(0), X.pay, atol=0.051)


def is_whole(rows):
    return len(without_totals(as_rows(rows))) == len(rows)


def test_a_guess_leaves_nothing_out():
    assert is_whole(stacked(X.assign(who="Ann"), line(X.max(), who="Total")))
    assert is_whole(stacked(X, line(X.mean())))  # The average applicant is a case.
    assert is_whole(stacked(1e4 * (X - X.mean()), line(0 * X.sum())))
    assert is_whole(pd.DataFrame({"loss": [0, 5e6, 0, 0, 0, 0, 5e6]}))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::paribus.ParibusWarning")
@pytest.mark.parametrize("place", [0, 300])
def test_every_verb_gives_the_clean_tables_result(place):
    clean = X.astype(float)
    dirty = pd.concat([clean[:place], line(X.sum()).set_axis([999]), clean[place:]])
    model = DecisionTreeRegressor(max_depth=3).fit(X, X.pay)
    other, want = DecisionTreeRegressor(max_depth=2).fit(X, X.pay), paribus.Above(300)
    assert paribus.Schema.infer(dirty) == paribus.Schema.infer(clean)
    for ask in (
        lambda X: paribus.probe(model, X).to_frame(),
        lambda X: paribus.probe(model, clean[:9], schema=X).to_frame(),
        lambda X: paribus.check(model, X, paribus.Rule("pay", "flat")).to_frame(),
        lambda X: paribus.compare(model, other, X).to_frame(),
        lambda X: paribus.reasons(model, X, want=want).to_frame(),
        lambda X: paribus.recourse(model, X, want=want).apply(X),
        lambda X: paribus.attribute(model, X, method="tree_shap", background=X).to_frame(),
    ):
        pd.testing.assert_frame_equal(ask(dirty), ask(clean))


@pytest.mark.slow
@pytest.mark.parametrize("size", [4, 12, 60, 2_000])
def test_ordinary_rows_raise_no_alarm(size, credit):
    draw = np.random.default_rng(size)
    for width in (1, 2, 3, 6, 20):
        shape = size, width
        grades = draw.choice(["Poor", "Average", "Good", "Fair"], size)
        for values in (
            draw.normal(size=shape).round(1),
            draw.integers(1, 6, shape),
            draw.random(shape) < 0.05,
            draw.pareto(1, shape).round(),
            np.zeros(shape),
            np.arange(size * width).reshape(shape),
        ):
            rows = pd.DataFrame(values.astype(float))
            assert is_whole(rows.assign(grade=grades) if size > 12 else rows)
    assert is_whole(credit[0][:size])


@pytest.mark.slow
def test_every_way_in_warns_once_and_keeps_a_note(cli):
    Path("paid.py").write_text("def f(X): return X.pay * 1.0")
    stacked(X.assign(who="Ann"), line(X.sum(), who="Total")).to_csv("t.csv", index=False)
    X.assign(who="Ann").to_csv("x.csv", index=False)
    cli("probe paid:f x.csv --queries 2 --save clean.json")
    clean = paribus.load("clean.json").to_frame().query("feature == 'pay'").reset_index()
    for arguments, saved in [
        ("t.csv", "a.json"),
        ("t.csv --id-column who --partition-rows 150", "folder"),
        ("x.csv --schema t.csv", "b.json"),
    ]:
        run = cli(f"probe paid:f {arguments} --queries 2 --save {saved}")
        assert run.err.count("row 300 ('Total')") == 1
        assert "row 300 ('Total')" in " ".join(paribus.load(saved).notes)
        found = paribus.load(saved).to_frame().query("feature == 'pay'").reset_index()
        pd.testing.assert_frame_equal(
            found[["row", "left", "rise"]], clean[["row", "left", "rise"]]
        )
    assert "row 300 ('Total')" in cli("schema t.csv").err
    assert cli("schema t.csv").out == cli("schema x.csv").out
