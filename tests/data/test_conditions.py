"""Conditions hold where pandas says so, and requirements break where SQL does."""

import itertools
import sqlite3

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paribus import InputError, Schema
from paribus.data.conditions import parse_condition
from paribus.data.rows import as_rows
from paribus.data.table import Table

X = pd.DataFrame(
    itertools.product([0, 1, 2.5, np.nan], [0, 1, 3], ["own", "rent", "kin", None]),
    columns=["a", "b", "home"],
)
TESTS = st.sampled_from(
    [
        *(f"a {sign} {other}" for sign in ["<", "<=", "==", "!=", ">=", ">"] for other in "1b"),
        *("a + b > 2", "1 == b", "b in (0, 3)", "a not in (1, 2.5)", "2 * a in (2, 5)"),
        *("home == 'own'", "home != 'kin'", "home in ('own', 'rent')"),
        *("missing(a)", "missing(home)"),
    ]
)
TEXTS = st.recursive(
    TESTS,
    lambda parts: (
        parts.map("not ({})".format)
        | st.builds("({}) {} ({})".format, parts, st.sampled_from(["and", "or"]), parts)
    ),
    max_leaves=5,
)
DATABASE = sqlite3.connect(":memory:")
X.to_sql("X", DATABASE)
TABLE = Table(as_rows(X), Schema.infer(X.iloc[:12].assign(a=0.5 * np.arange(12))))


def holds(text, X):
    return parse_condition(text).holds(X.__getitem__).tolist()


@given(TEXTS)
def test_a_condition_holds_as_in_pandas(text):
    theirs = text.replace("missing(a)", "a.isna()").replace("missing(home)", "home.isna()")
    theirs = theirs.replace("2 * a in (2, 5)", "a in (1, 2.5)")
    assert holds(text, X) == X.eval(theirs, engine="python").tolist()


@given(TEXTS, st.booleans())
def test_a_requirement_breaks_as_a_check_does_in_sql(text, is_held):
    theirs = text.replace("missing(a)", "(a is null)").replace("missing(home)", "(home is null)")
    broken = [each == 0 for (each,) in DATABASE.execute(f"select {theirs} from X")]
    table = Table(as_rows(X[["b"]]), Schema.infer(X[["b"]])) if is_held else TABLE
    domain = table.domain.requiring([parse_condition(text)], as_rows(X))
    assert (~domain.exists(np.arange(len(X)), {})).tolist() == broken


def test_a_row_that_breaks_a_requirement_is_not_made_worse():
    row = X.index[(X.a == 2.5) & (X.b == 1)][:1].repeat(4).to_numpy()
    domain = TABLE.domain.requiring([parse_condition("a <= b")])
    assert domain.allows(row, {0: np.array([0, 2, 2.5, 2.6])}).tolist() == [True] * 3 + [False]


def test_numbers_dates_and_names_mean_what_the_column_holds():
    rows = pd.DataFrame(
        {
            "the rate": np.float32([0.1, 0.2]),
            "opened": pd.to_datetime(["2020-01-01", "2021-06-30"]),
            "owner": [True, False],
            "note": ["a `b`", "c"],
        }
    )
    for text in (
        *("`the rate` <= 0.1", "`the rate` == 0.1", "0 < `the rate` < 0.2", "note == 'a `b`'"),
        *("opened < '2021-01-01'", "opened == '2020-01-01'", "owner", "owner == True"),
    ):
        assert holds(text, rows) == [True, False], text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a + b", "no comparison"),
        ("1 < 2", "two numbers"),
        ("a = 1", "can't be read"),
        ("a is None", "'is'"),
        ("home in 'own'", "no list"),
        ("home in [own]", "as a level"),
        ("home > 'own'", "no date"),
        ("home == own", None),
        ("home > 1", "holds no numbers"),
        ("a == '1'", "quotes"),
    ],
)
def test_a_faulty_condition_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        TABLE.domain.requiring([parse_condition(text)])
