"""A rule that goes beyond the rows, as a region of inputs and a violation to maximise over it."""

from functools import partial

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import position_of
from paribus.data.table import Table
from paribus.engines.regions.region import Move, Pairs, Region
from paribus.engines.regions.space import Space
from paribus.questions.check import filters
from paribus.questions.check.rules import Rule, axes_of
from paribus.study.regions import GAP_SHARE, Claim

Tests = list[tuple[int, filters.Test]]


def claim_of(table: Table, rule: Rule) -> Claim:
    axes, where = axes_of(table, rule), rule.where or {}
    if rule.scope == "near":  # There it also picks rows by columns that the model does not take.
        known = set(map(str, table.rows.names)) if table.columns and not rule._is_stability else ()
        where = {name: test for name, test in where.items() if str(name) in known}
    tests = [(position_of(name, table.rows.names), test) for name, test in where.items()]
    if rule.between:
        tests.append((axes[0].column, {"min": rule.between[0], "max": rule.between[1]}))
    cuts = {column: np.empty(0) for column, _ in tests}
    for column, test in tests:
        if table.axes[column].feature.numeric:
            low, high = _intervals(table, column, test).T
            cuts[column] = np.concatenate([cuts[column], low, np.nextafter(high, np.inf)])
    words, region = f"the violation of {rule.name!r}", partial(_region, rule, axes, tests)
    return Claim(
        words, rule._objective, region, cuts, gap_share=GAP_SHARE, is_range=rule._is_stability
    )


def _region(rule: Rule, axes: list[Axis], tests: Tests, space: Space) -> Region:
    is_near = rule.scope == "near"  # The box about each row then says how far anything goes.
    allowed = [each.inside | is_near for each in space.coordinates]
    for column, test in tests:
        allowed[space.at(column)] &= _passing(space, column, test)
    if not axes:
        return Region(space, allowed)
    moves = {}
    for axis in axes:
        at, in_order = (
            space.at(axis.column),
            rule.expect != "flat" or (axis.ordered and not axes[1:]),
        )
        within = rule.within if rule.within and axis.ordered else np.inf
        moves[at] = Move(in_order, np.inf if is_near else reach_of(rule, axis), within)
        if in_order and not axes[1:]:  # Missing values, codes and unknown levels have no order.
            own = space.coordinates[at]
            allowed[at] &= np.arange(len(own)) < (own.runs or len(axis.feature.levels))
    return Pairs(space, allowed, moves)


def _intervals(table: Table, column: int, test: filters.Test) -> Array:
    return filters.intervals(table.rows.column(column).rename(table.rows.names[column]), test)


def _passing(space: Space, column: int, test: filters.Test) -> Array:
    """Which cells of a column's coordinate pass a test."""
    own, table = space.coordinates[space.at(column)], space.table
    if own.axis.feature.numeric:
        ends, values = _intervals(table, column, test), own.low[:, None]
        inside = (ends[:, 0] <= values) & (values <= ends[:, 1])
        return np.asarray((inside | (np.isnan(ends[:, 0]) & np.isnan(values))).any(axis=1))
    rows = space.domain.moved(np.zeros(len(own), np.int64), {own.column: own.low})
    return filters.passes(rows.column(column).rename(rows.names[column]), test)


def reach_of(rule: Rule, axis: Axis) -> float:
    """How far the feature moves either way from an input's own value."""
    if not axis.ordered or not (rule.delta or rule.radius):
        return np.inf
    if not rule.delta and not axis.feature.span and axis.feature.low < axis.feature.high:
        raise InputError(f"{axis.name!r} has no span. Give it one in the schema, or give a delta.")
    reach = rule.delta or (rule.radius or 0) * axis.feature.span
    return max(1.0, float(np.floor(reach * (1 + 1e-12)))) if axis.lattice.integer else reach
