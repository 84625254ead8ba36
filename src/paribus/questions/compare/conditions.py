"""A box of cells as conditions in plain words."""

import decimal
from collections.abc import Sequence

import numpy as np

from paribus.core.arrays import Array
from paribus.data.table import Table
from paribus.engines.regions.cells import Coordinate
from paribus.engines.regions.space import Space
from paribus.questions.compare.wording import exactly
from paribus.report.text import called
from paribus.study.witness import shown


def conditions_of(space: Space, box: Sequence[Array], rows: Array) -> str:
    """`box` has the cells that it holds of each coordinate, and `rows` the table's points."""
    parts = [
        f"{called(each.axis.name)} is {_alternatives(space.table, each, flags, values)}"
        for each, flags, values in zip(space.coordinates, box, rows.T, strict=True)
        if (each.inside & ~flags).any()
    ]
    return "; ".join(parts) or "any input"


def _alternatives(table: Table, own: Coordinate, flags: Array, values: Array) -> str:
    singles = own.low[own.runs :][flags[own.runs :]]
    texts = [exactly(each) for each in shown(table, own.axis, singles)]
    if len(runs := np.flatnonzero(flags[: own.runs])):
        texts.insert(0, _amounts(table, own, runs, values))
    return " or ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def _amounts(table: Table, own: Coordinate, runs: Array, values: Array) -> str:
    allowed = np.flatnonzero(own.inside[: own.runs])
    ends = own.low[runs[0]], own.high[runs[-1]]
    short = np.array([_inward(*ends, values), _inward(*ends[::-1], values)])
    low, high = map(exactly, shown(table, own.axis, short))
    from_first, to_last = runs[0] == allowed[0], runs[-1] == allowed[-1]
    if low == high:
        return low
    if from_first and to_last:
        return "any amount"
    text = (
        f"at most {high}"
        if from_first
        else f"at least {low}"
        if to_last
        else f"from {low} to {high}"
    )
    codes = [
        code
        for code in own.axis.lattice.holes
        if (from_first or ends[0] < code) and (to_last or code < ends[1])
    ]
    return f"an amount of {text}".replace("of from", "from") if codes else text


def _inward(end: float, other: float, values: Array) -> float:
    """Fewer digits, rounded into the range, where that loses little of it and none of its rows."""
    rounding = decimal.ROUND_CEILING if other > end else decimal.ROUND_FLOOR
    for digits in range(max(4, len(f"{abs(end):.0f}")), 17):
        short = float(decimal.Context(digits, rounding).create_decimal(repr(float(end))))
        lost = (min(end, short) <= values) & (values <= max(end, short)) & (values != short)
        if abs(short - end) <= 0.01 * abs(other - end) and not lost.any():
            return short
    return end
