"""The table of a result: a line for each row and feature, or for each change of a plan."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, Name
from paribus.core.guarantee import DECIDED_BY_BOUNDS, Guarantee
from paribus.data.table import Axis
from paribus.engines.regions.plans.limits import Limits
from paribus.engines.regions.plans.proving import Plans
from paribus.questions.recourse.likeness import Likeness
from paribus.questions.recourse.tables import STATUSES
from paribus.study import cells
from paribus.study.planning import Singles
from paribus.study.study import Study


def _statuses(already: Array, found: Array, missing: Array, proved: Array) -> Array:
    order = [STATUSES.index(name) for name in ("already", "found", "missing", "impossible")]
    return np.select([already, found, missing, proved], order, STATUSES.index("not_found"))


def _untried(axes: Sequence[Axis], value: Array) -> Array:
    """The amounts that are missing and may not be filled in, or are special codes."""
    untried = np.zeros(value.shape, dtype=bool)
    for at, (axis, own) in enumerate(zip(axes, value.T, strict=True)):
        if axis.ordered:
            unfilled = np.isnan(own) & (not axis.feature.fill)
            untried[:, at] = unfilled | np.isin(own, axis.lattice.holes)
    return untried


def _written(axes: Sequence[Axis], positions: Array) -> Array:
    written = positions.copy()
    for at, axis in enumerate(axes):
        written[:, at] = axis.lattice.written(positions[:, at])
    return written


def feature_lines(
    study: Study,
    limits: Limits,
    already: Array,
    singles: Singles,
    farther: Mapping[Name, Array],
    likeness: Likeness,
) -> pd.DataFrame:
    table, columns, axes, value = study.table, study.columns, limits.axes, limits.own
    (new, until, error_bound), is_like = singles, np.zeros(value.shape, dtype=bool)
    after, cost = np.full((2, *new.shape), np.nan)
    for at, axis in enumerate(axes):
        if len(rows := np.flatnonzero(~np.isnan(new[:, at]))):
            after[rows, at] = study.oracle(table.moved(rows, axis, new[rows, at]), columns[rows])
            cost[rows, at] = limits.rulers[at].cost(value[rows, at], new[rows, at])
            is_like[rows, at] = likeness(limits.only([at]), rows, new[rows, at, None])
    least = cost.copy()
    for at, ruler in enumerate(limits.rulers):
        if (other := farther.get(ruler.axis.name)) is not None:
            cheaper = ruler.cost(value[:, at], other) < cost[:, at]
            least[cheaper, at] = ruler.cost(value[cheaper, at], other[cheaper])
    missing = _untried(axes, value)
    status = _statuses(already[:, None], ~np.isnan(new), missing, error_bound <= DECIDED_BY_BOUNDS)
    split = partial(cells.values_and_levels, table, axes)
    (old_value, old_level), (new_value, new_level) = split(value), split(_written(axes, new))
    keys = cells.keys(study, [axis.name for axis in axes])
    return pd.DataFrame(
        {
            "row": keys["row"],
            "id": keys["id"],
            "option": np.tile(np.arange(len(axes)), len(table)),
            "feature": keys["feature"],
            "value": old_value,
            "level": old_level,
            "prediction": study.predictions.repeat(len(axes)),
            "status": cells.labelled(STATUSES, status),
            "new_value": new_value,
            "new_level": new_level,
            "new_prediction": after.ravel(),
            "holds_until": _written(axes, until).ravel(),
            "cost": cost.ravel(),
            "guarantee": cells.guarantee_column(error_bound, ~(missing | already[:, None])),
            "like_accepted": is_like.ravel(),
            "least_cost": least.ravel(),
        }
    )


def plan_lines(
    study: Study, limits: Limits, already: Array, options: Sequence[Plans], likeness: Likeness
) -> pd.DataFrame:
    """A row without a plan has one line, with no feature."""
    first = options[0]
    row, plans = _in_order(limits, options)
    new, found, costs = plans.new, plans.found, limits.costs(row, plans.new)
    after, is_like = np.full(len(row), np.nan), np.zeros(len(row), dtype=bool)
    if found.any():
        moved = limits.applied(row[found], new[found])
        after[found] = study.oracle(moved, study.columns[row[found]])
        is_like[found] = likeness(limits, row[found], new[found])
    missing = _untried(limits.axes, limits.own).any(axis=1) & first.proved
    status = _statuses(already[row], found, missing[row], plans.proved)
    total = np.where(found, costs.sum(axis=1), np.inf)
    lower = np.where(plans.proved, total, np.minimum(plans.lower, total))
    guarantee = Guarantee.codes(np.where(already[row], 0, plans.error_bound))
    plan, at = np.nonzero(np.column_stack([~np.isnan(new), ~found]))
    changes = _changes(limits, row[plan], at, _written(limits.axes, new)[plan])
    until = np.column_stack([_written(limits.axes, plans.until), np.full(len(row), np.nan)])
    names = np.array([*(axis.name for axis in limits.axes), None], dtype=object)
    return pd.DataFrame(
        {
            "row": study.table.positions[row[plan]],
            "id": study.ids.take(row[plan]),
            "option": (np.arange(len(row)) - np.searchsorted(row, row))[plan],
            "feature": pd.Series(names[at], dtype=object),
            "value": changes["value"],
            "level": pd.Series(changes["level"], dtype=object),
            "prediction": study.predictions[row[plan]],
            "status": pd.Index(STATUSES).take(status[plan]),
            "new_value": changes["new_value"],
            "new_level": pd.Series(changes["new_level"], dtype=object),
            "new_prediction": after[plan],
            "holds_until": until[plan, at],
            "cost": np.column_stack([costs, np.full(len(row), np.nan)])[plan, at],
            "guarantee": pd.Index([each.value for each in Guarantee]).take(guarantee[plan]),
            "lower_bound": lower[plan],
            "like_accepted": is_like[plan],
        }
    )


def _in_order(limits: Limits, options: Sequence[Plans]) -> tuple[Array, Plans]:
    """Row by row, from the cheapest. A search that proves nothing may find those out of turn."""
    count = len(limits.own)
    row = np.tile(np.arange(count), len(options))
    plans = Plans(*map(np.concatenate, zip(*options, strict=True)))
    cost = limits.costs(row, plans.new).sum(axis=1)
    key = np.where(plans.found, np.round(cost, 9), np.inf).reshape(-1, count)
    order = np.argsort(key, axis=0, kind="stable") * count + np.arange(count)
    changed, shown = ~np.isnan(plans.new[order]), plans.found[order]
    for later in range(1, len(options)):
        within = (changed[later] | ~changed[:later]).all(axis=2)
        shown[later] &= ~(within & shown[:later]).any(axis=0)
    shown[0] = True
    kept = order.T[shown.T]
    return row[kept], Plans(*(each[kept] for each in plans))


def _changes(limits: Limits, rows: Array, at: Array, plans: Array) -> dict[str, Array]:
    columns = {name: np.full(len(at), np.nan) for name in ("value", "new_value")}
    columns |= {name: np.full(len(at), None, dtype=object) for name in ("level", "new_level")}
    for place, axis in enumerate(limits.axes):
        lines = np.flatnonzero(at == place)
        for prefix, x in (("", limits.own[rows[lines], place]), ("new_", plans[lines, place])):
            value, level = cells.values_and_levels(limits.table, [axis], x[:, None])
            columns[f"{prefix}value"][lines] = value
            columns[f"{prefix}level"][lines] = level.to_numpy()
    return columns
