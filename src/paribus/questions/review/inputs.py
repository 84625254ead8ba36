"""A review of a model of images, sequences or texts, which has no columns to advise on."""

from collections.abc import Sequence
from typing import Any

from paribus.core.aliases import ModelLike, TableLike
from paribus.data.rows import as_rows
from paribus.data.texts import are_strings, text_columns
from paribus.ir.adapter import Adapter
from paribus.ir.wants import Want
from paribus.questions.check.rules import Rule
from paribus.questions.check.verb import check
from paribus.questions.compare.verb import compare
from paribus.questions.shortcuts.verb import shortcuts
from paribus.study.result import Result
from paribus.study.texts import are_texts

_WORDS = 3
"""A column's strings are texts, and no levels, if most have this many words and differ."""


def is_table(model: Adapter, X: TableLike, rules: Sequence[Rule]) -> bool:
    features = [each for rule in rules for each in rule._features]
    if are_strings(X) or model.has_tokenizer or (features and are_texts(model, X, features)):
        return False
    rows = as_rows(X)
    if not rows.kind.has_columns:
        return False
    if len(text_columns(rows)) < len(rows.names):
        return True
    cells = rows.column(0).dropna().astype(str)
    return bool(cells.str.split().str.len().median() < _WORDS or cells.nunique() <= len(cells) / 2)


def asked(
    model: Adapter,
    previous: ModelLike | None,
    X: TableLike,
    want: Want | None,
    rules: list[Rule] | None,
    y: object,
    time_limit: float,
    **shared: Any,
) -> dict[str, Result]:
    """Each verb opens the inputs in its own way, since a text's features are its edits."""
    parts: dict[str, Result] = {}
    if rules is not None:
        parts["check"] = check(model, X, rules, time_limit=time_limit, **shared)
    if previous is not None:
        parts["compare"] = compare(previous, model, X, want=want, y=y, **shared)
    own = {name: shared[name] for name in ("output", "rng", "progress")}
    return parts | {"shortcuts": shortcuts(model, X, **own)}
