"""The largest difference between two models: on the rows, or over every input."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.data.columns import plain
from paribus.data.rows import Rows, as_rows
from paribus.data.texts import TextRows
from paribus.engines.regions.forests import Forests
from paribus.engines.regions.networks.reading import Networks
from paribus.engines.regions.objectives import Objective
from paribus.engines.work import Budget
from paribus.questions.compare.pair import Pair
from paribus.questions.compare.regions import regions_of
from paribus.questions.compare.rounding import bound_but_for_rounding
from paribus.report.text import counted
from paribus.study.regions import Changed, Claim, Example, Extremum, RegionSolver
from paribus.study.solver import EngineLike
from paribus.study.study import Study

_SHARE_FOR_REGIONS = 0.2
"""Of the time limit, where there is a cut-off."""
_SECONDS_IN_SLIVERS = 2.0
"""Where the models part only within rounding of thresholds, by how much matters little."""


@dataclass(frozen=True)
class Difference:
    """One input with both models' own outputs. `changes` leads to it from the row `near` of X."""

    row: Rows
    frame: pd.DataFrame
    old: float
    new: float
    near: int
    near_id: object
    changes: pd.DataFrame

    @classmethod
    def of(
        cls,
        study: Study,
        row: Rows,
        outputs: Sequence[float],
        near: int,
        changes: Sequence[Changed] = (),
    ) -> "Difference":
        shown = as_rows(
            pd.DataFrame({"text": row.inputs}) if isinstance(row, TextRows) else row.shown
        )
        names = shown.names if shown.kind.has_columns else ()
        columns = {name: shown.column(at).reset_index(drop=True) for at, name in enumerate(names)}
        lines = [(each.axis.name, each.in_row, each.in_witness) for each in changes]
        table = pd.DataFrame(lines, columns=["feature", "in_row", "in_witness"], dtype=object)
        place, label = int(study.table.positions[near]), plain(study.ids[near])
        return cls(
            row, pd.DataFrame(columns), float(outputs[0]), float(outputs[1]), place, label, table
        )

    @classmethod
    def of_row(cls, pair: Pair, row: int) -> "Difference":
        return cls.of(
            pair.old, pair.table.rows.take(np.array([row])), pair.outputs[:, row].tolist(), row
        )

    @property
    def gap(self) -> float:
        return abs(self.new - self.old)


@dataclass(frozen=True)
class Extent:
    """No difference is above `bound`. A search is `finished` if more time would not lower it.

    Near the rows, it has some more columns for their `lines`.
    `but_for_rounding` is a bound within the tolerance that holds away from the thresholds.
    So much of the bound is the proved allowance for the `rounding` of networks.
    """

    found: Difference
    bound: float = math.inf
    finished: bool = True
    regions: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    lines: Mapping[str, Array] = field(default_factory=dict)
    but_for_rounding: float | None = None
    rounding: float = 0.0


def on_rows(pair: Pair) -> Extent:
    return Extent(Difference.of_row(pair, int(pair.gaps.argmax())))


def everywhere(
    pair: Pair, cutoff: float | None, tolerance: float, engine: EngineLike, seconds: float
) -> Extent:
    if isinstance(pair.table.rows, TextRows):
        note = "Nothing is proved about all texts. Only the given ones were compared."
        return replace(on_rows(pair), notes=[note])
    spare = 0.0 if cutoff is None else _SHARE_FOR_REGIONS * seconds
    claim = Claim("the largest difference", Objective((1, -1), tolerance), includes_rounding=True)
    solver = RegionSolver(pair.studies, claim, engine, seconds - spare)
    elsewhere = bound_but_for_rounding(pair, solver, tolerance, seconds)
    if elsewhere is not None:
        solver.budget = Budget.of(seconds := min(seconds - spare, _SECONDS_IN_SLIVERS))
    found = solver.maximise()
    # A real row is the better witness, and counts even where the schema does not allow it.
    worst, doubts = on_rows(pair).found, list[str]()
    if found.worst and found.value > worst.gap:
        example = solver.witness(found.worst)
        doubts = pair.old.doubts(each.axis for each in solver.changes(example))
        worst = worst if doubts else _difference(solver, example)
    if found.unread:
        note = (
            f"The difference has no bound, since {found.unread}. Both models were asked about "
            f"{solver.asked:,} made-up inputs instead, which can show a difference but never rule "
            "one out."
        )
        return Extent(worst, notes=[*doubts, note])
    bound = max(max(found.bound, 0) + found.rounding, worst.gap)
    if bound <= tolerance and pair.blind_spots:
        return Extent(worst, notes=list(pair.blind_spots))
    if bound <= tolerance and (guesses := pair.old.guesses(solver.axes)):
        wider = pair.old.unguessed(solver.axes)
        beyond = wider and RegionSolver([wider, pair.new], claim, "auto", seconds).maximise()
        if not beyond or not beyond.bound + beyond.rounding <= tolerance:
            return Extent(worst, notes=guesses)
    notes = [*doubts, *_about_bound(solver, found, worst, tolerance, seconds)]
    extent = Extent(worst, bound, found.finished, None, notes, but_for_rounding=elsewhere)
    if isinstance(solver.reading, Networks):
        extent = replace(extent, rounding=found.rounding)
    if (
        cutoff is None
        or bound <= tolerance
        or elsewhere is not None
        or not isinstance(solver.reading, Forests)
    ):
        return extent
    regions = regions_of(solver, cutoff, spare) if found.worst else pd.DataFrame()
    if regions.empty:
        notes.append("No region was found in which every decision differs, which rules none out.")
        return extent
    return replace(extent, regions=regions)


def _difference(solver: RegionSolver, example: Example) -> Difference:
    row = solver.space.rows(example.point[None], np.array([example.row]))
    return Difference.of(
        solver.study, row, example.outputs.tolist(), example.row, solver.changes(example)
    )


def _about_bound(
    solver: RegionSolver, found: Extremum, worst: Difference, tolerance: float, seconds: float
) -> list[str]:
    notes = solver.left_out()
    if outside := int((~solver.rows_inside).sum()):
        notes.append(
            f"X has {counted(outside, 'row')} that the schema does not allow. The largest change "
            "and its bound cover those too, but no other input outside the schema."
        )
    if worst.gap <= tolerance < found.rounding:
        notes.append(
            f"The models' own rounding can part them by {found.rounding:.2g}, so nothing can be "
            f"proved within a tolerance of {tolerance:.2g}. Pass a larger one, or narrow the "
            "schema's bounds."
        )
    if not found.finished:
        notes.append(f"The search stopped at its time limit of {seconds:g} s. More may narrow it.")
    return notes
