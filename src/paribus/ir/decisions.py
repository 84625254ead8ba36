"""The scale "decision": 1 for the class that a model gives a row, and 0 for the others.

It is asked through the model's own `predict`, and read as one more link after the model's score.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Final

import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError
from paribus.data.rows import as_rows
from paribus.ir import links
from paribus.ir.adapter import EVERY_CLASS, FLOAT32_EPSILON, Adapter, Threshold
from paribus.ir.answers import numbers_of
from paribus.ir.parsed import Composite, Member, ParsedModel

DECISION: Final = "decision"


def total_of(scale: str) -> float:
    """What the scores of two classes add up to."""
    return 1.0 if scale in ("probability", DECISION) else 0.0


def decisions(adapter: Adapter, rows: TableLike) -> Array:
    """One column for each class. Without a `predict`, the scores decide."""
    if (own := adapter.predicts(rows, EVERY_CLASS)) is not None:
        return own.astype(np.float64)
    first = adapter.threshold(0)
    scale = adapter.scales[0] if first is None else first.scale
    scores = np.reshape(numbers_of(adapter, adapter.scores(rows, scale)), (len_of(rows), -1))
    scores = scores.astype(np.float64)
    if scores.shape[1] == 1:
        scores = np.hstack([total_of(scale) - scores, scores])
    given = np.eye(scores.shape[1])[scores.argmax(axis=1)]
    for column in range(scores.shape[1]):
        if (cutoff := adapter.threshold(column)) is not None:
            given[:, column] = (scores[:, cutoff.column] >= cutoff.value) == cutoff.above
    return np.where(np.isnan(scores).any(axis=1, keepdims=True), np.nan, given)


def len_of(rows: TableLike) -> int:
    """A sparse matrix has no `len`, and a list of texts no shape."""
    return int(rows.shape[0]) if hasattr(rows, "shape") else len(rows)


def on_scale(adapter: Adapter, parsed: ParsedModel, rows: TableLike, scale: str) -> ParsedModel:
    """From what the adapter has read for these rows, the structure and link of one scale."""
    if scale == DECISION and DECISION not in adapter.scales:
        return replace(parsed, links={**parsed.links, scale: _decision(adapter, parsed, rows)})
    parsed = parsed.by_scale.get(scale, parsed)
    _link(adapter, parsed, scale)
    return parsed


def _link(adapter: Adapter, parsed: ParsedModel, scale: str) -> links.Link:
    if scale not in parsed.links:
        raise NotExactError(f"how {adapter.description} reaches this scale is not read")
    return parsed.links[scale]


def blur_of(adapter: Adapter, rows: TableLike) -> float:
    """Some models compute in the precision of their input."""
    table = as_rows(rows)
    dtypes = (table.column(at).dtype for at in range(len(table.names)))
    is_narrow = any(pd.api.types.is_float_dtype(each) and "64" not in str(each) for each in dtypes)
    return links.blur(max(adapter.epsilon, FLOAT32_EPSILON) if is_narrow else adapter.epsilon)


def _decision(adapter: Adapter, parsed: ParsedModel, rows: TableLike) -> links.Decision:
    count, blur = len(adapter.classes or decisions(adapter, rows)[0]), blur_of(adapter, rows)
    try:
        first, cutoff = adapter.threshold(0), adapter.threshold(1)
    except ModelError as error:  # Its labels can still be asked for.
        raise NotExactError("the rule by which it picks a class is not read") from error
    scale = adapter.scales[0] if cutoff is None else cutoff.scale
    score = _link(adapter, parsed, scale)
    if first is not None and cutoff is not None and first.column != cutoff.column:
        every = tuple(range(count))  # Each of several labels has its own column's cut-off.
        return links.Decision(score, every, blur, (cutoff.value, math.inf))
    return decision_of(score, scale, count, cutoff, blur)


def decision_of(
    score: links.Link, scale: str, count: int, cutoff: Threshold | None, blur: float
) -> links.Decision:
    """For each of `count` classes, or for the second of two, which may have a `cutoff`."""
    if count > 2:
        keeps_order = score in (links.softmax, links.log_softmax)
        return links.Decision(links.identity if keeps_order else score, tuple(range(count)), blur)
    cutoff = cutoff or Threshold.exceeded(scale, 1, total_of(scale) / 2)
    ends = (cutoff.value, math.inf) if cutoff.above else (-math.inf, cutoff.value)
    return links.Decision(score, (-1,), blur, ends_for_second_class(ends, scale, cutoff.column))


def ends_for_second_class(
    ends: tuple[float, float], scale: str, column: int
) -> tuple[float, float]:
    """From the ends for one of two classes. A link may give the second class alone."""
    if column == 1 or scale == "points":
        return ends
    return total_of(scale) - ends[1], total_of(scale) - ends[0]


def deciding(
    parsed: ParsedModel, scale: str, decision: Callable[[links.Link], links.Link]
) -> ParsedModel:
    """With a `decision` made of its link on this scale. Behind a gate, each member gets its own."""
    link = parsed.links[scale]
    if not isinstance(link, links.Gated) or not isinstance(parsed.structure, Composite):
        return replace(parsed, links={DECISION: decision(links.unwidened(link))})
    if None in link.picks:
        raise NotExactError("a policy that decides by another policy's refusals is not read")
    gate, *members = parsed.structure.members
    decided = (Member(deciding(each.model, each.scale, decision), DECISION) for each in members)
    return ParsedModel(Composite((gate, *decided)), {DECISION: link})
