"""Two studies of the same rows under one schema: the old model's, and the new one's."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from paribus.core import draws
from paribus.core.aliases import ModelLike, TableLike
from paribus.core.arrays import Array, Seed, spread
from paribus.core.errors import warn
from paribus.core.isolation import muted
from paribus.data.rows import as_rows
from paribus.data.schema import Schema, SchemaLike
from paribus.data.table import Table
from paribus.data.totals import without_totals
from paribus.models.registry import adapt
from paribus.questions.compare import outputs
from paribus.study.opening import open_study
from paribus.study.study import Study
from paribus.study.views import views_of


@dataclass(frozen=True)
class Pair:
    """`refused` tells that some levels are left out, since one model fails on them."""

    old: Study
    new: Study
    notes: tuple[str, ...]
    refused: bool

    @property
    def studies(self) -> tuple[Study, Study]:
        return self.old, self.new

    @property
    def table(self) -> Table:
        return self.old.table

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
        """A ten-thousandth of a probability's range, or of any other output's span. That is about
        a thousand units in the last place of float32, and does not show in three digits."""
        return 1e-4 * (1 if self.old.output.scale == "probability" else self.span)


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
) -> Pair:
    given, seed = without_totals(as_rows(X)), draws.seed_of(rng)
    adapters = [adapt(each).meeting(given, scale, None) for each in (old, new)]
    schema = Schema.from_toml(schema) if isinstance(schema, str | PathLike) else schema
    if not (schema is None or isinstance(schema, Schema)):
        schema = without_totals(as_rows(schema, "schema"), "schema")
    scales, about_scale = outputs.matched_scales(adapters, scale)
    classes, about_classes = outputs.matched_classes(adapters, output)
    views = views_of(adapters, given, schema, ("the old model", "the new model"))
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
    return Pair(first, second, (*notes, *outputs.opposed(first, second)), views.refused)
