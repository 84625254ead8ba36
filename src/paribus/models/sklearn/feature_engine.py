"""feature-engine's steps. The library is optional, and is never imported here."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.ir.parsed import Dependence
from paribus.models.estimator import is_own
from paribus.models.sklearn.by_name import ENCODED, bins_at, by_name, origins, received, unknown
from paribus.models.sklearn.forcing import private
from paribus.models.sklearn.traced import Feed, Notes, Traced, TracedColumn

_BY_ROW = """
    creation datetime discretisation encoding imputation outliers preprocessing scaling selection
    transformation wrappers
"""
"""The packages whose steps treat each row on its own. Those for time series don't."""
_DROPPING_ROWS = ("DropMissingData", "OutlierTrimmer")
_OTHER_INPUTS = ("reference", "reference_", "lat1", "lon1", "lat2", "lon2", "random_state")
"""Where a step names the columns that it reads beside its `variables_`, if only for a seed."""


def is_step(step: Any) -> bool:
    kind = type(step)
    if not is_own(step, "feature_engine", (kind.__name__,)) or kind.__name__ in _DROPPING_ROWS:
        return False
    return kind.__module__.split(".")[1] in _BY_ROW.split()


@dataclass(frozen=True)
class _Variable:
    """One of the columns that a step works on."""

    notes: Notes
    step: Any
    feed: Feed
    name: Name
    at: int
    column: TracedColumn

    def amount(self, shape: Dependence) -> TracedColumn:
        return self.notes.numbers([self.column], shape)[0]

    def binned(self, edges: Any, sign: int, dtype: Any = np.float64) -> TracedColumn:
        self.amount(Dependence.STEPS)
        bins = bins_at(received(self.feed, self.name, self.at, dtype), edges)
        return self.column.becoming(Dependence.STEPS, sign, bins)


def step_of(notes: Notes, step: Any, columns: list[TracedColumn], feed: Feed, _: object) -> Traced:
    inputs, outputs = list(step.feature_names_in_), list(step.get_feature_names_out())
    if len(inputs) != len(columns):
        return None
    kind, package = type(step).__name__, type(step).__module__.split(".")[1]
    own = {
        name: _Variable(notes, step, feed, name, at, columns[at]) for at, name in enumerate(inputs)
    }
    used = _used(step, inputs)
    keeps_originals = package in ("creation", "datetime", "selection")
    is_kept = keeps_originals or kind in ("AddMissingIndicator", "MatchVariables")
    trace = _TRACES.get(kind)
    wrapped = _wrapped(notes, step, own, feed) if kind == "SklearnTransformerWrapper" else {}

    def made(output: Name) -> TracedColumn:
        if output in wrapped:
            return wrapped[output]
        names = used if trace is None else origins(output, used, set(outputs) <= set(inputs))
        if trace is not None and len(names) == 1:
            return trace(own[names[0]], output)
        if package == "transformation" and output in used:
            names = [output]
        reason = f"it passes through {kind}, whose arithmetic is not read"
        return unknown([own[name].column for name in names], reason)

    return by_name(columns, inputs, outputs, () if is_kept else used, made)


def _used(step: Any, inputs: list[Name]) -> list[Name]:
    named = [*(getattr(step, "variables_", None) or getattr(step, "variables", None) or inputs)]
    for attribute in _OTHER_INPUTS:
        other = getattr(step, attribute, None)
        named += other if isinstance(other, list) else [other]
    return [name for name in inputs if name in named]


def _encoded(variable: _Variable, _: Name) -> TracedColumn:
    step = variable.step
    known = getattr(step, "encoder_dict_", {}).get(variable.name)
    # A list has only the levels that are frequent, or that get a column.
    variable.notes.note_levels(variable.column, known if isinstance(known, dict) else ())
    return unknown([variable.column], ENCODED)


def _discretised(variable: _Variable, _: Name) -> TracedColumn:
    step = variable.step
    edges, output = step.binner_dict_[variable.name], getattr(step, "bin_output", "bin_number")
    if output == "prediction":
        tree = getattr(edges, "best_estimator_", edges).tree_
        return variable.binned(tree.threshold[tree.feature >= 0], 0, np.float32)
    is_text = output == "boundaries" or getattr(step, "return_boundaries", False)
    return variable.binned(edges, int(not is_text))


def _imputed(variable: _Variable, _: Name) -> TracedColumn:
    column, fill = variable.column, variable.step.imputer_dict_[variable.name]
    is_invented = getattr(variable.step, "imputation_method", "") == "missing"
    fills = (*column.fills, fill) if is_invented and isinstance(fill, str) else column.fills
    filled = column.becoming(Dependence.AFFINE)
    return dataclasses.replace(filled, verbatim=column.verbatim, fills=fills)


def _flagged(variable: _Variable, _: Name) -> TracedColumn:
    return variable.column.becoming(Dependence.AFFINE, 0)


def _capped(variable: _Variable, output: Name) -> TracedColumn:
    if output == variable.name:
        return variable.amount(Dependence.MONOTONE)
    caps = variable.step.left_tail_caps_, variable.step.right_tail_caps_
    edges = [each[variable.name] for each in caps if variable.name in each]
    return variable.binned([*edges, *np.array(edges, np.float32)], 0)


def _curved(variable: _Variable, _: Name) -> TracedColumn:
    """Each of these rises, and refuses the values outside an interval."""

    def result(rows: TableLike) -> Array:
        return dense(variable.step.transform(variable.feed(rows))[variable.name])

    if getattr(variable.step, "exp", 0.5) % 1 == 0 or getattr(variable.step, "exp", 0.5) < 0:
        reason = "it is raised to a power that need not rise with it"
        return unknown([variable.column], reason)
    return variable.amount(Dependence.MONOTONE).defined_on(result)


def _scaled(variable: _Variable, _: Name) -> TracedColumn:
    return variable.amount(Dependence.AFFINE)


def _wrapped(
    notes: Any, step: Any, variables: dict[Name, _Variable], feed: Feed
) -> dict[Name, TracedColumn]:
    """What the step of scikit-learn that it holds makes of them, by the names that it gives."""
    inner = step.transformer_

    def picked(rows: TableLike) -> TableLike:
        return feed(rows)[step.variables_]

    if private(inner) is not inner:  # The copy, whose results can be overridden, would not be run.
        return {}
    columns = [variables[name].column for name in step.variables_]
    try:
        names = list(inner.get_feature_names_out(step.variables_))
    except (AttributeError, ValueError):
        return {}
    return dict(zip(names, notes.through(inner, columns, picked, len(names)), strict=True))


_KINDS: dict[str, Callable[[_Variable, Name], TracedColumn]] = {
    """CountFrequencyEncoder DecisionTreeEncoder MeanEncoder OneHotEncoder OrdinalEncoder
    RareLabelEncoder StringSimilarityEncoder WoEEncoder MatchCategories""": _encoded,
    """ArbitraryDiscretiser DecisionTreeDiscretiser EqualFrequencyDiscretiser EqualWidthDiscretiser
    GeometricWidthDiscretiser""": _discretised,
    "ArbitraryNumberImputer CategoricalImputer EndTailImputer MeanMedianImputer": _imputed,
    "AddMissingIndicator": _flagged,
    "ArbitraryOutlierCapper Winsorizer": _capped,
    """ArcsinTransformer ArcSinhTransformer BoxCoxTransformer LogCpTransformer LogTransformer
    PowerTransformer YeoJohnsonTransformer""": _curved,
    "MeanNormalizationScaler": _scaled,
}
_TRACES = {name: trace for names, trace in _KINDS.items() for name in names.split()}
