"""The reasons that a lender gives today, as names of features for each refused row."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from paribus.attribution.attribute import Attributions
from paribus.attribution.methods.registry import MethodLike
from paribus.core.aliases import TableLike
from paribus.core.arrays import Name
from paribus.core.errors import InputError, listing, unknown
from paribus.data.rows import as_rows
from paribus.data.schema import formulas_of
from paribus.data.spelling import key
from paribus.questions.reasons import attributions, matching
from paribus.questions.reasons.matching import GivenTable, is_blank, spelling
from paribus.questions.reasons.refusals import Refusals
from paribus.report.text import counted

Given: TypeAlias = "MethodLike | Attributions | TableLike | Sequence[Sequence[Name]]"
Named: TypeAlias = dict[int, list[Name]]
"""The features that each row of X is given, for the refused rows of which that is known."""


def named(given: Any, refusals: Refusals, n: int) -> Named:
    if isinstance(given, str) or (callable(given) and not hasattr(given, "shape")):
        helps = attributions.computed(given, refusals)
    elif isinstance(given, Attributions) or hasattr(given, "base_values"):
        helps = attributions.oriented(attributions.unpacked(given, refusals), refusals, given)
    else:
        table = _as_table(given)
        if _has_a_line_for_each_reason(table) and table.heading("attribution") is not None:
            table = _pivoted(table, refusals)
        if _has_a_line_for_each_reason(table):
            return _resolved(_gathered(table, refusals), refusals)
        table = _indexed(table, refusals)
        if not _holds_attributions(table, refusals):
            lines = matching.lines_for_rows(table, refusals)[refusals.rows]
            cells = table.cells.iloc[lines].to_numpy(dtype=object).tolist()
            return _resolved(dict(zip(refusals.rows.tolist(), cells, strict=True)), refusals)
        helps = attributions.oriented(table, refusals, given)
    names = attributions.most_adverse(helps, refusals, n)
    return dict(zip(refusals.rows.tolist(), names, strict=True))


def axes_of(name: Name, refusals: Refusals) -> list[int]:
    """A derived column moves only with its inputs, and a fixed one never. A knock-out stands for
    the columns that it tests."""
    schema, tested = refusals.whole.schema, refusals.whole.adapter.knock_out_columns
    if isinstance(name, str) and name in tested and name not in schema:
        spelt = {key(own): own for e in schema.values() for own in (e.name, *e.columns)}
        columns = (spelt[key(each)] for each in tested[name] if key(each) in spelt)
        return sorted({at for each in columns for at in _axes_of_column(each, refusals)})
    return _axes_of_column(name, refusals)


def _axes_of_column(name: Name, refusals: Refusals) -> list[int]:
    formulas = formulas_of(refusals.whole.schema)
    if name in formulas:
        inputs = formulas[name].columns
        return sorted({at for each in inputs for at in _axes_of_column(each, refusals)})
    features = enumerate(axis.feature for axis in refusals.axes)
    return [at for at, each in features if name == each.name or name in each.columns]


def _as_table(given: Any) -> GivenTable:
    if isinstance(given, GivenTable):
        return given
    if hasattr(given, "provenance"):  # An earlier result of `reasons`.
        given = given.to_frame()
    if isinstance(given, dict):
        given = pd.Series(given, dtype=object)
    ids = given.index if isinstance(given, pd.Series | pd.DataFrame) else None
    if isinstance(given, pd.Series | list | tuple):
        lines = [dict(enumerate(each if np.ndim(each) else [each])) for each in given]
        cells = pd.DataFrame(lines, pd.RangeIndex(len(lines)))
        return GivenTable(cells.set_axis(pd.RangeIndex(cells.shape[1]), axis=1), ids)
    if isinstance(given, pd.DataFrame) or (isinstance(given, np.ndarray) and given.ndim <= 2):
        return GivenTable(pd.DataFrame(given), ids)
    if np.ndim(given) != 2:
        raise InputError(
            "given must have one line for each row: names of features, or attributions for one "
            "class. Or name a method, such as 'tree_shap'."
        )
    return GivenTable(pd.DataFrame(as_rows(given, "given").data))


def _has_a_line_for_each_reason(table: GivenTable) -> bool:
    feature, label, row = (table.heading(name) for name in ("feature", "id", "row"))
    return feature is not None and (label is not None or row is not None)


def _pivoted(table: GivenTable, refusals: Refusals) -> GivenTable:
    """From the lines that `Attributions` save, one for each row and feature."""
    rows = matching.rows_for_lines(table, refusals)
    features, values = (table.cells[table.heading(name)] for name in ("feature", "attribution"))
    lines = pd.DataFrame({"row": rows, "feature": features.array, "value": values.array})[rows >= 0]
    if lines.duplicated(["row", "feature"]).any():
        raise InputError("given has several attributions for one row and feature. Keep just one.")
    cells = lines.pivot(index="row", columns="feature", values="value")
    return GivenTable(cells.reindex(range(len(refusals.whole.ids))), refusals.whole.ids)


def _indexed(table: GivenTable, refusals: Refusals) -> GivenTable:
    """A column "id" holds the ids, unless the model takes a column of that name."""
    heading = table.heading("id")
    if heading is None or "id" in map(key, attributions.model_columns(refusals)):
        return table
    return GivenTable(table.cells.drop(columns=heading), pd.Index(table.cells[heading]))


def _holds_attributions(table: GivenTable, refusals: Refusals) -> bool:
    """Whole numbers under other headings are reason codes, or the columns of an array."""
    cells, names = table.cells, attributions.model_columns(refusals)
    has_headings = not isinstance(cells.columns, pd.RangeIndex)
    if has_headings and set(map(key, names)) <= set(map(key, cells)):
        return True
    is_numeric = all(dtype.kind in "iuf" for dtype in cells.dtypes)
    return is_numeric and bool(((cells % 1 > 0) | (cells < 0)).any(axis=None))


def _gathered(table: GivenTable, refusals: Refusals) -> dict[int, list[Any]]:
    """Each refused row's cells, by rank, from a table with one line for each reason."""
    rows = matching.rows_for_lines(table, refusals)
    order = np.arange(len(rows))
    if (rank := table.heading("rank")) is not None:
        ranks = pd.to_numeric(table.cells[rank], errors="coerce").astype(np.float64)
        order = np.argsort(ranks.to_numpy(), kind="stable")
    cells = table.cells[table.heading("feature")].iloc[order].groupby(rows[order]).agg(list)
    known = {row: cells[row] for row in refusals.rows.tolist() if row in cells.index}
    if lacking := len(refusals.rows) - len(known):
        refusals.notes.append(
            f"given has no line for {counted(lacking, 'refused row')}. What is said of the given "
            "reasons is about the others."
        )
    return known


def _resolved(lines: dict[int, list[Any]], refusals: Refusals) -> Named:
    """A feature may be given by its name, an indicator column, its label or its code, and a
    knock-out by its name."""
    features = list(refusals.whole.schema.values())
    names = [*refusals.whole.adapter.knock_out_columns, *(each.name for each in features)]
    by_name = {str(name): name for name in names}
    meanings: dict[str, list[Name]] = {}
    for feature in features:
        words = {feature.label, feature.code, *feature.columns} - {None}
        for word in {key(spelling(each)) for each in words}:
            meanings.setdefault(word, []).append(feature.name)
    meanings |= {key(spelling(name)): [name] for name in names}

    def meant(cell: Any) -> Name:
        if str(cell) in by_name:
            return by_name[str(cell)]
        names = meanings.get(key(spelling(cell)), [])
        if len(names) > 1:
            raise InputError(f"In given, {cell!r} stands for {listing(names)}. Name one of them.")
        if not names:
            raise unknown("feature, label or code in given:", cell, list(by_name.values()))
        return names[0]

    return {
        row: list(dict.fromkeys(meant(cell) for cell in cells if not is_blank(cell)))
        for row, cells in lines.items()
    }
