"""The sums and goals of some models, before it is known which features may change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.engines.regions.cells import Coordinate
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.members import Term
from paribus.engines.regions.plans.arrays import GOAL, SUM
from paribus.engines.regions.plans.goals import Clause
from paribus.engines.regions.readout import Margin
from paribus.engines.regions.space import Additive, Space

_TABLE = 2**18
"""The entries for one function. The search then errs by a millionth or so of its range."""
_HAIR = 1e-11
"""Of a sum's size: far more than adding up in another order changes, and less than any leaf."""


@dataclass(frozen=True)
class PlanReading:
    """With a `side` of 1 the sums are never below the models' own, and with -1 never above. If it
    `is_exact`, they are the very same. `sums` and `goals` are as in `Layout`, and `slopes` has a
    column for each coordinate. The arrays after `goals` have an entry for each goal."""

    leaves: Leaves
    sums: Array
    base: Array
    slopes: Array
    tables: Array
    goals: Array
    models: Array
    needed: Array
    safe: Array
    loses_ties: Array
    is_exact: bool

    @classmethod
    def of(cls, space: Space, clauses: Sequence[tuple[int, Clause]], side: int) -> "PlanReading":
        """Each clause comes with the place of its model."""
        listed = [(at, model, goal) for at, (model, own) in enumerate(clauses) for goal in own]
        parts = [
            (space.models[model], part, len(goal.parts) > 1)
            for _, model, goal in listed
            for part in goal.parts
        ]
        leaves, slopes = zip(*(_sum(space, *each, side) for each in parts), strict=True)
        base = np.array([model.base @ part.weights for model, part, _ in parts])
        sums, tables = np.zeros(len(parts), SUM), list[Array]()
        starts = starts_of(np.array([len(each.value) for each in leaves]))
        sums["leaves"], sums["leaves_end"], sums["table"] = starts[:-1], starts[1:], -1
        for at in [at for at, (_, _, has_function) in enumerate(parts) if has_function]:
            low, high = base[at] + _extremes(leaves[at])
            spacing = (high - low + 1e-9) / (_TABLE - 1)
            sums[["table", "origin", "spacing"]][at] = len(tables), low, spacing
            tables.append(
                parts[at][1].function(low + spacing * (np.arange(_TABLE) + (side > 0)), side)
            )
        goals = np.zeros(len(listed), GOAL)
        starts = starts_of(np.array([len(goal.parts) for *_, goal in listed]))
        goals["clause"] = [at for at, *_ in listed]
        goals["sums"], goals["sums_end"] = starts[:-1], starts[1:]
        needed, safe = np.array([(goal.needed, goal.safe) for *_, goal in listed]).T
        sizes = np.abs(base) + [
            np.abs(each.value).mean() if len(each.value) else 0 for each in leaves
        ]
        size = np.fmax(sizes[starts[:-1]], np.where(np.isfinite(needed), np.abs(needed), 0))
        goals["hair"] = _HAIR * np.where(size > 0, size, 1.0)
        is_straight = all(term.is_straight for model in space.models for term in model.terms)
        return cls(
            leaves=Leaves.joined(leaves),
            sums=sums,
            base=base,
            slopes=np.array(slopes),
            tables=np.array(tables).reshape(len(tables), _TABLE),
            goals=goals,
            models=np.array([model for _, model, _ in listed]),
            needed=needed,
            safe=safe,
            loses_ties=np.array([goal.loses_ties for *_, goal in listed]),
            is_exact=is_straight and not tables,
        )


def _sum(
    space: Space, model: Additive, part: Margin, has_function: bool, side: int
) -> tuple[Leaves, Array]:
    """The trees and slopes of one mix. What a term adds beside its slope is one more tree.

    A curved term has no slope, and nor has one behind a function. Each is bounded in each cell.
    """
    leaves, slopes = [model.leaves.weighted(part.weights)], np.zeros(len(space.coordinates))
    for term in model.terms:
        own, weights = space.coordinates[term.coordinate], term.weights @ part.weights
        if not weights.any():
            continue
        if term.is_straight and not has_function:
            x = own.nearest(np.arange(len(own)), np.zeros(len(own)))
            slope = _slope(term, own, weights)
            value = term.inputs(x) @ weights - np.nan_to_num(x) * slope
            if own.runs:  # All runs lie on one line, which is best read near 0.
                value[: own.runs] = value[np.abs(x[: own.runs]).argmin()]
            slopes[term.coordinate] += slope
        else:
            value = term.ends(part.weights)[side > 0]
        leaves.append(Leaves.by_cell(term.coordinate, own, value, space.words))
    return Leaves.joined(leaves), slopes


def _slope(term: Term, own: Coordinate, weights: Array) -> float:
    """Over a thousand spans at most, since a longer stretch may overflow."""
    if not own.runs:
        return 0.0
    low, high, reach = own.low[0], own.high[own.runs - 1], 1e3 * (own.axis.feature.span or 1)
    near = np.clip(0.0, low, high)
    ends = np.clip(own.axis.lattice.nearest(near + np.array([-reach, reach])), low, high)
    return float(np.diff(term.inputs(ends) @ weights)[0] / (ends[1] - ends[0] or 1))


def _extremes(leaves: Leaves) -> Array:
    picks = (np.minimum, np.maximum)
    return np.array([pick.reduceat(leaves.value, leaves.trees[:-1]).sum() for pick in picks])
