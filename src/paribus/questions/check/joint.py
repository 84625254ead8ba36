"""A rule on rows whose features move together: each row is asked about a grid of their values.

That is a proof if the grid has every value, or one for each cell of the model's trees. Otherwise
only a proof for all inputs is one.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.core.errors import NotExactError
from paribus.core.guarantee import Guarantee
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import Neighbourhoods, around
from paribus.engines.kernel import kernel
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.questions.check import violations
from paribus.questions.check.claims import claim_of
from paribus.questions.check.counterexamples import joint_witness
from paribus.questions.check.pairs import size_of
from paribus.questions.check.rules import Rule, axes_of
from paribus.questions.check.tallies import Tally, WorstCase, counted_on_rows
from paribus.questions.check.violations import Cases
from paribus.study.regions import RegionSolver
from paribus.study.solver import EngineLike
from paribus.study.study import Study

_MOST_POINTS, _SAMPLED_POINTS = 1_024, 256
"""A row is asked about a whole grid of up to so many points, or else about a coarser one."""
_BLOCK_POINTS = 2**19
_NOT_WHOLE = f"the features have more than {_MOST_POINTS:,} combinations of values"


def moved_together(study: Study, rule: Rule, engine: EngineLike, time_limit: float) -> Tally:
    axes, selected = axes_of(study.table, rule), rule.selects(study.described)
    near, objective = around(study.table, axes, rule.radius, rule.delta), rule._objective
    rows = np.flatnonzero(selected & (near.askable & ~near.single).any(axis=1))
    values = [_all_values(near, at, rows) for at in range(len(axes))]
    claim = claim_of(study.table, replace(rule, where=None))
    if not _fits(values):
        (solver := RegionSolver([study], claim, engine, time_limit)).confirm_reading()
        cells = (solver.steps_of(axis, both_ends=bool(rule.within)) for axis in axes)
        values = [own if new is None else new for own, new in zip(values, cells, strict=True)]
    is_whole = _fits(values)
    grid = _grid(near, rows, values if is_whole else _coarser(study, near, rows, values))
    found = _worst_cases(study, rule, near, rows, grid)
    cases, size = found.broken(rule, study.rounding), objective(found.outputs).max(initial=0)
    bound, noise = size if is_whole else np.nan, 16 * FLOAT64_EPSILON * np.abs(found.outputs).max(0)
    if not is_whole and not len(cases.rows) and solver.reading and solver.allows_rows:
        bound = np.maximum(RegionSolver([study], claim, engine, time_limit).maximise().bound, size)
    is_proved = is_whole or bound <= objective.tolerance
    if engine == "exact" and not is_proved:
        raise NotExactError(f"No exact answer: {_NOT_WHOLE}. Use engine='auto'.")
    rounded = len(found.broken(rule, noise).rows) - len(cases.rows)
    worst = None
    if len(cases.rows):
        top = cases.worst(rule)
        inputs = violations.moved(study, axes, top.rows.repeat(2), top.positions[:, :, 0].T)
        parts = int(top.rows[0]), top.positions[:, :, 0], top.outputs[:, 0], inputs.shown
        worst = WorstCase(joint_witness(study, axes, *parts))
    tally = counted_on_rows(study, study.ids, rule, axes, rows, cases, worst)
    if not is_proved:
        tally = tally._replace(notes=[f"Not exact for {rule.name!r}: {_NOT_WHOLE}."])
    flips = tally.violations["flips"].sum() if rule.cutoff is not None else np.nan
    return tally.but(
        skipped=int(selected.sum()) - len(rows),
        worst=size if len(rows) else np.nan,
        bound=bound if len(rows) else np.nan,
        guarantee=Guarantee.of(np.array([0.0 if bound == size else bound - size])).value,
        unproved=0 if is_proved else len(rows) - len(cases.rows) - rounded,
        within_rounding=rounded,
        flips=flips,
    )


def _all_values(near: Neighbourhoods, at: int, rows: Array) -> Array | None:
    """Those that any of the rows can take on an axis, unless they are too many."""
    axis = near.axes[at]
    if not axis.ordered:
        return np.arange(len(axis.feature.levels), dtype=np.float64)
    low = np.fmin.reduce(near.left[rows, at], initial=np.inf, keepdims=True)
    high = np.fmax.reduce(near.right[rows, at], initial=-np.inf, keepdims=True)
    is_few = axis.lattice.count(low, high)[0] <= _MOST_POINTS
    return axis.lattice.within(low, high)[1] if is_few else None


def _fits(values: list[Array | None]) -> bool:
    return math.prod(math.inf if each is None else len(each) for each in values) <= _MOST_POINTS


def _coarser(
    study: Study, near: Neighbourhoods, rows: Array, values: list[Array | None]
) -> list[Array]:
    """The axes with the fewest values keep most of theirs. An amount follows the data."""
    sizes, room = [math.inf if each is None else len(each) for each in values], _SAMPLED_POINTS
    found = [np.empty(0)] * len(values)
    for done, at in enumerate(np.argsort(sizes, kind="stable").tolist()):
        count = int(min(sizes[at], max(2, room ** (1 / (len(sizes) - done)))))
        own, axis = values[at], near.axes[at]
        if own is None:
            ends = np.nanmin(near.left[rows, at]), np.nanmax(near.right[rows, at])
            own = np.append(study.reference.values[:, axis.column], ends)
            own = np.unique(own[np.isfinite(own) & (axis.lattice.up(own) == own)])
        found[at] = own[np.linspace(0, len(own) - 1, count).astype(np.int64)]
        room //= max(count, 1)
    return found


def _grid(near: Neighbourhoods, rows: Array, values: Sequence[Array | None]) -> Array:
    """Every combination, one line for each axis. NaN stands for a row's own value. It comes last,
    so that among equal pairs a row gets the same one whichever other rows need it."""
    lists = []
    for at, own in enumerate(values):
        assert own is not None
        lists.append(own if np.isin(near.value[rows, at], own).all() else np.append(own, np.nan))
    if math.prod(map(len, lists)) <= 4 * _MOST_POINTS:
        return np.array([each.ravel() for each in np.meshgrid(*lists, indexing="ij")])
    rng = np.random.default_rng(0)  # Two values of each feature are too many for a long list.
    return np.array([rng.choice(each, _SAMPLED_POINTS) for each in lists])


def _worst_cases(study: Study, rule: Rule, near: Neighbourhoods, rows: Array, grid: Array) -> Cases:
    axes, objective = near.axes, rule._objective
    found = [Cases(rows[:0], np.empty((2, len(axes), 0)), np.empty((2, 0)))]
    reach = np.array([rule.within if rule.within and e.ordered else np.inf for e in axes], float)
    for part in blocks(len(rows), max(1, _BLOCK_POINTS // max(grid.shape[1], 1))):
        some, x = rows[part], _positions(study, near, rows[part], grid)
        y = violations.asked(study, axes, some, x)
        places = np.stack([_places(axis, rule, x[:, at].T) for at, axis in enumerate(axes)], axis=2)
        signs, in_order = np.array(objective.signs, np.float64), rule.expect != "flat"
        pairs = _worst_pairs(places, y.T.copy(), reach, in_order, signs, objective.is_share)
        each = np.arange(len(some))
        found.append(Cases(some, x[pairs, :, each].transpose(0, 2, 1), y[pairs, each]))
    return Cases(*(np.concatenate(each, axis=-1) for each in zip(*found, strict=True)))


def _positions(study: Study, near: Neighbourhoods, rows: Array, grid: Array) -> Array:
    """The grid within each row's reach, as (points, axes, rows). Where it can't go, it stays."""
    own, left, right = (each[rows].T for each in (near.value, near.left, near.right))
    are_amounts, x = np.array([[axis.ordered] for axis in near.axes]), grid.T[:, :, None]
    x = np.where(are_amounts, np.clip(x, left, right), x)
    x = np.where(np.isnan(x), own, x)
    changes = {axis.column: x[:, at].ravel() for at, axis in enumerate(near.axes)}
    allowed = study.table.domain.allows(np.tile(rows, len(x)), changes)
    return np.where(allowed.reshape(len(x), 1, -1), x, own)


def _places(axis: Axis, rule: Rule, x: Array) -> Array:
    """Positions in the order in which a feature grows. NaN pairs only with NaN."""
    if axis.ordered:
        return x
    if rule.expect == "flat":
        return np.nan_to_num(x, nan=-1)
    assert axis.feature.ranks is not None
    ranks = np.append(axis.feature.ranks, np.nan)
    return np.asarray(ranks[np.fmin(x, len(ranks) - 1).astype(np.int64)])


@kernel
def _worst_pairs(
    places: Array, y: Array, reach: Array, in_order: bool, signs: Array, is_share: bool
) -> Array:
    """For each row, the two points of its grid that break the rule most."""
    pairs = np.zeros((2, len(y)), np.int64)
    for row in range(len(y)):
        worst, lowest, highest = 0.0, y[row].min(), y[row].max()
        for a in range(y.shape[1]):
            for sign in signs:
                if size_of(y[row, a], highest if sign > 0 else lowest, sign, is_share) <= worst:
                    continue
                for b in range(y.shape[1]):
                    size = size_of(y[row, a], y[row, b], sign, is_share)
                    if size <= worst:
                        continue
                    for at in range(len(reach)):
                        start, end = places[row, a, at], places[row, b, at]
                        if np.isnan(start) != np.isnan(end) or (in_order and end < start):
                            break
                        if end > start + reach[at] or start > end + reach[at]:
                            break
                    else:
                        worst, pairs[0, row], pairs[1, row] = size, a, b
    return pairs
