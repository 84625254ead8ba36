"""The reasons that attributions give: the features that count most against each refused row."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from paribus.attribution.attribute import Attributions, explain
from paribus.attribution.completeness import AttributionSums
from paribus.attribution.job import choose_background
from paribus.attribution.methods.registry import MethodLike, resolve
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, ModelError, listing, warn
from paribus.ir.output import Output
from paribus.questions.reasons.matching import GivenTable, lines_for_rows, lines_in_order
from paribus.questions.reasons.refusals import Refusals
from paribus.study.study import Study

_CHANCE = 0.001
"""How often unrelated sums may go with the output as closely as is taken to tell their sign."""
_SAME_OUTPUT = 1e-3
"""Attributions are often saved with few digits, so totals count as an output to within this."""
_NO_SUM = (
    "The attributions in given do not add up to any output of this model. They may explain another "
    "model: compute them again, unless their method is not meant to add up."
)


def model_columns(refusals: Refusals) -> list[Name]:
    """The columns that the model takes, which attributions are for."""
    return list(refusals.whole.table.rows.unrelated.names)


def computed(method: MethodLike, refusals: Refusals) -> Array:
    """A method's attributions for the refused rows, signed so that what helps is positive."""
    study = refusals.whole.unrelated()
    found = explain(study, refusals.rows, *resolve(method), choose_background(study, None))
    found.warn()
    refusals.notes += found.notes
    sign = 1.0
    if found.study.output.scale != study.output.scale:  # Points may fall as a probability rises.
        sign = _agreement(found.study.reference_outputs, study.reference_outputs)
    return np.asarray(sign * refusals.way[:, None] * found.values)


def unpacked(given: Any, refusals: Refusals) -> GivenTable:
    """`Attributions`, or a `shap.Explanation`, as a table."""
    values = np.asarray(given.values)
    if isinstance(given, Attributions):
        lines, width = given.to_frame(), values.shape[1]
        cells = pd.DataFrame(values, columns=lines["feature"][:width].tolist())
        return GivenTable(cells, pd.Index(lines["id"][::width]))
    if values.ndim == 3:
        values = values[:, :, refusals.whole.output.column or 0]
    has_names = set(map(str, model_columns(refusals))) <= set(map(str, given.feature_names or ()))
    return GivenTable(pd.DataFrame(values, columns=given.feature_names if has_names else None))


def oriented(table: GivenTable, refusals: Refusals, source: Any) -> Array:
    """The table's attributions for the refused rows, signed so that what helps is positive.

    Attributions seldom say which class they explain, but their sums do. `source` is what the user
    passed, which may say it where the rows are too few for that.
    """
    study, values = refusals.whole, _numbers(table, model_columns(refusals))
    lines = lines_for_rows(table, refusals)
    if len(values) == len(lines) and _followed(study, values, lines) is None:
        # A frame that was made from an array has an index that only looks like ids.
        in_order = lines_in_order(len(values), refusals)
        if _followed(study, values, in_order) is not None:
            lines = in_order
    own = values[lines[refusals.rows]]
    if not np.isfinite(own).all():
        raise InputError("Some attributions in given are missing or no numbers. Fill them in.")
    rows, sums = _sums(values, lines)
    if (followed := _followed(study, values, lines)) is not None:
        sign = _agreement(followed, study.predictions[rows])
    else:
        sign = _sign_without_sums(study, source, rows, sums, lines)
        if np.ptp(study.predictions[rows]):
            refusals.notes.append(warn(_NO_SUM))
    if sign < 0:
        refusals.notes.append(
            f"The attributions in given run against the {study.output.words()}, so their signs "
            "were turned."
        )
    return np.asarray(sign * refusals.way[:, None] * own)


def _numbers(table: GivenTable, names: list[Name]) -> Array:
    headings, cells = [table.heading(name) for name in names], table.cells
    if None not in headings:
        cells = cells[headings]
    elif list(map(str, cells)) != list(map(str, range(len(names)))):
        raise InputError(f"given needs one attribution for each of {listing(names)}. Name them so.")
    return np.asarray(cells.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=np.float64))


def _sums(values: Array, lines: Array) -> tuple[Array, Array]:
    """The rows of X that have all their attributions, and the sum for each."""
    sums = np.append(values.sum(axis=1), np.nan)[lines]
    rows = np.flatnonzero(np.isfinite(sums))
    return rows, sums[rows]


def _followed(study: Study, values: Array, lines: Array) -> Array | None:
    """The output, of any class and scale, that the attributions add up to but for a constant."""
    rows, sums = _sums(values, lines)
    if not len(rows) or not np.ptp(study.predictions[rows]):
        return None
    return AttributionSums(study.unrelated(), rows, sums, study.predictions[rows]).followed()


def _agreement(a: Array, b: Array) -> float:
    return -1.0 if np.dot(a - a.mean(), b - b.mean()) < 0 else 1.0


def _sign_without_sums(study: Study, source: Any, rows: Array, sums: Array, lines: Array) -> float:
    outputs = study.predictions[rows]
    if stated := _stated_sign(study, source, rows, sums, lines):
        return stated
    if _go_together(sums, outputs):
        return _agreement(sums, outputs)
    if not study.output.is_classifier and not np.ptp(outputs):
        return 1.0  # There is no other class, and one output can't contradict them.
    raise InputError(
        "The sums of the attributions in given do not show which output they explain, and so not "
        "what counts against a row. Check that they are of these rows, in this order. If they are, "
        "pass more rows, or what paribus.attribute returns, or the names of the features."
    )


def _go_together(a: Array, b: Array) -> bool:
    """Whether their correlation, of either sign, is beyond chance by Student's t."""
    freedom = len(a) - 2
    if freedom < 1 or not (np.ptp(a) and np.ptp(b)):
        return False
    t = special.stdtrit(freedom, 1 - _CHANCE / 2)
    return bool(abs(np.corrcoef(a, b)[0, 1]) > t / np.sqrt(freedom + t**2))


def _stated_sign(study: Study, source: Any, rows: Array, sums: Array, lines: Array) -> float:
    """`Attributions` name their output, and an Explanation's base values add up to it. Else 0."""
    base = np.asarray(getattr(source, "base_values", np.nan), dtype=np.float64)
    if base.ndim == 2:
        base = base[:, min(study.output.column or 0, base.shape[1] - 1)]
    totals = sums + (base[lines[rows]] if base.size > 1 else base)
    own = study.output
    columns = (0, 1) if own.is_classifier and len(own.classes) == 2 else (own.column,)
    for scale in study.adapter.scales:
        if "points" in (scale, own.scale) and scale != own.scale:
            continue  # Points belong to neither class, so their way is not known here.
        for column in sorted(columns, key=lambda each: each != own.column):
            output = dataclasses.replace(own, scale=scale, column=column)
            if isinstance(source, Attributions):
                is_meant = source.output == output.words()
            else:
                is_meant = _are_outputs(totals, study, output, rows)
            if is_meant:
                return 1.0 if column == own.column else -1.0
    return 0.0


def _are_outputs(totals: Array, study: Study, output: Output, rows: Array) -> bool:
    try:
        outputs = study.about(output).predictions[rows]
    except ModelError:  # A probability of 0 or 1 has no finite raw score.
        return False
    return bool(np.allclose(totals, outputs, rtol=_SAME_OUTPUT, atol=_SAME_OUTPUT))


def most_adverse(helps: Array, refusals: Refusals, n: int) -> list[list[Name]]:
    """Up to `n` features that count against each row. A group has the sum of its columns."""
    groups = {name: each.name for each in refusals.whole.schema.values() for name in each.columns}
    by_column = pd.DataFrame(helps.T, pd.Index(model_columns(refusals), dtype=object))
    by_feature = by_column.groupby(lambda name: groups.get(name, name), sort=False).sum()
    names, values = by_feature.index.tolist(), by_feature.to_numpy().T
    order = np.argsort(values, kind="stable")[:, :n]
    return [
        [names[at] for at in own if line[at] < 0] for line, own in zip(values, order, strict=True)
    ]
