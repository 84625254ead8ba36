"""The witnesses of the rows near which a rule is broken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Array, Name
from paribus.core.errors import listing
from paribus.data.domain import Axis
from paribus.data.rows import Rows
from paribus.data.table import Table
from paribus.engines.regions.region import differs
from paribus.questions.check.counterexamples import Breach, JointWitness
from paribus.questions.check.rules import Rule
from paribus.report.text import amount, called, counted, joined, printable, told_apart
from paribus.study.study import Study
from paribus.study.witness import Witness, shown

Values = dict[str, object]
"""Some columns of one input, by name."""


@dataclass(frozen=True)
class NearWitness(Witness):
    """Two inputs near one row. `feature` and both `values` are tuples, empty for an image."""

    def __str__(self) -> str:
        first, second = (dict(zip(self.feature, each, strict=True)) for each in self.values)  # type: ignore[arg-type]
        return near_sentence(first, second, self.outputs, self.output, self.cut_offs)


def near_sentence(
    first: Values, second: Values, outputs: Sequence[float], output: str, cuts: Sequence[float] = ()
) -> str:
    output, before, after = told_apart(output, outputs, cuts)
    if not first:
        return printable(f"Between two inputs near it, the {output} goes from {before} to {after}.")
    moves = [
        f"{called(name)} from {amount(x)} to {amount(second[name])}"
        for name, x in first.items()
        if x != second[name]
    ]
    return printable(f"Moving {joined(moves)} takes the {output} from {before} to {after}.")


@dataclass(frozen=True)
class Witnesses:
    """One for each of `lines`. `inputs` has the first input of each, and then any second ones."""

    lines: pd.DataFrame
    inputs: Rows
    features: tuple[Name, ...]
    label: str | None
    output: str
    in_bulk: Array
    derived: frozenset[str]

    @classmethod
    def of(
        cls, study: Study, rule: Rule, axes: list[Axis], rows: Array, inputs: Rows, outputs: Array
    ) -> "Witnesses":
        table, count = study.table, len(rows)
        before, after = np.full(count, rule._objective.limit), outputs[-1]
        before = outputs[0] if len(outputs) > 1 else before
        columns = {"row": table.positions[rows], "id": study.ids[rows]}
        own, in_bulk = table.values[rows, : len(table.columns)], np.ones(count, bool)
        moved = np.array([own])
        if count and table.columns:
            moved = Table(inputs, study.schema, table).values.reshape(len(outputs), *own.shape)
        sides = [moved[0] if len(outputs) > 1 else own, moved[-1]]
        changed = np.asarray(differs(moved, own).any(axis=0))
        for axis in table.columns:
            low, high = axis.feature.bulk or (-np.inf, np.inf)
            x = moved[:, :, axis.column]
            in_bulk &= ~(changed[:, axis.column] & ((x < low) | (x > high)).any(axis=0))
        values: list[Sequence[object]] = [_values(table, each, changed) for each in sides]
        more = {}
        if axes:
            changed[:, [*(each.column for each in axes), *table.domain.formulas]] = False
            more["others"] = pd.Series(_values(table, sides[0], changed), dtype=object)
            each = [[shown(table, e, side[:, e.column]) for e in axes] for side in sides]
            values = [list(zip(*own, strict=True)) if axes[1:] else own[0] for own in each]
        ends = {
            name: pd.Series(e, dtype=object)
            for name, e in zip(("value_from", "value_to"), values, strict=True)
        }
        changes = {"output_from": before, "output_to": after, "change": after - before}
        lines, label = (
            pd.DataFrame(columns | ends | changes | more),
            axes[0].feature.label if axes else None,
        )
        derived = frozenset(str(table.axes[at].name) for at in table.domain.formulas)
        names = tuple(each.name for each in axes)
        return cls(lines, inputs, names, label, study.output.words(), in_bulk, derived)

    def of_row(self, row: int) -> Witness | None:
        if not len(found := np.flatnonzero(self.lines["row"] == row)):
            return None
        at, count = int(found[0]), len(self.lines)
        line, inputs = self.lines.iloc[at], self.inputs.take(np.arange(at, len(self.inputs), count))
        values, outputs = (
            (line["value_from"], line["value_to"]),
            (float(line["output_from"]), float(line["output_to"])),
        )
        row, rest = int(row), (outputs, self.output, bool(self.in_bulk[at]), inputs.shown)
        if len(inputs) == 1:
            return Breach(row, "", (None, None), *rest)
        if not self.features:
            first, second = map(self._moved, values)
            both = tuple(first.values()), tuple(second.values())
            return NearWitness(row, tuple(first), both, *rest)  # type: ignore[arg-type]
        if self.features[1:]:
            return JointWitness(row, self.features, values, *rest)  # type: ignore[arg-type]
        return Witness(row, self.features[0], values, *rest, label=self.label)

    def _moved(self, values: Values) -> Values:
        return {name: x for name, x in values.items() if name not in self.derived}

    def told(self, line: Mapping[str, Values]) -> Record:
        """For the report's line: how else a witness differs from its row."""
        if "others" not in line:
            first, second = self._moved(line["value_from"]), self._moved(line["value_to"])
            return {
                "witness_from": tuple(first.items()),
                "witness_to": tuple(second.items()),
                "differences": len(second),
            }
        return {"differences": len(line["others"]), "remark": with_changes(line["others"])}


def with_changes(values: Values) -> str:
    others = [f"{called(name)} {amount(x)}" for name, x in values.items()]
    return f"with {counted(len(others), 'change')}: {listing(others, shown=str)}" if others else ""


def _values(table: Table, positions: Array, wanted: Array) -> list[Values]:
    found: list[Values] = [{} for _ in positions]
    for axis in table.columns:
        rows = np.flatnonzero(wanted[:, axis.column])
        for row, x in zip(
            rows.tolist(), shown(table, axis, positions[rows, axis.column]), strict=True
        ):
            found[row][str(axis.name)] = x
    return found
