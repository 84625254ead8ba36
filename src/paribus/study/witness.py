"""Witnesses: two inputs that differ in one feature, replayed through the user's own model."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name
from paribus.core.pickling import public
from paribus.data.columns import plain
from paribus.data.domain import Axis
from paribus.data.paths import Noise
from paribus.data.rows import as_rows
from paribus.data.table import Table
from paribus.data.texts import TextRows, are_strings
from paribus.engines.lines.curves import Curves, Interpolation
from paribus.ir.output import Oracle
from paribus.report.labels import is_amount
from paribus.report.page import Page, Section
from paribus.report.text import amount, edit_sentence, value_of, witness_sentence

_DUST = 1e-12
"""The share of an output that a witness may give up for a shorter value: about its rounding."""


@public
@dataclass(frozen=True)
class Witness:
    """Two inputs that differ in one feature, with the model's own outputs for them.

    `Findings.witness` and `CheckReport.witness` make one. It prints as a sentence.

    Attributes
    ----------
    row : int
        The position in X of the row that was changed.
    feature : str or int
        The feature that differs.
    values : tuple
        The two values, or levels, that it takes.
    outputs : tuple of float
        What the model gives for each.
    output : str
        The number under study, in words.
    in_bulk : bool
        False if either value lies outside the 5th to 95th percentile of the data.
    inputs : DataFrame, array or tensor
        Both rows, in the type of X or as a list of texts, ready to be passed to the model.
    edited : str
        For two texts, the words that differ, in brackets.
    label : str or None
        What the schema calls the feature.
    cut_offs : tuple of float
        A rule's cut-off. The outputs are printed with the digits that keep them on their side.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
    >>> witness = findings.witness(0, "Amount")
    >>> witness.values, witness.outputs
    ((750, 850), (7.5, 8.5))
    """

    row: int
    feature: Name
    values: tuple[Any, Any]
    outputs: tuple[float, float]
    output: str
    in_bulk: bool
    inputs: TableLike = field(repr=False, compare=False)
    edited: str = field(default="", repr=False)
    label: str | None = field(default=None, repr=False)
    cut_offs: tuple[float, ...] = field(default=(), repr=False, compare=False)

    @property
    def change(self) -> float:
        """The second output minus the first.

        Returns
        -------
        float
            Negative for a fall.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.witness(0, "Amount").change
        1.0
        """
        return self.outputs[1] - self.outputs[0]

    def __str__(self) -> str:
        if self.edited:
            return edit_sentence(self.edited, self.outputs, self.output, self.cut_offs)
        name = self.label or self.feature
        return witness_sentence(
            name, self.values, self.outputs, self.output, self.in_bulk, self.cut_offs
        )

    def _repr_html_(self) -> str:
        from paribus.report import html

        sections = [Section("", table=inputs_table(inputs_of(self)))] if has_columns(self) else []
        return html.fragment(Page("", [str(self)], sections))


def has_columns(witness: Witness) -> bool:
    """Whether its inputs are rows of a table, and no images or texts."""
    return (
        not are_strings(witness.inputs)
        and not witness.edited
        and as_rows(witness.inputs).kind.is_table
    )


def inputs_of(witness: Witness) -> Iterator[tuple[Name, object, object]]:
    """Each column, with its value in the first input and in the last, as a person would type it."""
    rows = as_rows(witness.inputs)
    for at, name in enumerate(rows.names if rows.kind.has_columns else ()):
        column = rows.column(at).iloc[[0, -1]]
        if getattr(column.dtype, "numpy_dtype", column.dtype) in (np.float16, np.float32):
            column = column.map(lambda x, own=column.dtype.type: float(str(own(x))), "ignore")
        first, last = (None if pd.isna(each) else plain(each) for each in column)
        yield name, first, last


def inputs_table(
    inputs: Iterable[tuple[Name, object, object]], amounts: Container[Name] = ()
) -> pd.DataFrame:
    """For a page: the first input, and beside it what differs in the second.

    Whole numbers get commas only in the columns of `amounts`, since elsewhere they may be levels.
    """

    def written(name: Name, value: object) -> str:
        return amount(value) if name in amounts and not is_amount(name) else value_of(name, value)

    lines = [(name, *(written(name, each) for each in both)) for name, *both in inputs]
    table = pd.DataFrame(lines, columns=["feature", "input", "changed to"], dtype=object)
    is_same = table["changed to"] == table["input"]
    table.loc[is_same, "changed to"] = ""
    return table.drop(columns="changed to") if is_same.all() else table


def witness_of(curve: Curves, oracle: Oracle, kind: str = "range") -> Witness:
    """The pair of one curve with the largest "rise", "fall", or either of them."""
    batch, row = curve.batch, curve.row[:1]
    axis = batch.neighbourhoods.axes[curve.axis[0]]
    if curve.form is Interpolation.LEVELS and kind != "range" and axis.feature.ranks is not None:
        ranked = curve.ranked()
        x = ranked.x[_pair(ranked.y, kind)]
    elif curve.form is Interpolation.LEVELS:
        x = curve.x[[curve.y.argmin(), len(curve.y) - 1 - curve.y[::-1].argmax()]]
        if axis.change and curve.y[0] == curve.y.max() > curve.y.min():
            x[1] = curve.x[0]  # Of equals, the unchanged input is the plainest.
        x = x[::-1] if x[1] == curve.x[0] else x
    else:
        x = _corners_of(curve, axis, pair := _pair(curve.y, kind))

    def asked(x: Array) -> Array:
        rows = batch.table.moved(row.repeat(2), axis, x)
        return oracle(rows, batch.columns[row].repeat(2))

    outputs = asked(x)
    short = None if curve.form is Interpolation.LEVELS else _shortest(curve, axis, pair, x)
    if short is not None:
        short_outputs = asked(short)
        if np.abs(short_outputs - outputs).max() <= 2 * _DUST * np.abs(curve.y).max():
            x, outputs = short, short_outputs
    return witness_at(curve, oracle, x, outputs)


def witness_at(curve: Curves, oracle: Oracle, x: Array, outputs: Array) -> Witness:
    """For two positions on one curve, and the model's own answers there."""
    batch, row = curve.batch, curve.row[:1]
    axis, (a, b) = batch.neighbourhoods.axes[curve.axis[0]], outputs.tolist()
    low, high = axis.feature.bulk or (-np.inf, np.inf)
    first, second = shown(batch.table, axis, x)
    own, rows, edited = batch.table.rows, batch.table.moved(row.repeat(2), axis, x), ""
    if isinstance(own, TextRows) and isinstance(rows, TextRows):
        edited = (
            rows.differences() if axis.change else own.marked(row[0], axis.column, first, second)
        )
    return Witness(
        int(batch.table.positions[row[0]]),
        axis.name,
        (first, second),
        (a, b),
        oracle.output.words(batch.columns[row[0]]),
        not axis.ordered or bool(low <= x.min() and x.max() <= high),
        rows.shown,
        edited,
        axis.feature.label,
    )


def shown(table: Table, axis: Axis, positions: Array) -> list[Any]:
    """Levels and dates as themselves, whole numbers as integers, and None where one is missing."""
    if isinstance(axis.path, Noise):
        return [f"draw {each:.0f}" if each else "no noise" for each in positions]
    number = int if axis.lattice.integer else float
    both = zip(table.labels(axis, positions), axis.lattice.written(positions), strict=True)
    return [plain(name) if name is not None or np.isnan(x) else number(x) for name, x in both]


def _pair(y: Array, kind: str) -> Array:
    pairs = {}
    for name, signed in (("rise", y), ("fall", -y)):
        gain = signed - np.minimum.accumulate(signed)
        b = int(gain.argmax())
        pairs[name] = gain[b], b - int(signed[: b + 1][::-1].argmin()), b
    size, a, b = pairs.get(kind) or max(pairs.values())
    return np.array([a, b] if size > 0 else [0, len(y) - 1])


def _corners_of(curve: Curves, axis: Axis, pair: Array) -> Array:
    """Two steps are shown by their nearest ends, or by the row's own value if one holds that."""
    if curve.form is not Interpolation.STEPS:
        return np.where(pair == curve.own[0], curve.value[0], axis.lattice.nearest(curve.x[pair]))
    low, high = curve.x[pair], curve.step_ends()[pair]
    if pair[0] == pair[1]:
        return np.array([low[0], high[0]])
    if curve.has_fringes and not axis.lattice.discrete:
        low = high = axis.lattice.down(low / 2 + high / 2)
    return np.where(pair == curve.own[0], curve.value[0], [high[0], low[1]])


def _shortest(curve: Curves, axis: Axis, pair: Array, x: Array) -> Array | None:
    """The shortest decimals at which the curve has the outputs of these points, if others."""
    if axis.lattice.discrete or pair[0] == pair[1]:
        return None
    if curve.form is Interpolation.STEPS:
        low, high = curve.x[pair], curve.step_ends()[pair]
        near = low / 2 + high / 2
    else:
        beside = np.clip([pair - 1, pair + 1], 0, len(curve.x) - 1)
        change, dust = np.abs(curve.y[beside] - curve.y[pair]), _DUST * np.abs(curve.y).max()
        share = np.divide(dust, change, out=np.ones(change.shape), where=change > dust)
        low, high = x + share * (curve.x[beside] - x)
        low, high, near = np.minimum(low, x), np.maximum(high, x), x
    short = np.where(x == curve.value[0], x, axis.lattice.shortest(low, high, near))
    allowed = curve.batch.table.domain.allows(curve.row[[0, 0]], {axis.column: short}).all()
    return short if allowed and (short != x).any() else None


def corners(curve: Curves) -> tuple[Array, Array]:
    """The points of one curve, with both ends of each step."""
    if curve.form is not Interpolation.STEPS:
        return curve.x, curve.y
    x, first = np.unique(np.column_stack([curve.x, curve.step_ends()]), return_index=True)
    return x, curve.y[first // 2]
