"""A FunctionTransformer that does arithmetic on columns, read as formulas and then verified."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from paribus.core.aliases import TableLike
from paribus.core.arrays import dense
from paribus.core.errors import NotExactError
from paribus.core.isolation import muted
from paribus.data.expression import Expression
from paribus.data.rows import as_rows
from paribus.ir.parsed import Dependence, ModelInput
from paribus.models.sklearn.forcing import Forcing, series_at
from paribus.models.sklearn.formulas import direction
from paribus.models.sklearn.symbolic.calling import called
from paribus.models.sklearn.symbolic.columns import Matrix, SymbolTable
from paribus.models.sklearn.symbolic.frames import Series, SymbolicFrame
from paribus.models.sklearn.symbolic.terms import FLOAT64, Symbol
from paribus.models.sklearn.traced import Feed, Notes, TracedColumn, named

_ROWS = 64
_AWKWARD = ((), (0,), (0, -1, -7.5), (0, np.nan), (0, -1, -7.5, np.nan))
"""What each batch of made-up rows holds beside positive amounts. A step may refuse a batch."""


def arithmetic(
    notes: Notes, step: BaseEstimator, columns: list[TracedColumn], feed: Feed
) -> list[TracedColumn]:
    given = notes.seen(lambda rows: check_array(feed(rows)) if step.validate else feed(rows))
    stand_in = _guessed(step, len(columns)) if given is None else _stand_in(given)
    if len(stand_in.terms) != len(columns):
        raise NotExactError("follows a step of unknown width")
    before = list(stand_in.terms)
    made = called(step.func.function, stand_in, step.kw_args or {})
    notes.overwrites += stand_in.terms != before
    if given is not None:
        _verify(notes, step, given, made.terms)
        _verify_earlier_steps(notes, feed, columns, made.terms)
    traced = [_column(notes, step.func, at, t.formula, columns) for at, t in enumerate(made.terms)]
    return named(traced, made.columns) if isinstance(made, SymbolicFrame) else traced


def _terms(dtypes: Iterable[Any]) -> list[Symbol]:
    return [Symbol(Expression.column(at), dtype) for at, dtype in enumerate(dtypes)]


def _guessed(step: BaseEstimator, width: int) -> SymbolTable:
    terms, names = _terms([FLOAT64] * width), getattr(step, "feature_names_in_", None)
    return (
        Matrix(terms) if names is None or step.validate else SymbolicFrame.of(names.tolist(), terms)
    )


def _stand_in(given: TableLike) -> SymbolTable:
    if type(given) is pd.DataFrame:
        return SymbolicFrame.of(given.columns, _terms(given.dtypes))
    if type(given) is pd.Series:
        return Series(Matrix(_terms([given.dtype]), flat=True), name=given.name)
    if type(given) is not np.ndarray or given.ndim > 2:
        raise NotExactError("is given neither a pandas frame nor a numpy array")
    return Matrix(_terms([given.dtype] * given[0].size), flat=given.ndim == 1)


def _column(
    notes: Notes, forcing: Forcing, at: int, formula: Expression, columns: list[TracedColumn]
) -> TracedColumn:
    used = [columns[int(name)] for name in formula.columns]
    if formula.operation == "column":
        return used[0]
    notes.numbers(used, Dependence.AFFINE)
    known = {name: e for name in formula.columns if (e := columns[int(name)].formula)}
    if len(known) < len(used):
        reason = f"it passes through {forcing.name}, after a step whose arithmetic is not read"
        if len(used) == 1:
            return used[0].becoming(Dependence.UNKNOWN, 0, reason=reason)
        return TracedColumn.mixing(used, reason)
    whole = formula.substituted(known)
    forcing.numbers[at] = number = notes.derive(whole)
    sign = direction(formula, [column.sign for column in columns])
    first = TracedColumn(ModelInput(frozenset([number])), min(each.source for each in used))
    return dataclasses.replace(first, sign=sign, formula=whole)


def _verify(notes: Notes, step: BaseEstimator, given: TableLike, terms: list[Symbol]) -> None:
    formulas = {at: t.formula for at, t in enumerate(terms) if t.formula.operation != "column"}
    products = [part for term in terms for part in term.products]
    trial = Forcing(step.func.function, formulas, products)

    def agrees(rows: TableLike) -> bool:
        kept = deepcopy(rows)
        made = trial(rows, **step.kw_args or {})
        notes.overwrites += not pd.DataFrame(rows).equals(pd.DataFrame(kept))
        plain = ((at, int(t.formula.name)) for at, t in enumerate(terms) if at not in formulas)
        whole = len(made) == len(kept) and pd.DataFrame(made).shape[1] == len(terms)
        return whole and all(_same(series_at(made, a), series_at(kept, b)) for a, b in plain)

    _try_on(given, range(pd.DataFrame(given).shape[1]), agrees)
    step.func.formulas, step.func.products = formulas, products


def _same(first: pd.Series, second: pd.Series) -> bool:
    a, b = (each.to_numpy(object, na_value=None) for each in (first, second))
    return bool((a == b).all())


def _verify_earlier_steps(
    notes: Notes, feed: Feed, columns: list[TracedColumn], terms: list[Symbol]
) -> None:
    """The formulas of the columns that enter must be right too, to the last digit."""
    used = {int(at) for t in terms if t.formula.operands for at in t.formula.columns}
    formulas = {at: formula for at in used if (formula := columns[at].formula)}

    def agrees(rows: TableLike) -> bool:
        own = as_rows(deepcopy(rows))
        given = feed(rows)
        return all(
            np.array_equal(
                formula(lambda at: dense(own.column(int(at)))),
                dense(series_at(given, at)),
                equal_nan=True,
            )
            for at, formula in formulas.items()
        )

    if any(formula.operands for formula in formulas.values()):
        sources = {int(at) for formula in formulas.values() for at in formula.columns}
        _try_on(notes.sample, sorted(sources), agrees)


def _try_on(real: TableLike, places: Iterable[int], agrees: Callable[[TableLike], bool]) -> None:
    outcomes = list(map(partial(_outcome, agrees), [deepcopy(real), *_made_up(real, places)]))
    if False in outcomes:
        raise NotExactError("does not give what its arithmetic would")
    if not outcomes[0] or not any(outcomes[1:]):
        raise NotExactError("can't be tried on made-up rows")


def _outcome(agrees: Callable[[TableLike], bool], rows: TableLike) -> bool | None:
    try:
        with muted(), np.errstate(all="ignore"):
            return agrees(rows)
    except NotExactError:
        return False
    except Exception:  # The user's steps may refuse these rows in any way.
        return None


def _made_up(real: TableLike, places: Iterable[int]) -> Iterator[TableLike]:
    """Batches with the dtypes of the real rows, under an index that shows a misalignment."""
    rng, flat = np.random.default_rng(0), real.ndim == 1 if hasattr(real, "ndim") else False
    table = real.to_frame() if isinstance(real, pd.Series) else real[:, None] if flat else real
    rows = as_rows(table).take(np.zeros(_ROWS, np.int64))
    kinds = {at: getattr(rows.column(at).dtype, "kind", "O") for at in places}
    for awkward in _AWKWARD:
        columns = {}
        for at, kind in kinds.items():
            values = 1 + 10 ** rng.uniform(-1, 2 if kind in "iu" else 5, _ROWS)
            values[rng.permutation(_ROWS)[: 8 * len(awkward)]] = awkward * 8
            if kind in "iuf":
                whole = np.nan_to_num(np.abs(values) if kind == "u" else values).round()
                columns[at] = values if kind == "f" else whole
        made = rows.replace(columns).native
        if isinstance(made, pd.DataFrame):
            made.index = rng.permutation(_ROWS)
        first = series_at(made, 0) if flat else made
        yield first.to_numpy(copy=True) if flat and isinstance(real, np.ndarray) else first
