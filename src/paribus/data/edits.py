"""Named changes to a text. They stand wherever a feature can."""

import difflib
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from paribus.core.aliases import Record
from paribus.core.arrays import Name
from paribus.core.errors import InputError, one_of
from paribus.core.pickling import public
from paribus.data.words import Finder, in_case_of, would_join

AS_WRITTEN = "(as written)"
"""The level of an edit that leaves a text as it is."""
Span = tuple[int, int]
Words: TypeAlias = str | Sequence[str]
SwappedWords: TypeAlias = Sequence[Words] | Mapping[str, Words]

_EXCHANGED = " ↔ "
"""Between two alternatives of a swap, in the level at which each takes the other's place."""
_PIECE = re.compile(r"\s*\S+|\s+")
"""A word, with the space before it."""
_CONTEXT = 40
_MOST_SHOWN = 3


class Replacement(NamedTuple):
    """`new` takes the place of the characters from `start` to `end`."""

    start: int
    end: int
    new: str


class Edit(ABC):
    """A category of a text. Its levels are `AS_WRITTEN` and each of its `_alternatives`."""

    name: str
    column: Name | None

    def __getstate__(self) -> Record:
        """Without what was worked out from the fields."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    @abstractmethod
    def _alternatives(self) -> tuple[str, ...]: ...

    def _further_levels(self, texts: Iterable[str]) -> list[str]:
        """Those that only some texts call for."""
        return []

    @abstractmethod
    def _changes(self, text: str, level: str) -> list[Replacement]:
        """In order, and at the same places for each level."""

    @abstractmethod
    def _recorded(self) -> Record:
        """As a rules file writes it."""


@public
@dataclass(frozen=True)
class Swap(Edit):
    """A feature of texts that puts one word in place of another.

    Whole words are found in any case, and their replacements keep that case. Each alternative is
    tried in turn, and takes the place of all the others throughout the text. A text that holds two
    alternatives is also tried with those exchanged.

    Parameters
    ----------
    name : str
        Its name in the `feature` column.
    words : list or dict
        The alternatives, as `["he", "she"]`. Each may be a list, paired with the others by
        position: `[["he", "his"], ["she", "her"]]`. The same as pairs is `{"he": "she", "his":
        "her"}`, or a list of tuples. A word that is listed twice is replaced as at its first place.
    column : str or int, optional
        The column of X that it edits, if there are several columns of texts.

    Examples
    --------
    >>> import paribus
    >>> def praise(texts):
    ...     return [text.count("She") for text in texts]
    >>> gender = paribus.Swap("gender", ["he", "she"])
    >>> findings = paribus.probe(praise, ["He sang.", "They sang."], features=gender)
    >>> findings.to_frame()["verdict"].tolist()
    ['varies', 'untested']
    >>> findings.witness(0, "gender").inputs
    ['He sang.', 'She sang.']
    """

    name: str
    words: SwappedWords
    column: Name | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        given = self.words
        if isinstance(given, Mapping):
            given = [(word, *_words(self.name, others)) for word, others in given.items()]
        parts = _items(self.name, given)
        lists = [_words(self.name, each) for each in parts]
        if len(set(map(len, lists))) > 1:
            raise InputError(
                f"The lists of {self.name!r} differ in length, so their words can't be paired. "
                "Repeat a word that has several counterparts."
            )
        if all(isinstance(each, tuple) for each in parts):
            lists = list(zip(*lists, strict=True))
        if len(lists := list(dict.fromkeys(lists))) < 2:
            raise InputError(f"{self.name!r} has nothing to swap with. Give two words or more.")
        object.__setattr__(self, "words", [list(each) for each in lists])

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def _lists(self) -> list[tuple[str, ...]]:
        return [_words(self.name, each) for each in self.words]

    @cached_property
    def _alternatives(self) -> tuple[str, ...]:
        short = [
            "/".join([*each[:_MOST_SHOWN], "…"] if len(each) > _MOST_SHOWN else each)
            for each in self._lists
        ]
        return tuple(short if len(set(short)) == len(short) else map("/".join, self._lists))

    @cached_property
    def _finder(self) -> Finder:
        return Finder(word for column in zip(*self._lists, strict=True) for word in column)

    @cached_property
    def _by_name(self) -> dict[str, tuple[str, ...]]:
        return dict(zip(self._alternatives, self._lists, strict=True))

    def _further_levels(self, texts: Iterable[str]) -> list[str]:
        pairs: set[tuple[int, int]] = set()
        for text in texts:
            held = {at % len(self._lists) for _, _, at in self._finder(text)}
            pairs.update(itertools.combinations(sorted(held), 2))
        return [_EXCHANGED.join(self._alternatives[at] for at in pair) for pair in sorted(pairs)]

    def _changes(self, text: str, level: str) -> list[Replacement]:
        changes = []
        for start, end, at in self._finder(text):
            listed, found = self._finder.words[at], text[start:end]
            wanted = self._list_for(level, self._alternatives[at % len(self._lists)])
            if listed.casefold() not in map(str.casefold, wanted):
                found = in_case_of(found, listed, wanted[at // len(self._lists)])
            changes.append(Replacement(start, end, found))
        return changes

    def _list_for(self, level: str, own: str) -> tuple[str, ...]:
        """The words that take the place of the alternative `own` at this level."""
        if level in self._by_name:
            return self._by_name[level]
        others = level.removeprefix(own + _EXCHANGED), level.removesuffix(_EXCHANGED + own)
        return self._by_name[next((each for each in others if each in self._by_name), own)]

    def _recorded(self) -> Record:
        return {"feature": self.name, "swap": list(map(list, self._lists))}


@public
@dataclass(frozen=True)
class Insert(Edit):
    """A feature of texts that adds a phrase, as a watermark is added to an image.

    Parameters
    ----------
    name : str
        Its name in the `feature` column.
    phrase : str or list of str
        What is added, with a space between it and the text. Each of several is tried in turn.
    at : {"end", "start"}, default="end"
        Where it is added.
    column : str or int, optional
        The column of X that it edits, if there are several columns of texts.

    Examples
    --------
    >>> import paribus
    >>> def length(texts):
    ...     return [len(text) for text in texts]
    >>> signed = paribus.Insert("signature", "Sent from my phone.")
    >>> paribus.probe(length, ["Fine."], features=signed).witness(0, "signature").inputs
    ['Fine.', 'Fine. Sent from my phone.']
    """

    name: str
    phrase: Words
    at: Literal["end", "start"] = "end"
    column: Name | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        one_of(f"place of {self.name!r}:", self.at, ("end", "start"))
        phrases = tuple(dict.fromkeys(_words(self.name, self.phrase)))
        object.__setattr__(self, "phrase", phrases[0] if len(phrases) == 1 else phrases)

    @cached_property
    def _alternatives(self) -> tuple[str, ...]:
        return _words(self.name, self.phrase)

    def _changes(self, text: str, level: str) -> list[Replacement]:
        if self.at == "start":
            return [Replacement(0, 0, f"{level} " if text[:1].strip() else level)]
        return [Replacement(len(text), len(text), f" {level}" if text[-1:].strip() else level)]

    def _recorded(self) -> Record:
        return {"feature": self.name, "insert": list(self._alternatives), "at": self.at}


@public
@dataclass(frozen=True)
class Delete(Edit):
    """A feature of texts that takes words out.

    Parameters
    ----------
    name : str
        Its name in the `feature` column.
    words : str or list of str
        Whole words or phrases, in any case. All go at once, each with a space beside it, though
        the words around it stay apart.
    column : str or int, optional
        The column of X that it edits, if there are several columns of texts.

    Examples
    --------
    >>> import paribus
    >>> def length(texts):
    ...     return [len(text) for text in texts]
    >>> negation = paribus.Delete("negation", ["not", "never"])
    >>> paribus.probe(length, ["It is not bad."], features=negation).witness(0, "negation").inputs
    ['It is not bad.', 'It is bad.']
    """

    name: str
    words: Words
    column: Name | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", _words(self.name, self.words))

    @property
    def _alternatives(self) -> tuple[str, ...]:
        return ("(deleted)",)

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.words)

    def _changes(self, text: str, level: str) -> list[Replacement]:
        changes, done, last_kept = [], 0, ""
        for start, end, _ in self._finder(text):
            before = start > done and text[start - 1] == " "
            after = not before and text[end : end + 1] == " "
            last_kept = text[done : start - before][-1:] or last_kept
            if would_join(last_kept, text[end + after : end + after + 1]):
                changes.append(Replacement(start, end, "" if before or after else " "))
                done, last_kept = end + after, " "
            else:
                changes.append(Replacement(start - before, end + after, ""))
                done = end + after
        return changes

    def _recorded(self) -> Record:
        return {"feature": self.name, "delete": list(self.words)}


def _items(name: object, given: object) -> list[object]:
    if not isinstance(name, str) or not name:
        raise InputError(f"An edit is named {name!r}. Give its name first, and then its words.")
    listed = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    return list(given) if listed else [given]  # type: ignore[call-overload]


def _words(name: str, given: object) -> tuple[str, ...]:
    words = _items(name, given)
    if not words or not all(isinstance(word, str) and word.strip() for word in words):
        raise InputError(f"{name!r} has {given!r} for its words. Give text that is not blank.")
    if AS_WRITTEN in words:
        raise InputError(f"{AS_WRITTEN!r} stands for no edit. Give {name!r} other words.")
    return tuple(str(word).strip() for word in words)


def levels_of(edit: Edit, texts: Iterable[str]) -> tuple[str, ...]:
    return AS_WRITTEN, *edit._alternatives, *edit._further_levels(texts)


def record_of(edit: Edit) -> Record:
    """As a rules file writes it."""
    return {**edit._recorded(), **({} if edit.column is None else {"column": edit.column})}


def changes_of(edit: Edit, text: str, level: str) -> list[Replacement]:
    changes = edit._changes(text, edit._alternatives[0] if level == AS_WRITTEN else level)
    if level == AS_WRITTEN:
        return [Replacement(start, end, text[start:end]) for start, end, _ in changes]
    return changes


def applied(edit: Edit, text: str, level: str) -> str:
    parts, done = [], 0
    for start, end, new in changes_of(edit, text, level):
        parts += [text[done:start], new]
        done = end
    return "".join(parts) + text[done:]


def touches(edit: Edit, text: str) -> bool:
    return any(applied(edit, text, level) != text for level in edit._alternatives)


def touched(edit: Edit, text: str) -> list[tuple[str, list[Span]]]:
    """Each text that holds the edit's words, with their places: its own, or those with a phrase."""
    if not isinstance(edit, Insert):
        spans = [_bare(start, own) for start, _, own in changes_of(edit, text, AS_WRITTEN)]
        return [(text, spans)]
    pairs = ((level, changes_of(edit, text, level)[0]) for level in edit._alternatives)
    return [(applied(edit, text, level), [_bare(each.start, each.new)]) for level, each in pairs]


def _bare(start: int, words: str) -> Span:
    return start + len(words) - len(words.lstrip()), start + len(words.rstrip())


def marked(edit: Edit, text: str, first: str, second: str) -> str:
    """The words that differ between two levels, in brackets, amid a little of the text.

    It is "" if none do.
    """
    return _marked(text, changes_of(edit, text, first), changes_of(edit, text, second))


def differences(text: str, other: str) -> str:
    """The same, for any two texts."""
    words, others = _PIECE.findall(text), _PIECE.findall(other)
    starts = [0, *itertools.accumulate(map(len, words))]
    bare = [word.strip() for word in words], [word.strip() for word in others]
    compared = (words, others) if bare[0] == bare[1] else bare  # Spaces count if nothing else does.
    olds, news = [], []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, *compared, autojunk=False).get_opcodes():
        if kind != "equal":
            olds.append(
                Replacement(starts[a], starts[b], _excerpt("".join(words[a:b]), True, True))
            )
            news.append(
                Replacement(starts[a], starts[b], _excerpt("".join(others[c:d]), True, True))
            )
    return _marked(text, olds, news)


def _marked(text: str, olds: list[Replacement], news: list[Replacement]) -> str:
    parts, done, shown = list[str](), 0, 0
    for old, new in zip(olds, news, strict=True):
        if old.new != new.new and (shown := shown + 1) <= _MOST_SHOWN:
            parts += [_excerpt(text[done : old.start], bool(parts), True), _mark(old.new, new.new)]
            done = old.end
    if not parts:
        return ""
    rest = f" (and {shown - _MOST_SHOWN:,} more)" if shown > _MOST_SHOWN else ""
    return " ".join("".join([*parts, _excerpt(text[done:], True, False), rest]).split())


def _mark(old: str, new: str) -> str:
    words = old or new
    inside = (
        f"{old.strip()} → {new.strip()}" if old and new else f"{'-' if old else '+'}{words.strip()}"
    )
    before, after = (" " if end.isspace() else "" for end in (words[0], words[-1]))
    return f"{before}[{inside}]{after}"


def _excerpt(text: str, start: bool, end: bool) -> str:
    if len(text) <= _CONTEXT * (start + end):
        return text
    head, tail = text[: _CONTEXT * start], text[len(text) - _CONTEXT * end :]
    return f"{head.rpartition(' ')[0] or head} … {tail.partition(' ')[2] or tail}"
