"""A model, some rows and one output, checked and bound together. Every verb starts here."""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, spread
from paribus.core.errors import (
    InputError,
    NotExactError,
    RefutedError,
    amount,
    listing,
    warn,
)
from paribus.core.version import __version__
from paribus.data import inference
from paribus.data.edits import record_of
from paribus.data.feature import TIMES, Feature
from paribus.data.learning.suspicions import Suspicion
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.related import RelatedRows, Relations
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema, to_entries
from paribus.data.table import Axis, Table
from paribus.data.texts import TextRows
from paribus.data.totals import without_totals
from paribus.engines.lines.curves import Batch
from paribus.engines.lines.selfcheck import check_far_from_the_rows, check_supplied
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter
from paribus.ir.decisions import DECISION, on_scale
from paribus.ir.output import Oracle, Output, choose_output, choose_scale, predict_scores
from paribus.ir.parsed import ParsedModel, Unread
from paribus.ir.steadiness import last_places
from paribus.ir.wants import Between, CutOff, ends_of, words_of
from paribus.study import matching
from paribus.study.relating import Relater

T = TypeVar("T")
_LIBRARIES = (
    *("numpy", "pandas", "numba", "sklearn", "xgboost", "lightgbm", "catboost", "torch"),
    *("onnxruntime", "shap", "captum", "keras", "transformers"),
    *("statsmodels", "glum", "imblearn", "category_encoders", "feature_engine", "skrub", "skorch"),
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
    relater: Relater | None = None
    suspicions: tuple[Suspicion, ...] = ()
    streamed_rows: int | None = None
    """How many rows X has in all, if these are a sample or a partition of it."""
    refutations: list[str] = dataclasses.field(default_factory=list, compare=False)
    """What the gate has found against the reading. All studies made from this one share it."""
    later_notes: list[str] = dataclasses.field(default_factory=list)
    """About tables that were read after it was opened, such as a background."""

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
        return last_places(self.epsilon) * max(size, float(self.output.is_classifier))

    @property
    def is_coarse(self) -> bool:
        """Whether the model computes in half precision, whose rounding anyone can see."""
        return self.epsilon > FLOAT32_EPSILON

    def cautions(self, axes: list[Axis]) -> list[str]:
        """The `doubts` about these axes as notes, each with a warning."""
        return [warn(note) for note in self.doubts(axes)]

    def doubts(self, axes: Iterable[Axis]) -> list[str]:
        """Why a row that is moved along one of these axes may not exist, each with its remedy.

        The rows show a relation that the schema neither states nor denies, or one that only
        nearly holds. Nothing is proved or advised by such a move.
        """
        moved = {axis.column for axis in axes}
        return [each.message for each in self.suspicions if moved & each.columns]

    def guesses(self, axes: Iterable[Axis]) -> list[str]:
        """One sentence with the remedy, if the range of one of these axes is only a guess.

        What is found within such a range is real. That nothing is found there proves nothing.
        """
        if not (names := [axis.name for axis in axes if axis.feature.guessed]):
            return []
        return [
            f"The range of {listing(names, 4)} is guessed from a handful of rows, so nothing is "
            "proved about all of it. Pass more data as the schema, such as the training set, or "
            "state the bounds and levels in one."
        ]

    def unguessed(self, axes: Iterable[Axis]) -> "Study | None":
        """The same rows, without the bounds that are guessed for these axes. What is proved there
        rests on no guess. None if levels are guessed, since nobody can name the others."""
        schema, endless = self.schema, {"low": -np.inf, "high": np.inf}
        for axis in axes:
            if "levels" in axis.feature.guessed:
                return None
            if axis.feature.guessed:
                ends: dict[str, Any] = {key: endless[key] for key in axis.feature.guessed}
                schema = schema.edit(axis.name, **ends)
        table = Table(self.table.rows, schema, self.table)
        table.positions = self.table.positions
        study = dataclasses.replace(self, table=table, schema=schema)
        vars(study)["parsed"] = self.parsed
        return study

    def tolerance(self, given: float | None) -> float:
        if given is not None:
            self.require_reachable("The tolerance", amount("tolerance", given, zero=True))
            return float(given)
        outputs = self.reference_outputs
        # One image or text is enough to ask about, and has no span.
        return 0.01 * (spread(outputs) or float(abs(outputs[0])) * (not self.table.kind.is_table))

    def require_reachable(self, what: str, size: float) -> None:
        """Refuse a tolerance, limit or cut-off that no probability can reach."""
        if self.output.scale not in ("probability", DECISION) or 0 <= size <= 1:
            return
        if 1 < size <= 100:
            remedy = f"For {size:g}%, give {size / 100:g}."
        else:
            remedy = "Give a number in that range, or ask about another scale."
        raise InputError(
            f"{what} is {size:g}, but a {self.output.scale} lies from 0 to 1. {remedy}"
        )

    def require_sensible(self, want: CutOff | Between) -> None:
        """A cut-off that is meant for a policy's score would ask its decision for a refusal."""
        low, high = ends_of(want)
        is_policy = self.adapter.terms and self.adapter.scales[0] == DECISION
        if is_policy and self.output.scale == DECISION and not 0 < low <= 1 <= high:
            label = self.output.classes[self.output.column or 0]
            remedy = f"Want a class, such as {label!r}."
            if self.adapter.scales[1:]:
                remedy += f" For its score alone, name the scale {self.adapter.scales[1]!r}."
            raise InputError(
                f"An output {words_of(want)} is wanted, but {self.adapter.description} is studied "
                f"by its decision, which is a class and no score. {remedy}"
            )
        self.require_reachable("The cut-off", float(dataclasses.astuple(want)[-1]))

    def batch(self, neighbourhoods: Neighbourhoods) -> Batch:
        return Batch(self.table, neighbourhoods, self.columns, self.predictions)

    def output_on(self, scale: str, label: Level = None) -> Output:
        """For one class on any scale. By default it is this study's class."""
        scale, own, width = choose_scale(self.adapter, scale), self.output, len(self.output.classes)
        if self.adapter.scorer is not None and (scale == DECISION) != (own.scale == DECISION):
            # A policy's classes are not those of its score.
            row = self.table.rows.take(np.zeros(2, np.int64))
            width = predict_scores(self.adapter, row, scale).shape[1]
        elif label is None and own.column is not None:
            label = own.classes[own.column]
        return choose_output(self.adapter, label, scale, width)

    def deciding(self, label: Level = None) -> "Study":
        """About whether the model gives a row this class."""
        return self.about(self.output_on(DECISION, label))

    def scoring(self) -> "Study":
        """About the score behind the decision, if this is about a decision that has one."""
        scales = [each for each in self.adapter.scales if each != DECISION]
        if self.output.scale != DECISION or not scales:
            return self
        return self.about(self.output_on(scales[0]))

    def about(self, output: Output) -> "Study":
        """The same rows, for another output."""
        if output == self.output:
            return self
        study = dataclasses.replace(self, oracle=Oracle(self.adapter, output))
        is_alike = output.scale == self.output.scale
        kept = ("_reading", "parsed", "far_fault") if is_alike else ("_reading",)
        vars(study).update(known := {k: v for k, v in vars(self).items() if k in kept})
        if is_alike:
            return study
        scores = predict_scores(self.adapter, self.table.rows, output.scale)
        same = self.reference is self.table
        others = scores if same else predict_scores(self.adapter, self.reference.rows, output.scale)
        study = dataclasses.replace(study, scores=scores, reference_scores=others)
        vars(study).update(known)
        return study

    def on(self, given: Rows, positions: Array) -> "Study":
        """Other rows, at `positions` in the user's table, judged by the same yardsticks."""
        table = self._like(given, "X")
        table.positions = positions
        scores = predict_scores(self.adapter, table.rows, self.output.scale)
        study = dataclasses.replace(self, given=given, table=table, scores=scores)
        vars(study).update(parsed=self.parsed, far_fault=self.far_fault)
        return study

    @cached_property
    def _reading(self) -> ParsedModel:
        """It is the same on every scale."""
        return self.adapter.read(self.table.rows.take(np.zeros(2, np.int64)).native)

    @cached_property
    def parsed(self) -> ParsedModel | Unread:
        """What can be read out of the model, or the reason why nothing can."""
        try:
            rows = self.table.rows.take(np.zeros(2, np.int64)).native
            parsed = on_scale(self.adapter, self._reading, rows, self.output.scale)
        except NotExactError as error:
            return Unread(str(error))
        if self.relater is not None:
            parsed = parsed.deriving(self.relater.relations.derived, self.relater.relations.width)
        return parsed

    @property
    def refutation(self) -> str:
        """Why nothing may rest on the reading, if that is so."""
        return self.refutations[0] if self.refutations else self.far_fault

    def refuted_by(self, error: NotExactError) -> None:
        """Once the model has contradicted the reading, no later search may use it."""
        if isinstance(error, RefutedError):
            self.refutations.append(str(error))

    def unless_refuted(self, work: Callable[[], T]) -> T:
        """For work of several searches. If one refutes the reading, the earlier ones are void."""
        was_refuted = bool(self.refutations)
        found = work()
        return work() if self.refutations and not was_refuted else found

    @cached_property
    def far_fault(self) -> str:
        """Why the reading is wrong far from the rows, if it is."""
        try:
            if isinstance(self.parsed, ParsedModel):
                check_far_from_the_rows(self.parsed, self.oracle, self.table, self.epsilon)
                if any(leaf.is_supplied for leaf in self.parsed.leaves):
                    check_supplied(self.parsed, self.oracle, self.reference, self.epsilon)
        except NotExactError as error:
            return str(error)
        return ""

    def _like(self, data: TableLike, what: str) -> Table:
        if isinstance(data, RelatedRows):
            return Table(data, self.schema, self.table)
        own = self.table.rows
        rows = matching.like(data, own.stored if isinstance(own, RelatedRows) else own, what)
        rows = matching.with_missing_as_nan(rows, self.adapter)
        return Table(self.relater(rows) if self.relater else rows, self.schema, self.table)

    @cached_property
    def described(self) -> Rows:
        """`given`, with a column for each group, for filters and summaries by name."""
        if self.relater is None or isinstance(self.given, RelatedRows):
            return self.given
        own, given = self.relater.names, self.given
        groups = [
            dataclasses.replace(
                group, columns=tuple(given.names.index(own[at]) for at in group.columns)
            )
            for group in self.relater.relations.groups
        ]
        return RelatedRows(given, Relations(len(given.names), {}, groups))

    def unrelated(self) -> "Study":
        """For attribution methods, which change the model's own columns one by one."""
        if not (self.relater or any(f.kind in TIMES or f.values for f in self.schema.values())):
            return self
        rows, others = self.table.rows.unrelated, self.reference.rows.unrelated
        derived = [name for name, each in self.schema.items() if each.derived]
        plain = inference.infer(others, {}, derived)
        features = (self.schema.get(each.name, each) for each in plain)
        schema = Schema(
            Feature(each.name, "fixed")
            if each.kind in TIMES
            else dataclasses.replace(each, derived=None, values=())
            for each in features
        )
        table = Table(rows, schema, computed=frozenset(derived))
        reference = table if self.reference is self.table else Table(others, schema, table)
        return dataclasses.replace(
            self, table=table, reference=reference, schema=schema, relater=None, suspicions=()
        )

    def table_of(self, data: TableLike, what: str) -> Table:
        """Other data, in the codes of `table`, which learns any levels that it lacks."""
        rows = without_totals(as_rows(data, what), what)
        other = self._like(rows, what)
        unseen = matching.unseen_levels(other, matching.known_levels(self.adapter, other.rows))
        self.later_notes.extend([*rows.notes, *map(warn, unseen)])
        self.table.levels.update(other.levels)
        return other

    @property
    def _edits(self) -> dict[str, Any]:
        rows = self.table.rows
        return {"edits": list(map(record_of, rows.edits))} if isinstance(rows, TextRows) else {}

    def provenance(self, notes: list[str], **settings: Any) -> dict[str, Any]:
        loaded = {name: sys.modules.get(name) for name in _LIBRARIES}
        versions = {
            name: getattr(module, "__version__", "") for name, module in loaded.items() if module
        }
        return {
            "output": self.output.words(),
            "scale": self.output.scale,
            "schema": to_entries(self.schema),
            "requirements": list(self.schema.requirements),
            "settings": settings | self._edits,
            "seed": self.seed,
            "notes": list(
                dict.fromkeys([*self.notes, *self.later_notes, *notes, *self.adapter.notes])
            ),
            "rows": len(self.table),
            "model": self.adapter.description,
            **({"policy": self.adapter.terms} if self.adapter.terms else {}),
            "model_hash": self.adapter.digest(),
            "data_hash": self.table.rows.digest(),
            "versions": {"paribus": __version__, **{k: str(v) for k, v in versions.items()}},
        }
