"""A model, some rows and one output, checked and bound together. Every verb starts here."""

import dataclasses
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from paribus.core import draws
from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Seed, spread
from paribus.core.errors import (
    Argument,
    InputError,
    ModelError,
    NotExactError,
    amount,
    listing,
    warn,
)
from paribus.core.version import __version__
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema, to_entries
from paribus.data.table import Axis, Table
from paribus.engines.curves import Batch
from paribus.engines.selfcheck import check_far_from_the_rows
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter
from paribus.ir.output import Oracle, Output, choose_output, choose_scale, predict_scores
from paribus.ir.parsed import ParsedModel
from paribus.models.registry import adapt
from paribus.report.page import INFERRED_FROM_X
from paribus.report.text import counted
from paribus.study import matching
from paribus.study.suspicions import Suspicion, suspicions_of
from paribus.study.totals import suspected_totals

_LIBRARIES = (
    *("numpy", "pandas", "numba", "sklearn", "xgboost", "lightgbm", "catboost", "torch"),
    *("onnxruntime", "shap", "captum"),
)
FEW_ROWS = 100


@dataclass(frozen=True)
class Study:
    """`given` holds the rows as they came, with any columns that the model does not take.

    `reference` is the data behind the schema, or else `table`.
    """

    oracle: Oracle
    given: Rows
    table: Table
    reference: Table
    schema: Schema
    scores: Array
    reference_scores: Array
    epsilon: float
    seed: int
    n_jobs: int | None
    progress: bool
    notes: tuple[str, ...]

    @property
    def adapter(self) -> Adapter:
        return self.oracle.adapter

    @property
    def output(self) -> Output:
        return self.oracle.output

    @property
    def ids(self) -> pd.Index:
        return self.given.ids

    @property
    def columns(self) -> Array:
        return self.output.columns(self.scores)

    @property
    def predictions(self) -> Array:
        return self.outputs_of(self.scores)

    @cached_property
    def reference_outputs(self) -> Array:
        return self.outputs_of(self.reference_scores)

    def outputs_of(self, scores: Array, column: int | None = None) -> Array:
        columns = self.output.columns(scores) if column is None else np.full(len(scores), column)
        return self.output.pick(scores.astype(np.float64), columns)

    @property
    def rounding(self) -> float:
        """The allowance for rounding: 32 units in the last place of the largest output."""
        size = float(np.abs(self.reference_outputs).max())
        return _last_places(self.epsilon) * max(size, float(self.output.is_classifier))

    @property
    def is_coarse(self) -> bool:
        """Whether the model computes in half precision, whose rounding anyone can see."""
        return self.epsilon > FLOAT32_EPSILON

    def cautions(self, axes: list[Axis]) -> list[str]:
        """Warn of what may be wrong with moving these axes, and return that as notes."""
        moved = {axis.column for axis in axes}
        notes = [each.message for each in self.suspicions if moved & each.columns]
        for note in notes:
            warn(note)
        return notes

    @cached_property
    def suspicions(self) -> list[Suspicion]:
        return suspicions_of(self.reference)

    def tolerance(self, given: float | None) -> float:
        if given is not None:
            self.warn_if_percentage("The tolerance", amount("tolerance", given, zero=True))
            return float(given)
        return 0.01 * spread(self.reference_outputs)

    def warn_if_percentage(self, what: str, size: float) -> None:
        """Warn of a size on the output's scale that looks like a percentage."""
        if self.output.scale == "probability" and size > 1:
            warn(f"{what} is {size:g}, but a probability is at most 1. For 30%, give 0.3.")

    def batch(self, neighbourhoods: Neighbourhoods) -> Batch:
        return Batch(self.table, neighbourhoods, self.columns, self.predictions)

    def about(self, output: Output) -> "Study":
        """The same rows, for another output."""
        if output == self.output:
            return self
        study = dataclasses.replace(self, oracle=Oracle(self.adapter, output))
        vars(study)["suspicions"] = self.suspicions
        if output.scale == self.output.scale:
            vars(study).update(
                {k: v for k, v in vars(self).items() if k in ("parsed", "refutation")}
            )
            return study
        scores = predict_scores(self.adapter, self.table.rows, output.scale)
        same = self.reference is self.table
        others = scores if same else predict_scores(self.adapter, self.reference.rows, output.scale)
        return dataclasses.replace(study, scores=scores, reference_scores=others)

    def on(self, given: Rows, positions: Array) -> "Study":
        """Other rows, at `positions` in the user's table, judged by the same yardsticks."""
        table = self._like(given, "X")
        table.positions = positions
        scores = predict_scores(self.adapter, table.rows, self.output.scale)
        study = dataclasses.replace(self, given=given, table=table, scores=scores)
        vars(study).update(
            parsed=self.parsed, refutation=self.refutation, suspicions=self.suspicions
        )
        return study

    @cached_property
    def parsed(self) -> ParsedModel | str:
        """What can be read out of the model, or the reason why nothing can."""
        try:
            parsed = self.adapter.read(self.table.rows.take(np.zeros(2, np.int64)).native)
        except NotExactError as error:
            return str(error)
        if self.output.scale not in parsed.links:
            return f"how {self.adapter.description} reaches this scale is not read"
        return parsed

    @cached_property
    def refutation(self) -> str:
        """Why the reading is wrong far from the rows, if it is."""
        try:
            if isinstance(self.parsed, ParsedModel):
                check_far_from_the_rows(self.parsed, self.oracle, self.table, self.epsilon)
        except NotExactError as error:
            return str(error)
        return ""

    def _like(self, data: TableLike, what: str) -> Table:
        rows = matching.with_missing_as_nan(
            matching.like(data, self.table.rows, what), self.adapter
        )
        return Table(rows, self.schema, self.table)

    def table_of(self, data: TableLike, what: str) -> Table:
        """Other data, in the codes of `table`, which learns any levels that it lacks."""
        other = self._like(data, what)
        for note in matching.unseen_levels(other, matching.known_levels(self.adapter, other.rows)):
            warn(note)
        self.table.levels.update(other.levels)
        return other

    def provenance(self, notes: list[str], **settings: Any) -> dict[str, Any]:
        loaded = {name: sys.modules.get(name) for name in _LIBRARIES}
        versions = {
            name: getattr(module, "__version__", "") for name, module in loaded.items() if module
        }
        return {
            "output": self.output.words(),
            "scale": self.output.scale,
            "schema": to_entries(self.schema),
            "settings": settings,
            "seed": self.seed,
            "notes": list(dict.fromkeys([*self.notes, *notes])),
            "rows": len(self.table),
            "model": self.adapter.description,
            "model_hash": self.adapter.digest(),
            "data_hash": self.table.rows.digest(),
            "versions": {"paribus": __version__, **{k: str(v) for k, v in versions.items()}},
        }


def open_study(
    model: Any,
    X: TableLike,
    output: Any = None,
    scale: str | None = None,
    schema: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
    *,
    needs_schema: bool = True,
) -> Study:
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of cores, or -1 for all of them.")
    adapter, given, seed = adapt(model), as_rows(X), draws.seed_of(rng)
    scale = choose_scale(adapter, scale)
    rows = matching.with_missing_as_nan(
        matching.aligned(given, adapter.names, adapter.width, "X"), adapter
    )
    settled, reference = matching.resolve_schema(schema, rows, adapter)
    table = Table(rows, settled)
    warnings = [*adapter.cautions]
    warnings += matching.unseen_levels(table, matching.known_levels(adapter, rows))
    scores = predict_scores(adapter, rows, scale)
    warnings += matching.unrecognised_levels(table, adapter) + suspected_totals(given)
    oracle = Oracle(adapter, choose_output(adapter, output, scale, scores.shape[1]))
    source = rows if reference is None else reference
    inferred = schema is None or reference is not None
    warnings += (
        []
        if reference is None or isinstance(schema, Rows)
        else suspected_totals(reference, "schema")
    )
    for warning in warnings:
        warn(warning)
    if inferred and needs_schema and len(source) < FEW_ROWS and table.columns:
        few = f"The schema was inferred from only {counted(len(source), 'row')}, so its bounds and "
        rest = " with more data, such as the training set."
        warnings.append(warn(few, "spans are rough. Pass ", Argument("schema"), rest))
    origin = (
        INFERRED_FROM_X if schema is None else "The schema was inferred from the reference data."
    )
    notes = [origin] * (inferred and needs_schema) + [*given.notes, *warnings]
    if ignored := [name for name in given.names if name not in rows.names]:
        notes.append(f"Columns that the model does not take: {listing(ignored)}.")
    if fixed := [name for name, feature in settled.items() if feature.kind == "fixed"]:
        notes.append(f"Held fixed and not probed, as dates and free text are: {listing(fixed)}.")
    others = table if reference is None else Table(reference, settled, table)
    table.levels.update(others.levels)
    return Study(
        oracle,
        given,
        table,
        others,
        settled,
        scores,
        scores
        if reference is None
        else predict_scores(adapter, table.decode(others.values), scale),
        _precision(adapter, table, scores, scale),
        seed,
        n_jobs,
        progress,
        tuple(notes),
    )


def _last_places(epsilon: float) -> float:
    """Float64 gets more than 32 units, since nobody will miss them; half precision gets fewer."""
    return 4 * epsilon if epsilon > FLOAT32_EPSILON else max(32 * epsilon, 1e-12)


def _precision(adapter: Adapter, table: Table, scores: Array, scale: str) -> float:
    """The precision of the model's answers. Asking again, in another batch, tells it from noise."""
    epsilon = max(adapter.epsilon, float(np.finfo(scores.dtype).eps))
    if any(axis.lattice.precision is np.float32 for axis in table.axes):
        epsilon = max(epsilon, FLOAT32_EPSILON)
    again = draws.sample(len(table), max(1, min(32, len(table) - 1)), 0)[::-1]
    gap = float(
        np.abs(predict_scores(adapter, table.rows.take(again), scale) - scores[again]).max()
    )
    size = float(np.abs(scores).max())
    if gap <= _last_places(epsilon) * size:
        return epsilon
    epsilon = max(epsilon, FLOAT32_EPSILON)
    if gap <= 8 * _last_places(epsilon) * max(size, 0.1):
        return epsilon
    raise ModelError(
        f"{adapter.description} answers differently when asked twice about the same rows (by up "
        f"to {gap:.3g}), so no verdict would mean anything. Switch off its randomness, and make "
        "each row's answer independent of the other rows."
    )
