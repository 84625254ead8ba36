"""Making plans fit to hand over: no needless change, and no needless digit."""

from collections.abc import Callable

import numpy as np

from paribus.core.arrays import Array
from paribus.data.moves import Moves
from paribus.engines.regions.plans.limits import Limits, changes_in
from paribus.engines.regions.plans.replay import least_of_each

Works = Callable[[Array, Array], Array]
"""From some rows and a plan for each, to whether that works."""
_SHORTER = (1e-6, 1e-9, 1e-12)
"""The shares of its span by which an amount may go further to save digits, tried in turn."""


def minimal(limits: Limits, works: Works, rows: Array, plans: Array) -> Array:
    """Drop changes, the dearest first, until every one that is left is needed."""
    plans, todo = plans.copy(), np.arange(len(rows))
    while len(todo := todo[changes_in(plans[todo]) > 1]):
        owner, at = np.nonzero(~np.isnan(plans[todo]))
        owner = todo[owner]
        fewer = plans[owner]
        fewer[np.arange(len(at)), at] = np.nan
        kept = works(rows[owner], fewer)
        owner, fewer = owner[kept], fewer[kept]
        best = least_of_each(owner, limits.costs(rows[owner], fewer).sum(axis=1))
        todo = owner[best]
        plans[todo] = fewer[best]
    return plans


def shortened(limits: Limits, works: Works, rows: Array, plans: Array) -> Array:
    """With the shortest decimals, a little further on, that work too.

    Where a plan's amounts can't all go at once, each is tried alone, and also a little way back.
    """
    plans, is_long = plans.copy(), ~np.isnan(plans) & limits.fine
    alone = [(way * share, True) for share in _SHORTER for way in (1, -1)]
    for share, is_alone in [(_SHORTER[0], False), *alone]:
        short = _shortest(limits, rows, np.where(is_long, plans, np.nan), share)
        if share > 0:
            is_long &= short != plans
        turns = np.where(is_long & (short != plans), is_long.cumsum(axis=1) if is_alone else 1, 0)
        for turn in range(1, turns.max(initial=0) + 1):
            some = np.flatnonzero((turns == turn).any(axis=1))
            tried = np.where(turns[some] == turn, short[some], plans[some])
            kept = works(rows[some], tried)
            plans[some[kept]] = tried[kept]
            is_long[some[kept]] &= turns[some[kept]] != turn
    return plans


def _shortest(limits: Limits, rows: Array, plans: Array, share: float) -> Array:
    short = plans.copy()
    for at in np.flatnonzero(~np.isnan(plans).all(axis=0)).tolist():
        some, ruler = np.flatnonzero(~np.isnan(plans[:, at])), limits.rulers[at]
        moves, x = limits.moves[at].take(rows[some]), plans[some, at]
        way = np.sign(x - np.nan_to_num(moves.own, nan=ruler.middle))
        far = np.clip(x + way * share * ruler.span, moves.low, moves.high)
        found = moves.lattice.shortest(np.minimum(x, far), np.maximum(x, far), x)
        short[some, at] = np.where(way * found <= way * moves.own, x, found)
    return short


def named_ends(limits: Limits, rows: Array, plans: Array, ends: Array) -> Array:
    """The ends of proved ranges, drawn in to a short decimal or a round amount, but never into the
    margin. One that goes on for ever is infinite, and a new level has none."""
    least, most = (limits.further(rows, plans, each) for each in (limits.margin, np.inf))
    named = np.full(plans.shape, np.nan)
    for at, moves in limits.moves.items():
        some, axis = np.flatnonzero(~np.isnan(plans[:, at])), limits.axes[at]
        near, end = least[some, at], ends[some, at]
        way = np.sign(plans[some, at] - moves.own[rows[some]])
        inner = np.clip(end - way * _SHORTER[0] * limits.rulers[at].span, *np.sort([near, end], 0))
        inner = np.where((end == most[some, at]) | np.isnan(way), end, inner)
        short = (
            end
            if axis.lattice.discrete
            else axis.lattice.shortest(np.minimum(inner, end), np.maximum(inner, end), end)
        )
        if axis.feature.step == "round":
            short = _rounded(moves, near, short, way)
        is_endless = np.isinf(np.where(way > 0, *axis.bounds[::-1])) & (end == most[some, at])
        is_endless &= np.abs(end) >= min(axis.lattice.largest, 2.0**53)
        named[some, at] = np.where(is_endless, way * np.inf, short)
    return named


def _rounded(moves: Moves, near: Array, end: Array, way: Array) -> Array:
    inward = np.where(way > 0, moves.lattice.down(end), moves.lattice.up(end))
    return np.where(way * inward >= way * near, inward, end)
