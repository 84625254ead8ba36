"""A model that is asked about each distinct input once."""

import contextlib
import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.isolation import muted
from paribus.data.paths import as_array
from paribus.data.rows import ArrayRows, Rows
from paribus.ir.adapter import Adapter
from paribus.ir.decisions import DECISION
from paribus.ir.output import predict_scores
from paribus.ir.steadiness import Watch
from paribus.ir.wrapper import Wrapper

Key = TypeVar("Key", bound=str | bytes)
_BATCH = 256
"""For a model that does not make its own batches."""


def _batches(keys: list[Key], model: Adapter) -> list[list[Key]]:
    """Texts of like length share a batch, which spares a model the padding."""
    order, size = sorted(keys, key=len), max(len(keys), 1) if model.is_steady else _BATCH
    return [order[at : at + size] for at in range(0, len(order), size)]


class AskedAhead(Wrapper):
    """A function of strings, whose answers are looked at to see whether they are labels.

    They are held until they are asked for in earnest, since each may have been paid for.
    """

    def __init__(self, inner: Adapter, texts: list[str]) -> None:
        super().__init__(inner)
        self.held: dict[str, Array] = {}
        self.is_looked_at = True
        # If it fails or gives a table, it is asked again as any model is.
        with contextlib.suppress(Exception), muted():
            for part in _batches(list(dict.fromkeys(texts)), inner):
                answers = inner.scores(list(part), "value")
                if not isinstance(answers, list | tuple | np.ndarray):
                    break
                self.held |= dict(zip(part, np.array(answers), strict=True))

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        if not (isinstance(rows, list) and all(text in self.held for text in rows)):
            return super().scores(rows, scale)
        answers = np.array([self.held[text] for text in rows])
        for text in () if self.is_looked_at else rows:
            self.held.pop(text, None)
        return answers


class Remembering(Wrapper):
    """A kept answer can't change, so it is steady. The model behind it has a watch of its own."""

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner)
        self.watch, self.is_steady = Watch(inner, predict_scores), True
        self.known: dict[tuple[str, str | bytes], Array] = {}

    @abstractmethod
    def keyed(self, rows: TableLike) -> tuple[Rows, Sequence[str | bytes]]:
        """The rows, and what tells each from any other."""

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        own, keys = self.keyed(rows)
        places = {key: at for at, key in enumerate(keys) if (scale, key) not in self.known}
        for part in _batches(list(places), self.inner):
            batch = own.take(np.array([places[key] for key in part]))
            answers = self.watch.scores(batch, scale).copy()
            self.known.update(zip(((scale, key) for key in part), answers, strict=True))
        self.inner = self.watch.adapter
        self.answer_names, self.notes = self.inner.answer_names, self.inner.notes
        return np.array([self.known[scale, key] for key in keys])

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        if DECISION in self.scales:
            return np.asarray(self.scores(rows, DECISION)[:, column] > 0)
        own, first = self.inner.predicts(rows, column), next(iter(self.known), ("", ""))[0]
        if own is not None or first != "raw" or self.threshold(0) is not None:
            return own
        # Raw scores are in the order of the probabilities, which need not be asked for too.
        raw = self.scores(rows, "raw")
        raw = np.hstack([-raw, raw]) if raw.shape[1] == 1 else raw
        return np.asarray(np.eye(raw.shape[1], dtype=bool)[raw.argmax(axis=1)][:, column])


class RememberingArrays(Remembering):
    """For images and sequences, such as those of `like`."""

    def __init__(self, inner: Adapter, like: ArrayRows) -> None:
        super().__init__(inner)
        self.wrap, self.kind = like.wrap, like.kind

    def keyed(self, rows: TableLike) -> tuple[Rows, list[bytes]]:
        batch = np.ascontiguousarray(as_array(rows))
        keys = [hashlib.sha256(one.data).digest() for one in batch]
        return ArrayRows(batch, self.wrap, self.kind), keys
