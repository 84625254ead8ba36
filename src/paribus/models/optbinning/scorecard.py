"""Scorecards: one small tree for each variable, which gives its log-odds and its points."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from optbinning import Scorecard

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import ModelError, NotExactError, first_line
from paribus.ir import links
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.forest import Forest
from paribus.ir.parsed import ParsedModel, plain_inputs
from paribus.models import registry
from paribus.models.categories import Levels, as_pandas
from paribus.models.estimator import is_own, not_fitted, predicted, require_known, require_own
from paribus.models.lookups import Dimension, lookup_tree, no_training_counts
from paribus.models.optbinning.variables import Variable, public_names
from paribus.models.sklearn.dense_models import LinearAdapter

_SETTINGS = """
    binning_process binning_process_ estimator estimator_ intercept_ intercept_based
    reverse_scorecard rounding scaling_method scaling_method_params verbose
"""
_PROCESS_SETTINGS = """
    binning_fit_params binning_transform_params categorical_variables fixed_variables max_bin_size
    max_n_bins max_n_prebins max_pvalue max_pvalue_policy min_bin_size min_n_bins min_prebin_size
    n_jobs selection_criteria special_codes split_digits variable_names verbose
"""
_SUPPORT_VECTORS = ("SVC", "NuSVC", "SVR", "NuSVR")


def adapt(model: object) -> Adapter:
    """For a scorecard, or its bound method `score`."""
    card = getattr(model, "__self__", model)
    if not isinstance(card, Scorecard):
        raise ModelError(
            f"A {type(card).__name__} is not a model. Pass a Scorecard, or a pipeline that ends "
            "in an estimator."
        )
    if not card._is_fitted:
        raise not_fitted(card)
    return ScorecardAdapter(card) if card is model else PointsAdapter(model, card)


class _CardAdapter(Adapter):
    def __init__(self, obj: object, card: Scorecard) -> None:
        super().__init__(obj)
        self.card, process = card, card.binning_process_
        self.columns = np.asarray(process.variable_names, dtype=object).tolist()
        self.names, self.width = tuple(self.columns), len(self.columns)
        self.variables = [Variable(process._binned_variables[name]) for name in self.columns]
        self.selected: list[int] = process.get_support(indices=True).tolist()

    def _frame(self, rows: TableLike) -> pd.DataFrame:
        rows = as_pandas(rows)
        if not isinstance(rows, pd.DataFrame):
            rows = pd.DataFrame(dense(rows) if hasattr(rows, "toarray") else rows).infer_objects()
        return rows.set_axis(self.columns, axis=1)

    def levels(self, named: bool) -> Levels:
        return {at: each.levels for at, each in enumerate(self.variables) if each.is_category}

    @property
    def numeric(self) -> frozenset[int]:
        return frozenset(at for at, each in enumerate(self.variables) if not each.is_category)

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        codes = {at: self.variables[at].special for at in sorted(self.numeric)}
        return {at: each for at, each in codes.items() if each}

    @property
    def monotone(self) -> Mapping[int, int]:
        return {at: sign for at in self.selected if (sign := self.variables[at].trend)}

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        raise no_training_counts(self.description)

    def _require_known(self) -> None:
        card, process = self.card, self.card.binning_process_
        require_own(card, "optbinning", ["Scorecard"])
        require_own(process, "optbinning", ["BinningProcess"])
        require_known("the scorecard has the setting", public_names(card), _SETTINGS.split())
        known = _PROCESS_SETTINGS.split()
        require_known("the binning process has the setting", public_names(process), known)
        for at in self.selected:
            self.variables[at].require_known()

    def _transformed(self, metric: str | None, special: object, missing: object) -> pd.DataFrame:
        """What the library makes of each cell of each selected variable, one cell to a row. Asking
        it spares imitating how its settings for special, missing and unknown values combine."""
        examples = {self.columns[at]: self.variables[at].examples for at in self.selected}
        count = max(map(len, examples.values()))
        frame = pd.DataFrame({name: np.resize(each, count) for name, each in examples.items()})
        try:
            return self.card.binning_process_.transform(frame, metric, special, missing)
        except (TypeError, ValueError) as error:
            raise NotExactError(f"the scorecard fails on a bin ({first_line(error)})") from error

    def _points(self) -> Array:
        """Like `score`, this takes a bin's points from the printed table, scaled and rounded."""
        table, bins = self.card._df_scorecard, self._transformed("indices", *["empirical"] * 2)
        try:
            return np.column_stack(
                [table["Points"][table["Variable"] == name].to_numpy()[bins[name]] for name in bins]
            ).astype(np.float64)
        except IndexError as error:
            raise NotExactError("the scorecard has no points for one of its bins") from error

    def _parsed(self, tables: Array, base: Array, scales: Mapping[str, links.Link]) -> ParsedModel:
        """`tables` has the axes cell, variable and raw score."""
        variables = [self.variables[at] for at in self.selected]
        trees = [
            lookup_tree([Dimension(source, each.cuts)], tables[: len(each.examples), source])
            for source, each in enumerate(variables)
        ]
        inputs = plain_inputs(self.selected, set(self.selected) - self.numeric)
        return ParsedModel(Forest.of(trees, base, len(trees)), scales, self._encode, inputs)

    def _encode(self, rows: TableLike) -> Array:
        frame = self._frame(rows)
        return np.column_stack(
            [self.variables[at].encode(frame.iloc[:, at]) for at in self.selected]
        )


class PointsAdapter(_CardAdapter):
    """The method `score`, which does not ask the estimator."""

    scales = ("points",)

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.obj(self._frame(rows))

    @property
    def description(self) -> str:
        return f"{type(self.card).__name__}.score"

    @property
    def monotone(self) -> Mapping[int, int]:
        """Scaling gives fewer points for a higher event rate, unless it is reversed."""
        turned = self.card.scaling_method is not None and not self.card.reverse_scorecard
        return {at: -sign if turned else sign for at, sign in super().monotone.items()}

    def read(self, rows: TableLike) -> ParsedModel:
        self._require_known()
        base = np.ravel(self.card.intercept_)
        return self._parsed(self._points()[:, :, None], base, {"points": links.identity})


class ScorecardAdapter(_CardAdapter):
    """Points are a raw score of their own, since rounding parts them from the log-odds."""

    def __init__(self, obj: Scorecard) -> None:
        super().__init__(obj, obj)
        self.estimator = registry.adapt(obj.estimator_)
        self.is_classifier, self.classes = self.estimator.is_classifier, self.estimator.classes
        self.scales = (*self.estimator.scales, "points")

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        card, frame = self.card, self._frame(rows)
        if scale == "points":
            return card.score(frame)
        if self.is_classifier:
            return (card.decision_function if scale == "raw" else card.predict_proba)(frame)
        is_log = scale == "raw" and getattr(self.estimator, "link", None) is links.exp
        return np.log(card.predict(frame)) if is_log else card.predict(frame)

    def threshold(self, column: int) -> Threshold | None:
        """Always one, because points don't say which class scores highest."""
        scale, value = ("raw", 0.0) if "raw" in self.scales else ("probability", 0.5)
        usual = Threshold.exceeded(scale, 1, value).for_class(column)
        return self.estimator.threshold(column) or usual

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        if self.classes is None:
            return None
        return predicted(self.card.predict(self._frame(rows)), self.classes, column)

    def read(self, rows: TableLike) -> ParsedModel:
        self._require_known()
        card = self.card
        values = self._transformed(None, card._metric_special, card._metric_missing)
        own = self._estimator_links(values)
        margins = dense(values) * dense(card.estimator_.coef_).ravel()
        base = np.ravel(card.estimator_.intercept_)
        try:
            points = self._points()
        except NotExactError:  # Some settings of a transform break `score`, and nothing else.
            return self._parsed(margins[:, :, None], base, own)
        scales = {scale: links.Weighted(np.eye(2)[:, :1], link) for scale, link in own.items()}
        scales["points"] = links.Weighted(np.eye(2)[:, 1:])
        both = np.stack([margins, points], axis=2)
        return self._parsed(both, np.append(base, card.intercept_), scales)

    def _estimator_links(self, values: pd.DataFrame) -> Mapping[str, links.Link]:
        estimator = self.card.estimator_
        if is_own(estimator, "sklearn", _SUPPORT_VECTORS) and estimator.kernel == "linear":
            return {scale: links.identity for scale in self.scales if scale in ("raw", "value")}
        if not isinstance(self.estimator, LinearAdapter):
            raise NotExactError(
                f"the scorecard's estimator, {self.estimator.description}, is not a linear model "
                "that Paribus knows (the scorecard's method score is read all the same)"
            )
        return self.estimator.read(values).links
