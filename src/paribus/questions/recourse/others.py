"""The other models under which a plan must work too."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike

from paribus.core import draws
from paribus.core.aliases import Level, ModelLike, TableLike
from paribus.core.arrays import Seed
from paribus.core.errors import Argument, InputError, warn
from paribus.core.isolation import muted
from paribus.data.rows import as_rows
from paribus.data.schema import Schema, SchemaLike
from paribus.data.totals import without_totals
from paribus.ir.adapter import Adapter
from paribus.ir.wants import Between, CutOff, Want
from paribus.models.registry import adapt
from paribus.questions.recourse.aims import Aim, aim_of
from paribus.study.opening import open_study
from paribus.study.study import Study
from paribus.study.views import views_of


def models_in(also: Sequence[ModelLike] | ModelLike) -> list[ModelLike]:
    """One model needs no list around it."""
    if isinstance(also, list | tuple):
        return list(also)
    return [] if also is None else [also]


def open_together(
    models: Sequence[ModelLike],
    X: TableLike,
    output: Level = None,
    scale: str | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> list[Study]:
    """A study for each model, all of the same columns: those that any of them takes."""
    if len(models) == 1:
        return [open_study(models[0], X, output, scale, schema, rng, n_jobs, progress)]
    given, seed = without_totals(as_rows(X)), draws.seed_of(rng)
    schema = Schema.from_toml(schema) if isinstance(schema, str | PathLike) else schema
    if not (schema is None or isinstance(schema, Schema)):
        schema = without_totals(as_rows(schema, "schema"), "schema")
    adapters = [adapt(each).meeting(given, scale, output) for each in models]
    roles = ["the model", *(f"model {at} of also" for at in range(1, len(models)))]
    views = views_of(adapters, given, schema, roles)
    first = open_study(views.adapters[0], given, output, scale, schema, seed, n_jobs, progress)
    others = []
    for each in views.adapters[1:]:
        with muted(), _naming(each):  # What is said of the rows has been said once.
            others.append(open_study(each, given, output, scale, schema, seed))
    cautions = {each for other in others for each in other.adapter.cautions} - set(first.notes)
    return [
        replace(first, notes=(*first.notes, *map(warn, sorted(cautions)), *views.notes)),
        *others,
    ]


def aim_beside(want: Want, study: Study, other: Study) -> Aim:
    """For the rows of `study`, which may be one partition of a table."""
    if isinstance(want, CutOff | Between) and other.output.words() != study.output.words():
        raise InputError(
            f"The cut-off is on the {study.output.words()}, but {other.adapter.description} gives "
            f"a {other.output.words()}. Want a class, or name a ",
            Argument("scale"),
            " that all the models have.",
        )
    is_same = other.given is study.given
    with _naming(other.adapter):
        return aim_of(want, other if is_same else other.on(study.given, study.table.positions))


@contextmanager
def _naming(model: Adapter) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"For {model.description}: ", *error.args) from error
