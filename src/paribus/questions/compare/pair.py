"""Two studies of the same rows under one schema: the old model's, and the new one's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np

from paribus.core import draws
from paribus.core.aliases import Level, ModelLike, TableLike
from paribus.core.arrays import Array, Seed, spread
from paribus.core.errors import warn
from paribus.core.isolation import muted
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema, SchemaLike
from paribus.data.spelling import key
from paribus.data.table import Table
from paribus.data.texts import TextRows, are_strings
from paribus.data.totals import without_totals
from paribus.ir.adapter import Adapter
from paribus.ir.decisions import DECISION
from paribus.ir.output import Output, class_position
from paribus.models.registry import adapt
from paribus.questions.compare import clauses, outputs
from paribus.study.opening import open_study
from paribus.study.study import Study
from paribus.study.texts import texts_for
from paribus.study.views import views_of

NEGLIGIBLE = 1e-4
"""Of a probability's range, or of any other output's span. That is about a thousand units in the
last place of float32, and does not show in three digits."""


@dataclass(frozen=True)
class Pair:
    """`refused` tells that some levels are left out, since one model fails on them.
    `blind_spots` say why two policies that agree on all inputs of the schema may still differ."""

    old: Study
    new: Study
    notes: tuple[str, ...]
    refused: bool
    blind_spots: tuple[str, ...]

    @property
    def studies(self) -> tuple[Study, Study]:
        return self.old, self.new

    @property
    def table(self) -> Table:
        return self.old.table

    @property
    def outputs(self) -> Array:
        """A line for each model."""
        return np.array([each.predictions for each in self.studies])

    @property
    def gaps(self) -> Array:
        return np.asarray(np.abs(self.new.predictions - self.old.predictions))

    @property
    def rounding(self) -> float:
        return self.old.rounding + self.new.rounding

    @property
    def span(self) -> float:
        """Of the old model's output; its size where that is constant."""
        seen = self.old.reference_outputs
        return spread(seen) or float(np.abs(seen).max())

    @property
    def negligible(self) -> float:
        return NEGLIGIBLE * (1 if self.old.output.scale in ("probability", DECISION) else self.span)

    def on(self, old: Study) -> "Pair":
        """For other rows, of which this is the old model's study."""
        return replace(self, old=old, new=self.new.on(old.given, old.table.positions))

    def about(self, label: Level) -> "Pair":
        """For another class of both."""
        old, new = (
            each.about(replace(each.output, column=class_position(label, each.output.classes)))
            for each in self.studies
        )
        return replace(self, old=old, new=new)


def open_pair(
    old: ModelLike,
    new: ModelLike,
    X: TableLike,
    output: outputs.Outputs = None,
    scale: str | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
    aside: Collection[str] = (),
) -> Pair:
    """The columns `aside` go only to a model that names them."""
    adapters, seed = [adapt(old), adapt(new)], draws.seed_of(rng)
    are_texts = isinstance(X, TextRows) or are_strings(X)
    are_texts |= any(each.has_tokenizer for each in adapters)
    given = texts_for(adapters[0], X, ()) if are_texts else without_totals(as_rows(X))
    schema = Schema.from_toml(schema) if isinstance(schema, str | PathLike) else schema
    if not (schema is None or isinstance(schema, Schema) or are_texts):
        schema = without_totals(as_rows(schema, "schema"), "schema")
    offered = offered_to(adapters, given, aside)
    adapters = [each.meeting(offered, scale, None) for each in adapters]
    scales, about_scale = outputs.matched_scales(adapters, scale)
    classes, about_classes = outputs.matched_classes(adapters, output, scales)
    views = views_of(adapters, offered, schema, ("the old model", "the new model"))
    first = open_study(
        views.adapters[0], given, classes[0], scales[0], schema, seed, n_jobs, progress
    )
    outputs.require_one_class(first)
    with muted():  # What is said of the rows has been said once.
        second = open_study(
            views.adapters[1], given, classes[1], scales[1], schema, seed, n_jobs, progress
        )
    outputs.require_one_class(second)
    own = [warn(each) for each in second.adapter.cautions if each not in first.notes]
    notes = (*second.notes, *own, *views.notes, *about_scale, *about_classes)
    notes += tuple(outputs.opposed(first, second))
    blind_spots = clauses.blind_spots(first, second, is_inferred=not isinstance(schema, Schema))
    return Pair(first, second, notes, views.refused, tuple(blind_spots))


def offered_to(adapters: Sequence[Adapter], given: Rows, aside: Collection[str]) -> Rows:
    """Without the columns `aside`, unless a model names them."""
    named = {key(name) for each in adapters for name in each.names or ()}
    unwanted = set(map(key, aside)) - named
    kept = [at for at, name in enumerate(given.names) if key(name) not in unwanted]
    return given if len(kept) == len(given.names) else given.select(kept)


def scoring_output(study: Study) -> Output:
    """The model's usual score, whichever scale is compared. Some have only their decision."""
    scales = [each for each in study.adapter.scales if each != DECISION]
    return (
        study.output_on(scales[0]) if scales and scales[0] != study.output.scale else study.output
    )
