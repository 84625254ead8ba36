"""A design and its coefficients as a linear model of columns, tables and derived columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import NotExactError
from paribus.data.columns import level_numbers
from paribus.data.expression import Expression
from paribus.ir import links
from paribus.ir.network import dense_network
from paribus.ir.parsed import FORCED, Bins, Composed, Dependence, ModelInput, ParsedModel
from paribus.models.glm.design import Amount, Category, Design, DesignTerm, Opaque, Switch
from paribus.models.glm.measuring import Measurer, amounts_of, clamped, product, total

Values = Callable[[pd.DataFrame], Array]
_WIDE = ("float64", "float32", "int64")
"""Arithmetic in other dtypes overflows or rounds in ways that a formula does not."""


def read(
    measurer: Measurer,
    intercept: Array,
    frame: Callable[[TableLike], pd.DataFrame],
    scales: Mapping[str, links.Link],
) -> ParsedModel:
    """`frame` gives the design's columns from the user's rows, which have them in that order."""
    reading = _Reading(measurer, frame)
    bias = intercept + np.zeros(measurer.weights.shape[1])
    sums: dict[frozenset[Name], list[tuple[DesignTerm, list[Expression]]]] = {}
    for term in (each for each in measurer.design.terms if len(each.span)):
        if not term.columns and all(isinstance(each, Amount) for each in term.factors):
            bias += amounts_of(term)(lambda _: np.empty(0)) * measurer.weights[term.span[0]]
        elif len(term.factors) == 1 and isinstance(term.factors[0], Category):
            reading.add_table(term, term.factors[0])
        elif _edges(term) and not _is_computed_with(term.columns[0], measurer.design):
            reading.add_opaque(term, "")
        else:
            try:
                _require_arithmetic(term, measurer.row)
                amounts = frozenset(term.columns).difference(measurer.design.levels)
                slopes = measurer.slopes(term)
                sums.setdefault(amounts or frozenset(term.columns), []).append((term, slopes))
            except NotExactError as error:
                reading.add_opaque(term, str(error))
    # The terms of the same amounts become one formula, whose slope can then be bounded as a whole.
    for terms in sums.values():
        if len(terms) == 1 and _is_plain(terms[0][0]):
            reading.add_column(terms[0][0])
        else:
            reading.add_formulas(_added_up(terms, measurer.design))
    if not reading.inputs:
        raise NotExactError("the model has no term but its intercept")
    network = dense_network([np.array(reading.weights)], [bias])
    encode = Composed(frame, partial(_encoded, reading.values))
    return ParsedModel(network, scales, encode, reading.inputs, reading.derived)


def _added_up(terms: list[tuple[DesignTerm, list[Expression]]], design: Design) -> list[Expression]:
    """For each raw score, from each term with its slopes."""
    by_amounts: dict[Expression, list[list[Expression]]] = {}
    for term, slopes in terms:
        by_amounts.setdefault(amounts_of(term), []).append(slopes)
    parts = [
        [product([amounts, clamped(total(each), design.levels)]) for each in zip(*own, strict=True)]
        for amounts, own in by_amounts.items()
    ]
    return [total(each) for each in zip(*parts, strict=True)]


def _edges(term: DesignTerm) -> list[float]:
    """If it only compares one column with numbers: those, between which it is constant."""
    switches = [each for each in term.factors if isinstance(each, Switch)]
    marks = [mark for each in switches for _, mark in each.marks]
    numbers = [mark for mark in marks if not isinstance(mark, str)]
    if len(switches) < len(term.factors) or len(term.columns) != 1 or numbers != marks:
        return []
    return [*numbers, *np.array(numbers, np.float32).tolist()]


def _is_computed_with(name: Name, design: Design) -> bool:
    """Then its steps must be part of a formula too, or no engine would follow it."""
    own = (term for term in design.terms if name in term.columns)
    return name not in design.levels and not all(_is_plain(term) or _edges(term) for term in own)


def _is_plain(term: DesignTerm) -> bool:
    first, *others = term.factors
    return not others and isinstance(first, Amount) and first.formula.operation == "column"


def _require_arithmetic(term: DesignTerm, row: pd.DataFrame) -> None:
    for factor in term.factors:
        if isinstance(factor, Opaque):
            raise NotExactError(f"its formula has {factor.code}, which is not read")
        if isinstance(factor, Amount) and factor.formula.operands:
            for name in factor.columns:
                if str(row[name].dtype).lower() not in _WIDE:
                    raise NotExactError(f"its formula does arithmetic in {row[name].dtype}")
        for name, mark in factor.marks if isinstance(factor, Switch) else ():
            if not _compares_plainly(row[name], mark):
                raise NotExactError(f"its formula compares {row[name].dtype} with {mark!r}")


def _compares_plainly(column: pd.Series, mark: float | str) -> bool:
    """As a formula does. Dates parse a text, categories have an order, and float32 rounds."""
    if isinstance(mark, str):
        return column.dtype.kind == "O" and isinstance(column.iloc[0], str)
    if not isinstance(column.dtype, np.dtype) or column.dtype.kind not in "iuf":
        return False
    return column.dtype.kind != "f" or float(column.dtype.type(mark)) == mark


@dataclass
class _Reading:
    """For each input of the linear model: what it is, its weights, and how it is computed."""

    measurer: Measurer
    frame: Callable[[TableLike], pd.DataFrame]
    inputs: list[ModelInput] = field(default_factory=list)
    weights: list[Array] = field(default_factory=list)
    values: list[Values] = field(default_factory=list)
    derived: dict[int, Expression] = field(default_factory=dict)

    def _sources(self, term: DesignTerm) -> frozenset[int]:
        return frozenset(map(self.measurer.design.columns.index, term.columns))

    def _add(self, each: ModelInput, values: Values) -> None:
        """For values that are a part of each raw score."""
        units = np.eye(self.measurer.weights.shape[1])
        self.inputs += [each] * len(units)
        self.weights += list(units)
        self.values.append(values)

    def add_column(self, term: DesignTerm) -> None:
        self.inputs.append(ModelInput(self._sources(term)))
        self.weights.append(self.measurer.weights[term.span[0]])
        self.values.append(partial(_numbers, term.columns[0]))

    def add_table(self, term: DesignTerm, category: Category) -> None:
        reason = "the model takes it as a category"
        values = partial(_looked_up, category, self.measurer.table(term, category))
        self._add(ModelInput(self._sources(term), Dependence.UNKNOWN, reason=reason), values)

    def add_opaque(self, term: DesignTerm, reason: str) -> None:
        """The library computes it. Comparisons of one column with numbers are steps."""
        if not term.columns:
            raise NotExactError(reason)
        made = ModelInput(self._sources(term), Dependence.UNKNOWN, reason=reason)
        if cuts := _edges(term):
            both = frozenset(np.append(cuts, np.nextafter(cuts, np.inf)).tolist())
            bins = Bins(Composed(self.frame, partial(_numbers, term.columns[0])), both)
            made = ModelInput(made.sources, Dependence.STEPS, bins)
        self._add(made, partial(_by_library, self.measurer.design, term, self.measurer.weights))

    def add_formulas(self, formulas: list[Expression]) -> None:
        columns = self.measurer.design.columns
        places = {name: Expression.column(at) for at, name in enumerate(columns)}
        for formula, unit in zip(formulas, np.eye(len(formulas)), strict=True):
            if not formula.columns:  # All its coefficients are 0.
                continue
            number = -2 - len(self.derived)
            self.derived[number] = formula.substituted(places)
            self.inputs.append(ModelInput(frozenset([number])))
            self.weights.append(unit)
            self.values.append(partial(_derived, number, formula))


def _encoded(values: list[Values], frame: pd.DataFrame) -> Array:
    return np.column_stack([each(frame) for each in values])


def _numbers(name: Name, frame: pd.DataFrame) -> Array:
    column = frame[name]
    if pd.api.types.is_numeric_dtype(column):
        return dense(column)
    codes, levels = pd.factorize(column)
    return np.asarray(np.append(level_numbers(np.asarray(levels, object)), np.nan)[codes])


def _derived(number: int, formula: Expression, frame: pd.DataFrame) -> Array:
    if number in (forced := FORCED.get() or {}):
        return forced[number]
    return formula(lambda name: _numbers(name, frame))


def _looked_up(category: Category, table: Array, frame: pd.DataFrame) -> Array:
    """A level that the model was not fitted on is not read."""
    codes, seen = pd.factorize(frame[category.column])
    places = {level: at for at, level in enumerate(category.levels)}
    unknown = np.full(table.shape[1], np.nan)
    lines = [table[places[level]] if level in places else unknown for level in list(seen)]
    return np.asarray(np.array([*lines, table[-1]])[codes])


def _by_library(design: Design, term: DesignTerm, weights: Array, frame: pd.DataFrame) -> Array:
    return np.asarray(design.matrix(frame)[:, term.span] @ weights[list(term.span)])
