"""Opening a study: matching the model, the rows, the schema and the output with each other."""

from os import PathLike

import numpy as np

from paribus.core import draws
from paribus.core.aliases import Level, ModelLike, TableLike
from paribus.core.arrays import Array, Seed
from paribus.core.errors import (
    Argument,
    InputError,
    listing,
    warn,
)
from paribus.data.changes import changes_among
from paribus.data.learning.formulas import Formula
from paribus.data.learning.patterns import Codes, statement
from paribus.data.learning.suspicions import suspicions_of
from paribus.data.paths import Path
from paribus.data.rows import FOR_TEXTS, ArrayRows, Rows, as_rows
from paribus.data.schema import Schema, SchemaLike
from paribus.data.table import Table
from paribus.data.totals import without_totals
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter
from paribus.ir.output import Oracle, choose_output, choose_scale, predict_scores
from paribus.ir.steadiness import Watch, last_places
from paribus.models.memory import RememberingArrays
from paribus.models.registry import adapt
from paribus.report.page import INFERRED_FROM_X
from paribus.report.text import counted
from paribus.study import matching, settling
from paribus.study.study import FEW_ROWS, Study
from paribus.study.texts import are_texts, open_texts, takes_ids, texts_for

NOT_TAKEN = "Columns that the model does not take"


def open_study(
    model: ModelLike,
    X: TableLike,
    output: Level = None,
    scale: str | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
    *,
    needs_schema: bool = True,
    features: object = None,
) -> Study:
    """If there are edits among the `features`, the rows are texts.

    Without `needs_schema`, no formula, group, code or list of values is inferred, nor taken
    from a schema that inferred it.
    """
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of cores, or -1 for all of them.")
    adapter, seed = adapt(model), draws.seed_of(rng)
    if are_texts(adapter, X, features):
        texts = texts_for(adapter, X, features)
        adapter = adapter.meeting(texts, scale, output)
        scale = choose_scale(adapter, scale)
        return open_texts(adapter, texts, output, scale, schema, (seed, n_jobs, progress))
    if adapter.tokens is not None:
        raise InputError(f"{adapter.description} is a model of texts. {FOR_TEXTS}")
    given = without_totals(as_rows(X))
    adapter = adapter.meeting(given, scale, output)
    scale = choose_scale(adapter, scale)
    schema = Schema.from_toml(schema) if isinstance(schema, str | PathLike) else schema
    read = [*given.notes]
    learns = needs_schema and not _has_path(features)
    if isinstance(schema, Schema):
        found = settling.by_schema(adapter, given, schema if learns else _as_stated(schema))
    else:
        settle = settling.by_inference if learns else settling.as_they_are
        if schema is not None:
            schema = given if schema is X else without_totals(as_rows(schema, "schema"), "schema")
            read += schema.notes
        found = settle(adapter, given, schema)
    adapter, rows, reference, settled = found.adapter, found.rows, found.reference, found.schema
    relater = found.relater
    table = Table(rows, settled)
    table.untaken = frozenset(given.names) - frozenset(rows.names)
    warnings = [
        *adapter.cautions,
        *matching.unseen_levels(table, matching.known_levels(adapter, rows)),
    ]
    _refuse_token_ids(adapter, table)
    if changes_among(features) and isinstance(rows, ArrayRows) and not rows.kind.has_columns:
        adapter = RememberingArrays(adapter, rows)  # Each level is wanted for several things.
    watch = Watch(adapter, predict_scores)
    scores = watch.scores(rows, scale)
    adapter = watch.adapter
    _refuse_token_ids(adapter, table)
    warnings += matching.unrecognised_levels(table, adapter)
    if isinstance(schema, Schema):
        warnings += matching.untried_levels(schema, settled)
    oracle = Oracle(adapter, choose_output(adapter, output, scale, scores.shape[1]))
    notes = [*dict.fromkeys(read), *map(warn, warnings), *(relater.notes if relater else ())]
    if needs_schema and not isinstance(schema, Schema):
        notes = _about_inference(reference, rows, notes)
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
        _precision(watch, table, scores),
        seed,
        n_jobs,
        progress,
        (*notes, *_about_columns(given, rows, settled)),
        relater,
        tuple(suspicions_of(found.doubted, settled, rows.names)),
    )


def _has_path(features: object) -> bool:
    """Then the columns are pixels, which move together as the path says."""
    several = features if isinstance(features, list | tuple) else [features]
    return any(isinstance(each, Path) for each in several)


def _as_stated(schema: Schema) -> Schema:
    draft = schema._draft()
    for pattern in reversed(draft.learnt.adopted):
        draft.retract(pattern)
    return schema._as_in(draft) if schema._learnt.adopted else schema


def _refuse_token_ids(adapter: Adapter, table: Table) -> None:
    if takes_ids(adapter) and any(axis.ordered for axis in table.axes):
        raise InputError(
            f"{adapter.description} takes X for token ids, which are no amounts: the next id is "
            f"no similar word. {FOR_TEXTS} Pass a tokenizer as paribus.Model(model, "
            "tokenizer=tokenizer). If the columns are categories, say so in a schema."
        )


def _about_inference(reference: Rows | None, rows: Rows, notes: list[str]) -> list[str]:
    origin = (
        INFERRED_FROM_X if reference is None else "The schema was inferred from the reference data."
    )
    if (count := len(reference or rows)) >= FEW_ROWS or not rows.kind.has_columns:
        return [origin, *notes]
    few = f"The schema was inferred from only {counted(count, 'row')}, so its bounds and spans "
    rest = " with more data, such as the training set."
    return [origin, *notes, warn(few, "are rough. Pass ", Argument("schema"), rest)]


def _about_columns(given: Rows, rows: Rows, schema: Schema) -> list[str]:
    features, taken = [schema[name] for name in rows.names if name in schema], set(rows.names)
    learnt = schema._learnt.adopted
    derived = {each.column for each in learnt if isinstance(each, Formula)}
    coded = {each.column: each.codes for each in learnt if isinstance(each, Codes)}
    groups = {each.columns[0]: name for name, each in schema.items() if each.columns}
    lists = {
        NOT_TAKEN: [name for name in given.names if name not in taken],
        "Held fixed and not probed, as free text is": [
            each.name for each in features if each.kind == "fixed"
        ],
        "Recomputed when their inputs move": [
            each.name for each in features if each.derived and each.name not in derived
        ],
        "Added to the raw score": [each.name for each in features if each.kind == "offset"],
    }
    notes = [f"{what}: {listing(names)}." for what, names in lists.items() if names]
    notes += statement(learnt, groups)
    return notes + [
        f"Codes in {each.name!r} that stand for no amount: {listing(each.special)}. Rows that hold "
        "one count as missing there."
        for each in features
        if each.special != coded.get(each.name, ())
    ]


def _precision(watch: Watch, table: Table, scores: Array) -> float:
    """The precision of the model's answers. Float32 inside shows as noise from batch to batch."""
    epsilon = max(watch.adapter.epsilon, float(np.finfo(scores.dtype).eps))
    is_single = any(axis.lattice.precision is np.float32 for axis in table.axes)
    if is_single or watch.noise > last_places(epsilon):
        return max(epsilon, FLOAT32_EPSILON)
    return epsilon
