"""The largest difference between two models among the inputs near the rows."""

import math
from dataclasses import replace

import numpy as np

from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.region import Region, differs
from paribus.questions.compare.everywhere import Difference, Extent, on_rows
from paribus.questions.compare.pair import Pair
from paribus.questions.compare.rounding import bound_but_for_rounding
from paribus.study.near import OPEN, RowVerdicts, near_rows
from paribus.study.regions import GAP_SHARE, Changed, Claim, RegionSolver
from paribus.study.solver import EngineLike
from paribus.study.vicinity import Reach, TableVicinity
from paribus.study.witness import shown


def near(pair: Pair, reach: Reach, tolerance: float, engine: EngineLike, seconds: float) -> Extent:
    worst, rows = on_rows(pair).found, np.arange(len(pair.table))
    if doubts := pair.old.doubts(reach.moved):
        lines = {"near_status": np.full(len(rows), OPEN), "near_worst": pair.gaps}
        return Extent(worst, notes=doubts, lines=lines | {"near_bound": pair.gaps + math.inf})
    claim = Claim("the largest difference", Objective((1, -1), tolerance), Region.everything)
    claim = replace(claim, includes_rounding=True, gap_share=GAP_SHARE)
    found = near_rows(pair.studies, claim, reach, rows, engine, seconds)
    value, notes = np.maximum(found.value, pair.gaps), found.notes
    if found.value.max() > worst.gap:
        worst = _difference(pair, found, int(found.value.argmax()))
    bounds = np.maximum(found.bound, value)
    lines = {"near_status": found.status, "near_worst": value, "near_bound": bounds}
    is_close = bounds.max() <= (1 + GAP_SHARE) * worst.gap + 2 * found.vicinity.rounding
    if not (finished := bool(is_close or found.finished[bounds.argmax()])):
        notes.append(f"The search stopped at its time limit of {seconds:g} s. More may narrow it.")
    rounding = found.vicinity.rounding
    if worst.gap <= tolerance < rounding:
        notes.append(
            f"The models' own rounding can part them by {rounding:.2g}, so nothing can be proved "
            f"within a tolerance of {tolerance:.2g}. Pass a larger one."
        )
    extent = Extent(worst, float(bounds.max()), finished, None, notes, lines)
    if found.vicinity.reads_networks:
        return replace(extent, rounding=rounding)
    if extent.bound <= tolerance:
        return extent
    solver = RegionSolver(pair.studies, claim, engine, seconds)
    return replace(
        extent, but_for_rounding=bound_but_for_rounding(pair, solver, tolerance, seconds)
    )


def _difference(pair: Pair, found: RowVerdicts, row: int) -> Difference:
    vicinity, point, changes = found.vicinity, found.inputs[0, row], []
    if isinstance(vicinity, TableVicinity):
        both = np.array([vicinity.own[row], point]).T
        changes = [
            Changed(axis, *shown(pair.table, axis, both[place]))
            for place, axis in vicinity.moves.items()
            if differs(*both[place])
        ]
    inputs = vicinity.inputs(point[None], np.array([row]))
    return Difference.of(pair.old, inputs, found.outputs[:, row].tolist(), row, changes)
