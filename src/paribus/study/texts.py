"""Opening a study of texts, whose features are edits."""

import numpy as np

from paribus.core.aliases import Level
from paribus.core.errors import InputError, listing, warn
from paribus.data import edits
from paribus.data.schema import Schema, SchemaLike
from paribus.data.table import Table
from paribus.data.texts import TextRows, as_texts
from paribus.ir.adapter import Adapter
from paribus.ir.output import Oracle, choose_output, predict_scores
from paribus.ir.tokens import Tokens
from paribus.models.text import TextAdapter
from paribus.report.text import counted, joined
from paribus.study.study import Study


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
    adapter, table = TextAdapter(model), Table(rows, rows.schema)
    others = table if schema is None else Table(as_texts(schema, rows.edits, "schema"), rows.schema)
    scores = predict_scores(adapter, rows, scale)
    oracle = Oracle(adapter, choose_output(adapter, output, scale, scores.shape[1]))
    epsilon = max(adapter.epsilon, float(np.finfo(scores.dtype).eps))
    warnings = [*adapter.cautions, *_unused(rows)]
    warnings += _truncations(rows, adapter.tokens) if adapter.tokens else []
    notes = *rows.notes, *map(_description, rows.edits), *map(warn, warnings)
    given, known = rows.beside or rows, predict_scores(adapter, others.rows, scale)
    return Study(oracle, given, table, others, rows.schema, scores, known, epsilon, *running, notes)


def takes_ids(model: Adapter) -> bool:
    """A transformer says so. Any other module is seen to, once it has been asked."""
    is_transformer = getattr(model.obj, "main_input_name", "") == "input_ids"
    return model.tokens is None and (model.takes_token_ids or is_transformer)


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


def _truncations(rows: TextRows, tokens: Tokens) -> list[str]:
    """For each edit that the model can't see all of, since it is given only so many tokens."""
    if (limit := tokens.limit) is None:
        return []
    notes = []
    for edit in rows.edits:
        lost, cut = [], 0
        for row, text in enumerate(rows.texts):
            levels = edits.levels_of(edit, [text])
            versions = list({edits.applied(edit, text, level) for level in levels})
            whole = tokens.ids(versions, whole=True) if len(versions) > 1 else [[]]
            if max(map(len, whole)) > limit:
                cut += 1
                lost += [row] * (_distinct(tokens.ids(versions)) < _distinct(whole))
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
