"""From what each feature can do for a row to the lines of its principal reasons."""

from typing import Literal

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.guarantee import Guarantee
from paribus.questions.reasons import averages, wording
from paribus.questions.reasons.refusals import Refusals
from paribus.study import cells

Method = Literal["best-case", "near-cutoff", "population"]
_GUARANTEES = pd.Index([each.value for each in Guarantee])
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
}


def no_lines() -> pd.DataFrame:
    return pd.DataFrame(columns=list(_DTYPES)).astype(_DTYPES)


def _effects(refusals: Refusals, method: Method) -> tuple[Array, Array]:
    if method == "best-case":
        return refusals.best_cases
    everyone = np.arange(len(refusals.whole.reference))
    others = everyone if method == "population" else averages.near_the_cutoff(refusals)
    return averages.mean_gains(refusals, others)


def lines_of(refusals: Refusals, method: Method, n: int) -> pd.DataFrame:
    """A row for which nothing was found has one line, with no feature."""
    (effects, error_bound), flips = _effects(refusals, method), refusals.flips
    codes = np.maximum(Guarantee.codes(error_bound), Guarantee.codes(refusals.nearest[1]))
    by_flips = method == "best-case"
    chosen, is_stuck = (effects > 0) | (flips & by_flips), ~np.asarray(flips.any(axis=1))
    planned, plan_codes = np.zeros(chosen.shape, bool), np.zeros(len(chosen), np.int8)
    if (needing := is_stuck if by_flips else ~np.asarray(chosen.any(axis=1))).any():
        plans = refusals.plans(needing, max(n, 2))
        planned, plan_codes = ~np.isnan(plans.new), Guarantee.codes(plans.error_bound) * needing
        chosen = np.where(plans.found[:, None], planned, chosen)
    costs = np.round(refusals.costs, 12) if by_flips else np.zeros(chosen.shape)
    # Equal effects keep the order of the columns, whatever rounding did to their last digits.
    order = np.lexsort((-effects.astype(np.float32), costs, ~chosen))[:, :n]
    shown = np.take_along_axis(chosen, order, axis=1)
    is_empty = ~shown[:, 0]
    shown[:, 0] = True
    row, rank = np.nonzero(shown)
    at, has = order[row, rank], ~is_empty[row]
    weakest = np.maximum(codes.max(axis=1), plan_codes)
    guarantee = np.where(is_stuck[row] | needing[row], weakest[row], codes[row, at])
    study, axes = refusals.study, refusals.axes
    own = np.column_stack([study.table.position_on(axis) for axis in axes])
    cell = row * len(axes) + at
    value, level = cells.values_and_levels(study.table, axes, own)
    new_value, new_level = cells.values_and_levels(study.table, axes, refusals.nearest[0])

    def of_features(entries: list[object]) -> pd.Series:
        return pd.Series(np.array([*entries, None], object)[np.where(has, at, -1)], dtype=object)

    lines = pd.DataFrame(
        {
            "row": study.table.positions[row],
            "id": refusals.whole.ids.take(refusals.rows[row]),
            "rank": rank + 1,
            "feature": of_features([axis.name for axis in axes]),
            "value": np.where(has, value[cell], np.nan),
            "level": pd.Series(np.where(has, level.to_numpy()[cell], None), dtype=object),
            "effect": np.where(has, effects[row, at], np.nan),
            "flips": flips[row, at] & has,
            "actionable": refusals.actionable[row, at] & has,
            "guarantee": _GUARANTEES.take(guarantee),
            "code": of_features([axis.feature.code for axis in axes]),
            "prediction": study.predictions[row],
        }
    )
    names = np.array([wording.label_of(axis.feature) for axis in axes], dtype=object)
    facts = lines.assign(
        about=of_features([axis.feature for axis in axes]),
        new_value=new_value[cell],
        new_level=pd.Series(new_level.to_numpy()[cell], dtype=object),
        way=refusals.way[row],
        is_stuck=is_stuck[row],
        is_proved=(Guarantee.codes(refusals.nearest[1]).max(axis=1) == 0)[row],
        plan=[names[each].tolist() for each in planned[row]],
    )
    sentences = [
        wording.sentence(line, method, study.output.words()) for line in facts.to_dict("records")
    ]
    return lines.assign(sentence=sentences)[list(_DTYPES)]
