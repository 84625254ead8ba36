"""What features are called in sentences, tables and charts: by the schema's labels.

A result's tables keep the names, by which programs find features. While it is shown, its labels are
in force, so no wording needs to be handed the schema.
"""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

_LABELS: ContextVar[Mapping[str, str]] = ContextVar("labels")
_AMOUNTS: ContextVar[frozenset[str]] = ContextVar("amounts")
_YEARS = (1800, 2200)
"""A column whose values all lie between these may hold years, which take no comma."""


@contextlib.contextmanager
def labelled(entries: Iterable[Mapping[str, Any]]) -> Iterator[None]:
    """Use the labels of a schema, given as the entries that a provenance holds.

    A label that could mean two features is followed by the name.
    """
    entries = list(entries)
    words = {str(each["name"]): each.get("label") or str(each["name"]) for each in entries}
    uses = Counter(words.values())
    labels = {
        name: word if uses[word] == 1 else f"{word} ({name})"
        for name, word in words.items()
        if word != name
    }
    amounts = frozenset(
        str(each["name"])
        for each in entries
        if each.get("kind") in ("integer", "continuous")
        and not may_be_years(float(each.get("low", "-inf")), float(each.get("high", "inf")))
    )
    tokens = _LABELS.set(labels), _AMOUNTS.set(amounts)
    try:
        yield
    finally:
        _LABELS.reset(tokens[0])
        _AMOUNTS.reset(tokens[1])


def may_be_years(low: float, high: float) -> bool:
    """A side without a bound rules nothing out."""
    return all(_YEARS[0] <= end <= _YEARS[1] for end in (low, high) if math.isfinite(end))


def is_amount(feature: object) -> bool:
    """Whether its values are known to be neither levels nor years."""
    return str(feature) in _AMOUNTS.get(frozenset())


def label_of(feature: object) -> object:
    """For a table or a chart. Without a label, the name stays as it is."""
    return _LABELS.get({}).get(str(feature), feature)
