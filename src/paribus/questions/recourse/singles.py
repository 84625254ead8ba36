"""The nearest change of each feature alone."""

import numpy as np

from paribus.core.arrays import Array
from paribus.data.table import Axis
from paribus.engines.regions.plans.limits import Limits
from paribus.questions.recourse import constraints as bound
from paribus.questions.recourse.aims import Aim
from paribus.questions.recourse.planning import Planner
from paribus.study.nearest import Search


def single_changes(aim: Aim, limits: Limits, planner: Planner, needing: Array) -> Array:
    """For each row and feature alone: the new position, its end, and the error bound.

    The feature's curve gives those, unless more than bounds and a direction limit it.
    """
    axes, tied = limits.axes, bound.constrained(limits)
    planned = [
        at
        for at, axis in enumerate(axes)
        if not axis.feature.frozen and (not aim.target or axis.column in tied or _is_limited(axis))
    ]
    found = np.full((3, len(needing), len(axes)), np.nan)
    found[2] = 0
    curved = [at for at, axis in enumerate(axes) if at not in planned]
    if aim.target and curved:
        search = Search(aim.deciding, aim.target, planner.engine)
        found[:, :, curved] = search.nearest([axes[at] for at in curved], needing)
        planner.notes += search.notes
        planner.settings |= search.settings
    for at in planned:
        (plans,) = planner.options(limits.only(at), needing, 1, 1)
        found[0, :, at], found[2, needing, at] = plans.new[:, 0], plans.error_bound[needing]
        planner.notes += bound.notes_on_bounds(limits.only(at), needing)
    return found


def _is_limited(axis: Axis) -> bool:
    feature = axis.feature
    return feature.fill or (feature.step, feature.max_change, feature.moves) != (None, None, None)
