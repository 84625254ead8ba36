"""Opening a study of texts, whose features are edits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Name
from paribus.core.errors import InputError, listing, warn
from paribus.core.isolation import muted
from paribus.data import edits
from paribus.data.changes import changes_among
from paribus.data.neighbourhoods import position_of
from paribus.data.rows import Rows
from paribus.data.schema import Schema, SchemaLike
from paribus.data.table import Table
from paribus.data.texts import (
    TextLayout,
    TextRows,
    are_strings,
    as_table,
    as_texts,
    edits_among,
    one_column,
    text_columns,
)
from paribus.ir.adapter import Adapter
from paribus.ir.output import Oracle, choose_output, predict_scores
from paribus.models.text import PromptAdapter, TextAdapter
from paribus.report.text import counted, joined
from paribus.study.study import Study


def are_texts(model: Adapter, X: TableLike, features: object) -> bool:
    """A `Change` alone does not make the rows of a table texts."""
    if edits_among(features) or isinstance(X, TextRows):
        return True
    changes = changes_among(features)
    if changes and (are_strings(X) or (model.has_tokenizer and not model.names)):
        return True
    are_all = not isinstance(features, list | tuple) or len(changes) == len(features)
    return are_all and any(change._is_for_texts for change in changes)


def texts_for(
    model: Adapter, X: TableLike, features: object, column: Name | None = None, what: str = "X"
) -> TextRows:
    """The texts, in the form that the model takes. `column` is that of edits that name none."""
    if isinstance(X, TextRows):
        return X
    table, chosen = as_table(X, what), edits_among(features)
    named = [
        column,
        *(each.column for each in chosen),
        *(c.column for c in changes_among(features)),
    ]
    edited = list(dict.fromkeys(name for name in named if name is not None))
    if are_strings(X):  # They fill the model's one column, whatever that is called.
        if len(model.names or ()) > 1:
            raise InputError(
                f"{model.description} takes the columns {listing(model.names or ())}. Give X as a "
                "table that has them."
            )
        layout = TextLayout(table.names, texts=(*(model.names or table.names), *edited[:1]))
        return as_texts(table, chosen, what, layout)
    for name in edited:
        position_of(name, table.names, f"column of {what}:")
    forms = [
        as_texts(table, chosen, what, layout and replace(layout, default=layout.default or column))
        for layout in _layouts(model, table, edited)
    ]
    return forms[0] if len(forms) == 1 else _first_taken(model, forms)


def _layouts(model: Adapter, table: Rows, edited: list[Name]) -> list[TextLayout | None]:
    """The forms that the model may take, the likeliest first. None is the only column of texts."""
    texts = text_columns(table)

    def several(names: Sequence[Name], form: Literal["pairs", "frame"]) -> TextLayout:
        own = tuple(name for name in names if name in texts)
        return TextLayout(tuple(names), form, own, own[0] if len(own) == 1 else None)

    if len(model.names or ()) > 1:
        return [several(model.names or (), "frame")]
    if model.names and model.names[0] in texts:
        return [one_column(model.names[0])]
    if model.tokens is not None and len(texts) == 2:
        return [several(texts, "pairs")]
    if not edited or not texts or len(table.names) == 1:
        return [None]
    whole, alone = several(table.names, "frame"), one_column(edited[0])
    if model.has_tokenizer:
        return [alone]
    if len(texts) == 1:
        return [alone, whole]
    return [whole, several(texts, "pairs")] if len(texts) == 2 else [whole]


def _first_taken(model: Adapter, forms: list[TextRows]) -> TextRows:
    """A function does not say what it takes, so it is tried on one row."""
    for rows in forms:
        try:
            with muted():
                answer = model.scores(rows.take(np.array([0])).native, model.scales[0])
            if isinstance(answer, Mapping) or len(answer) == 1:
                return rows
        except Exception:  # If it takes none, it is asked again, and the cause is explained.
            continue
    return forms[0]


def open_texts(
    model: Adapter,
    rows: TextRows,
    output: Level,
    scale: str,
    schema: SchemaLike,
    running: tuple[int, int | None, bool],
) -> Study:
    """`running` is the seed, `n_jobs` and `progress`."""
    if takes_ids(model):
        raise InputError(
            f"{model.description} takes token ids, and not strings. Pass it with its tokenizer: "
            "paribus.Model(model, tokenizer=tokenizer)."
        )
    if isinstance(schema, Schema | str):
        raise InputError(
            "Texts have no schema. Leave it out, or give reference texts in its place."
        )
    adapter, table = TextAdapter(model, rows.layout), Table(rows, rows.schema)
    others = table
    if schema is not None:
        others = Table(as_texts(schema, rows.edits, "schema", rows.layout), rows.schema)
    scores = predict_scores(adapter, rows, scale)
    oracle = Oracle(adapter, choose_output(adapter, output, scale, scores.shape[1]))
    epsilon = max(adapter.epsilon, float(np.finfo(scores.dtype).eps))
    warnings = [*adapter.cautions, *_unused(rows)]
    warnings += _truncations(rows, model)
    notes = *rows.notes, *_form(rows.layout), *map(_description, rows.edits), *map(warn, warnings)
    given, known = rows.beside or rows, predict_scores(adapter, others.rows, scale)
    return Study(oracle, given, table, others, rows.schema, scores, known, epsilon, *running, notes)


def takes_ids(model: Adapter) -> bool:
    """A transformer says so. Any other module is seen to, once it has been asked."""
    is_transformer = getattr(model.obj, "main_input_name", "") == "input_ids"
    return not model.has_tokenizer and (model.takes_token_ids or is_transformer)


def _form(layout: TextLayout) -> list[str]:
    if layout.form != "pairs":
        return []
    return [f"The model is given {layout.names[0]!r} and {layout.names[1]!r} as a pair."]


def _description(edit: edits.Edit) -> str:
    record = edit._recorded()
    if "swap" in record:
        pairs = ("/".join(each) for each in zip(*record["swap"], strict=True))
        return f"{edit.name!r} swaps {listing(pairs, 20, str)}."
    if "delete" in record:
        return f"{edit.name!r} deletes {listing(record['delete'], 20)}."
    return f"{edit.name!r} adds {listing(record['insert'], 5)} at the {record['at']}."


def _unused(rows: TextRows) -> list[str]:
    names = [repr(name) for at, name in enumerate(rows.names) if rows.untouched(at).all()]
    return [f"No text holds a word of {joined(names)}, so nothing was tested."] if names else []


def _truncations(rows: TextRows, model: Adapter) -> list[str]:
    """For each edit that the model can't see all of, since it is given only so many tokens."""
    tokens = model.reader.tokens if isinstance(model, PromptAdapter) else model.tokens
    if tokens is None or (limit := tokens.limit) is None:
        return []
    notes = []
    for at, edit in enumerate(rows.edits):
        lost, cut = [], 0
        for row, text in enumerate(rows.texts_in(edit.column)):
            levels = np.array(edits.levels_of(edit, [text]), dtype=object)
            versions = rows.take(np.full(len(levels), row)).replace({at: levels}).native
            versions = model.passed(versions) if isinstance(model, PromptAdapter) else versions
            versions = list(dict.fromkeys(versions))
            whole = tokens.ids(versions, whole=True) if len(versions) > 1 else [[]]
            if max(map(len, whole)) > limit:
                cut += 1
                if _distinct(tokens.ids(versions)) < _distinct(whole):
                    lost.append(row)
        start = f"The model takes only {limit:,} tokens of a text."
        if lost:
            notes.append(
                f"{start} {edit.name!r} is lost to truncation in {counted(len(lost), 'text')} "
                f"(row {listing(lost, 5)}), where no change shows that the model did not see it, "
                "and not that it would ignore it."
            )
        if cut > len(lost):
            notes.append(
                f"{start} Truncation may hide a part of {edit.name!r}, or let it push other words "
                f"out, in {counted(cut - len(lost), 'text')}."
            )
    return notes


def _distinct(ids: list[list[int]]) -> int:
    return len(set(map(tuple, ids)))
