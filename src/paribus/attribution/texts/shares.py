"""One text's attributions, each with its place in the text, from every form that users have."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.data.edits import Span
from paribus.ir.tokens import Tokens

_FORMS = (
    "Give a shap.Explanation, or for each text a list of (piece of the text, number) pairs, or one "
    "number for each of the tokenizer's tokens. Without a tokenizer, those are the words between "
    "spaces."
)


@dataclass(frozen=True)
class Shares:
    spans: Array
    values: Array

    def over(self, places: Sequence[Span]) -> float:
        """The sum for the pieces that overlap any of these places."""
        (start, end), (first, last) = self.spans.T, np.array(places).reshape(-1, 2).T[:, :, None]
        return float(
            self.values[((start < last) & (end > first) & (start < end)).any(axis=0)].sum()
        )


def spans_of(pattern: str, text: str) -> Array:
    return np.array([each.span() for each in re.finditer(pattern, text)], np.int64).reshape(-1, 2)


def given_shares(
    given: Any, texts: Sequence[str], columns: Array, tokens: Tokens | None, what: str
) -> list[Shares]:
    if not hasattr(given, "__len__") or isinstance(given, str) or len(given) != len(texts):
        raise InputError(f"{what} must have an entry for each of {len(texts):,} texts. {_FORMS}")
    entries = given.tolist() if hasattr(given, "iloc") and given.ndim == 1 else given
    shares = []
    for row, text in enumerate(texts):
        try:
            shares.append(_of_one(entries[row], text, int(columns[row]), tokens))
        except (TypeError, ValueError, LookupError) as error:
            raise InputError(f"{what} does not fit text {row} ({error}). {_FORMS}") from error
    return shares


def _of_one(given: Any, text: str, column: int, tokens: Tokens | None) -> Shares:
    if hasattr(given, "base_values"):
        values = np.asarray(given.values, np.float64)
        values = values[:, min(column, values.shape[1] - 1)] if values.ndim == 2 else values
        return Shares(_found(given.data, text), values)
    if isinstance(given, list | tuple) and given and isinstance(given[0], list | tuple):
        pieces, numbers = zip(*given, strict=True)
        return Shares(_found(pieces, text), np.array(numbers, np.float64))
    values = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given, np.float64)
    spans = tokens.spans(text) if tokens else spans_of(r"\S+", text)
    # Padding to a batch's length leaves zeros at the end.
    is_padded = values.ndim == 1 and not values[len(spans) :].any()
    values = values[: len(spans)] if is_padded else values
    spans = spans if len(values) == len(spans) else spans[spans[:, 0] < spans[:, 1]]
    if values.shape != (len(spans),):
        raise ValueError(f"it has the shape {values.shape}, for {len(spans)} tokens")
    return Shares(spans, values)


def _found(pieces: Sequence[str], text: str) -> Array:
    spans, done = [], 0
    for piece in (str(each).strip() for each in pieces):
        if not (found := re.compile(re.escape(piece), re.IGNORECASE).search(text, done)):
            raise ValueError(f"{piece!r} is not in it, after the pieces before that")
        spans.append(found.span())
        done = found.end()
    return np.array(spans, np.int64).reshape(-1, 2)
