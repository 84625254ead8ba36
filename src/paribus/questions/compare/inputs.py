"""Made-up inputs that the schema allows, as changes to real rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import ModelError
from paribus.core.isolation import muted
from paribus.data.feature import is_movable
from paribus.data.rows import Rows
from paribus.data.table import Axis
from paribus.questions.compare.pair import Pair


@dataclass(frozen=True)
class Inputs:
    """An input has `values` in the table's codes. What never moves comes from its `base` row."""

    base: Array
    values: Array

    def __len__(self) -> int:
        return len(self.base)

    def take(self, positions: Array) -> "Inputs":
        return Inputs(self.base[positions], self.values[positions])

    def then(self, other: "Inputs") -> "Inputs":
        return Inputs(np.append(self.base, other.base), np.vstack([self.values, other.values]))


@dataclass(frozen=True)
class Domain:
    """The values that each movable column may take. Any `others` move as well."""

    pair: Pair
    others: tuple[Axis, ...] = ()

    @cached_property
    def axes(self) -> list[Axis]:
        columns = self.pair.table.columns
        return [axis for axis in columns if is_movable(axis.feature) or axis in self.others]

    def real(self, positions: Array) -> Inputs:
        return Inputs(positions, self.pair.table.values[positions])

    def rows(self, inputs: Inputs) -> Rows:
        """In the user's own types, with derived columns and indicators recomputed."""
        table = self.pair.table
        rows = table.rows.take(inputs.base)
        columns = [axis.column for axis in self.axes]
        changes = {at: table.cells(at, inputs.values[:, at]) for at in columns}
        return rows.replace(changes) if changes else rows

    def gaps(self, inputs: Inputs) -> Array:
        """How far apart the models' own outputs are; -1 in a batch that one of them refuses."""
        try:
            with muted():
                old, new = self.pair.ask(self.rows(inputs))
        except ModelError:
            return np.full(len(inputs), -1.0)
        return np.asarray(np.abs(new - old))

    def has_missing(self, axis: Axis) -> bool:
        tables = self.pair.table, self.pair.old.reference
        return any(np.isnan(each.values[:, axis.column]).any() for each in tables)

    def allows(self, axis: Axis, values: Array) -> Array:
        feature = axis.feature
        if feature.numeric:
            inside = (feature.low <= values) & (values <= feature.high)
            inside |= np.isin(values, axis.lattice.holes)
        else:
            inside = values < (np.inf if feature.kind == "fixed" else len(feature.levels))
        return np.asarray(inside | (np.isnan(values) & self.has_missing(axis)))

    def holds(self, inputs: Inputs) -> Array:
        allowed = [self.allows(axis, inputs.values[:, axis.column]) for axis in self.axes]
        return np.asarray(np.all([np.ones(len(inputs), bool), *allowed], axis=0))

    def distances(self, values: Array) -> Array:
        """From one input to each row: every feature adds its share of the span, and 1 at most."""
        total = np.zeros(len(self.pair.table))
        for axis in self.axes:
            own, value = self.pair.table.values[:, axis.column], values[axis.column]
            span = axis.feature.span if axis.ordered and axis.feature.span else 1e-300
            with np.errstate(over="ignore"):
                total += np.where(differs(own, value), np.fmin(np.abs(own - value) / span, 1), 0)
        return total


def differs(a: Array, b: Array) -> Array:
    return np.asarray((a != b) & ~(np.isnan(a) & np.isnan(b)))
