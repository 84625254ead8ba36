"""Telling a faithful export from a wrong one: both part from their source on some input."""

import numpy as np

from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.slivers import slivers_of, without_slivers
from paribus.questions.compare.pair import Pair
from paribus.study.regions import Claim, RegionSolver

_SHARE = 0.1
"""Of the time limit. An export's trees cancel at once, so more would be lost on other models."""


def bound_but_for_rounding(
    pair: Pair, solver: RegionSolver, tolerance: float, seconds: float
) -> float | None:
    """A proved bound, within the tolerance, on the difference at all inputs that are not within
    rounding of a threshold. `solver` is that of the claim about all inputs."""
    if solver.reading is None or pair.refused or pair.blind_spots:
        return None
    if not _rows_agree_elsewhere(pair, solver, tolerance):
        return None
    old = pair.old.unguessed(solver.axes) if pair.old.guesses(solver.axes) else pair.old
    if old is None:
        return None
    words, objective = "the difference away from thresholds", Objective((1, -1), tolerance)
    claim = Claim(words, objective, includes_rounding=True, gap_share=1.0, space=without_slivers)
    found = RegionSolver([old, pair.new], claim, "auto", _SHARE * seconds).maximise()
    bound = max(max(found.bound, 0) + found.rounding, found.value)
    return float(bound) if not found.unread and bound <= tolerance else None


def _rows_agree_elsewhere(pair: Pair, solver: RegionSolver, tolerance: float) -> bool:
    """Whether there are slivers, and each row that changes lies in one."""
    space, slivers = solver.space, slivers_of(solver.space)
    if not any(each.any() for each in slivers):
        return False
    cells = space.cells_of(solver.rows[pair.gaps > tolerance])
    within = [each[own] & (own >= 0) for each, own in zip(slivers, cells.T, strict=True)]
    return bool(np.any(within, axis=0).all())
