"""What the output is at each level of a category, an edit or a change, on average over the rows.

Only sums are kept, so that those of a streamed table's partitions add up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from paribus.core import limits
from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.core.errors import InputError, ModelError
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.engines.lines.curves import Curves
from paribus.ir.decisions import DECISION
from paribus.report.page import Section
from paribus.report.text import answer, called, interval, is_decision, number
from paribus.study import intervals
from paribus.study.solver import LineSolver
from paribus.study.study import Study

MOST_LEVELS = 100
"""A table's category with more is left out unless it is named, since each level costs a pass."""
_TOLD, _SHOWN = 4, 12
_TERMS = (
    "Every row is given each level in turn. The mean is that of the output then, and the change is "
    "from the row as it is. In brackets are 95% intervals, for other rows like these."
)
_TERMS_OF_DECISIONS = (
    "Every row is given each level in turn. The share is that of the rows whose decision is then "
    "{}, and the change is from the rows as they are. In brackets are 95% intervals, for other "
    "rows like these."
)
_SUMS = (
    *intervals.mean_terms("mean", np.empty(0)),
    *intervals.mean_terms("change", np.empty(0)),
    *("decided", "flipped"),
)


def usual_axes(solver: LineSolver) -> list[int]:
    is_table = solver.study.table.kind.is_table
    return [
        at
        for at, axis in enumerate(solver.neighbourhoods.axes)
        if axis.feature.levels
        and (axis.change or not is_table or len(axis.feature.levels) <= MOST_LEVELS)
    ]


def sums_of(solver: LineSolver, axes: Sequence[int]) -> pd.DataFrame:
    """A line for each `feature` and `level`."""
    deciding = _deciding(solver.study) if axes else None
    lines = [line for at in axes for line in _sums(solver, deciding, at)]
    table = pd.DataFrame(lines, columns=["feature", "level", *_SUMS], dtype=object)
    return table.astype(dict.fromkeys(_SUMS, np.float64))


def _deciding(study: Study) -> Study | None:
    """About the decision. Of several classes, each row is followed in its own."""
    if not study.output.is_classifier:
        return None
    try:
        output = study.output_on(DECISION)
        return study.about(replace(output, column=None) if len(output.classes) > 2 else output)
    except ModelError:  # Its scores can be studied, though its `predict` fails.
        return None


def _sums(solver: LineSolver, deciding: Study | None, at: int) -> Iterator[list[object]]:
    study, near = solver.study, solver.neighbourhoods.take(slice(None), [at])
    axis = near.axes[0]
    if not axis.feature.levels:
        raise InputError(
            f"{axis.name!r} has no levels. Name a category, an edit, or a change with values."
        )
    changes = _changes(solver, study, near)
    flips = np.full_like(changes, np.nan) if deciding is None else _changes(solver, deciding, near)
    # The first level of an edit or a change leaves the input as it is.
    first = 0 if study.table.kind.is_table and not axis.change else 1
    for code, level in list(enumerate(axis.feature.levels))[first:]:
        has_it = _have_level(study, axis, code)
        change, flip = changes[has_it, code], np.abs(flips[has_it, code])
        terms = intervals.mean_terms("mean", study.predictions[has_it] + change)
        terms |= intervals.mean_terms("change", change)
        terms |= {"decided": ~np.isnan(flip), "flipped": flip > 0.5}
        yield [axis.name, level, *(float(terms[name].sum()) for name in _SUMS)]


def _have_level(study: Study, axis: Axis, code: int) -> Array:
    """Only a text with so many sentences can lose one of that number."""
    if axis.change and axis.change.counts_sentences:
        return axis.change.alters(study.table.rows, study.table.positions, code)
    return np.ones(len(study.table), dtype=bool)


def _changes(solver: LineSolver, study: Study, near: Neighbourhoods) -> Array:
    """Of each row's output at each level. NaN where the row can't take that level."""
    width = len(near.axes[0].feature.levels)
    limits.within("Rows times levels", len(study.table) * width, limits.CELLS, "Probe fewer rows.")
    own = LineSolver(study, near, "auto" if solver.engine == "exact" else solver.engine)
    return own.run(partial(_by_level, width), width, ~near.single)[0][:, 0]


def _by_level(width: int, curves: Curves) -> Array:
    found, is_listed = np.full((len(curves), width), np.nan), curves.x < width
    change = curves.y - curves.y[curves.own][curves.owner]
    found[curves.owner[is_listed], curves.x[is_listed].astype(np.int64)] = change[is_listed]
    return found


def merged(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat(parts, ignore_index=True)
    keys = whole[["feature", "level"]].map(repr).agg(" ".join, axis=1) if len(whole) else []
    added = whole[list(_SUMS)].groupby(keys, sort=False).transform("sum")
    return whole.assign(**added)[~pd.Index(keys).duplicated()].reset_index(drop=True)


def table_of(sums: pd.DataFrame, scale: str) -> pd.DataFrame:
    is_share = scale in ("probability", DECISION)
    columns = {"rows": sums[_SUMS[0]].to_numpy(np.int64)}
    for name, least in (("mean", 0), ("change", -1)):
        centre, low, high = intervals.mean(name, sums)
        if is_share:
            low, high = np.maximum(low, least), np.minimum(high, 1)
        columns |= {name: centre, f"{name}_low": low, f"{name}_high": high}
    flipped, decided = sums["flipped"].to_numpy(), sums["decided"].to_numpy()
    if scale == DECISION:  # Student's interval is a point where all decisions are the same.
        ones = np.rint(columns["mean"] * columns["rows"])
        columns["mean_low"], columns["mean_high"] = intervals.wilson(ones, columns["rows"])
    columns["flips"] = flipped / np.where(decided > 0, decided, np.nan)
    columns["flips_low"], columns["flips_high"] = intervals.wilson(flipped, decided)
    return sums[["feature", "level"]].assign(**columns)


def _of_feature(table: pd.DataFrame, feature: object, most: int) -> pd.DataFrame:
    """Of many levels, those with the highest and the lowest means."""
    lines = table[(table["feature"] == feature) & (table["rows"] > 0)]
    if len(lines) <= most:
        return lines
    lines = lines.sort_values("mean", ascending=False, kind="stable")
    return pd.concat([lines.head(most // 2), lines.tail(most // 2)])


def _level_with_mean(level: object, mean: float) -> str:
    shown = number(mean, 3)
    return f"{level} {shown}" if isinstance(level, str) else f"{shown} at {level}"


def sentences(sums: pd.DataFrame, features: Sequence[object], provenance: Record) -> list[str]:
    table, told = table_of(sums, provenance["scale"]), []
    for feature in features:
        if len(lines := _of_feature(table, feature, _TOLD)):
            means = map(_level_with_mean, lines["level"], lines["mean"])
            told.append(f"By {called(feature)}, the mean is: {', '.join(means)}.")
    return told


def sections(sums: pd.DataFrame, features: Sequence[object], provenance: Record) -> list[Section]:
    table = table_of(sums, provenance["scale"])
    lines = pd.concat([_of_feature(table, feature, _SHOWN) for feature in features])
    if lines.empty:
        return []
    shown = lines[["feature", "level", "rows"]].assign(level=lines["level"].map(str))
    for name in ("mean", "change", "flips"):
        ends = lines[[name, f"{name}_low", f"{name}_high"]].itertuples(index=False)
        shown[name] = [(interval if name == "flips" else _with_ends)(*each) for each in ends]
    shown = shown.rename(columns={"flips": "decision_changes"})
    guide = [_TERMS]
    if is_decision(output := provenance["output"]):
        wanted = answer(output, 1)
        shown = shown.rename(columns={"mean": f"share {wanted}"})
        guide = [_TERMS_OF_DECISIONS.format(wanted)]
    if len(lines) < (table["rows"] > 0).sum():
        guide.append(f"Of many levels, these are the {_SHOWN} with the most extreme means.")
    is_decided = lines["flips"].notna().any()
    return [Section("Each level", guide, shown if is_decided else shown.iloc[:, :-1])]


def _with_ends(centre: float, low: float, high: float) -> str:
    return number(centre, 3) + (
        "" if np.isnan(low) else f" ({number(low, 3)} to {number(high, 3)})"
    )
