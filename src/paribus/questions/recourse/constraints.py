"""A user's constraints, as comparisons on the columns of a study."""

from collections.abc import Sequence

import numpy as np

from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import InputError, listing, suggestion
from paribus.data.columns import days_in, numbers_in
from paribus.data.expression import Comparison, Expression, parse_comparisons
from paribus.data.schema import formulas_of
from paribus.data.table import Axis
from paribus.engines.regions.plans.limits import Cost, Limits, Ruler
from paribus.study.study import Study


def limits_of(study: Study, axes: Sequence[Axis], cost: Cost, texts: Sequence[str]) -> Limits:
    binder = _Binder(study)
    constraints = [
        Comparison(binder.bound(each.excess, text), each.strict)
        for text in texts
        for each in parse_comparisons(text)
    ]
    values = study.table.values
    values = np.column_stack([values, *binder.others.values()]) if binder.others else values
    rulers = [Ruler.of(axis, study.reference, cost) for axis in axes]
    return Limits(study.table, rulers, values, constraints)


def constrained(limits: Limits) -> set[int]:
    """The columns on which some constraint depends."""
    named = (column for each in limits.constraints for column in each.excess.columns)
    return {limits.lookup(int(column))[0] for column in named}


def notes_on(limits: Limits, texts: Sequence[str], needing: Array) -> list[str]:
    """Say which limits some rows are beyond already. No counts, so that partitions agree."""
    owners = np.array([text for text in texts for _ in parse_comparisons(text)], dtype=object)
    excess, notes = limits.excesses[needing], []
    if len(broken := owners[(excess > limits.allowances).any(axis=0)]):
        notes += [
            f"Some rows break {text!r} already. Their plans need not repair that, and never make "
            "it worse."
            for text in dict.fromkeys(broken)
        ]
    notes += [
        f"{text!r} has no value for some rows, as where a number is missing. It does not bind "
        "them while that is so."
        for text in dict.fromkeys(owners[np.isnan(excess).any(axis=0)])
    ]
    return notes


def notes_on_bounds(limits: Limits, needing: Array) -> list[str]:
    return [
        f"Some rows lie outside the bounds of {listing([axis.name])}. A plan need not bring them "
        "back, and never takes them further out."
        for axis, own in zip(limits.axes, limits.own[needing].T, strict=True)
        if axis.ordered
        and (
            ((own < axis.feature.low) | (own > axis.feature.high))
            & ~np.isin(own, axis.lattice.holes)
        ).any()
    ]


class _Binder:
    """Turns names into positions. Columns that the model does not take are kept in `others`."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.own = {str(name): at for at, name in enumerate(study.table.rows.names)}
        self.given = {str(name): at for at, name in enumerate(study.given.names)}
        self.formulas = {str(name): each for name, each in formulas_of(study.schema).items()}
        self.derived = study.relater.relations.derived if study.relater else {}
        self.others: dict[str, Array] = {}

    def bound(self, formula: Expression, text: str) -> Expression:
        return formula.substituted({name: self._column(name, text) for name in formula.columns})

    def _column(self, column: Name, text: str) -> Expression:
        name = str(column)
        if self.own.get(name) in self.derived:
            return self.derived[self.own[name]]
        if name in self.formulas:
            return self.bound(self.formulas[name], text)
        if name in self.own:
            if self.own[name] in self.study.table.levels:
                _numbers(self.study, name, text, self.own[name], of_table=True)
            return Expression.column(self.own[name])
        if name not in self.given:
            raise InputError(
                f"The constraint {text!r} names {name!r}, which is no column of X. "
                + suggestion(name, list(self.given))
            )
        self.others[name] = _numbers(self.study, name, text, self.given[name], of_table=False)
        return Expression.column(len(self.own) + list(self.others).index(name))


def _numbers(study: Study, name: str, text: str, at: int, of_table: bool) -> Array:
    column = (study.table.rows if of_table else study.given).column(at)
    read = {"b": dense, "M": days_in, "m": days_in}.get(column.dtype.kind, numbers_in)
    values = None if of_table and column.dtype.kind in "mM" else read(column)
    if values is None:
        raise InputError(
            f"The constraint {text!r} names {name!r}, which holds no numbers. To limit changes of "
            "level, list its moves in the schema."
        )
    return values
