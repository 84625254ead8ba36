"""A scikit-learn pipeline: any model, behind the steps that prepare its columns."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.fingerprint import fingerprint
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.parsed import Dependence, ModelInput, ParsedModel, plain_inputs
from paribus.models import registry
from paribus.models.categories import Levels
from paribus.models.estimator import is_own
from paribus.models.sklearn.transformers import ColumnTracer, TracedColumn, active, thawed, then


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
            names = getattr(self.steps[0], "feature_names_in_", None)
            self.names = None if names is None else tuple(names)
            self.width = getattr(self.steps[0], "n_features_in_", None)
        self.tracer = ColumnTracer()
        given = [TracedColumn(each) for each in plain_inputs(range(self.width or 0))]
        self.columns = self.tracer.chain(self.steps, given, lambda rows: rows, last.width)
        self.traced = bool(given) and len(self.columns) == last.width

    def transform(self, rows: TableLike) -> TableLike:
        for step in self.steps:
            rows = step.transform(rows)
        return rows

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.last.scores(self.transform(rows), scale)

    def threshold(self, column: int) -> Threshold | None:
        return self.last.threshold(column)

    def predicts(self, rows: TableLike, column: int) -> Array | None:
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
        return {self.columns[at].source: codes for at, codes in known if self.columns[at].verbatim}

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
        declared = (
            (self.columns[at], sign) for at, sign in self.last.monotone.items() if self.traced
        )
        return {column.source: sign for column, sign in declared if column.rising}

    def read(self, rows: TableLike) -> ParsedModel:
        inner = self.last.read(self.transform(rows))
        if not self.steps:
            return inner
        if not self.traced:
            raise NotExactError("a step of the pipeline does not say how many columns it takes")
        return inner.mapped(self._in_front_of)

    def _in_front_of(self, inner: ParsedModel) -> ParsedModel:
        if inner.derived:
            raise NotExactError("a pipeline inside this one derives columns from prepared ones")
        inputs = inner.inputs or plain_inputs(range(len(self.columns)))
        return dataclasses.replace(
            inner,
            encode=lambda rows: inner.encode(self.transform(rows)),
            inputs=[self._behind(each) for each in inputs],
        )

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        model, matrix, sources = self.last.trees_for_shap(self.transform(rows))
        return model, matrix, [self.columns[source].source for source in sources]

    def _behind(self, inner: ModelInput) -> ModelInput:
        """An input of the last model, in terms of the user's columns."""
        columns = [self.columns[source] for source in inner.sources]
        domains = [then(self.transform, domain) for domain in inner.domains]
        columns = [column.defined_on(*domains) for column in columns]
        if len(columns) == 1 and inner.bins is None:
            return columns[0].becoming(inner.shape, reason=inner.reason).input
        if len(columns) == 1 and inner.bins and columns[0].input.shape != Dependence.UNKNOWN:
            measure = then(self.transform, inner.bins.measure)
            bins = dataclasses.replace(inner.bins, measure=measure)
            return columns[0].becoming(Dependence.STEPS, bins=bins).input
        sources = frozenset().union(*(column.input.sources for column in columns))
        return ModelInput(
            sources, Dependence.UNKNOWN, reason=inner.reason or columns[0].input.reason
        )

    @property
    def description(self) -> str:
        return f"a pipeline that ends in {self.last.description}"
