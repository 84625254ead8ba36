"""A function that returns labels, as a classifier whose only scale is the decision."""

import string
from collections.abc import Sequence

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, blocks
from paribus.core.errors import ModelError, NotExactError, listing
from paribus.core.isolation import muted
from paribus.data.columns import plain
from paribus.data.rows import Rows
from paribus.ir.adapter import EVERY_CLASS, Adapter
from paribus.ir.decisions import DECISION
from paribus.ir.output import batch_size
from paribus.ir.parsed import ParsedModel
from paribus.ir.wrapper import Wrapper

_ANOTHER = "another label"
"""The second class of a function that gives all rows one label."""
_MOST_CLASSES = 1_000
_AROUND = string.whitespace + ".!*\"'`"
"""What a language model puts around an answer. Not a plus or a minus, as in the grade "A-"."""
_SHOWN_LETTERS = 80


def spelt_by(label: Level, classes: Sequence[Level]) -> list[bool]:
    """Which of the listed classes a label is. "yes." is "Yes", if it can be no other."""
    if any(same := _same(label, classes)):
        return same
    bare = [str(each).strip(_AROUND).casefold() for each in (label, *classes)]
    alike = [each == bare[0] for each in bare[1:]]
    return alike if sum(alike) == 1 else same


def _same(label: Level, classes: Sequence[Level]) -> list[bool]:
    """The command can only spell a class as text."""
    return [label == each or str(label) == str(each) for each in classes]


class LabelAdapter(Wrapper):
    """If the `classes` are only those that were seen, a new label counts as none of them. If they
    are listed, it is refused: "Yes, gladly" and "No" would pass for the same decision."""

    def __init__(self, inner: Adapter, classes: tuple[Level, ...]) -> None:
        super().__init__(inner)
        self.scales, self.is_classifier, self.classes = (DECISION,), True, classes

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.predicts(rows, EVERY_CLASS)

    def predicts(self, rows: TableLike, column: int | slice) -> Array:
        labels = _labels(self.inner, rows)
        if labels is None or pd.isna(labels).any():
            raise ModelError(
                f"{self.description} gave some rows no label, or several. It must return one "
                "label for each row."
            )
        codes, seen = pd.factorize(labels)
        marks = [self._marks(plain(own)) for own in seen]
        return np.asarray(np.array(marks)[codes][:, column])

    def _marks(self, label: Level) -> list[bool]:
        classes = self.classes or ()
        if self.inner.classes is None:
            return _same(label, classes)
        if not any(marks := spelt_by(label, classes)):
            shown = label[:_SHOWN_LETTERS] if isinstance(label, str) else label
            raise ModelError(
                f"{self.description} answered {shown!r}, which is none of its classes "
                f"{listing(classes)}. Make it return one of them, or list one more, such as "
                '"other", for it to return then.'
            )
        return marks

    def read(self, rows: TableLike) -> ParsedModel:
        raise NotExactError(f"{self.description} gives labels alone")


def labelled(adapter: Adapter, rows: Rows, scale: str | None, output: Level) -> Adapter:
    """The model as a classifier, if it returns text or truth values, or whole numbers that are
    said to be labels. Its classes are those that the user lists, or else those of these rows."""
    try:
        with muted():
            first = _labels(adapter, rows.take(np.zeros(2, np.int64)).native)
    except Exception:  # It is asked again as any model is, and then the cause is explained.
        return adapter
    if first is None or not _are_labels(first, scale == DECISION or adapter.classes is not None):
        return adapter
    if adapter.classes is not None:
        return LabelAdapter(adapter, adapter.classes)
    if pd.api.types.infer_dtype(first) == "boolean":
        return LabelAdapter(adapter, (False, True))
    return LabelAdapter(adapter, _classes(adapter, rows, output))


def with_the_same_classes(functions: Sequence[Adapter]) -> list[Adapter]:
    """For those that `labelled` has made."""
    seen = {label for each in functions for label in each.classes or ()}
    classes = _in_order(seen - {_ANOTHER} if len(seen) > 2 else seen)
    return [LabelAdapter(each.inner, classes) for each in functions if isinstance(each, Wrapper)]


def _in_order(labels: set[Level]) -> tuple[Level, ...]:
    return tuple(sorted(labels, key=lambda each: (each != _ANOTHER, isinstance(each, str), each)))


def _labels(adapter: Adapter, rows: TableLike) -> Array | None:
    """None for an answer that is not one column."""
    answer = np.asarray(adapter.scores(rows, "value"))
    return answer.ravel() if answer.ndim and answer.size == len(answer) else None


def _are_labels(answer: Array, is_said_so: bool) -> bool:
    kind = pd.api.types.infer_dtype(answer)
    if kind in ("string", "bytes", "boolean"):
        return True
    return is_said_so and kind in ("integer", "floating") and bool((answer % 1 == 0).all())


def _classes(adapter: Adapter, rows: Rows, output: Level) -> tuple[Level, ...]:
    seen: set[Level] = set()
    for part in blocks(len(rows), batch_size(rows)):
        if (labels := _labels(adapter, rows.take(part).native)) is not None:
            seen.update(map(plain, pd.unique(labels[pd.notna(labels)])))
        if len(seen) > _MOST_CLASSES:
            raise ModelError(
                f"{adapter.description} returned more than {_MOST_CLASSES:,} different labels. "
                "Return a few classes, or numbers."
            )
    if len(classes := _in_order(seen)) != 1:
        return classes
    if classes[0] in (0, 1):
        return 0, 1
    is_new = output is not None and str(output) != str(classes[0])
    return (classes[0], output) if is_new else (_ANOTHER, classes[0])
