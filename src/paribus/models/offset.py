"""A model whose raw score starts from a number of each row's own, such as the log of an
exposure."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import InputError, NotExactError
from paribus.data.rows import Rows, as_rows
from paribus.ir import links
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.network import Network, NetworkBuilder, dense_network, selection
from paribus.ir.parsed import Composite, Member, ParsedModel, plain_inputs


def _split(rows: TableLike) -> tuple[TableLike, Array]:
    given = as_rows(rows)
    last = len(given.names) - 1
    return given.select(range(last)).native, dense(given.column(last))[:, None]


class OffsetAdapter(Adapter):
    """Its rows are the model's, with the offset as their last column.

    The offset is added to the raw score. In XGBoost it takes the place of the base score.
    """

    def __init__(self, inner: Adapter, name: Name, rows: Rows) -> None:
        super().__init__(inner.obj)
        self.inner, self.name, self.example = inner, name, rows.take(np.zeros(2, np.int64))
        self.scales, self.is_classifier, self.classes = (
            inner.scales,
            inner.is_classifier,
            inner.classes,
        )
        self.names = (*(inner.names or rows.names), name) if rows.named else None
        self.width, self.epsilon = len(rows.names) + 1, inner.epsilon
        self.missing_value, self.cautions = inner.missing_value, inner.cautions
        self.is_steady, self.notes = inner.is_steady, inner.notes

    @cached_property
    def parsed(self) -> ParsedModel:
        try:
            parsed = self.inner.read(self.example.native)
            if parsed.links.get("raw") is not links.identity or isinstance(
                parsed.structure, Composite
            ):
                raise NotExactError("it has no raw score that leads to its output")
            if np.size(self.inner.scores(self.example.native, "raw")) != len(self.example):
                raise NotExactError("it has several raw scores")
            _ = self.inner.base_margin
        except NotExactError as error:
            raise InputError(
                f"The offset {self.name!r} can't be added to {self.description}: {error}. Pass a "
                "function that adds it, and give the column another kind."
            ) from error
        return parsed

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        (own, offset), parsed = _split(rows), self.parsed
        if self.inner.base_margin is not None:
            return self.inner.scores_from(own, scale, offset[:, 0])
        raw = np.reshape(self.inner.scores(own, "raw"), (-1, 1))
        return parsed.links[scale](raw + offset)

    def read(self, rows: TableLike) -> ParsedModel:
        inner, last = self.parsed.fed_by(lambda rows: _split(rows)[0]), len(self.example.names)
        base = np.asarray(0.0 if self.inner.base_margin is None else self.inner.base_margin)
        inputs = inner.inputs or plain_inputs(range(last))
        if isinstance(inner.structure, Network):
            width = inner.structure.widths[0]
            builder = NetworkBuilder(width + 1)
            raw = builder.inline(
                inner.structure, builder.linear({0: selection(np.arange(width), width + 1)})
            )
            network = builder.finish(
                builder.linear({raw: np.eye(1), 0: selection(np.array([width]), width + 1)}, -base)
            )
            return dataclasses.replace(
                inner,
                structure=network,
                encode=lambda rows: np.hstack([inner.encode(rows), _split(rows)[1]]),
                inputs=[*inputs, *plain_inputs([last])],
            )
        shift = dense_network([np.eye(1)], [-base.reshape(1)])
        offset = ParsedModel(
            shift, {"raw": links.identity}, lambda rows: _split(rows)[1], plain_inputs([last])
        )
        members = Member(dataclasses.replace(inner, inputs=inputs), "raw"), Member(offset, "raw")
        sums = {scale: links.Weighted(np.ones((2, 1)), link) for scale, link in inner.links.items()}
        return ParsedModel(Composite(members), sums)

    def threshold(self, column: int) -> Threshold | None:
        return self.inner.threshold(column)

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        return self.inner.levels(named)

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        return self.inner.special

    @property
    def hashed(self) -> Mapping[int, float]:
        return self.inner.hashed

    @property
    def monotone(self) -> Mapping[int, int]:
        return self.inner.monotone

    def constrained(self, signs: Mapping[int, int]) -> str:
        return self.inner.constrained(signs)

    @property
    def numeric(self) -> frozenset[int]:
        return self.inner.numeric

    @property
    def description(self) -> str:
        return self.inner.description

    def serialised(self) -> bytes:
        return self.inner.serialised()
