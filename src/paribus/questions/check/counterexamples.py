"""The worst case of a rule about all inputs, as a witness and as a curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.data.domain import Axis
from paribus.engines.regions.region import Pairs, differs
from paribus.questions.check.rules import Rule
from paribus.report.page import Response
from paribus.report.text import called, joined, number, position, printable, told_apart, value_of
from paribus.study.regions import Example, RegionSolver
from paribus.study.study import Study
from paribus.study.witness import Witness, shown

_EVEN_POINTS, _MOST_POINTS = 64, 400
"""A curve has the ends of its cells and some even points, but no more than a figure can show."""


@dataclass(frozen=True)
class Breach(Witness):
    """One input beyond a limit. Its `outputs` are the limit and the model's answer."""

    def __str__(self) -> str:
        return breach_sentence(self.output, *self.outputs)


def breach_sentence(output: str, limit: float, found: float) -> str:
    digits = 3 if abs(found - limit) > 0.01 * abs(limit) else 7
    return printable(f"The {output} is {number(found, digits)}, and the limit is {limit:g}.")


@dataclass(frozen=True)
class JointWitness(Witness):
    """Two inputs that differ in several features. `feature` and both `values` are tuples."""

    def __str__(self) -> str:
        return joint_sentence(self.feature, self.values, self.outputs, self.output, self.cut_offs)  # type: ignore[arg-type]


def joint_sentence(
    features: Sequence[object],
    values: Sequence[Sequence[object]],
    outputs: Sequence[float],
    output: str,
    cuts: Sequence[float] = (),
) -> str:
    first, second = (
        joined([f"{called(f)} at {value_of(f, x)}" for f, x in zip(features, each, strict=True)])
        for each in values
    )
    output, before, after = told_apart(output, outputs, cuts)
    return printable(f"With {first}, the {output} is {before}; with {second} it is {after}.")


def joint_witness(
    study: Study, axes: list[Axis], row: int, positions: Array, outputs: Array, inputs: TableLike
) -> Witness:
    """For two lines of `positions` on one axis or more, in this row of the study."""
    both = list(zip(axes, positions.T, strict=True))
    first, second = zip(*(shown(study.table, *each) for each in both), strict=True)
    bulks = [(axis.feature.bulk, x) for axis, x in both if axis.feature.bulk]
    in_bulk = not any(((x < low) | (x > high)).any() for (low, high), x in bulks)
    place, (before, after) = int(study.table.positions[row]), outputs.tolist()
    rest = (before, after), study.output.words(), in_bulk, inputs
    if len(axes) == 1:
        return Witness(
            place, axes[0].name, (first[0], second[0]), *rest, label=axes[0].feature.label
        )
    return JointWitness(place, tuple(axis.name for axis in axes), (first, second), *rest)  # type: ignore[arg-type]


def witness_at(solver: RegionSolver, rule: Rule, example: Example) -> Witness:
    region, table, point = solver.region, solver.study.table, example.point
    sides = np.array([point[side] for side in region.sides])
    inputs = solver.space.rows(sides, np.full(len(sides), example.row)).shown
    in_bulk = all(
        own.axis.feature.bulk[0] <= value <= own.axis.feature.bulk[1]
        for own, value, cell in zip(
            region.coordinates, point, region.cells_of(point[None])[0], strict=True
        )
        if own.axis.feature.bulk and cell < own.runs
    )
    if not isinstance(region, Pairs):
        row, words = int(table.positions[example.row]), solver.study.output.words()
        ends = rule._objective.limit, float(example.outputs[0])
        return Breach(row, "", (None, None), ends, words, in_bulk, inputs)
    axes, positions = (
        [region.coordinates[at].axis for at in region.moves],
        sides[:, [*region.moves]],
    )
    witness = joint_witness(solver.study, axes, example.row, positions, example.outputs, inputs)
    return replace(witness, in_bulk=in_bulk)


def curve_through(solver: RegionSolver, rule: Rule, example: Example) -> Response | None:
    """The model's own answers along the feature, with all else as in the witness."""
    region, table = solver.region, solver.study.table
    if not isinstance(region, Pairs) or len(region.moves) > 1:
        return None
    (at,) = region.moves
    own, ends, cells = region.coordinates[at], example.point[region.places(at)], region.allowed[at]
    x = np.append(ends, own.low[cells & differs(own.low, ends[0]) & differs(own.low, ends[1])])
    if own.runs:
        seen = np.append(table.values[:, own.column], ends)
        low, high = np.nanmin(seen), np.nanmax(seen)
        even = own.axis.lattice.nearest(np.linspace(low, high, _EVEN_POINTS))
        x = np.unique(np.concatenate([x, own.high[cells], even]))
        x = x[cells[own.cells_of(x)] & (low <= x) & (x <= high)]
        x = np.union1d(x[:: 1 + len(x) // _MOST_POINTS], ends)
    points = np.tile(example.point, (len(x), 1))
    points[:, region.places(at)] = x[:, None]
    points = region.completed(points)
    kept = region.holds(points)
    x, y = x[kept], solver.outputs(points[kept], np.full(kept.sum(), example.row))[0]
    title = f"{rule.name} (near row {table.positions[example.row]})"
    words = title, str(own.axis.name), solver.study.output.words()
    if own.runs:
        return Response(*words, x, y, ends[0], example.outputs[0], (ends[0], ends[1]))
    return Response(*words, x, y, 0, y[0], labels=list(map(position, shown(table, own.axis, x))))
