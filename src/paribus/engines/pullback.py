"""From the inputs of a model's structure back to the user's own columns.

The model's own transformers are evaluated, and never imitated: where an input passes a threshold
is found by bisection over the values that the user's column can hold.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError, first_line
from paribus.core.isolation import muted
from paribus.data.domain import Axis
from paribus.data.feature import TIMES
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.table import Table
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.network import Network
from paribus.ir.parsed import FORCED, Dependence, ModelInput, ParsedModel

_SAFE = 1e15
"""A transformer that fails below this does not merely overflow: even float32 holds its square."""


@dataclass(frozen=True)
class ColumnMapping:
    """How one column reaches the structure, while it stays between `low` and `high`."""

    axis: Axis
    inputs: dict[int, ModelInput]
    low: float
    high: float
    has_missing: bool

    def shaped(self, *shapes: Dependence) -> list[int]:
        return [at for at, each in self.inputs.items() if each.shape in shapes]


class Pullback:
    def __init__(self, parsed: ParsedModel, table: Table) -> None:
        self.parsed = parsed
        self.template = table.rows.unrelated.take(np.zeros(1, dtype=np.int64))

    def mapping(self, neighbourhoods: Neighbourhoods, at: int) -> ColumnMapping:
        """For all the values of the axis, also those of rows that don't move along it."""
        value = neighbourhoods.value[:, at]
        low, high = (
            np.fmin(neighbourhoods.left[:, at], value),
            np.fmax(neighbourhoods.right[:, at], value),
        )
        missing = np.isnan(value)
        ends = (0, 0) if missing.all() else (np.nanmin(low), np.nanmax(high))
        return self.mapping_on(neighbourhoods.axes[at], ends[0], ends[1], bool(missing.any()))

    def mapping_on(self, axis: Axis, low: float, high: float, has_missing: bool) -> ColumnMapping:
        inputs = self.parsed.inputs_of(axis.column)
        # Cuts stay true at special codes too, since rows that hold one move along other axes.
        axis = replace(axis, lattice=axis.lattice.plain)
        for each in inputs.values():
            if each.shape == Dependence.UNKNOWN:
                raise NotExactError(each.reason)
            if axis.feature.kind in TIMES and not each.takes_days:
                raise NotExactError(
                    "how the model turns a date or a duration into numbers is not read"
                )
            if len(each.sources) > 1 and not isinstance(self.parsed.structure, Network):
                raise NotExactError("the trees test a linear mix of it and other columns")
        for domain in {each for one in inputs.values() for each in one.domains if low < high}:
            if np.isnan(self._through(domain, {axis.column: np.array([low, high])})).any():
                raise NotExactError("a transform is not defined on all of its range")
        return ColumnMapping(axis, inputs, float(low), float(high), has_missing)

    def accepted(self, axis: Axis, low: float, high: float) -> tuple[float, float]:
        """These ends, or nearer ones where a transformer refuses a value so large that it
        overflows. The model has no answer beyond those."""

        def accepts(x: float) -> bool:
            try:
                self._through(self.parsed.encode, {axis.column: np.array([x])})
            except NotExactError:
                return False
            return True

        ends, lattice = np.array([low, high]), axis.lattice.plain
        safe = lattice.nearest(np.clip(ends, -_SAFE, _SAFE))
        for at in np.flatnonzero(safe != ends):
            if not accepts(ends[at]):
                ends[[at]] = lattice.bisect(
                    ends[[at]], safe[[at]], lambda _, x: np.array([accepts(x[0])])
                )
        return float(ends[0]), float(ends[1])

    def encoded(self, mapping: ColumnMapping, x: Array) -> Array:
        """The structure's inputs for rows in which the column has these values."""
        return self._through(self.parsed.encode, {mapping.axis.column: x})

    def _through(self, function: Callable[[TableLike], Array], columns: dict[int, Array]) -> Array:
        count = len(next(iter(columns.values())))
        own = {at: values for at, values in columns.items() if 0 <= at < len(self.template.names)}
        rows = self.template.take(np.zeros(count, dtype=np.int64))
        native, token = (rows.replace(own) if own else rows).native, FORCED.set(columns)
        try:
            return carefully(function, native)
        finally:
            FORCED.reset(token)

    def bin_cuts(self, mapping: ColumnMapping) -> Array:
        """The values of the column at which one of its binned inputs changes."""
        binnings = {each.bins for each in mapping.inputs.values() if each.bins}
        cuts = [np.empty(0)]
        for bins in binnings:

            def measure(x: Array, bins: Any = bins) -> Array:
                return self._through(bins.measure, {mapping.axis.column: x})

            cuts.append(_crossings(mapping, measure, np.array(sorted(bins.edges)))[0])
        found = np.unique(np.concatenate(cuts))
        return found[np.isfinite(found)]

    def all_cuts(self, mapping: ColumnMapping, structure: Forest | StepFunction) -> Array:
        """The values of the column at which a model of steps may change."""
        monotone = mapping.shaped(Dependence.SAME, Dependence.AFFINE, Dependence.MONOTONE)
        cuts = [self.cuts(mapping, source, structure.cuts_of(source))[0] for source in monotone]
        return np.unique(np.concatenate([self.bin_cuts(mapping), *cuts]))

    def cuts(self, mapping: ColumnMapping, source: int, thresholds: Array) -> tuple[Array, bool]:
        """For a monotone input: the `t` at which `x < t` is `input < threshold`, or its opposite
        if the second result is True."""
        if mapping.inputs[source].shape == Dependence.SAME:
            return mapping.axis.lattice.up(thresholds), False
        distinct, back = np.unique(thresholds, return_inverse=True)
        cuts, falling = _crossings(mapping, lambda x: self.encoded(mapping, x)[:, source], distinct)
        return cuts[back], falling


def carefully(function: Callable[[TableLike], Array], rows: TableLike) -> Array:
    """For made-up rows, on which the user's transformers may warn, or raise anything."""
    try:
        with muted():
            return function(rows)
    except (NotExactError, MemoryError):
        raise
    except Exception as error:
        raise NotExactError(
            f"a transformer fails within its range ({first_line(error)})"
        ) from error


def _crossings(
    mapping: ColumnMapping, function: Callable[[Array], Array], levels: Array
) -> tuple[Array, bool]:
    """The first value at which a monotone function is on the far side of each level."""
    at_low, at_high = function(np.array([mapping.low, mapping.high]))
    if np.isnan([at_low, at_high]).any():
        raise NotExactError("a transform is not defined on all of its range")
    falling = bool(at_high < at_low)

    def beyond(values: Any, levels: Array) -> Array:
        return np.asarray((values >= levels) != falling)

    cuts = np.where(beyond(at_low, levels), -np.inf, np.inf)
    inside = ~beyond(at_low, levels) & beyond(at_high, levels)
    wanted = levels[inside]
    no, yes = _brackets(mapping, function, wanted, beyond, (at_low, at_high))
    cuts[inside] = mapping.axis.lattice.bisect(
        no, yes, lambda which, x: beyond(function(x), wanted[which])
    )
    return cuts, falling


def _brackets(
    mapping: ColumnMapping,
    function: Callable[[Array], Array],
    levels: Array,
    beyond: Callable[[Array, Array], Array],
    ends: tuple[float, float],
) -> tuple[Array, Array]:
    """Tight brackets where the function is straight, as scalers are; else the whole range."""
    no, yes = np.full(len(levels), mapping.low), np.full(len(levels), mapping.high)
    widths = float(ends[1]) - float(ends[0]), mapping.high - mapping.low
    if not len(levels) or not np.isfinite(widths).all():
        return no, yes
    lattice = mapping.axis.lattice
    guess = mapping.low + (levels - ends[0]) / widths[0] * widths[1]
    slack = 8 * np.finfo(lattice.precision).eps * max(abs(mapping.low), abs(mapping.high))
    below = np.clip(lattice.down(guess - slack), mapping.low, mapping.high)
    above = np.clip(lattice.up(guess + slack), mapping.low, mapping.high)
    no = np.where(beyond(function(below), levels), no, below)
    return no, np.where(beyond(function(above), levels), above, yes)
