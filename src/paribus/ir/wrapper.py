"""An adapter around another."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from paribus.core.aliases import Level, TableLike, TensorFunction
from paribus.core.arrays import Array, Name
from paribus.ir.adapter import Adapter, Clause, Standing, Threshold
from paribus.ir.parsed import ParsedModel
from paribus.ir.tokens import Tokens
from paribus.ir.torch_view import TorchView


class Wrapper(Adapter):
    """Answers as `inner` does. A subclass overrides what it changes, and so loses nothing else."""

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner.obj)
        self.inner = inner
        self.scales, self.is_classifier = inner.scales, inner.is_classifier
        self.classes, self.is_numbered = inner.classes, inner.is_numbered
        self.names, self.width = inner.names, inner.width
        self.missing_value, self.cautions = inner.missing_value, inner.cautions
        self.answer_names, self.is_steady = inner.answer_names, inner.is_steady
        self.notes, self.scorer, self.scored = inner.notes, inner.scorer, inner.scored

    def passed(self, rows: TableLike) -> TableLike:
        """The rows as `inner` gets them."""
        return rows

    @property
    def epsilon(self) -> float:  # type: ignore[override]
        return self.inner.epsilon

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        answer = self.inner.scores(self.passed(rows), scale)
        self.answer_names = self.answer_names or self.inner.answer_names
        self.notes = tuple(dict.fromkeys([*self.notes, *self.inner.notes]))
        return answer

    @property
    def base_margin(self) -> Array | None:
        return self.inner.base_margin

    def scores_from(self, rows: TableLike, scale: str, margin: Array) -> TableLike:
        return self.inner.scores_from(self.passed(rows), scale, margin)

    def read(self, rows: TableLike) -> ParsedModel:
        return self.inner.read(self.passed(rows))

    def threshold(self, column: int) -> Threshold | None:
        return self.inner.threshold(column)

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        return self.inner.predicts(self.passed(rows), column)

    def knock_outs(self, rows: TableLike) -> dict[str, Array]:
        return self.inner.knock_outs(self.passed(rows))

    @property
    def knock_out_columns(self) -> dict[str, tuple[Name, ...]]:
        return self.inner.knock_out_columns

    @property
    def clauses(self) -> list[Clause]:
        return self.inner.clauses

    @property
    def terms(self) -> list[str]:
        return self.inner.terms

    def standing(self, rows: TableLike) -> Standing:
        return self.inner.standing(self.passed(rows))

    def differentiable(self, scale: str) -> TensorFunction | None:
        return self.inner.differentiable(scale)

    def torch_view(self, rows: TableLike) -> TorchView | None:
        return self.inner.torch_view(self.passed(rows))

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        return self.inner.trees_for_shap(self.passed(rows))

    @property
    def tokens(self) -> Tokens | None:
        return self.inner.tokens

    @property
    def has_tokenizer(self) -> bool:
        return self.inner.has_tokenizer

    @property
    def takes_token_ids(self) -> bool:
        return self.inner.takes_token_ids

    def verify(self) -> None:
        self.inner.verify()

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        return self.inner.levels(named)

    def with_levels_placed(self, rows: TableLike) -> Adapter:
        if (inner := self.inner.with_levels_placed(self.passed(rows))) is self.inner:
            return self
        made = copy.copy(self)
        made.inner = inner
        return made

    def takes_codes(self, column: int, levels: Sequence[Level], is_ordered: bool) -> bool:
        return self.inner.takes_codes(column, levels, is_ordered)

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        return self.inner.special

    @property
    def hashed(self) -> Mapping[int, float]:
        return self.inner.hashed

    @property
    def numeric(self) -> frozenset[int]:
        return self.inner.numeric

    @property
    def monotone(self) -> Mapping[int, int]:
        return self.inner.monotone

    def constrained(self, signs: Mapping[int, int]) -> str:
        return self.inner.constrained(signs)

    @property
    def description(self) -> str:
        return self.inner.description

    def serialised(self) -> bytes:
        return self.inner.serialised()
