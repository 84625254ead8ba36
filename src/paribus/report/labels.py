"""What features are called in sentences, tables and charts: by the schema's labels.

A result's tables keep the names, by which programs find features. While it is shown, its labels are
in force, so no wording needs to be handed the schema.
"""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

_LABELS: ContextVar[Mapping[str, str]] = ContextVar("labels")


@contextlib.contextmanager
def labelled(entries: Iterable[Mapping[str, Any]]) -> Iterator[None]:
    """Use the labels of a schema, given as the entries that a provenance holds.

    A label that could mean two features is followed by the name.
    """
    words = {str(each["name"]): each.get("label") or str(each["name"]) for each in entries}
    uses = Counter(words.values())
    labels = {
        name: word if uses[word] == 1 else f"{word} ({name})"
        for name, word in words.items()
        if word != name
    }
    token = _LABELS.set(labels)
    try:
        yield
    finally:
        _LABELS.reset(token)


def label_of(feature: object) -> object:
    """For a table or a chart. Without a label, the name stays as it is."""
    return _LABELS.get({}).get(str(feature), feature)
