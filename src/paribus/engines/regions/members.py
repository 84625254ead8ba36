"""One forest, linear model or network, seen from the coordinates that feed it."""

import pickle
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.fingerprint import fingerprint
from paribus.data.domain import Axis
from paribus.data.expression import Expression
from paribus.data.related import RelatedRows
from paribus.data.table import Table
from paribus.engines.pullback import Pullback
from paribus.engines.regions.cells import HUGE, Coordinate
from paribus.ir.forest import LEAF, Forest
from paribus.ir.network import Network
from paribus.ir.parsed import Dependence, ModelInput, ParsedModel, plain_inputs

Key = int | Expression
"""A column of the table, or the formula of one that a pipeline derives for itself."""
_FEW_VALUES = 1_024
"""Up to so many whole numbers each get a cell, where it is not known how they are transformed."""
_OVERFLOWING = 1e200
"""An input of a linear model that is larger could overflow in a sum or a product."""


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


@dataclass(frozen=True, eq=False)
class FedNetwork:
    """A network whose inputs are the `origin` plus the `terms`. Its raw scores are those of a model
    from the column `start` on. `inputs` gives each term's, at positions of its coordinate,
    by the `encoder`."""

    network: Network
    origin: Array
    terms: tuple[Term, ...]
    start: int
    inputs: Callable[[Mapping[int, Array]], dict[int, Array]]
    encoder: object = None

    @cached_property
    def encoding(self) -> object:
        """Two networks with the same one get the same inputs."""
        try:
            return fingerprint(self.encoder)
        except pickle.PicklingError:
            return self


class MemberView:
    """`fed` lists, for each key, the inputs that it feeds and that the structure really uses.

    With `networks`, all but a forest is a `network`, and the terms add up to its inputs.
    """

    def __init__(self, parsed: ParsedModel, table: Table, networks: bool = False) -> None:
        self.table, self.domain, structure = table, table.domain, parsed.structure
        self.forest = structure if isinstance(structure, Forest) else None
        self.network = structure if networks and isinstance(structure, Network) else None
        if self.forest is not None:
            used = set(np.unique(self.forest.nodes.feature).tolist()) - {LEAF}
            width = self.forest.width
            self.width = len(self.forest.base)
        elif self.network is not None:
            width, self.width = self.network.widths[0], self.network.widths[-1]
            self.weights, used = np.eye(width), set(range(width))
        else:
            self.weights, self.bias = _linear(structure)
            used = set(np.flatnonzero(self.weights.any(axis=1)).tolist())
            width, self.width = self.weights.shape
        self.inputs = [
            each if at in used else ModelInput(frozenset())
            for at, each in enumerate(parsed.inputs or plain_inputs(range(width)))
        ]
        self.parsed = replace(parsed, inputs=self.inputs)
        self.pullback = Pullback(self.parsed, table)
        self.fed: dict[Key, list[int]] = {}
        self.mixed: set[Key] = set()  # Those that share an input with another key.
        for at, each in enumerate(self.inputs):
            keys = set(map(self._key, each.sources))
            if len(keys) > 1 and (self.forest is not None or each.shape > Dependence.AFFINE):
                raise NotExactError(each.reason or "the trees test a mix of several columns")
            if len(keys) > 1:
                self.mixed |= keys
            for key in keys:
                self.fed.setdefault(key, []).append(at)

    def _key(self, source: int) -> Key:
        return self.parsed.derived[source] if source < 0 else self.domain.owner(source)

    def _sources(self, key: Key) -> list[int]:
        if isinstance(key, int):
            return [key]
        return [at for at, each in self.parsed.derived.items() if at < 0 and each == key]

    def furthest(self, key: Key, end: float) -> float:
        """Where an amount without a bound ends for this model: at `end`, the last of its dtype,
        unless the model's own arithmetic overflows before that."""
        if key not in self.fed or abs(end) <= HUGE:
            return end

        def is_taken(value: float) -> bool:
            try:
                inputs = self.values({key: np.array([value])})[key]
            except NotExactError:
                return False
            return self.forest is not None or bool((np.abs(inputs) <= _OVERFLOWING).all())

        if is_taken(end):
            return end
        halves = (end / 2 ** np.arange(np.log2(abs(end) / HUGE))).tolist()
        return float(halves[min(bisect_left(halves, True, key=is_taken), len(halves) - 1)])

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

    def values(self, positions: Mapping[Key, Array]) -> dict[Key, Array]:
        """The inputs that each key feeds, with the first row moved to each of its positions.

        Keys that share no input are encoded together, which keeps a wide table's cost linear.
        """
        apart = [[key] for key in positions if key in self.mixed]
        together = [key for key in positions if key not in self.mixed]
        found = {}
        for keys in filter(None, [together, *apart]):
            count, columns = max(len(positions[key]) for key in keys), dict[int, Array]()
            for key in keys:
                columns |= self._columns(key, np.resize(positions[key], count))
            encoded = self._encoded(columns, count)
            for key in keys:
                found[key] = encoded[: len(positions[key]), self.fed[key]].astype(np.float64)
        return found

    def _columns(self, key: Key, positions: Array) -> dict[int, Array]:
        if not isinstance(key, int):
            return dict.fromkeys(self._sources(key), positions)
        rows, cells = self.table.rows, self.table.cells(key, positions)
        if isinstance(rows, RelatedRows) and key in rows.groups:
            return rows.groups[key].indicators(cells)
        return {key: cells}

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
        if self.network is not None:
            return np.zeros(self.width)
        return np.asarray(self.bias + self.origin @ self.weights)

    def terms(self, fed: Mapping[Key, tuple[int, Coordinate]]) -> Iterator[Term]:
        """Of a linear model, given each key's coordinate and its place."""
        both = self.values({key: np.append(own.low, own.high) for key, (_, own) in fed.items()})
        for key, (at, _) in fed.items():
            inputs = self.fed[key]
            at_low, at_high = np.split(both[key] - self.origin[inputs], 2)
            if not np.isfinite([at_low, at_high]).all():
                raise NotExactError(f"an input of the {self._noun} can be missing or infinite")
            straight = all(self.inputs[each].shape <= Dependence.AFFINE for each in inputs)
            along = partial(self._from_origin, key)
            yield Term(at, along, self.weights[inputs], at_low, at_high, straight)

    @property
    def _noun(self) -> str:
        return "linear model" if self.network is None or self.network.is_linear else "network"

    def as_network(self, fed: Mapping[Key, tuple[int, Coordinate]], start: int) -> FedNetwork:
        assert self.network is not None
        keys = {at: key for key, (at, _) in fed.items()}

        def inputs(positions: Mapping[int, Array]) -> dict[int, Array]:
            found = self.values({keys[at]: each for at, each in positions.items()})
            return {at: found[keys[at]] - self.origin[self.fed[keys[at]]] for at in positions}

        terms, encoder = tuple(self.terms(fed)), (self.parsed.encode, self.parsed.derived, self.fed)
        return FedNetwork(self.network, self.origin, terms, start, inputs, encoder)

    def _from_origin(self, key: Key, positions: Array) -> Array:
        return np.asarray(self.values({key: positions})[key] - self.origin[self.fed[key]])

    def tested(self, fed: Mapping[Key, tuple[int, Coordinate]]) -> dict[int, tuple[int, Array]]:
        """For each input of a forest: the place of its coordinate, and its value in each cell."""
        values = self.values({key: own.askable[0] for key, (_, own) in fed.items()})
        tested = {
            source: (at, column)
            for key, (at, _) in fed.items()
            for source, column in zip(self.fed[key], values[key].T, strict=True)
        }
        assert self.forest is not None
        if not tested.keys() >= set(np.unique(self.forest.nodes.feature).tolist()) - {LEAF}:
            raise NotExactError("the trees test an input that comes from no column")
        return tested


def _linear(structure: object) -> tuple[Array, Array]:
    if not isinstance(structure, Network):
        raise NotExactError("only where the model's steps lie is read, and not how high they are")
    if not structure.is_linear:
        raise NotExactError(
            "a network is only bounded over several features at once, and without a margin"
        )
    inputs, outputs = structure.widths[0], structure.widths[-1]
    weights = structure.gradient(np.zeros((outputs, inputs)), np.eye(outputs)).T
    return np.asarray(weights), structure(np.zeros((1, inputs)))[0]
