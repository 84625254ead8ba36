"""A line of totals is named, and ordinary rows never are."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import paribus
from paribus.data.rows import as_rows
from paribus.study.totals import suspected_totals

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
    "mean": (stacked(X, line(X.mean())).round(2), "row 300"),
    "both": (stacked(X, line(X.sum()), line(X.mean())), "row 300, row 301"),
    "first": (stacked(line(X.sum()), X), "row 0"),
    "inside": (stacked(X[:70], line(X.sum()), X[70:]), "row 70"),
    "some columns": (stacked(X, line(X.sum()[:2])), "row 300"),
    "array": (stacked(X, line(X.sum())).to_numpy("float32"), "row 300"),
    "polars": (pl.from_pandas(stacked(X, line(X.sum()))), "row 300"),
    "label alone": (stacked(X.assign(who="Ann"), line(X.max(), who="TOTAL:")), "'TOTAL:'"),
    "index": (pd.concat([X, line(X.mean()).set_axis(["All"])]), "row 300 ('All')"),
    "subtotals": (subtotalled(), "row 100, row 201, row 302"),
    "labelled subtotals": (subtotalled(who="Total"), "row 201 ('Total')"),
}


@pytest.mark.parametrize("case", CASES)
def test_totals_are_named(case):
    rows, words = CASES[case]
    (note,) = suspected_totals(as_rows(rows))
    assert words in note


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
            assert not suspected_totals(as_rows(rows.assign(grade=grades) if size > 12 else rows))
    assert not suspected_totals(as_rows(credit[0][:size]))


def test_every_way_in_warns_once_and_keeps_a_note(cli):
    Path("paid.py").write_text("def f(X): return X.pay * 1.0")
    stacked(X.assign(who="Ann"), line(X.sum(), who="Total")).to_csv("t.csv", index=False)
    X.assign(who="Ann").to_csv("x.csv", index=False)
    for arguments, saved in [
        ("t.csv", "a.json"),
        ("t.csv --id-column who --partition-rows 150", "folder"),
        ("x.csv --schema t.csv", "b.json"),
    ]:
        run = cli(f"probe paid:f {arguments} --queries 2 --save {saved}")
        assert run.err.count("row 300 ('Total')") == 1
        assert "row 300 ('Total')" in " ".join(paribus.load(saved).notes)
    assert "row 300 ('Total')" in cli("schema t.csv").err
