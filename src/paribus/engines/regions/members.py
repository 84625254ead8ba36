"""One forest or linear model, seen from the coordinates that feed it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.data.expression import Expression
from paribus.data.related import Group, RelatedRows
from paribus.data.table import Axis, Table
from paribus.engines.pullback import Pullback
from paribus.engines.regions.cells import Coordinate
from paribus.ir.forest import LEAF, Forest
from paribus.ir.network import Network
from paribus.ir.parsed import Dependence, ModelInput, ParsedModel, plain_inputs

Key = int | Expression
"""A column of the table, or the formula of one that a pipeline derives for itself."""
_FEW_VALUES = 1_024


@dataclass(frozen=True, eq=False)
class Term:
    """What one coordinate adds to the raw scores of a linear model: `inputs(x) @ weights`.

    Within a cell each input is monotone, from `at_low[cell]` to `at_high[cell]`. If the term
    `is_straight`, each is affine over all the runs.
    """

    coordinate: int
    inputs: Callable[[Array], Array]
    weights: Array
    at_low: Array
    at_high: Array
    is_straight: bool

    def ends(self, weights: Array) -> tuple[Array, Array]:
        """The least and the most that it adds in each cell, to this mix of the raw columns."""
        low, high = (each * (self.weights @ weights) for each in (self.at_low, self.at_high))
        return np.minimum(low, high).sum(axis=1), np.maximum(low, high).sum(axis=1)


def groups_of(table: Table) -> dict[int, Group]:
    return table.rows.groups if isinstance(table.rows, RelatedRows) else {}


class Member:
    """`fed` lists, for each key, the inputs that it feeds and that the structure really uses."""

    def __init__(self, parsed: ParsedModel, table: Table) -> None:
        self.table, self.groups, structure = table, groups_of(table), parsed.structure
        self.forest = structure if isinstance(structure, Forest) else None
        if self.forest is not None:
            used, width = set(np.unique(self.forest.nodes.feature).tolist()), self.forest.width
            self.width = len(self.forest.base)
        else:
            self.weights, self.bias = _linear(structure)
            used = set(np.flatnonzero(self.weights.any(axis=1)).tolist())
            width, self.width = self.weights.shape
        self.inputs = [
            each if at in used - {LEAF} else ModelInput(frozenset())
            for at, each in enumerate(parsed.inputs or plain_inputs(range(width)))
        ]
        self.parsed = replace(parsed, inputs=self.inputs)
        self.pullback = Pullback(self.parsed, table)
        self.fed: dict[Key, list[int]] = {}
        for at, each in enumerate(self.inputs):
            keys = set(map(self._key, each.sources))
            if len(keys) > 1 and (self.forest is not None or each.shape > Dependence.AFFINE):
                raise NotExactError(each.reason or "the trees test a mix of several columns")
            for key in keys:
                self.fed.setdefault(key, []).append(at)

    def _key(self, source: int) -> Key:
        if source < 0:
            return self.parsed.derived[source]
        return next((at for at, group in self.groups.items() if source in group.columns), source)

    def _sources(self, key: Key) -> list[int]:
        if isinstance(key, int):
            return [key]
        return [at for at, each in self.parsed.derived.items() if at < 0 and each == key]

    def cuts(self, key: Key, axis: Axis, low: float, high: float) -> Array:
        """The values of an amount at which a new cell must start."""
        cuts = [np.empty(0)]
        for source in self._sources(key) if key in self.fed and low < high else ():
            try:
                mapping = self.pullback.mapping_on(replace(axis, column=source), low, high, False)
            except NotExactError:
                if not axis.lattice.integer or high - low > _FEW_VALUES:
                    raise
                return np.arange(low, high + 1)
            cuts.append(
                self.pullback.all_cuts(mapping, self.forest)
                if self.forest is not None
                else self.pullback.bin_cuts(mapping)
            )
        return np.concatenate(cuts)

    @cached_property
    def _held(self) -> dict[int, Array]:
        """The pipeline's own derived columns, as they are in the first row."""
        first = self.table.take(np.zeros(1, np.int64))
        return {at: each(first.numbers) for at, each in self.parsed.derived.items() if at < 0}

    def _encoded(self, columns: dict[int, Array], count: int) -> Array:
        held = {at: np.repeat(each, count) for at, each in self._held.items()}
        return self.pullback._through(self.parsed.encode, held | columns)

    def values(self, key: Key, positions: Array) -> Array:
        """The inputs that the key feeds, with the first row moved to each of these positions."""
        cells = self.table.cells(key, positions) if isinstance(key, int) else positions
        columns = dict.fromkeys(self._sources(key), cells)
        if isinstance(key, int) and key in self.groups:
            columns = self.groups[key].indicators(cells)
        return self._encoded(columns, len(positions))[:, self.fed[key]].astype(np.float64)

    @cached_property
    def origin(self) -> Array:
        """Inputs that mix columns are counted from the first row's; the others from 0."""
        mixed = np.array([len(set(map(self._key, each.sources))) != 1 for each in self.inputs])
        first = self._encoded({-1: np.zeros(1)}, 1)[0]
        return np.where(mixed & self.weights.any(axis=1), first, 0.0)

    @property
    def base(self) -> Array:
        if self.forest is not None:
            return self.forest.base
        return np.asarray(self.bias + self.origin @ self.weights)

    def term(self, key: Key, at: int, coordinate: Coordinate) -> Term:
        fed = self.fed[key]

        def inputs(positions: Array) -> Array:
            return np.asarray(self.values(key, positions) - self.origin[fed])

        ends = np.split(inputs(np.append(coordinate.low, coordinate.high)), 2)
        if not np.isfinite(ends).all():
            raise NotExactError("an input of the linear model can be missing or infinite")
        straight = all(self.inputs[each].shape <= Dependence.AFFINE for each in fed)
        return Term(at, inputs, self.weights[fed], ends[0], ends[1], straight)

    def tested(self, key: Key, coordinate: Coordinate) -> dict[int, Array]:
        """The value in each cell of each input that the key feeds."""
        return dict(zip(self.fed[key], self.values(key, coordinate.low).T, strict=True))


def _linear(structure: object) -> tuple[Array, Array]:
    if not isinstance(structure, Network):
        raise NotExactError("only where the model's steps lie is read, and not how high they are")
    if not structure.is_linear:
        raise NotExactError("a network is not bounded over several features at once")
    inputs, outputs = structure.widths[0], structure.widths[-1]
    weights = structure.gradient(np.zeros((outputs, inputs)), np.eye(outputs)).T
    return np.asarray(weights), structure(np.zeros((1, inputs)))[0]
