"""Rules about a model, from Python or from a TOML file."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, Name
from paribus.core.documents import Section, parse_toml, read_text, validate
from paribus.core.errors import InputError, amount, one_of, unknown
from paribus.data.neighbourhoods import FeatureLike, position_of
from paribus.data.rows import Rows
from paribus.data.schema import numbers_in, plain
from paribus.models.registry import adapt

VERSION = 1
EXPECTATIONS = {"never-increases": "rise", "never-decreases": "fall", "flat": "range"}
"""What each expectation forbids."""


class _Position(int):
    """A column of a model that knows no names, whatever the table calls it."""


@dataclass(frozen=True)
class Rule:
    """The output "never-increases", "never-decreases" or is "flat" as `feature` grows.

    It applies to the feature's whole range unless `radius` or `delta` is given, and to the rows
    that `where` selects: each of its columns has a value, a list of values, or a table with `min`
    or `max` (both inclusive). Up to `allowed_share` of the rows may break it. `accept="sampled"`
    lets it pass without proof. With a `cutoff` on the output, flipped decisions are counted.
    """

    feature: FeatureLike
    expect: str
    _: KW_ONLY
    name: str = ""
    tolerance: float = 0.0
    radius: float | None = None
    delta: float | None = None
    allowed_share: float = 0.0
    where: Mapping[Name, Any] | None = None
    accept: str = "exact"
    cutoff: float | None = None
    output: Any = None
    scale: str | None = None

    def __post_init__(self) -> None:
        one_of("expect:", self.expect, list(EXPECTATIONS))
        one_of("accept:", self.accept, ("exact", "sampled"))
        one_of("scale", self.scale, ("probability", "raw", None))
        amount("tolerance", self.tolerance, zero=True)
        if amount("allowed_share", self.allowed_share, zero=True) >= 1:
            raise InputError(f"allowed_share is {self.allowed_share}. Give a share below 1.")
        sizes = [
            amount(key, getattr(self, key))
            for key in ("radius", "delta")
            if getattr(self, key) is not None
        ]
        if len(sizes) > 1:
            raise InputError("A rule has both a radius and a delta. Keep one.")
        if self.cutoff is not None:
            amount("The size of cutoff", abs(self.cutoff), zero=True)
        if not self.name:
            feature = getattr(self.feature, "name", self.feature)
            object.__setattr__(self, "name", f"{feature}: {self.expect}")

    @classmethod
    def declared(cls, model: Any) -> list["Rule"]:
        """The monotone constraints that a model declares, as rules to test it by."""
        adapter = adapt(model)
        if not adapter.monotone:
            raise InputError(
                f"{adapter.description} declares no monotone constraints (an XGBoost model file "
                "does not keep them). Write the rules in a file instead."
            )
        classes = adapter.classes or ()
        # With more than two classes, a constraint binds each class's raw score.
        outputs = (
            classes if len(classes) > 2 else classes[1:] or [1 if adapter.is_classifier else None]
        )
        return [
            cls(
                feature := adapter.names[at] if adapter.names else _Position(at),
                expect := "never-decreases" if sign > 0 else "never-increases",
                name=f"{feature}: {expect}"
                + (f" for class {plain(output)!r}" * (len(outputs) > 1)),
                output=plain(output),
                scale="raw" if len(outputs) > 1 else None,
            )
            for at, sign in adapter.monotone.items()
            for output in outputs
        ]

    def _for_columns(self, names: Sequence[Name], known: Sequence[Name] | None) -> "Rule":
        """With the table's name for the feature, if the model has another one, or none."""
        feature, texts = self.feature, [str(name) for name in known or ()]
        if isinstance(feature, _Position) and feature < len(names):
            name = names[feature]
        elif isinstance(feature, str) and feature in texts and feature not in names:
            name = names[texts.index(feature)]
        else:
            return self
        own = re.sub(
            f"^{re.escape(str(feature))}(?=: {self.expect})", lambda _: str(name), self.name
        )
        return dataclasses.replace(self, feature=name, name=own)

    def selects(self, rows: Rows) -> Array:
        chosen = np.ones(len(rows), dtype=bool)
        for name, test in (self.where or {}).items():
            chosen &= _passes(rows.column(position_of(name, rows.names)).rename(name), test)
        return chosen

    def recorded(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        where = {str(name): test for name, test in (self.where or {}).items()}
        return fields | {"feature": getattr(self.feature, "name", self.feature), "where": where}


def _passes(column: pd.Series, test: Any) -> Array:
    if isinstance(test, Mapping):
        for key in test:
            one_of(f"key in the filter on {column.name!r}:", key, ("min", "max"))
        values = numbers_in(column)
        if values is None or not all(isinstance(end, int | float) for end in test.values()):
            raise InputError(
                f"min and max need numbers. List the values of {column.name!r} instead."
            )
        low, high = _as_stored([test.get("min", -np.inf), test.get("max", np.inf)], column)
        return np.asarray((values >= low) & (values <= high))
    return np.asarray(column.isin(_as_stored(_listed(test), column)), dtype=bool)


def _as_stored(values: list[Any], column: pd.Series) -> list[Any]:
    """In a float32 column, 0.1 means the float32 that is nearest to it."""
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    if dtype.kind != "f":
        return values
    return [float(dtype.type(each)) if isinstance(each, float) else each for each in values]


def _listed(test: Any) -> list[Any]:
    return list(test) if isinstance(test, list | tuple | set) else [test]


def require_known_levels(rule: Rule, rows: Rows) -> None:
    """A misspelt level in a filter would quietly shrink what the rule covers."""
    for name, test in (rule.where or {}).items():
        column = rows.column(position_of(name, rows.names))
        numeric = numbers_in(column) is not None
        known = list(getattr(column.dtype, "categories", column.dropna().unique()))
        for level in [] if isinstance(test, Mapping) else _listed(test):
            if level not in known and (isinstance(level, str) or not numeric):
                raise unknown(f"value of {name!r}:", level, list(map(plain, known)))


class _Shared(Section):
    output: str | bool | int | float | None = None
    scale: str | None = None
    cutoff: float | None = None


class _Document(_Shared):
    version: int
    rule: list[dict[str, Any]]


class _Entry(_Shared):
    feature: str | int
    expect: str
    name: str = ""
    tolerance: float = 0.0
    radius: float | None = None
    delta: float | None = None
    allowed_share: float = 0.0
    where: dict[str, Any] | None = None
    accept: str = "exact"


Rules = str | PathLike[str] | Rule | Sequence[Rule]


def as_rules(rules: Rules) -> list[Rule]:
    if isinstance(rules, str | PathLike):
        rules = _read(rules)
    chosen = [rules] if isinstance(rules, Rule) else list(rules)
    if not chosen or not all(isinstance(rule, Rule) for rule in chosen):
        raise InputError(
            "There are no rules to check. Give a TOML file, or a list of Rule objects."
        )
    return chosen


def _read(path: str | PathLike[str]) -> list[Rule]:
    document = validate(_Document, parse_toml(read_text(path), str(path), VERSION), str(path))
    shared = document.model_dump(include=set(_Shared.model_fields), exclude_none=True)
    rules = []
    for number, entry in enumerate(document.rule, 1):
        place = f"{path}, rule {number}"
        fields = validate(_Entry, shared | entry, place).model_dump()
        try:
            rules.append(Rule(**fields))
        except InputError as error:
            raise InputError(f"{place}: ", *error.args) from error
    return rules
