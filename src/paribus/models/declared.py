"""A model together with what its user says it returns."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

from paribus import _compat
from paribus.core.aliases import TableLike, TensorFunction
from paribus.core.arrays import Array
from paribus.core.errors import Argument, ModelError, NotExactError, listing
from paribus.core.fingerprint import Piece
from paribus.ir import links
from paribus.ir.adapter import Adapter, Model, Threshold
from paribus.ir.answers import numbers_of
from paribus.ir.network import Network
from paribus.ir.parsed import ParsedModel
from paribus.ir.torch_view import TorchView, converted
from paribus.ir.wrapper import Wrapper


def declare(inner: Adapter, model: Model) -> Adapter:
    if model.returns == "value" or (inner.is_classifier and "probability" in inner.scales):
        labelled = copy.copy(inner)
        labelled.classes = tuple(model.classes) if model.classes else inner.classes
        return labelled
    return DeclaredAdapter(inner, model)


class DeclaredAdapter(Wrapper):
    """The raw scale of probabilities is the log-odds for two classes, and their log for more."""

    def __init__(self, inner: Adapter, model: Model) -> None:
        super().__init__(inner)
        self.scales, self.is_classifier = ("probability", "raw"), True
        self.classes = tuple(model.classes) if model.classes else None
        if inner.is_classifier or inner.is_numbered:
            self.classes = self.classes or inner.classes
        self.own_scale = "raw" if model.returns == "logits" else "probability"
        self.convert = links.from_logits if model.returns == "logits" else links.from_probabilities

    def threshold(self, column: int) -> Threshold | None:
        return self.inner.threshold(column) if self.own_scale in self.inner.scales[:1] else None

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        return self.inner.predicts(rows, column) if self.inner.is_classifier else None

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        answer = self.inner.scores(rows, self.inner.scales[0])
        self.notes = self.inner.notes
        return self._on_scale(answer, scale)

    def scores_from(self, rows: TableLike, scale: str, margin: Array) -> TableLike:
        return self._on_scale(self.inner.scores_from(rows, self.inner.scales[0], margin), scale)

    def _on_scale(self, answer: TableLike, scale: str) -> Array:
        own = numbers_of(self, answer)
        if len(keys := getattr(self.inner, "keys", ())) > 1:
            raise ModelError(
                f"{self.description} returns {listing(keys)}. Say which holds the classes with ",
                Argument("key"),
                ", which in Python is an argument of paribus.Model.",
            )
        if self.own_scale == "probability" and (own.min() < -1e-6 or own.max() > 1 + 1e-6):
            raise ModelError(
                f"{self.description} returned values from {own.min():.3g} to {own.max():.3g}, "
                'which are not probabilities. Say returns="logits" or returns="value".'
            )
        return own if scale == self.own_scale else self.convert(own.reshape(len(own), -1))

    def read(self, rows: TableLike) -> ParsedModel:
        parsed = self.inner.read(rows)
        if (own := parsed.links.get(self.inner.scales[0])) is None:
            raise NotExactError(f"how {self.description} reaches its answer is not read")
        other = "probability" if self.own_scale == "raw" else "raw"
        both = {self.own_scale: own, other: self._converted(own, parsed)}
        return dataclasses.replace(parsed, links=both)

    def _converted(self, own: links.Link, parsed: ParsedModel) -> links.Link:
        """The link of the other scale, by name where possible: the network engine needs that."""
        if isinstance(parsed.structure, Network):
            width = parsed.structure.widths[-1]
            if self.own_scale == "raw" and own in (links.identity, links.log_softmax):
                return links.for_logits(width)
            if self.own_scale == "probability" and own is links.sigmoid and width == 1:
                return links.identity
            if self.own_scale == "probability" and own is links.softmax:
                return links.log_odds if width == 2 else links.log_softmax
        return links.chained(own, self.convert)

    def differentiable(self, scale: str) -> TensorFunction | None:
        own = self.inner.differentiable(self.inner.scales[0])
        if own is None or scale == self.own_scale:
            return own

        return lambda rows: converted(own(rows), self.own_scale, scale)

    def torch_view(self, rows: TableLike) -> TorchView | None:
        def convert(scores: Any, scale: str) -> Any:
            return converted(scores, self.own_scale, scale)

        view = self.inner.torch_view(rows)
        return view and dataclasses.replace(view, scale=self.own_scale, convert=convert)

    def pieces(self) -> Iterator[Piece]:
        return self.inner.pieces()


__getattr__ = _compat.names_in(__name__, "Declared", "_from_logits", "_from_probabilities")
