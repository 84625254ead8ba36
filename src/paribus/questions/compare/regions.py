"""A few boxes of inputs in which one model reaches the cut-off and the other does not."""

from itertools import islice

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.engines.regions.forests import Forests
from paribus.engines.regions.growing import Grower
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.region import Region
from paribus.engines.work import Budget
from paribus.questions.compare.conditions import conditions_of
from paribus.study.regions import RegionSolver

COLUMNS = ("swap", "conditions", "rows")
_GROWN, _SHOWN = 8, 3
"""For each way, so many boxes are grown, and those that hold the most rows are shown."""
_CORNERS = 200
"""The models are asked about so many corners of each box."""


def regions_of(solver: RegionSolver, cutoff: float, seconds: float) -> pd.DataFrame:
    """They grow from the rows that change sides, and then from the worst inputs that were seen."""
    inside, seen, space = solver.rows_inside, solver.sampler.seen, solver.space
    cells = space.cells_of(np.vstack([solver.rows[inside], seen.points]))
    known = [each.predictions[inside] for each in solver.studies]
    outputs, rows = np.hstack([known, solver.outputs(seen.points, seen.like)]), int(inside.sum())
    lines = []
    for way, signs in (("in", (1, -1)), ("out", (-1, 1))):
        margin = (np.array(signs)[:, None] * (cutoff - outputs)).min(axis=0)
        order = np.lexsort((-margin, np.arange(len(margin)) >= rows))
        seeds, grower = order[margin[order] > 0], _grower(solver, cutoff, signs, seconds / 2)
        for box in islice(grower.boxes(cells[seeds], int((seeds < rows).sum())), _GROWN):
            held = [each.inside for each in space.coordinates]
            for at in grower.conditions(box):
                held[at] = space.held(box, at)[0]
            if _is_confirmed(solver, Region(space, held), cutoff, signs):
                count = int(grower.holds(box, cells[:rows]).sum())
                lines.append((way, conditions_of(space, held, solver.rows), count))
    table = pd.DataFrame(lines, columns=COLUMNS).sort_values("rows", ascending=False, kind="stable")
    return table.groupby("swap").head(_SHOWN).reset_index(drop=True)


def _grower(solver: RegionSolver, cutoff: float, signs: tuple[int, int], seconds: float) -> Grower:
    """A model whose sign is 1 must stay below the cut-off, and the other above it."""
    assert isinstance(solver.reading, Forests)
    bounders = [
        Forests(solver.space, [score]).bounders(Objective((sign,), limit=cutoff), solver.region)[0]
        for score, sign in zip(solver.reading.scores, signs, strict=True)
    ]
    return Grower(solver.region, bounders, solver.roundings, Budget.of(seconds))


def _is_confirmed(solver: RegionSolver, box: Region, cutoff: float, signs: tuple[int, int]) -> bool:
    points: Array = box.corners(_CORNERS, solver.sampler.rng)
    if not len(points := points[box.holds(points)]):
        return True
    reaches = solver.outputs(points, np.zeros(len(points), np.int64)) >= cutoff
    return bool((reaches == (np.array(signs)[:, None] < 0)).all())
