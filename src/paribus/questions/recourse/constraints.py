"""The limits of a question: the schema's, and the user's constraints."""

from collections.abc import Sequence

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import listing
from paribus.data.conditions import parse_condition
from paribus.data.domain import Axis
from paribus.data.schema import formulas_of
from paribus.engines.regions.plans.limits import Cost, Limits, Ruler
from paribus.study.study import Study


def limits_of(
    study: Study, axes: Sequence[Axis], cost: Cost, texts: Sequence[str], margin: float = 0.0
) -> Limits:
    """A derived column follows its inputs, also if the model does not take it."""
    taken = set(map(str, study.table.rows.names))
    formulas = {
        str(name): each
        for name, each in formulas_of(study.schema).items()
        if str(name) not in taken
    }
    conditions = list(map(parse_condition, texts))
    while any(formulas.keys() & set(each.columns) for each in conditions):
        conditions = [each.substituted(dict(formulas.items())) for each in conditions]
    rulers = [Ruler.of(axis, study.reference, cost) for axis in axes]
    return Limits(
        study.table, study.table.domain.requiring(conditions, study.given), rulers, margin
    )


def notes_on(limits: Limits, needing: Array) -> list[str]:
    """Say which limits some rows are beyond already. No counts, so that partitions agree."""
    notes = []
    for each, excess in zip(limits.domain.requirements, limits.domain.excesses.T, strict=True):
        if (excess[needing] > 0).any():
            notes.append(
                f"Some rows break {each.text!r} already. Their plans need not repair that, and "
                "never make it worse."
            )
        if np.isnan(excess[needing]).any():
            notes.append(
                f"{each.text!r} has no value for some rows, as where a number is missing. It does "
                "not bind them while that is so."
            )
    for axis, own in zip(limits.axes, limits.own[needing].T, strict=True):
        is_outside = (own < axis.bounds[0]) | (own > axis.bounds[1]) if axis.ordered else False
        if not axis.feature.frozen and (is_outside & ~np.isin(own, axis.lattice.holes)).any():
            notes.append(
                f"Some rows lie outside the bounds of {listing([axis.name])}. A plan need not "
                "bring them back, and never takes them further out."
            )
    return notes
