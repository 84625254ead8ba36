"""The tables, limits and models on which plans are compared."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

import paribus
from benchmarks.plan_limits import Column

_ADULT = (
    "age,workclass,fnlwgt,education,education_num,marital,occupation,relationship,race,sex,"
    "capital_gain,capital_loss,hours,country,income"
)


class Case(NamedTuple):
    """`raw` has the categories as text. `X` has them as indicators, which every peer can read."""

    name: str
    raw: pd.DataFrame
    X: pd.DataFrame
    y: Any
    schema: paribus.Schema
    columns: list[Column]

    def encoded(self, raw: pd.DataFrame) -> pd.DataFrame:
        values = {name: raw[name].to_numpy() for name in self.raw}
        parts = [
            values[each.group] == each.name.removeprefix(f"{each.group} ")
            if each.group
            else values[each.name]
            for each in self.columns
        ]
        return pd.DataFrame(np.column_stack(parts).astype(float), columns=self.X.columns)


def _case(name: str, raw: pd.DataFrame, y: Any, frozen: Sequence[str], up: Sequence[str]) -> Case:
    complete = raw.notna().all(axis=1)
    raw, y = raw[complete].reset_index(drop=True), y[complete].to_numpy(dtype=int)
    texts = list(raw.select_dtypes(exclude="number"))
    # In single precision, all three libraries put a value on the same side of a threshold.
    raw = raw.astype({key: object if key in texts else np.float32 for key in raw})
    raw = raw.astype({key: float for key in raw if key not in texts})
    X = pd.get_dummies(raw, prefix_sep=" ", dtype=float)
    schema = paribus.Schema.infer(X)
    groups = {column: text for text in texts for column in X if column.startswith(f"{text} ")}
    for text in texts:
        schema = schema.group(text, [column for column in groups if groups[column] == text])
    for key in schema:
        schema = schema.edit(key, frozen=key in frozen, direction="up" if key in up else None)
    columns = [_column(key, schema[groups.get(key, key)]) for key in X]
    return Case(name, raw, X, y, schema, columns)


def _column(name: str, of: paribus.Feature) -> Column:
    if of.columns:
        return Column(name, 0, 1, 1, True, of.frozen, None, str(of.name))
    whole = of.kind == "integer"
    return Column(name, of.low, of.high, of.span, whole, of.frozen, of.direction, None)


def coded(case: Case) -> Case:
    """With each category as its codes, and nothing frozen. Veritas knows of no groups."""
    texts = case.raw.select_dtypes(exclude="number")
    X = case.raw.assign(**{key: pd.factorize(each, sort=True)[0] for key, each in texts.items()})
    with warnings.catch_warnings(action="ignore"):
        schema = paribus.Schema.infer(X := X.astype(float))
    return Case(case.name, X, X, case.y, schema, [_column(key, schema[key]) for key in X])


def credit() -> Case:
    X, y = paribus.credit_data()
    frozen, up = ["Age", "Marital", "Records"], ["Seniority", "Income", "Assets"]
    return _case("`credit_data`", X, y == "good", frozen, up)


def cases() -> Iterator[Case]:
    yield credit()
    if not os.environ.get("PARIBUS_DATA"):
        print("\n`hmeq` and Adult are left out: PARIBUS_DATA does not name a folder of data sets.")
        return
    folder = Path(os.environ["PARIBUS_DATA"])
    X = pd.read_csv(folder / "credit/hmeq.csv")
    repaid = X.pop("BAD") == 0
    yield _case("`hmeq`", X, repaid, ["REASON", "DEROG"], ["YOJ", "CLAGE"])
    X = pd.read_csv(
        folder / "uci/adult.data", names=_ADULT.split(","), skipinitialspace=True, na_values="?"
    ).drop(columns=["fnlwgt", "education", "country"])
    rich = X.pop("income") == ">50K"
    frozen = ["age", "marital", "relationship", "race", "sex"]
    yield _case("Adult", X, rich, frozen, ["education_num"])


def models() -> dict[str, Any]:
    shared = {"n_estimators": 100, "n_jobs": 1, "random_state": 0}
    return {
        "XGBoost": XGBClassifier(max_depth=4, **shared),
        "LightGBM": LGBMClassifier(num_leaves=16, verbose=-1, **shared),
        "Forest": RandomForestClassifier(max_depth=5, **shared),
    }
