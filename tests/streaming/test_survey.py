"""A streamed table is learnt as if all of it had been seen first."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paribus
from paribus.streaming import survey

ROWS = 6_000


@pytest.fixture
def table(cli, monkeypatch):
    monkeypatch.setattr(survey, "reference_rows", lambda width: 1_000)
    Path("scores.py").write_text("def f(X): return X.ratio + X.job_a + X.term / 60 + X.days / 99")
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "amount": rng.integers(1_000, 9_000, ROWS),
            "price": rng.integers(5_000, 20_000, ROWS),
            "term": rng.choice([36, 60], ROWS),
            "days": np.where(rng.random(ROWS) < 0.2, 999, rng.integers(0, 60, ROWS)),
            "job": rng.choice(list("abc"), ROWS),
        }
    )
    return pd.get_dummies(X.eval("ratio = amount / price").eval("late = days > 30"), dtype=int)


def fields(schema):
    keys = ("kind", "low", "high", "derived", "special", "values", "levels", "columns")
    return {name: [getattr(each, key) for key in keys] for name, each in schema.items()}


LATE_ROWS = {
    "formula": {"ratio": 0.5},
    "group": {"job_a": 1, "job_b": 1},
    "level": {"job_a": 0, "job_b": 0, "job_c": 0},
    "amount below a code": {"days": 75},
    "value": {"term": 48},
    "flag": {"days": 5, "late": True},
    "nothing": {},
}


@pytest.mark.slow
@pytest.mark.parametrize("late", LATE_ROWS)
def test_a_late_row_has_its_say(table, cli, late):
    for name, value in LATE_ROWS[late].items():
        table.loc[5_900, name] = value
    table.to_parquet("t.parquet")
    whole = fields(paribus.Schema.infer(table))
    assert fields(paribus.Schema.from_toml(cli("schema t.parquet").out)) == whole
    run = cli("probe scores:f t.parquet --queries 2 --partition-rows 2500 --save out")
    assert run.status == 0, run.err
    found = paribus.load("out")
    assert fields(found.schema) == whole
    assert ("in all but row 5900" in str(found.notes)) == (late in ("formula", "group"))
