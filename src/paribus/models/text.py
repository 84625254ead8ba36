"""Any model of texts, asked about each distinct string only once."""

import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, blocks
from paribus.core.errors import ModelError, listing
from paribus.ir.adapter import Adapter
from paribus.ir.answers import numbers_of
from paribus.ir.tokens import Tokens

_BATCH = 256


class TextAdapter(Adapter):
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
            answers = numbers_of(self, self.inner.scores(self._given(texts), scale))
            self.answer_names = self.answer_names or self.inner.answer_names
            if answers.shape[:1] != (len(texts),):
                raise ModelError(
                    f"{self.description} returned shape {answers.shape} for a list of "
                    f"{len(texts)} texts. It must return one number, or one list of them, for each."
                )
            self.known.update(zip(((scale, text) for text in texts), answers.copy(), strict=True))
        return np.array([self.known[scale, text] for text in rows])

    def _given(self, texts: list[str]) -> TableLike:
        return pd.DataFrame({self.inner.names[0]: texts}) if self.inner.names else list(texts)

    @property
    def description(self) -> str:
        return self.inner.description

    def serialised(self) -> bytes:
        return self.inner.serialised()
