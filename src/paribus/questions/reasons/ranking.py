"""From what each feature can do for a row to the lines of its principal reasons."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.guarantee import Guarantee
from paribus.data.domain import Axis
from paribus.questions.reasons import averages, wording
from paribus.questions.reasons.actions import actionable
from paribus.questions.reasons.flips import Flips
from paribus.questions.reasons.refusals import Refusals
from paribus.report.text import called
from paribus.study import cells

Method = Literal["best-case", "near-cutoff", "population"]
GUARANTEES = pd.Index([each.value for each in Guarantee])
_NONE = -1
"""In place of an axis, for a line that has no feature."""
_COST_DECIMALS = 12
"""Equal costs keep the order of the columns, whatever rounding did to their last digits."""
_DTYPES = {
    "row": np.int64,
    "id": object,
    "rank": np.int64,
    "feature": object,
    "value": np.float64,
    "level": object,
    "effect": np.float64,
    "flips": bool,
    "actionable": bool,
    "guarantee": str,
    "sentence": str,
    "code": object,
    "prediction": np.float64,
    "new_value": np.float64,
    "new_level": object,
    "helps": object,
    "against_sense": bool,
    "narrow": bool,
    "knock_out": bool,
}


class _Ranking(NamedTuple):
    """For each refused row and feature. Of those `chosen`, the lowest `costs` come first, and then
    the largest `gains`. One that is `barred` never comes first of all. The `effects` are on the
    output, and so are the gains, unless that is a decision with a score behind it."""

    effects: Array
    codes: Array
    gains: Array
    costs: Array
    chosen: Array
    barred: Array
    needs_plan: Array


def no_lines() -> pd.DataFrame:
    return pd.DataFrame(columns=list(_DTYPES)).astype(_DTYPES)


def _by_best_case(flips: Flips) -> _Ranking:
    refusals, best = flips.refusals, flips.refusals.scored.best_cases
    gains = best.going(refusals.senses)
    effects = flips.can.astype(np.float64)
    if refusals.scored is refusals:  # Queries may have missed what the search for a flip saw.
        effects = np.maximum(best.best, flips.gains((best.error_bound != 0) | (flips.codes > 0)))
    return _Ranking(
        effects=effects,
        codes=Guarantee.codes(best.error_bound),
        gains=gains,
        costs=np.round(flips.costs, _COST_DECIMALS),
        chosen=(gains > 0) | flips.can,
        barred=flips.can & ~flips.is_sound,
        needs_plan=~np.asarray(flips.can.any(axis=1)),
    )


def _by_average(refusals: Refusals, method: Method) -> _Ranking:
    everyone = np.arange(len(refusals.whole.reference))
    others = everyone if method == "population" else averages.near_the_cutoff(refusals)
    gains, error_bound = averages.mean_gains(refusals.scored, others)
    return _Ranking(
        effects=gains if refusals.scored is refusals else averages.mean_gains(refusals, others)[0],
        codes=Guarantee.codes(error_bound),
        gains=gains,
        costs=np.zeros(gains.shape),
        chosen=gains > 0,
        barred=np.zeros(gains.shape, dtype=bool),
        needs_plan=~np.asarray((gains > 0).any(axis=1)),
    )


def _in_order(ranking: _Ranking, chosen: Array, taken: Array, n: int) -> tuple[Array, ...]:
    """Each line's row, rank from 0, and axis, after the ranks that knock-outs have `taken`.

    If nothing may come first, the first line has no feature.
    """
    order = np.lexsort((-ranking.gains.astype(np.float32), ranking.costs, ~chosen))
    order = np.where(np.take_along_axis(chosen, order, axis=1), order, _NONE)
    may_lead = (order != _NONE) & ~np.take_along_axis(ranking.barred, order, axis=1)
    first = np.where(may_lead.any(axis=1), order[np.arange(len(order)), may_lead.argmax(1)], _NONE)
    shown = np.column_stack(
        [np.ones(len(order), bool), (order != _NONE) & (order != first[:, None])]
    )
    shown[:, 0] = (first != _NONE) | (taken == 0)
    ranks = taken[:, None] + shown.cumsum(axis=1) - 1
    row, place = np.nonzero(shown & (ranks < n))
    return row, ranks[row, place], np.column_stack([first, order])[row, place]


def lines_of(flips: Flips, method: Method, n: int) -> pd.DataFrame:
    refusals, study, axes = flips.refusals, flips.refusals.study, flips.refusals.axes
    is_stuck = ~np.asarray(flips.can.any(axis=1))
    ranking = _by_best_case(flips) if method == "best-case" else _by_average(refusals, method)
    knock_outs = _knock_out_lines(refusals, n)
    taken = np.bincount(knock_outs.index, minlength=len(refusals.rows))
    planned, plan_codes = flips.plans(ranking.needs_plan & (taken == 0), max(n, 2))
    chosen = np.where(planned.any(axis=1, keepdims=True), planned, ranking.chosen)
    row, rank, at = _in_order(ranking, chosen, taken, n)
    has, shown = at != _NONE, np.zeros(chosen.shape, dtype=bool)
    shown[row[has], at[has]] = True

    def of_cells(entries: Any, blank: Any) -> pd.Series:
        picked = np.where(has, np.reshape(np.asarray(entries), chosen.shape)[row, at], blank)
        return pd.Series(picked, dtype=picked.dtype)

    def of_features(entries: list[object]) -> pd.Series:
        return pd.Series(np.fromiter([*entries, None], object)[at], dtype=object)

    value, level = cells.values_and_levels(study.table, axes, refusals.own)
    new_value, new_level = cells.values_and_levels(study.table, axes, _written(axes, flips.new))
    # What is said of the whole row is only as sure as its least sure part.
    codes = np.maximum(ranking.codes, flips.codes)
    of_the_row = (is_stuck | ranking.needs_plan)[row] | ~has
    weakest = np.maximum(codes.max(axis=1), plan_codes)
    lines = pd.DataFrame(
        {
            "row": study.table.positions[row],
            "id": refusals.whole.ids.take(refusals.rows[row]),
            "rank": rank + 1,
            "feature": of_features([axis.name for axis in axes]),
            "value": of_cells(value, np.nan),
            "level": of_cells(level, None),
            "effect": of_cells(ranking.effects, np.nan),
            "flips": of_cells(flips.can, False),
            "actionable": of_cells(actionable(flips, shown), False),
            "guarantee": GUARANTEES.take(np.where(of_the_row, weakest[row], codes[row, at])),
            "code": of_features([axis.feature.code for axis in axes]),
            "prediction": study.predictions[row],
            "new_value": of_cells(new_value, np.nan),
            "new_level": of_cells(new_level, None),
            "helps": of_cells(helps_of(refusals), None),
            "against_sense": of_cells(flips.against_sense, False),
            "narrow": of_cells(flips.narrow, False),
        }
    )
    names = np.array([axis.feature.label or called(axis.name) for axis in axes], dtype=object)
    facts = lines.assign(
        about=of_features([axis.feature for axis in axes]),
        name=of_features(list(names)),
        value=np.where(lines["value"].isna(), np.nan, of_cells(_written(axes, refusals.own), 0)),
        gain=of_cells(ranking.gains, np.nan),
        way=refusals.scored.way[row],
        is_stuck=is_stuck[row],
        is_proved=(flips.codes.max(axis=1) == 0)[row],
        plan=[names[each].tolist() for each in planned[row]],
    )
    output = refusals.scored.whole.output.words()
    sentences = [wording.sentence(line, method, output) for line in facts.to_dict("records")]
    lines = lines.assign(sentence=sentences, knock_out=False)[list(_DTYPES)]
    if knock_outs.empty:
        return lines
    both = pd.concat([knock_outs.astype(lines.dtypes), lines], ignore_index=True)
    return both.iloc[np.argsort(both["row"].to_numpy(), kind="stable")].reset_index(drop=True)


def _knock_out_lines(refusals: Refusals, n: int) -> pd.DataFrame:
    """In the policy's order. The index is each line's place among the refused rows."""
    names, study = np.array(list(refusals.knock_outs), dtype=object), refusals.study
    fires = np.reshape(list(refusals.knock_outs.values()), (len(names), len(refusals.rows))).T
    ranks = fires.cumsum(axis=1)
    row, at = np.nonzero((fires > 0) & (ranks <= n))
    blanks: dict[type, object] = {np.float64: np.nan, bool: False}
    columns = {name: blanks.get(kind) for name, kind in _DTYPES.items()} | {
        "row": study.table.positions[row],
        "id": refusals.whole.ids.take(refusals.rows[row]),
        "rank": ranks[row, at],
        "feature": names[at],
        "guarantee": Guarantee.EXACT.value,
        "sentence": list(map(wording.knock_out, names[at])),
        "prediction": study.predictions[row],
        "knock_out": True,
    }
    return pd.DataFrame(columns, row)


def _written(axes: list[Axis], positions: Array) -> Array:
    return np.column_stack(
        [axis.lattice.written(x) for axis, x in zip(axes, positions.T, strict=True)]
    )


def helps_of(refusals: Refusals) -> Array:
    """The senses as the schema spells them. Two levels that have no order get None."""
    has_order = [axis.ordered or axis.feature.ranks is not None for axis in refusals.axes]
    words = np.array([None, "up", "down"], dtype=object)
    return np.asarray(words[(refusals.senses * has_order).astype(np.int64)])
