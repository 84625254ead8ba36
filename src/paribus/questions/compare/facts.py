"""What is known of each row besides its features: its outcome `y`, and its `weight`."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.errors import InputError, listing
from paribus.data.columns import plain
from paribus.data.neighbourhoods import position_of
from paribus.data.rows import Rows
from paribus.data.spelling import key
from paribus.ir.output import Output, predict_scores
from paribus.questions.compare.outputs import ROLES
from paribus.questions.compare.pair import Pair, scoring_output
from paribus.study.study import Study

PerRow: TypeAlias = Any
"""A value for each row of X, or the name of its column that holds them."""


@dataclass(frozen=True)
class Facts:
    y: PerRow = None
    weight: PerRow = None

    def columns(self, pair: Pair) -> dict[str, Array]:
        """For a comparison's lines. Models are judged by their own scale, whichever is compared."""
        columns, given = {}, pair.old.given
        if self.y is not None:
            outputs = _scoring(pair)
            columns["y"] = _outcomes(_per_row("y", self.y, given), outputs[0])
            for role, study, output in zip(ROLES, pair.studies, outputs, strict=True):
                if output != study.output:
                    scores = predict_scores(study.adapter, study.table.rows, output.scale)
                    columns[f"score_{role}"] = output.pick(scores, output.columns(scores))
        if self.weight is not None:
            columns["weight"] = weight = _numbers("weight", _per_row("weight", self.weight, given))
            if not (weight >= 0).all():
                row = pair.table.positions[np.argmin(weight >= 0)]
                raise InputError(f"The weight of row {row} is missing or negative. Give 0 or more.")
        return columns

    def outcome_words(self, study: Study) -> str:
        output = _usual_output(study)
        if output.is_classifier:
            return f"share whose outcome is {output.classes[output.column or 0]!r}"
        return "mean outcome"


def _usual_output(study: Study) -> Output:
    """Outcomes are held against a probability, also where a policy's cut-off is in points."""
    if study.adapter.scorer is not None and "probability" in study.adapter.scales:
        return study.output_on("probability")
    return scoring_output(study)


def _scoring(pair: Pair) -> tuple[Output, Output]:
    """A policy's score may be that of the other class, although both approve the same."""
    old, new = map(_usual_output, pair.studies)
    has_policy = any(each.adapter.scorer is not None for each in pair.studies)
    if has_policy and old.is_classifier and set(old.classes) == set(new.classes):
        new = replace(new, column=new.classes.index(old.classes[old.column or 0]))
    return old, new


def _per_row(what: str, values: PerRow, given: Rows) -> pd.Series:
    if isinstance(values, str):
        alike = [name for name in given.names if key(name) == key(values)]
        name = alike[0] if len(alike) == 1 else values
        return given.column(position_of(name, given.names, f"column of X, for {what}:"))
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series) and _goes_by_index(values.index, given.ids):
        return values.loc[given.ids]
    if np.shape(values) not in [(len(given),), (len(given), 1)]:
        raise InputError(
            f"{what} has the shape {np.shape(values)}. Give one value for each of the "
            f"{len(given):,} rows of X, or the name of a column."
        )
    return pd.Series(np.ravel(np.asarray(values)))


def _goes_by_index(index: pd.Index, ids: pd.Index) -> bool:
    """As pandas users expect, unless one of the two has only its positions for an index."""
    plain_one = pd.RangeIndex(len(ids))
    if index.equals(plain_one) or (ids.equals(plain_one) and len(index) != len(ids)):
        return False
    return bool(index.is_unique and ids.isin(index).all())


def _numbers(what: str, column: pd.Series) -> Array:
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(
        np.float64, na_value=np.nan
    )
    if (wrong := ~np.isfinite(numbers) & column.notna().to_numpy()).any():
        raise InputError(f"{what} holds {listing(column[wrong].unique(), 3)}. Give finite numbers.")
    return np.asarray(numbers)


def _outcomes(column: pd.Series, output: Output) -> Array:
    """For a classifier, 1 for the class under study and 0 for another. NaN if it is not known."""
    if not output.is_classifier:
        return _numbers("y", column)
    codes, labels = pd.factorize(column)
    places = [_place(plain(label), output.classes) for label in labels]
    if None in places:
        unknown = [label for label, at in zip(labels, places, strict=True) if at is None]
        raise InputError(
            f"y holds {listing(unknown, 3)}, and the old model's classes are "
            f"{listing(output.classes)}. Give each row's class, or a missing value."
        )
    return np.asarray(np.array([*(at == output.column for at in places), np.nan])[codes])


def _place(label: object, classes: tuple[Any, ...]) -> int | None:
    """A file may spell the class 1 as "1" or 1.0."""
    texts = str(label), str(label).removesuffix(".0")
    return next((at for at, own in enumerate(classes) if own == label or str(own) in texts), None)
