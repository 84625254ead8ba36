"""`recourse`: the smallest change of one feature that gets what is wanted."""

import dataclasses
import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Array, Seed, blocks
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import Argument, InputError, ModelError
from paribus.core.isolation import isolated
from paribus.data.neighbourhoods import Features, choose_axes
from paribus.data.rows import Rows
from paribus.data.schema import SchemaLike
from paribus.data.table import Axis
from paribus.ir.output import batch_size, class_position
from paribus.questions.recourse.result import STATUSES, Recourse
from paribus.questions.recourse.search import Search, Target
from paribus.study import cells
from paribus.study.opening import open_study
from paribus.study.solver import EngineLike
from paribus.study.study import Study


@dataclass(frozen=True)
class _CutOff:
    threshold: float

    def __post_init__(self) -> None:
        if not isinstance(self.threshold, int | float | np.number) or not math.isfinite(
            self.threshold
        ):
            raise InputError(f"The cut-off is {self.threshold!r}. Give a finite number.")


class Above(_CutOff):
    """For `recourse`: an output at or above a threshold.

    Parameters
    ----------
    threshold : float
        A finite cut-off, on the scale of the output.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
    >>> result.best().loc[0, ["value", "new_value"]].tolist()
    [30.0, 40.0]
    """


class Below(_CutOff):
    """For `recourse`: an output strictly below a threshold.

    Parameters
    ----------
    threshold : float
        A finite cut-off, on the scale of the output.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Below(25), features="Age")
    >>> result.best().loc[0, ["value", "new_value"]].tolist()
    [30.0, 24.0]
    """


Want: TypeAlias = Above | Below | Level


@isolated
@shared_parameters
def recourse(
    model: ModelLike,
    X: TableLike,
    *,
    want: Want,
    features: Features = None,
    engine: EngineLike = "auto",
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Recourse:
    """For each row and feature, find the nearest allowed value that gets what is wanted.

    One feature changes at a time. The schema sets its bounds, and whether it is frozen or moves
    one way only. Every suggestion is replayed through the model.

    Parameters
    ----------
    {model, X}
    want : class label, Above or Below
        The class that the model's own `predict` should give, or a cut-off on the output. With a
        class, `output` defaults to that class.
    {features, engine, output, scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Recourse
        One line per row and feature. Its main columns are `status` ("found", "already",
        "impossible", "not_found" or "missing"), `new_value` or `new_level`, `new_prediction`,
        `holds_until`, `cost` and `guarantee`. `Recourse` describes them all.

    Raises
    ------
    InputError
        If an argument or the data can't be used.
    ModelError
        If `want` is a class and `predict` follows a rule that Paribus does not know.
    NotExactError
        If `engine="exact"` and no exact answer can be had.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> def risk(X):
    ...     return X["Amount"] / 100
    >>> result = paribus.recourse(risk, X, want=paribus.Below(5), features="Amount")
    >>> result.to_frame()[["value", "status", "new_value"]].head(1)
       value status  new_value
    0  800.0  found      499.0
    """
    study = open_study(model, X, output_for(want, output), scale, schema, rng, n_jobs, progress)
    return RecourseQuestion(want, features, engine)(study)


def output_for(want: Want, output: Level | None) -> Level | None:
    return want if output is None and not isinstance(want, _CutOff) else output


@dataclass(frozen=True)
class RecourseQuestion:
    """The question, apart from the rows that it is put to."""

    result: ClassVar[type[Recourse]] = Recourse
    want: Want
    features: Features = None
    engine: EngineLike = "auto"

    def __call__(self, study: Study) -> Recourse:
        axes = choose_axes(study.table, self.features)
        deciding, target, wanted = self._goal(study)
        search = Search(deciding, target, self.engine)
        already = target.met(deciding.predictions)
        new, until, error_bound = search.nearest(axes, ~already)
        if not isinstance(self.want, _CutOff):
            wanted_class = class_position(self.want, study.output.classes)
            _require_same_prediction(study, study.table.rows, wanted_class, already)
            for at, axis in enumerate(axes):
                if len(rows := np.flatnonzero(~np.isnan(new[:, at]))):
                    moved = study.table.moved(rows, axis, new[rows, at])
                    _require_same_prediction(study, moved, wanted_class, np.ones(len(rows), bool))
        notes = [*study.cautions([axis for axis in axes if not axis.feature.frozen]), *search.notes]
        provenance = study.provenance(notes, want=wanted, **search.settings)
        table = _table(study, axes, already, new, until, error_bound)
        return Recourse({"main": table}, provenance, study.described)

    def _goal(self, study: Study) -> tuple[Study, Target, str]:
        """The study whose output decides, the test on that output, and both in words."""
        output, want = study.output, self.want
        if isinstance(want, _CutOff):
            if output.column is None:
                raise InputError(
                    "A cut-off needs one class to apply to. Name it with ", Argument("output"), "."
                )
            study.warn_if_percentage("The cut-off", want.threshold)
            side = "of at least" if isinstance(want, Above) else "below"
            words = f"a {output.words()} {side} {want.threshold:g}"
            return study, Target(float(want.threshold), isinstance(want, Above)), words
        if not output.is_classifier:
            raise InputError(f"The model has no class {want!r}. Give want=Above(t) or Below(t).")
        column = class_position(want, output.classes)
        words = f"class {output.classes[column]!r}"
        if (cutoff := study.adapter.threshold(column)) is not None:
            deciding = dataclasses.replace(output, scale=cutoff.scale, column=cutoff.column)
            return study.about(deciding), Target(cutoff.value, cutoff.above), words
        lead = dataclasses.replace(output, column=column, lead=True)
        return study.about(lead), Target(0.0, True), words


def _require_same_prediction(study: Study, rows: Rows, column: int, expected: Array) -> None:
    """The model's own `predict` has the last word on which rows get the class."""
    for part in blocks(len(rows), batch_size(rows)):
        predicted = study.adapter.predicts(rows.take(part).native, column)
        if predicted is not None and (predicted != expected[part]).any():
            raise ModelError(
                "The model does not always predict the class with the highest score, so it has a "
                "cut-off of its own. Give that as want=Above(t) or want=Below(t)."
            )


def _table(
    study: Study, axes: list[Axis], already: Array, new: Array, until: Array, error_bound: Array
) -> pd.DataFrame:
    table, columns = study.table, study.columns
    value = np.column_stack([table.position_on(axis) for axis in axes])
    after, cost = np.full((2, *new.shape), np.nan)
    for at, axis in enumerate(axes):
        if len(rows := np.flatnonzero(~np.isnan(new[:, at]))):
            after[rows, at] = study.oracle(table.moved(rows, axis, new[rows, at]), columns[rows])
            cost[rows, at] = _shift(study, axis, value[rows, at], new[rows, at])
    codes = np.column_stack(
        [np.isin(own, axis.lattice.holes) for own, axis in zip(value.T, axes, strict=True)]
    )
    missing = (np.isnan(value) | codes) & [axis.ordered for axis in axes]
    cases = [already[:, None], missing, ~np.isnan(new), error_bound == 0]
    order = ("already", "missing", "found", "impossible")
    status = np.select(cases, [STATUSES.index(name) for name in order], STATUSES.index("not_found"))
    split = partial(cells.values_and_levels, table, axes)
    (old_value, old_level), (new_value, new_level) = split(value), split(new)
    keys = cells.keys(study, [axis.name for axis in axes])
    return pd.DataFrame(
        {
            "row": keys["row"],
            "id": keys["id"],
            "option": np.tile(np.arange(len(axes)), len(table)),
            "feature": keys["feature"],
            "value": old_value,
            "level": old_level,
            "prediction": study.predictions.repeat(len(axes)),
            "status": cells.labelled(STATUSES, status),
            "new_value": new_value,
            "new_level": new_level,
            "new_prediction": after.ravel(),
            "holds_until": until.ravel(),
            "cost": cost.ravel(),
            "guarantee": cells.guarantee_column(error_bound, ~(missing | already[:, None])),
        }
    )


def _shift(study: Study, axis: Axis, value: Array, new: Array) -> Array | float:
    """The change in percentile, or with few rows in spans. Another level costs 1."""
    if not axis.ordered:
        return 1.0
    known = np.sort(study.reference.position_on(axis))
    known = known[~np.isnan(known) & ~np.isin(known, axis.lattice.holes)]
    if axis.path or len(known) < 100:
        return np.asarray(np.abs(new - value) / (axis.feature.span or 1))
    distinct, counts = np.unique(known, return_counts=True)
    middles = (np.cumsum(counts) - counts / 2) / len(known)
    return np.asarray(
        np.abs(np.interp(new, distinct, middles) - np.interp(value, distinct, middles))
    )
