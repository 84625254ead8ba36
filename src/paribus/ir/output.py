"""The one number under study: which class, on which scale, and how to ask the model for it."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, Scale, TableLike
from paribus.core.arrays import Array, Name, blocks
from paribus.core.errors import (
    Argument,
    InputError,
    ModelError,
    ParibusError,
    first_line,
    listing,
    one_of,
    unknown,
)
from paribus.data.columns import plain
from paribus.data.rows import Rows
from paribus.ir.adapter import Adapter
from paribus.ir.answers import numbers_of
from paribus.ir.decisions import DECISION, decisions, total_of
from paribus.ir.steadiness import Watch

_ROWS_LOOKED_AT = 1_000
"""Enough to name the cause of an error."""

_BATCH_ROWS = 40_000


@dataclass(frozen=True)
class Output:
    """`column` is None where each row follows the class that is predicted for it.

    With `lead`, the number is that class's score minus the best other's, and is at least 0
    exactly where the class is the one predicted.
    """

    scale: str
    classes: tuple[Any, ...]
    is_classifier: bool
    column: int | None
    lead: bool = False

    def columns(self, scores: Array) -> Array:
        """The column that each of these unchanged rows follows."""
        if self.column is None:
            return np.asarray(scores.argmax(axis=1))
        return np.full(len(scores), self.column)

    def widen(self, scores: Array) -> Array:
        """One column per class, also where a binary classifier gave only the second."""
        if scores.shape[1] > 1 or len(self.classes) == 1:
            return scores
        if self.scale == "points":  # They belong to the row, and to neither class.
            return np.column_stack([scores, scores])
        return np.column_stack([total_of(self.scale) - scores, scores])

    def pick(self, scores: Array, columns: Array) -> Array:
        if self.lead:
            return _lead(self.widen(scores), columns)
        if self.column is None:
            return scores[np.arange(len(scores)), columns]
        if scores.shape[1] == 1 and self.column == len(self.classes) - 1:
            return scores[:, 0]
        return self.widen(scores)[:, self.column]

    def words(self, column: int | None = None) -> str:
        column = self.column if column is None else column
        if self.scale == "points":
            return "score in points"
        if not self.is_classifier:
            noun = "raw score" if self.scale == "raw" else "prediction"
            return noun if len(self.classes) == 1 else f"{noun} {self.classes[column or 0]!r}"
        which = "the predicted class" if column is None else f"class {self.classes[column]!r}"
        if self.scale == DECISION:
            return f"decision for {which}"
        noun = "probability" if self.scale == "probability" else "raw score"
        return f"{noun} of {which}"


def _lead(scores: Array, columns: Array) -> Array:
    rows = np.arange(len(scores))
    others = scores.copy()
    others[rows, columns] = -np.inf
    lead = scores[rows, columns] - others.max(axis=1)
    loses_tie = (lead == 0) & (scores.argmax(axis=1) != columns)
    return np.where(loses_tie, -np.finfo(np.float64).tiny, lead)


def choose_scale(adapter: Adapter, scale: str | None) -> str:
    if scale is None or scale in adapter.scales or (scale == DECISION and adapter.is_classifier):
        return scale or adapter.scales[0]
    one_of("scale", scale, get_args(Scale))
    remedy = "Leave scale out"
    if scale == DECISION:
        remedy += ", or say what it approves with paribus.Policy(model, approve=...)"
    elif adapter.scales == ("value",) and scale != "points":
        remedy += ', or say what it returns with paribus.Model(model, returns="logits")'
    raise InputError(f"{adapter.description} has no {scale} scale. {remedy}.")


def choose_output(adapter: Adapter, output: Level, scale: str, width: int) -> Output:
    """Decide which column is meant, for a model that answers with `width` columns."""
    if adapter.scorer is not None and scale != DECISION:
        is_own = output is None or output in (adapter.classes or ())
        return choose_output(adapter.scorer, adapter.scored if is_own else output, scale, width)
    if adapter.scorer is not None and _is_class_of_the_score(adapter, adapter.scorer, output):
        raise InputError(
            f"{output!r} is a class of the model inside, and a policy is studied by its own: "
            f"{listing(adapter.classes or ())}. Name one of those, or for the score, the scale "
            f"{adapter.scorer.scales[0]!r}."
        )
    expected = max(width, 2) if adapter.is_classifier else width
    names = adapter.answer_names if len(adapter.answer_names or ()) == width else None
    labels = adapter.classes or (None if adapter.is_classifier else names) or range(expected)
    classes = tuple(map(plain, labels))
    if len(classes) != expected:
        raise ModelError(
            f"{adapter.description} has {len(classes)} classes but returns {width} columns. "
            "Give one label per column, or wrap the column that you mean in a function."
        )
    if adapter.is_numbered and str(output).isdecimal() and str(output) not in map(str, classes):
        output = dict(enumerate(classes)).get(int(str(output)), output)
    if output is not None and names:
        output = _label_of_column(output, names, classes)
    if output is not None and expected == 1 and str(output) != str(classes[0]):
        raise InputError(
            f"{adapter.description} returns one value, and has no class {output!r}. Name no "
            "output, and for recourse want one above or below a cut-off. If its numbers are "
            "labels, ask for the scale 'decision'."
        )
    if output is not None:
        column: int | None = class_position(output, classes)
    elif adapter.is_classifier:
        column = 1 if expected == 2 else None
    elif width == 1:
        column = 0
    elif names:
        raise InputError(
            f"{adapter.description} returns {width} values per row: {listing(names)}. Choose one "
            "with ",
            Argument("output"),
            ', or say what they are with paribus.Model(model, returns="logits" or '
            '"probabilities").',
        )
    else:
        raise InputError(
            f"{adapter.description} returns {width} values per row. Choose one with ",
            Argument("output"),
            ', or say what they are with paribus.Model(model, returns="logits" or '
            '"probabilities").',
        )
    return Output(scale, classes, adapter.is_classifier, column)


def _is_class_of_the_score(policy: Adapter, scorer: Adapter, label: Level) -> bool:
    own, inner = (set(map(str, each.classes or ())) for each in (policy, scorer))
    return label is not None and str(label) in inner - own


def _label_of_column(output: Level, names: tuple[Name, ...], classes: tuple[Level, ...]) -> Level:
    """A column of a table is told by its label, or else by its name, or else by its position."""
    if plain(output) in classes or str(output) in map(str, classes):
        return output
    own = classes[-len(names) :]
    spellings = [list(map(str, names))]
    if own == names:
        spellings.append(list(map(str, range(len(names)))))
    for texts in spellings:
        if str(output) in texts:
            return own[texts.index(str(output))]
    raise unknown("column of numbers", output, list(dict.fromkeys([*names, *classes])))


def class_position(label: Level, classes: tuple[Level, ...]) -> int:
    for position, known in enumerate(classes):
        if plain(label) == known:
            return position
    texts = [str(known) for known in classes]
    if str(label) in texts:
        return texts.index(str(label))
    raise unknown("class", label, classes)


def batch_size(rows: Rows) -> int:
    cells = max(1, math.prod(rows.data.shape[1:]))
    return max(1, min(_BATCH_ROWS, rows.kind.budget.batch_cells // cells))


def predict_scores(adapter: Adapter, rows: Rows, scale: str) -> Array:
    """The model's scores for these rows, in its own precision, refused unless all are finite."""
    if len(rows) > (size := batch_size(rows)):
        parts = [
            predict_scores(adapter, rows.take(part), scale) for part in blocks(len(rows), size)
        ]
        return np.concatenate(parts)
    try:
        if scale == DECISION:
            scores = decisions(adapter, rows.native)
        else:
            scores = numbers_of(adapter, adapter.scores(rows.native, scale))
        scores = scores if scores.dtype.kind == "f" else scores.astype(np.float64)
    except (ParibusError, MemoryError):
        raise
    except Exception as error:
        takes = rows.kind.expected(rows.data.shape[1:])
        raise ModelError(
            f"{adapter.description} failed on the rows that it was given ({first_line(error)}). "
            f"Check that it takes {takes}."
        ) from error
    if scores.shape[:1] != (len(rows),) or scores.ndim > 2 or not scores.size:
        raise ModelError(
            f"{adapter.description} returned shape {scores.shape} for {len(rows)} rows. "
            "It must return one number, or one list of numbers, per row."
        )
    scores = scores.reshape(len(rows), -1)
    if not np.isfinite(scores).all():
        failed = rows.take(np.flatnonzero(~np.isfinite(scores).all(axis=1))[:_ROWS_LOOKED_AT])
        raise ModelError(
            f"{adapter.description} returned NaN or an infinity, so nothing can be said about "
            f"it. {_remedy(failed)}"
        )
    return scores


def _remedy(failed: Rows) -> str:
    """For the rows that got no number."""
    if not failed.kind.is_table:
        return "Make it give a number, or one of its classes, for every input."
    gaps = np.array([pd.isna(failed.column(at)) for at in range(len(failed.names))])
    if not gaps.any(axis=0).all():
        return "Fill the missing values that it can't take, or narrow the bounds in the schema."
    names = [name for name, own in zip(failed.names, gaps, strict=True) if own.any()]
    return f"Fill the missing values in {listing(names)}, or leave those rows out."


class Oracle:
    """The user's own model, reduced to the output. Everything that is replayed goes through it.

    It is never called from two threads at once, since not every model can take that.
    """

    def __init__(self, adapter: Adapter, output: Output) -> None:
        self.output, self._watch = output, Watch(adapter, predict_scores)
        self._lock = threading.Lock()

    @property
    def adapter(self) -> Adapter:
        return self._watch.adapter

    def __reduce__(self) -> tuple[object, ...]:
        return Oracle, (self.adapter, self.output)

    def of_member(self, ask: Callable[[TableLike], Array], rows: Rows, _: Array) -> Array:
        """The one score of a part of the model. It is NaN if that fails, as the whole then will."""
        with self._lock, suppress(Exception):
            return ask(rows.native)
        return np.full(len(rows), np.nan)

    def __call__(self, rows: Rows, columns: Array) -> Array:
        return self.output.pick(self.scores(rows).astype(np.float64, copy=False), columns)

    def scores(self, rows: Rows) -> Array:
        """Of every class."""
        with self._lock:
            return self._watch.scores(rows, self.output.scale)
