"""Any model of texts, whose answer for each distinct string is kept."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, blocks
from paribus.core.errors import ModelError, listing
from paribus.core.fingerprint import Piece
from paribus.data.texts import TextRows
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.output import predict_scores
from paribus.ir.steadiness import Watch
from paribus.ir.tokens import Tokens
from paribus.ir.wrapper import Wrapper

_BATCH = 256


class _OnStrings(Wrapper):
    """Takes a list of strings, also for a model that wants them as a named column."""

    def passed(self, rows: TableLike) -> TableLike:
        return pd.DataFrame({self.names[0]: rows}) if self.names else list(rows)


class TextAdapter(Adapter):
    is_steady = True
    """A kept answer can't change. The model behind it has a watch of its own."""

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner.obj)
        if len(inner.names or ()) > 1:
            raise ModelError(
                f"{inner.description} takes the columns {listing(inner.names or ())}, and an edit "
                "changes texts alone. Pass a function of a list of strings that fills in the rest."
            )
        self.inner, self.scales, self.cautions = inner, inner.scales, inner.cautions
        self.is_classifier, self.classes = inner.is_classifier, inner.classes
        self.is_numbered = inner.is_numbered
        self.watch = Watch(_OnStrings(inner), predict_scores)
        self.known: dict[tuple[str, str], Array] = {}

    @property
    def epsilon(self) -> float:  # type: ignore[override]
        return self.inner.epsilon

    @property
    def tokens(self) -> Tokens | None:
        return self.inner.tokens

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        # Texts of like length share a batch, which spares a model the padding.
        new = sorted((t for t in dict.fromkeys(rows) if (scale, t) not in self.known), key=len)
        for part in blocks(len(new), _BATCH):
            texts = new[part[0] : part[-1] + 1]
            answers = self.watch.scores(TextRows(np.array(texts, object), ()), scale)
            self.known.update(zip(((scale, text) for text in texts), answers.copy(), strict=True))
        asked = self.watch.adapter
        self.answer_names, self.notes = asked.answer_names, asked.notes
        return np.array([self.known[scale, text] for text in rows])

    def threshold(self, column: int) -> Threshold | None:
        return self.inner.threshold(column)

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        return self.watch.adapter.predicts(list(rows), column)

    @property
    def description(self) -> str:
        return self.inner.description

    def serialised(self) -> bytes:
        return self.inner.serialised()

    def pieces(self) -> Iterator[Piece]:
        return self.inner.pieces()
