"""The fields of a schema: what is refused, and that each survives every way of storing it."""

import pickle

import numpy as np
import pandas as pd
import pytest

import paribus
from paribus import Feature, InputError, Schema

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"term": rng.integers(12, 60, 120), "open": rng.integers(0, 9, 120), "pay": rng.random(120)}
).assign(total=lambda rows: rows["open"] + rng.integers(0, 9, 120))
FULL = (
    Schema.infer(X)
    .require("open <= total")
    .edit("term", values=np.arange(12, 61), helps="down")
    .edit("pay", step="round", independent=True)
)


def test_every_field_survives_files_pickles_and_results(tmp_path):
    paribus.probe(lambda rows: rows["pay"], X, features="pay", schema=FULL).save(
        tmp_path / "a.json"
    )
    copies = [
        Schema.from_toml(FULL.to_toml()),
        pickle.loads(pickle.dumps(FULL)),
        paribus.load(tmp_path / "a.json").schema,
    ]
    assert all(each == FULL and each.requirements == ("open <= total",) for each in copies)
    assert Schema(FULL.values()) != FULL


def test_values_bring_their_own_bounds_unless_those_are_given():
    term = Schema.infer(X).edit("term", values=[84, 6, 36])["term"]
    assert (term.values, term.low, term.high, term.span) == ((6, 36, 84), 6, 84, 78)
    assert Feature("term", "integer", high=60, values=[6, 36, 84]).high == 60


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("integer", {"values": [1.5, 2]}, "kind 'continuous'"),
        ("integer", {"values": ["36"]}, "finite numbers"),
        ("integer", {"values": [1, 9], "special": [9]}, "as a value and as a special"),
        ("integer", {"values": [1, 2], "low": 5, "high": 9}, "within its bounds"),
        ("categorical", {"values": [1, 2]}, "has levels"),
        ("continuous", {"values": [1, 2], "derived": "b + 1"}, "is derived"),
        ("continuous", {"independent": True, "derived": "b + 1"}, "Keep just one"),
        ("continuous", {"helps": "upp"}, "Did you mean 'up'"),
        ("categorical", {"helps": "up", "levels": ("a", "b")}, "no order"),
        ("continuous", {"step": "rounded"}, "or 'round'"),
        ("date", {"step": "round"}, "in days"),
    ],
)
def test_fields_that_make_no_sense_are_refused(kind, fields, message):
    with pytest.raises(InputError, match=message):
        Feature("a", kind, **fields)


def test_a_requirement_names_columns_and_stands_above_the_features():
    with pytest.raises(InputError, match="Did you mean 'total'"):
        FULL.require("open <= totl")
    with pytest.raises(InputError, match="Move it above"):
        Schema.from_toml(Schema.infer(X).to_toml() + 'require = ["open <= total"]\n')


def test_a_requirement_brings_in_a_column_that_the_model_does_not_take():
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit(X[["open", "pay"]], X["pay"])
    schema = FULL.require("term >= 12")
    used = paribus.probe(model, X, features="pay", schema=schema).schema
    assert (list(used), used.requirements) == (["open", "pay", "total"], ("open <= total",))


def test_a_range_from_a_handful_of_rows_is_a_guess_until_it_is_stated():
    schema = Schema.from_toml(Schema.infer(X[:3].assign(home=["a", "b", "a"])).to_toml())
    assert (schema["pay"].guessed, schema["home"].guessed) == (("low", "high"), ("levels",))
    assert schema.edit("pay", low=0)["pay"].guessed == ("high",)
    assert schema.edit("pay", low=0).edit("pay", high=1)["pay"].guessed == ()
    assert not any(each.guessed for each in FULL.values())
