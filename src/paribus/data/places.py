"""A place that `shortcuts` found, as a feature: it is pasted into each input, and taken out."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from paribus.core.aliases import Level, Record, TableLike
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError
from paribus.core.pickling import PublicName, public
from paribus.data import edits, paths
from paribus.data.changes import Change

PASTED, REMOVED = "pasted", "removed"
Where = Literal["start", "middle", "end"]


class Box(NamedTuple):
    """A rectangle in the plane of an image, or of a sequence's steps and channels. The ends are
    exclusive, as in a slice."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def area(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    def shared(self, other: "Box") -> int:
        down = min(self.bottom, other.bottom) - max(self.top, other.top)
        across = min(self.right, other.right) - max(self.left, other.left)
        return max(down, 0) * max(across, 0)

    def mask(self, shape: tuple[int, ...]) -> Array:
        """True at its numbers, in the shape of one input."""
        plane = np.zeros(paths.plane_of(shape), dtype=bool)
        plane[self.top : self.bottom, self.left : self.right] = True
        return paths.fitted(plane, shape, "").reshape(shape) > 0


@dataclass(frozen=True, eq=False)
class BoxContents:
    """The function of a place in images or sequences. `contents` are its numbers at each level."""

    box: Box
    shape: tuple[int, ...]
    contents: Mapping[str, Array]

    @cached_property
    def mask(self) -> Array:
        return self.box.mask(self.shape)

    def __call__(self, one: TableLike, level: str) -> Array:
        changed = paths.as_array(one)
        if changed.shape != self.shape:
            raise InputError(f"The place was found in inputs of shape {self.shape}")
        changed[self.mask] = self.contents[level]
        return changed


@dataclass(frozen=True)
class Word:
    """The function of a place in texts. It is pasted in where the class's texts tend to have it."""

    word: str
    at: Where

    @cached_property
    def _deletion(self) -> edits.Delete:
        return edits.Delete(self.word, self.word)

    def __call__(self, text: str, level: str) -> str:
        if level == REMOVED:
            return edits.applied(self._deletion, text, self._deletion._alternatives[0])
        gap = text.find(" ", len(text) // 2) if self.at == "middle" else -1
        if gap >= 0:
            return f"{text[:gap]} {self.word}{text[gap:]}"
        insertion = edits.Insert(self.word, self.word, "start" if self.at == "start" else "end")
        return edits.applied(insertion, text, self.word)


@public
class Place(str, Change):
    """A region of an image, or a word, in the column `place` of `Shortcuts`.

    It is its own name, as a string, and also a `Change` for `probe` or a `Rule`. At the level
    "pasted" an input gets what the class has there. At "removed" it gets what other inputs have
    there, or loses the word. A rule about it is about the place's class, unless it names another.

    Attributes
    ----------
    name : str
        Such as "rows 0-3, columns 24-27", with both ends included, or the word.
    function : callable
        `function(one_input, "pasted")` and `function(one_input, "removed")` make the two changes.
    label : class label
        The class that rests on it.
    column : str, int or None
        For a word, its column, if the model takes several.

    Examples
    --------
    >>> import paribus
    >>> def spam(texts):
    ...     return [float("lottery" in text) for text in texts]
    >>> model = paribus.Model(spam, returns="probabilities", classes=["ham", "spam"])
    >>> texts = ["my lottery win", "my lunch today"] * 20
    >>> place = paribus.shortcuts(model, texts).to_frame()["place"][0]
    >>> place, place.label
    ('lottery', 'spam')
    >>> paribus.check(model, texts, paribus.Rule(place, "flat")).passed
    False
    """

    label: Level

    def __new__(
        cls, name: str, function: Any = None, label: Level = None, column: Name | None = None
    ) -> "Place":
        return super().__new__(cls, name)

    def __init__(self, name: str, function: Any, label: Level, column: Name | None = None) -> None:
        Change.__init__(self, name, function, (PASTED, REMOVED), column=column)
        self.label = label

    @property
    def mask(self) -> Array | None:
        """Where it lies in an image or a sequence.

        Returns
        -------
        ndarray of bool or None
            Of shape (height, width), or (time, channels). None for a word.

        Examples
        --------
        >>> import numpy as np, paribus
        >>> images = np.random.default_rng(0).random((100, 8, 8))
        >>> model = paribus.Model(lambda X: X[:, 0, 0], returns="probabilities")
        >>> np.argwhere(paribus.shortcuts(model, images).to_frame()["place"][0].mask).tolist()
        [[0, 0]]
        """
        own = self.function
        return own.box.mask(paths.plane_of(own.shape)) if isinstance(own, BoxContents) else None

    def __reduce__(self) -> tuple[object, ...]:
        own = self.function
        assert isinstance(own, BoxContents | Word)
        shape = own.shape if isinstance(own, BoxContents) else None
        fields = self.name, record_of(own), shape, self.label, self.column
        return PublicName("Place._of_record"), fields

    @staticmethod
    def _of_record(
        name: str, record: Record, shape: Sequence[int] | None, label: Level, column: Name | None
    ) -> "Place":
        if shape is None:
            return Place(name, Word(record["word"], record["at"]), label, column)
        contents = {level: unpacked(record[level]) for level in (PASTED, REMOVED)}
        box = Box(*(record[side] for side in Box._fields))
        return Place(name, BoxContents(box, tuple(shape), contents), label)

    @property
    def _is_for_texts(self) -> bool:
        return isinstance(self.function, Word)

    def _recorded(self) -> Record:
        return {"feature": self.name, "function": "a place that shortcuts found"}


def packed(array: Array) -> str:
    """An array as text, for a cell of a saved table."""
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(file.getvalue()).decode()


def unpacked(text: str) -> Array:
    return np.asarray(np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False))


def record_of(function: BoxContents | Word) -> Record:
    """A line of the table "places" of a saved result."""
    if isinstance(function, Word):
        return {"word": function.word, "at": function.at}
    contents = {level: packed(numbers) for level, numbers in function.contents.items()}
    return {**function.box._asdict(), **contents}


def places_of(tables: Mapping[str, Any], settings: Record) -> list[Place]:
    """One for each line of a result of `shortcuts`."""
    shape, column = settings.get("shape"), settings.get("column")
    lines = (tables[name].to_dict("records") for name in ("main", "places"))
    return [
        Place._of_record(line["place"], record, shape, line["label"], column)
        for line, record in zip(*lines, strict=True)
    ]
