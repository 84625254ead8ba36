"""skrub's steps. The library is optional, and is never imported here."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.ir.parsed import Composed, Dependence
from paribus.models.estimator import is_own
from paribus.models.sklearn.by_name import ENCODED, unknown
from paribus.models.sklearn.forcing import private
from paribus.models.sklearn.traced import Feed, Notes, Traced, TracedColumn, named

_UNCHANGING = ("CleanNullStrings", "DropUninformative", "PassThrough", "Drop")
"""These hand on a column of numbers as it is, if at all."""
_TO_LEVELS = ("CleanCategories", "ToCategorical", "ToStr")
_OVERFLOWING = 1e9
"""A squashed value is 0 again where its square overflows, which takes a far larger one."""


def trace_of(step: Any) -> Callable[..., Traced] | None:
    return _TRACES[type(step).__name__] if is_own(step, "skrub", _TRACES) else None


def rounds_to_float32(step: Any) -> bool:
    return is_own(step, "skrub", ("TableVectorizer",))


def _vectorizer(
    notes: Notes, step: Any, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    """Each column goes through steps of its own, and gives the outputs in `input_to_outputs_`."""
    inputs = list(step.all_processing_steps_)
    if len(inputs) != len(columns):
        return None
    made: dict[Name, TracedColumn] = {}
    for at, name in enumerate(inputs):
        outputs = getattr(step, "input_to_outputs_", {}).get(name, [name])
        own = Composed(feed, partial(_column, at))
        traced = _through(notes, step.all_processing_steps_[name], columns[at], own, len(outputs))
        made |= zip(outputs, traced, strict=False)
    return named([made[name] for name in step.all_outputs_], step.all_outputs_)


def _column(at: int, table: TableLike) -> TableLike:
    frame = nw.from_native(pd.DataFrame(table) if isinstance(table, np.ndarray) else table)
    return frame[:, at].to_native()


def _through(
    tracer: Any, steps: list[Any], column: TracedColumn, feed: Feed, width: int
) -> list[TracedColumn]:
    """For one column. A dict at the end holds the casts of its outputs to float32."""
    is_cast = bool(steps) and isinstance(steps[-1], Mapping)
    made = [column]
    for step in steps[:-1] if is_cast else steps:
        kind, is_amount = type(step).__name__, made[0].input.shape < Dependence.UNKNOWN
        if is_own(step, "skrub", ("ToFloat", "ToFloat32")):
            made = [each.becoming(Dependence.AFFINE) for each in made]
        elif is_own(step, "skrub", _TO_LEVELS):
            tracer.note_levels(made[0], _levels(steps))
            made = [unknown(made, ENCODED)]
        elif is_amount and type(step).__module__.startswith("sklearn.") and private(step) is step:
            made = tracer.through(step, made, Composed(feed, _as_frame), width)
        elif not is_own(step, "skrub", _UNCHANGING):
            made = [unknown(made, f"it passes through {kind}, which is not read")]
        feed = Composed(feed, step.transform)
    made = made * width if len(made) == 1 else made
    return [each.becoming(Dependence.AFFINE) for each in made] if is_cast else made


def _as_frame(column: TableLike) -> TableLike:
    return column.to_frame()


def _levels(steps: list[Any]) -> list[str]:
    """Those of its encoder, unless they may be numbers that skrub has turned into text."""
    listed = next((each.categories_[0] for each in steps if hasattr(each, "categories_")), ())
    texts = [level for level in listed if isinstance(level, str)]
    is_number = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").notna().any()
    return [] if is_number or {"True", "False"} & set(texts) else texts


def _squashed(notes: Notes, step: Any, columns: list[TracedColumn], feed: Feed, _: Any) -> Traced:
    def result(at: int, rows: TableLike) -> Array:
        given = feed(rows)
        made = dense(step.transform(given))[:, at]
        is_overflow = (made == 0) & (np.abs(dense(given)[:, at]) > _OVERFLOWING)
        return np.where(is_overflow & ~step.zero_cols_[at], np.nan, made)

    if step.n_features_in_ != len(columns):
        return None
    curved = notes.numbers(columns, Dependence.MONOTONE)
    return [column.defined_on(partial(result, at)) for at, column in enumerate(curved)]


def _selected(notes: Notes, step: Any, columns: list[TracedColumn], feed: Feed, _: Any) -> Traced:
    """These keep no list of their inputs, so the names are those of the frame that they get."""
    seen = notes.seen(feed)
    inputs = [each.name for each in columns] if seen is None else list(seen.columns)
    outputs = list(step.get_feature_names_out())
    if len(inputs) != len(columns) or any(inputs.count(name) != 1 for name in outputs):
        return None
    return named([columns[inputs.index(name)] for name in outputs], outputs)


def _applied(tracer: Any, step: Any, columns: list[TracedColumn], feed: Feed, _: Any) -> Traced:
    """`ApplyToCols` gives its step one column at a time, or all the chosen ones as a frame."""
    if len(step.all_inputs_) != len(columns):
        return None
    trace = _each_column if hasattr(step, "transformers_") else _as_one_frame
    made = trace(tracer, step, dict(zip(step.all_inputs_, columns, strict=True)), feed)
    return named(made, step.all_outputs_) if len(made) == len(step.all_outputs_) else None


def _each_column(
    tracer: Any, step: Any, given: dict[Name, TracedColumn], feed: Feed
) -> list[TracedColumn]:
    made = []
    for at, (name, column) in enumerate(given.items()):
        if step.keep_original or name not in step.transformers_:
            made.append(column)
        if name in step.transformers_:
            own, width = Composed(feed, partial(_column, at)), len(step.input_to_outputs_[name])
            made += _through(tracer, [step.transformers_[name]], column, own, width)
    return made


def _as_one_frame(
    tracer: Any, step: Any, given: dict[Name, TracedColumn], feed: Feed
) -> list[TracedColumn]:
    inner, used, width = step.transformer_, list(step.used_inputs_), len(step.created_outputs_)
    kept = [column for name, column in given.items() if step.keep_original or name not in used]
    chosen = [given[name] for name in used]
    if not width:
        return kept
    if private(inner) is not inner:  # The copy, whose results can be overridden, would not be run.
        reason = f"it passes through {type(inner).__name__} in ApplyToCols, which is not read"
        return kept + [unknown(chosen, reason)] * width
    return [*kept, *tracer.through(inner, chosen, Composed(feed, itemgetter(used)), width)]


_TRACES: dict[str, Callable[..., Traced]] = {
    "ApplyToCols": _applied,
    "DropCols": _selected,
    "SelectCols": _selected,
    "TableVectorizer": _vectorizer,
    "Cleaner": _vectorizer,
    "SquashingScaler": _squashed,
}
