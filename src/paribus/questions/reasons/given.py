"""The reasons that a lender gives today, as names of features for each refused row."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from paribus.attribution.attribute import Attributions, explain
from paribus.attribution.completeness import Sums
from paribus.attribution.job import choose_background
from paribus.attribution.methods.registry import MethodLike, resolve
from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, listing, unknown, warn
from paribus.data.rows import as_rows
from paribus.data.schema import formulas_of
from paribus.data.spelling import key
from paribus.questions.reasons.refusals import Refusals

Given: TypeAlias = "MethodLike | Attributions | TableLike | Sequence[Sequence[Name]]"
Named = list[list[Name]]
_FEW_ROWS = 5


def named(given: Any, refusals: Refusals, n: int) -> Named:
    """The names that each refused row is given: features of the schema."""
    if isinstance(given, str) or (callable(given) and not hasattr(given, "shape")):
        return _most_adverse(_computed(given, refusals), refusals, n)
    if isinstance(given, Attributions) or hasattr(given, "base_values"):
        return _most_adverse(_oriented(_unpacked(given, refusals), refusals), refusals, n)
    table = _as_frame(given)
    if "feature" in table and {"row", "id"} & set(table):
        return _resolved(_gathered(table, refusals), refusals)
    if _holds_attributions(table, refusals):
        return _most_adverse(_oriented(table, refusals), refusals, n)
    table = table.iloc[_places(table.index, refusals)[refusals.rows]]
    return _resolved(table.to_numpy(dtype=object).tolist(), refusals)


def axes_of(name: Name, refusals: Refusals) -> list[int]:
    """A derived column moves only with its inputs, and a fixed one never."""
    formulas = formulas_of(refusals.whole.schema)
    if name in formulas:
        return sorted({at for each in formulas[name].columns for at in axes_of(each, refusals)})
    features = enumerate(axis.feature for axis in refusals.axes)
    return [at for at, each in features if name == each.name or name in each.columns]


def _as_frame(given: Any) -> pd.DataFrame:
    given = given.to_frame() if hasattr(given, "provenance") else given
    if isinstance(given, dict):
        given = pd.Series(given, dtype=object)
    if isinstance(given, pd.Series | list | tuple):
        lines = [dict(enumerate(each if np.ndim(each) else [each])) for each in given]
        table = pd.DataFrame(lines, given.index if isinstance(given, pd.Series) else None)
        return table.set_axis(pd.RangeIndex(table.shape[1]), axis=1)
    if isinstance(given, pd.DataFrame) or (isinstance(given, np.ndarray) and given.ndim <= 2):
        return pd.DataFrame(given)
    if np.ndim(given) != 2:
        raise InputError(
            "given must have one line for each row: names of features, or attributions for one "
            "class. Or name a method, such as 'tree_shap'."
        )
    return pd.DataFrame(as_rows(given, "given").data)


def _columns(refusals: Refusals) -> list[Name]:
    """Those that the model takes, which attributions are for."""
    return list(refusals.whole.table.rows.unrelated.names)


def _holds_attributions(table: pd.DataFrame, refusals: Refusals) -> bool:
    """Whole numbers under other headings are reason codes, or the columns of an array."""
    names = set(map(str, _columns(refusals)))
    if not isinstance(table.columns, pd.RangeIndex) and names <= set(map(str, table)):
        return True
    is_numeric = all(dtype.kind in "iuf" for dtype in table.dtypes)
    return is_numeric and bool(((table % 1 > 0) | (table < 0)).any(axis=None))


def _places(index: pd.Index, refusals: Refusals) -> Array:
    """For each row of X, its line in a table with this index, or -1. Every refused row has one."""
    ids, rows = refusals.whole.ids, refusals.rows
    if not index.equals(pd.RangeIndex(len(index))) and not index.equals(ids):
        if not (index.is_unique and ids.is_unique):
            raise InputError("given is matched with X by its index, and ids repeat. Reset both.")
        places = index.map(str).get_indexer(ids.map(str))
        if len(lacking := ids[rows[places[rows] < 0]]):
            raise InputError(f"given has no line for the refused {listing(lacking, 5)}. Add them.")
        return np.asarray(places)
    if len(index) not in (len(ids), len(rows)):
        raise InputError(
            f"given has {len(index):,} lines. Give one for each of the {len(ids):,} rows of X, or "
            f"for each of the {len(rows):,} that are refused."
        )
    if len(index) == len(ids) and not index.equals(ids) and index.isin(ids).all():
        refusals.notes.append(warn("given is matched with X by position, and not by its index."))
    places = np.full(len(ids), -1)
    places[slice(None) if len(index) == len(ids) else rows] = np.arange(len(index))
    return places


def _gathered(table: pd.DataFrame, refusals: Refusals) -> list[list[Any]]:
    """From one line for each reason."""
    by = "id" if "id" in table and refusals.whole.ids.is_unique else "row"
    if by not in table:
        raise InputError("given names rows by id, and those of X repeat. Give it a column 'row'.")
    table = table.sort_values("rank", kind="stable") if "rank" in table else table
    lists = table["feature"].groupby(table[by].map(str).to_numpy()).agg(list)
    labels = refusals.whole.ids[refusals.rows] if by == "id" else refusals.rows
    if not lists.index.isin(list(map(str, labels))).any():
        raise InputError(f"No {by} in given is that of a refused row of X. Give both the same.")
    return [lists.get(str(label), []) for label in labels]


def _resolved(lines: list[list[Any]], refusals: Refusals) -> Named:
    """A feature may be given by its name, an indicator column, its label or its code."""
    features, meanings = refusals.whole.schema.values(), dict[str, list[Name]]()
    for feature in features:
        for word in {feature.label, feature.code, *feature.columns} - {None}:
            meanings.setdefault(key(str(word)), []).append(feature.name)
    meanings |= {key(str(each.name)): [each.name] for each in features}

    def meant(cell: Any) -> Name:
        cell = int(cell) if isinstance(cell, float) and cell.is_integer() else cell
        if len(names := meanings.get(key(str(cell)), [])) > 1:
            raise InputError(f"In given, {cell!r} stands for {listing(names)}. Name one of them.")
        if not names:
            raise unknown("feature, label or code in given:", cell, [f.name for f in features])
        return names[0]

    return [
        list(dict.fromkeys(meant(c) for c in line if not pd.isna(c) and str(c).strip()))
        for line in lines
    ]


def _computed(method: MethodLike, refusals: Refusals) -> pd.DataFrame:
    study = refusals.whole.unrelated()
    found = explain(study, refusals.rows, *resolve(method), choose_background(study, None))
    found.warn()
    refusals.notes += found.notes
    sign = refusals.way[:, None]
    if found.study.output.scale != study.output.scale:
        sign = sign * _agreement(found.study.predictions, study.predictions)
    return pd.DataFrame(sign * found.values, columns=_columns(refusals))


def _unpacked(given: Any, refusals: Refusals) -> pd.DataFrame:
    values = np.asarray(given.values)
    if isinstance(given, Attributions):
        table, width = given.to_frame(), values.shape[1]
        return pd.DataFrame(values, table["id"][::width], table["feature"][:width].tolist())
    values = values[:, :, refusals.whole.output.column or 0] if values.ndim == 3 else values
    has_names = set(map(str, _columns(refusals))) <= set(map(str, given.feature_names or ()))
    return pd.DataFrame(values, columns=given.feature_names if has_names else None)


def _agreement(a: Array, b: Array) -> float:
    return -1.0 if np.dot(a - a.mean(), b - b.mean()) < 0 else 1.0


def _oriented(table: pd.DataFrame, refusals: Refusals) -> pd.DataFrame:
    """For the refused rows, signed so that what helps is positive.

    Attributions do not say which class or model they explain, but their sums do.
    """
    study, names, places = refusals.whole, _columns(refusals), _places(table.index, refusals)
    table = table.set_axis(list(map(str, table)), axis=1)
    if set(map(str, names)) <= set(table):
        table = table[list(map(str, names))]
    elif table.shape[1] != len(names) or list(table) != list(map(str, range(len(names)))):
        raise InputError(f"given needs one attribution for each of {listing(names)}. Name them so.")
    values = table.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=np.float64)
    if not np.isfinite(values[places[refusals.rows]]).all():
        raise InputError("Some attributions in given are missing or no numbers. Fill them in.")
    rows = np.flatnonzero((places >= 0) & np.isfinite(values).all(axis=1)[places])
    sums, outputs, sign = values[places[rows]].sum(axis=1), study.predictions[rows], 1.0
    if len(rows) < _FEW_ROWS or not np.ptp(outputs):
        doubt = "There are too few rows to tell what given explains. It is taken to be the {}."
        refusals.notes.append(warn(doubt.format(study.output.words())))
    else:
        followed = Sums(study.unrelated(), rows, sums, outputs).followed()
        sign = _agreement(sums if followed is None else followed, outputs)
        refusals.notes += _about(followed is not None, sign, study.output.words())
    return pd.DataFrame(sign * refusals.way[:, None] * values[places[refusals.rows]], columns=names)


def _about(adds_up: bool, sign: float, output: str) -> list[str]:
    doubt = (
        "The attributions in given do not add up to any output of this model. They may explain "
        "another model or other rows: compute them again, unless their method is not meant to "
        "add up."
    )
    turned = f"The attributions in given run against the {output}, so their signs were turned."
    return [*([] if adds_up else [warn(doubt)]), *[turned] * (sign < 0)]


def _most_adverse(helps: pd.DataFrame, refusals: Refusals, n: int) -> Named:
    """Only what counts against a row. A group has the sum of its indicator columns."""
    groups = {name: f.name for f in refusals.whole.schema.values() for name in f.columns}
    helps = helps.T.groupby(lambda name: groups.get(name, name), sort=False).sum().T
    names, values = helps.columns.tolist(), helps.to_numpy()
    order = np.argsort(values, kind="stable")[:, :n]
    return [
        [names[at] for at in own if line[at] < 0] for line, own in zip(values, order, strict=True)
    ]
