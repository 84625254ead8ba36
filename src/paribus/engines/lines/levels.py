"""The exact engine for a category of a model that is made of forests."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, blocks, starts_of
from paribus.core.errors import NotExactError
from paribus.data.related import RelatedRows
from paribus.data.table import Axis, Table
from paribus.engines.lines.curves import Batch, Curves, Interpolation
from paribus.engines.lines.settled import settled
from paribus.engines.lines.trees.fixed_point import FixedPointForest, slot_lines
from paribus.engines.lines.trees.level_sets import case_scores, refined
from paribus.engines.pullback import carefully
from paribus.ir.forest import Forest
from paribus.ir.links import Gated
from paribus.ir.output import Oracle, batch_size
from paribus.ir.parsed import ParsedModel

_FLOATS = 2**21
"""In one block's scores or inputs: 16 MB."""


class _TestedForest:
    """One forest of the model, for all its categories."""

    def __init__(self, parsed: ParsedModel) -> None:
        if not isinstance(parsed.structure, Forest):
            raise NotExactError("it is not made of trees alone")
        self.parsed, self.trees = parsed, FixedPointForest(parsed.structure)
        self.block = max(64, _FLOATS // parsed.structure.width & ~63)

    def inputs_of(self, columns: set[int]) -> list[int]:
        """Those that these columns set, which no other column may have a part in."""
        parsed = self.parsed
        inputs = {at: each for column in columns for at, each in parsed.inputs_of(column).items()}
        derives = any(columns & set(each.columns) for each in parsed.derived.values())
        if derives or not all(each.sources <= columns for each in inputs.values()):
            raise NotExactError("it is combined with other columns")
        return list(inputs)

    def tested(self, table: Table, axis: Axis, codes: Array) -> Array:
        """The inputs that the trees test, for one row with each of these levels."""
        parts = (codes[part] for part in blocks(len(codes), self.block))
        rows = (table.moved(np.zeros(len(part), np.int64), axis, part) for part in parts)
        held = self.trees.forest.held
        return np.vstack([carefully(self.parsed.encode, each.native)[:, held] for each in rows])


def is_worth_reading(axis: Axis) -> bool:
    """With two levels, asking the model is as quick."""
    return not (axis.ordered or axis.path) and len(axis.feature.levels) > 2


def level_engines(
    parsed: ParsedModel, oracle: Oracle, table: Table, axes: list[Axis]
) -> dict[int, "LevelEngine"]:
    """By position, for the categories that can have one."""
    engines, members, tied = {}, None, table.domain.tied
    for at, axis in enumerate(axes):
        if is_worth_reading(axis) and axis.column not in tied:
            with suppress(NotExactError):
                members = members or _members(parsed, oracle, table)
                engines[at] = _engine(parsed, oracle, members, table, axis)
    return engines


def _members(parsed: ParsedModel, oracle: Oracle, table: Table) -> list[_TestedForest]:
    members = [_TestedForest(leaf) for leaf in parsed.leaves]
    if isinstance(parsed.links[oracle.output.scale], Gated):
        for leaf in parsed.leaves:  # A gate may keep rows from a member that can't take them.
            for part in blocks(len(table), batch_size(table.rows)):
                carefully(leaf.encode, table.rows.take(part).native)
    return members


def _engine(
    parsed: ParsedModel, oracle: Oracle, members: list[_TestedForest], table: Table, axis: Axis
) -> "LevelEngine":
    group = table.rows.groups.get(axis.column) if isinstance(table.rows, RelatedRows) else None
    columns = set(group.columns) if group else {axis.column}
    nodes = [each.trees.nodes_of(each.inputs_of(columns)) for each in members]
    codes = np.arange(len(table.levels[axis.column]) - 1.0)
    if np.isnan(table.position_on(axis)).any():
        codes = np.append(codes, np.nan)
    tested = [each.tested(table, axis, codes) for each in members]
    case = np.zeros(len(codes), np.int64)
    for member, own, inputs in zip(members, nodes, tested, strict=True):
        case = pd.factorize(refined(case, member.trees.sides(own, inputs)))[0]
    first = np.unique(case, return_index=True)[1]
    parts = [
        (member, own, member.trees.sides(own, inputs[first]))
        for member, own, inputs in zip(members, nodes, tested, strict=True)
    ]
    return LevelEngine(parsed, oracle, parts, case, first)


@dataclass(frozen=True)
class LevelEngine:
    """`parts` holds each forest with the nodes that test the category, and the cases that go right
    there. `case` is by level, with a missing value last, and `first` is each case's first level."""

    parsed: ParsedModel
    oracle: Oracle
    parts: list[tuple[_TestedForest, Array, Array]]
    case: Array
    first: Array

    def curves(self, batch: Batch, rows: Array, at: int, distinct: bool) -> Iterator[Curves]:
        """The row itself comes first, and then each other level. If only `distinct` outputs
        matter, one level stands for each case."""
        count = len(batch.neighbourhoods.axes[at].feature.levels)
        options = self.first[self.first < count] if distinct else np.arange(count)
        width = max(len(each.trees.forest.base) for each, _, _ in self.parts)
        size = _FLOATS // max(len(options), len(self.first) * width * len(self.parts))
        size = min(max(64, size), *(each.block for each, _, _ in self.parts))
        for part in blocks(len(rows), size):
            row, own = rows[part], batch.neighbourhoods.value[rows[part], at]
            y = self._outputs(batch if len(row) == len(batch) else batch.take(row))
            own_case = self.case[np.nan_to_num(own, nan=-1).astype(np.int64)]
            x = np.column_stack([own, np.broadcast_to(options, (len(row), len(options)))])
            y = np.column_stack([y[np.arange(len(row)), own_case], y[:, self.case[options]]])
            counts = np.full(len(row), x.shape[1])
            if not distinct:
                kept = x != own[:, None]
                kept[:, 0] = True
                x, y, counts = x[kept], y[kept], kept.sum(axis=1)
            points = starts_of(counts), x.ravel(), y.ravel(), Interpolation.LEVELS
            yield settled(Curves(batch, row, np.full(len(row), at), *points), self.oracle)

    def _outputs(self, batch: Batch) -> Array:
        """Of shape (rows, cases)."""
        output, cases = self.oracle.output, len(self.first)
        scores = self.parsed.linked((self._raw(batch, *part) for part in self.parts), output.scale)
        return output.pick(scores, batch.columns.repeat(cases)).reshape(-1, cases)

    def _raw(self, batch: Batch, member: _TestedForest, nodes: Array, sides: Array) -> Array:
        trees = member.trees
        slots = slot_lines(trees.forest, batch.encoded(member.parsed.encode)[:, trees.forest.held])
        raw = case_scores(trees, slots, nodes, sides, len(self.first))[: len(batch)]
        return raw.reshape(-1, raw.shape[2])
