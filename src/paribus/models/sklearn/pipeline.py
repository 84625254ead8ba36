"""A scikit-learn pipeline: any model, behind the steps that prepare its columns."""

import dataclasses
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.fingerprint import fingerprint
from paribus.data.expression import Expression
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter, Threshold
from paribus.ir.network import Network
from paribus.ir.parsed import Composed, Dependence, ModelInput, ParsedModel, plain_inputs
from paribus.models import registry
from paribus.models.categories import Levels
from paribus.models.estimator import is_own
from paribus.models.sklearn.binning import variables
from paribus.models.sklearn.dense_models import LinearAdapter
from paribus.models.sklearn.forcing import CONVERTED, private, thawed
from paribus.models.sklearn.skrub import rounds_to_float32
from paribus.models.sklearn.traced import Feed, TracedColumn
from paribus.models.sklearn.transformers import ColumnTracer, active


def _flattened(model: BaseEstimator) -> list[BaseEstimator]:
    """The steps and then the model, also of a pipeline that ends in a pipeline."""
    if not is_own(thawed(model), "sklearn", ("Pipeline",)):
        return [model]
    *steps, last = (step for _, step in thawed(model).steps)
    return steps + _flattened(last)


class PipelineAdapter(Adapter):
    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        *steps, model = _flattened(obj)
        self.steps = active(steps)
        self.last = last = registry.adapt(model)
        self.scales, self.is_classifier, self.classes = (
            last.scales,
            last.is_classifier,
            last.classes,
        )
        self.epsilon, self.names, self.width = last.epsilon, last.names, last.width
        self.cautions, self.missing_value = (
            last.cautions,
            None if self.steps else last.missing_value,
        )
        if self.steps:
            first = self.steps[0]
            first = first if hasattr(first, "n_features_in_") else private(first)
            names = getattr(first, "feature_names_in_", None)
            self.names = None if names is None else tuple(names)
            self.width = getattr(first, "n_features_in_", None)
        if any(map(rounds_to_float32, self.steps)):
            self.epsilon = max(self.epsilon, FLOAT32_EPSILON)
        if self.steps and (binned := variables(self.steps[0])):
            following = [*self.steps, model][1]
            self.names = binned if hasattr(following, "feature_names_in_") or last.names else None
            self.width = len(binned)
        self.tracer = ColumnTracer()
        self.columns, _ = self._trace(self.tracer, self.width or 0)
        self.traced = bool(self.width) and len(self.columns) == last.width

    def _trace(self, tracer: ColumnTracer, width: int) -> tuple[list[TracedColumn], Feed]:
        """The columns that reach the last model, and the way there that heeds forced values."""
        steps = [private(step) for step in self.steps]
        given = [TracedColumn.given(at) for at in range(width)]
        columns = tracer.chain(steps, given, lambda rows: rows, self.last.width)
        return columns, partial(_transformed, steps)

    def transform(self, rows: TableLike) -> TableLike:
        return _transformed(self.steps, rows)

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.last.scores(self.transform(rows), scale)

    @property
    def base_margin(self) -> Array | None:
        return self.last.base_margin

    def scores_from(self, rows: TableLike, scale: str, margin: Array) -> TableLike:
        return self.last.scores_from(self.transform(rows), scale, margin)

    def threshold(self, column: int) -> Threshold | None:
        return self.last.threshold(column)

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        return self.last.predicts(self.transform(rows), column)

    def serialised(self) -> bytes:
        return fingerprint(self.steps, registry.serialised_by_library) + self.last.serialised()

    def verify(self) -> None:
        self.last.verify()

    def levels(self, named: bool) -> Levels:
        known = self.last.levels(named).items() if self.traced else ()
        own = {self.columns[at].source: levels for at, levels in known if self.columns[at].verbatim}
        return {**own, **self.tracer.levels}

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        known = self.last.special.items() if self.traced else ()
        own = {self.columns[at].source: codes for at, codes in known if self.columns[at].verbatim}
        return {**own, **self.tracer.special}

    @property
    def hashed(self) -> Mapping[int, float]:
        reaching = (
            (self.columns[at], share) for at, share in self.last.hashed.items() if self.traced
        )
        return {column.source: share for column, share in reaching if column.verbatim}

    @property
    def numeric(self) -> frozenset[int]:
        reaching = (self.columns[at] for at in self.last.numeric if self.traced)
        numbers = self.tracer.numeric | {column.source for column in reaching if column.verbatim}
        return frozenset(numbers - set(self.levels(True)))

    @property
    def monotone(self) -> Mapping[int, int]:
        if not self.traced:
            return {}
        signs = {**self._trends_of_bins(), **self.last.monotone}
        pairs = {(self.columns[at].source, self.columns[at].sign * s) for at, s in signs.items()}
        return {at: sign for at, sign in sorted(pairs) if (at, -sign) not in pairs}

    def constrained(self, signs: Mapping[int, int]) -> str:
        fed = [(at, each) for at, each in enumerate(self.columns) if each.source in signs]
        if not self.traced or not fed or not all(each.sign for _, each in fed):
            return ""
        return self.last.constrained({at: each.sign * signs[each.source] for at, each in fed})

    def _trends_of_bins(self) -> dict[int, int]:
        """A linear model passes on what a binning step declares, by the sign of its weight."""
        if not isinstance(self.last, LinearAdapter) or self.last.weights.shape[1] > 1:
            return {}
        signs = np.sign(self.last.weights[:, 0])
        return {at: int(signs[at]) for at, column in enumerate(self.columns) if column.declared}

    def read(self, rows: TableLike) -> ParsedModel:
        tracer = ColumnTracer(deepcopy(rows))
        inner = self.last.read(self.transform(rows))
        if not self.steps:
            return inner
        converted: list[BaseEstimator] = []
        token = CONVERTED.set(converted)
        try:
            columns, feed = self._trace(tracer, self.width or rows.shape[1])
        finally:
            CONVERTED.reset(token)
        if len(columns) != (self.last.width or self.transform(rows).shape[1]):
            raise NotExactError("a step of the pipeline does not say how many columns it takes")
        whole = inner.mapped(partial(_in_front, columns, feed, tracer.derived))
        if converted:
            tracer.seen(Composed(feed, inner.leaves[0].encode))  # An equivalent may fail.
        return whole.supplied() if converted else whole

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        model, matrix, sources = self.last.trees_for_shap(self.transform(rows))
        return model, matrix, [self.columns[source].source for source in sources]

    @property
    def description(self) -> str:
        return f"a pipeline that ends in {self.last.description}"


def _transformed(steps: list[BaseEstimator], rows: TableLike) -> TableLike:
    for step in steps:
        rows = step.transform(rows)
    return rows


def _in_front(
    columns: list[TracedColumn], feed: Feed, derived: dict[int, Expression], inner: ParsedModel
) -> ParsedModel:
    """A model that is no composite, behind the steps."""
    if inner.derived:
        raise NotExactError("a pipeline inside this one derives columns from prepared ones")
    linear = isinstance(inner.structure, Network)
    own = inner.inputs or plain_inputs(range(len(columns)))
    inputs = [_settled(_behind(columns, feed, each), derived, linear) for each in own]
    used = frozenset().union(*(each.sources for each in inputs))
    kept = {number: formula for number, formula in derived.items() if number in used}
    return dataclasses.replace(
        inner, encode=Composed(feed, inner.encode), inputs=inputs, derived=kept
    )


def _behind(reaching: list[TracedColumn], feed: Feed, inner: ModelInput) -> ModelInput:
    """An input of the last model, in terms of the user's columns."""
    inner = inner.measured(partial(Composed, feed))
    columns = [reaching[source].defined_on(*inner.domains) for source in inner.sources]
    if len(columns) == 1:
        return columns[0].input.through(inner.shape, inner.bins, inner.reason)
    return TracedColumn.mixing(columns, inner.reason or columns[0].input.reason).input


def _settled(made: ModelInput, derived: dict[int, Expression], linear: bool) -> ModelInput:
    """Only a network follows a mix of columns. What is unknown is so in the user's own columns."""
    if made.shape != Dependence.UNKNOWN and (linear or len(made.sources) < 2):
        return made
    sources = (derived[at].columns if at in derived else [at] for at in made.sources)
    own = frozenset(int(at) for each in sources for at in each)
    return ModelInput(own, Dependence.UNKNOWN, reason=made.reason)
