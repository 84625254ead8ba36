"""Applying a `Change` to rows of any kind."""

import copy
import inspect
import math
import random
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus.core import draws, generators
from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, first_line, listing, unknown
from paribus.core.seeding import reseed, seeded
from paribus.data import imaging
from paribus.data.changes import UNCHANGED, Change, level_of
from paribus.data.columns import numbers_in, plain
from paribus.data.feature import Feature
from paribus.data.paths import as_array
from paribus.data.related import RelatedRows
from paribus.data.rows import ArrayRows, Rows, SparseRows
from paribus.data.texts import TextRows
from paribus.data.words import sentences_in, without_sentence

_NEUTRAL = (0.0, 1.0)
"""What a term or a factor most often is, where it changes nothing."""
_KEPT_NUMBERS, _ENTRY = 8_000_000, 200
"""At most 64 MB for each change. An entry takes as much room as so many numbers."""


class Changing:
    """A change, made ready for the rows of one study. It is the `path` of its axis.

    A position on that axis is a value of the range, or a level's code. The unchanged row stands at
    `origin`: at the value that changes nothing, or else just outside the range. `random_rows` has
    the positions in X of the rows for which the function was seen to draw random numbers.
    """

    def __init__(self, change: Change, rows: Rows) -> None:
        self.name, self.column, self.seed = change.name, change.column, 0
        self.function, self.between = change.function, change.between
        self.values: Sequence[Any] = change.values or ()
        self.random_rows: set[int] = set()
        self.made: dict[tuple[int, float, int], Any] = {}
        """Results are kept while there is `room`, since the function may be slow or paid for."""
        self.room = _KEPT_NUMBERS
        self.record = change._recorded()
        self.takes_rng, self.seeds_itself = _takes_rng(self.function), False
        self.counts_sentences = self.function is without_sentence
        if isinstance(self.function, imaging.Effect):
            if not rows.kind.is_pictured:
                raise InputError(f"{self.name!r} changes images, which X does not hold.")
            self.function = self.function.for_images(rows.data)
        if isinstance(rows, TextRows) and (change._is_for_texts or not rows.layout.is_several):
            self.column = rows.layout.text_column(self.column)
        elif isinstance(rows, TextRows) and self.column not in (None, *rows.layout.names):
            raise unknown("column to change:", self.column, rows.layout.names)
        if self.counts_sentences and not self.values:
            self.values = range(1, _most_sentences(_inputs_of(rows, self.column)) + 1)
        self.origin = 0.0 if self.between is None else self._origin(rows, *self.between)
        self._require_repeatable(rows)

    def with_seed(self, seed: int) -> "Changing":
        made = copy.copy(self)
        if seed != self.seed:
            made.seed, made.random_rows, made.made = seed, set(), {}
        return made

    @property
    def feature(self) -> Feature:
        if self.between is not None:
            low, high = self.between
            return Feature(self.name, "continuous", low, high, high - low)
        levels: list[Level] = [UNCHANGED]
        for number, level in enumerate(map(level_of, self.values), 1):
            levels.append(f"{level} ({number})" if level in levels else level)
        # One value comes after the unchanged input, so a rule can give it a direction.
        return Feature(self.name, "categorical", levels=tuple(levels), ordered=len(levels) == 2)

    @property
    def is_origin_outside(self) -> bool:
        return self.between is not None and not self.between[0] <= self.origin <= self.between[1]

    def moved(self, rows: Rows, positions: Array, to: Array) -> Rows:
        """`positions` are those of the rows in X, on which their random numbers depend."""
        inputs, moving = _inputs_of(rows, self.column), np.flatnonzero(to != self.origin)
        own = self._results([inputs[at] for at in moving], positions[moving], to[moving])
        for at, changed in zip(moving, own, strict=True):
            inputs[at] = changed
        try:
            return _holding(rows, inputs, self.column)
        except InputError as error:
            raise InputError(f"The function of {self.name!r} ", *error.args) from error

    def alters(self, rows: Rows, positions: Array, to: float) -> Array:
        """Which rows differ from what they were, once they are moved there."""
        moved = self.moved(rows, positions, np.full(len(rows), to))
        pairs = zip(_inputs_of(rows, self.column), _inputs_of(moved, self.column), strict=True)
        return np.array([not _are_equal(*pair) for pair in pairs], dtype=bool)

    def untouched(self, rows: Rows, positions: Array) -> Array:
        """The texts that no listed value alters."""
        left = np.arange(len(rows))
        if self.between is not None or not isinstance(rows, TextRows):
            return np.zeros(len(rows), dtype=bool)
        for code in range(1, len(self.values) + 1):
            left = left[~self.alters(rows.take(left), positions[left], code)]
        return np.isin(np.arange(len(rows)), left)

    def _results(self, inputs: list[Any], positions: Array, to: Array) -> list[Any]:
        # A range keeps one seed along its whole length, so that its curve is not all noise.
        codes = to.astype(np.int64) if self.between is None else 0
        seeds = 2**32 * draws.uniform(
            self.seed, positions, zlib.crc32(ascii(self.name).encode()), codes
        )
        results, held = [], generators.held_by((self.function, self.values))
        with seeded(0):
            for one, position, x, seed in zip(inputs, positions, to, seeds, strict=True):
                key = int(position), float(x), _hash(one)
                if (result := self.made.get(key)) is None:
                    value = float(x) if self.between else self.values[int(x) - 1]
                    result = self._watched(held, one, int(position), value, int(seed))
                    self.room -= _ENTRY + (
                        len(result) if isinstance(result, str) else math.prod(np.shape(one))
                    )
                    if self.room > 0:
                        self.made[key] = result
                results.append(result)
        return results

    def _watched(self, held: list[Any], one: Any, position: int, value: Any, seed: int) -> Any:
        """The result, unless it was drawn from a generator that the function has `held` or makes.

        One more call tells those from harmless ones: a generator that the function seeds itself is
        left in the same state, and an import takes entropy only once.
        """
        before = generators.states_of(held)
        first = second = self._call(_private(one), position, value, seed)
        after = before if self.seeds_itself else generators.states_of(held)
        if first.took_entropy or after != before:
            second = self._call(one, position, value, seed)
        if first.took_entropy and not _are_equal(first.result, second.result):
            raise self._unrepeatable("changes the same input in two ways")
        if after != before:
            if generators.states_of(held) != after:
                raise self._unrepeatable("draws from a generator of its own")
            self.seeds_itself = True
        # Seeded in the same way as for the input before, it seems not to have been drawn from.
        if self.seeds_itself or second.took_entropy:
            self.random_rows.add(position)
        return first.result

    def _unrepeatable(self, fault: str) -> InputError:
        return InputError(
            f"The function of {self.name!r} {fault}, so no witness could be replayed. Give it a "
            "parameter named rng, and draw from that."
        )

    def _call(self, one: Any, position: int, value: Any, seed: int) -> generators.WatchedCall:
        more = {"rng": np.random.default_rng(seed)} if self.takes_rng else {}
        reseed(seed)
        before = _states(more)
        try:
            call = generators.watched_call(self.function, one, _private(value), **more)
        except Exception as error:
            raise InputError(
                f"The function of {self.name!r} failed on row {position} with the value "
                f"{level_of(value)!r} ({first_line(error)}). It gets one input, as a "
                f"{type(one).__name__}, and one value."
            ) from error
        if call.result is None and self.column is None:
            raise InputError(f"The function of {self.name!r} returned None. Return the input.")
        if _states(more) != before:
            self.random_rows.add(position)
        return call._replace(result=_private(call.result))

    def _origin(self, rows: Rows, low: float, high: float) -> float:
        self.origin, first = np.nan, rows.take(np.array([0]))
        for value in (*_NEUTRAL, low, high):
            trials = (self.alters(some, np.arange(len(some)), value) for some in (first, rows))
            if low <= value <= high and not any(each.any() for each in trials):
                return value
        is_top = high < 0
        if isinstance(first, ArrayRows) and not rows.kind.has_columns:
            ends = self.moved(rows.take(np.zeros(2, int)), np.zeros(2, int), np.array([low, high]))
            away = np.abs(ends.data.astype(np.float64) - first.data).reshape(2, -1).sum(axis=1)
            is_top = bool(away[1] < away[0])
        return float(np.nextafter(high, np.inf) if is_top else np.nextafter(low, -np.inf))

    def _require_repeatable(self, rows: Rows) -> None:
        """For what `_watched` can't see, such as the clock or a generator in compiled code."""
        some = draws.sample(len(rows), 2, self.seed)
        for x in dict.fromkeys(self.between or (1, len(self.values))):
            to, afresh = np.full(len(some), x), self.with_seed(self.seed)
            afresh.made = {}
            moved = (each.moved(rows.take(some), some, to) for each in (self, afresh))
            first, second = (_inputs_of(each, self.column) for each in moved)
            if not all(map(_are_equal, first, second)):
                raise self._unrepeatable("changes the same input in two ways")


def _hash(one: Any) -> int:
    cells = as_array(one)
    return hash(cells.tobytes() if cells.dtype.kind in "iufb" else repr(cells.tolist()))


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in list(inspect.signature(function).parameters)[2:]
    except (TypeError, ValueError):  # Functions that are written in C may have no signature.
        return False


def _states(given: Mapping[str, np.random.Generator]) -> list[object]:
    """What tells whether a generator has been drawn from."""
    torch = sys.modules.get("torch")
    return [
        random.getstate(),
        np.random.get_state()[1].tobytes(),  # type: ignore[index]  # noqa: NPY002
        torch.default_generator.get_state().numpy().tobytes() if torch else None,
        *(each.bit_generator.state for each in given.values()),
    ]


def _private(value: Any) -> Any:
    """A copy, if a later call could write into it."""
    if hasattr(value, "detach"):
        return value.detach().clone()
    return (
        copy.deepcopy(value) if isinstance(value, list | dict | np.ndarray | pd.Series) else value
    )


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, str):
        return bool(first == second)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_are_equal(first[k], second[k]) for k in first)
    first, second = np.atleast_1d(as_array(first)), np.atleast_1d(as_array(second))
    missing = pd.isna(first)
    return np.array_equal(missing, pd.isna(second)) and bool(
        (first[~missing] == second[~missing]).all()
    )


def _most_sentences(texts: list[Any]) -> int:
    if not all(isinstance(text, str) for text in texts):
        raise InputError("Only a text has sentences. Say which column holds it, with column=.")
    return max(1, *(len(sentences_in(text)) for text in texts))


def _stored(rows: Rows) -> Rows:
    return rows.stored if isinstance(rows, RelatedRows) else rows


def _position(rows: Rows, column: Name) -> int:
    if column not in rows.names or not rows.kind.has_columns:
        raise unknown("column to change:", column, rows.names)
    return rows.names.index(column)


def _inputs_of(rows: Rows, column: Name | None) -> list[Any]:
    """What the function gets of each row, as a copy."""
    if isinstance(rows, TextRows):
        return [rows.layout.part(each, column) for each in rows.inputs]
    if column is not None:
        return list(map(_private, rows.column(_position(rows, column)).tolist()))
    stored = _stored(rows)
    if isinstance(stored, ArrayRows):
        return list(stored.native)
    if isinstance(stored, SparseRows):
        return list(stored.data.toarray())
    columns = [stored.column(at).tolist() for at in range(len(stored.names))]
    names = pd.Index(stored.names)
    return [pd.Series(cells, names, dtype=object) for cells in zip(*columns, strict=True)]


def _holding(rows: Rows, inputs: list[Any], column: Name | None) -> Rows:
    """Rows of the same type. An error's message follows the name of the function."""
    if isinstance(rows, TextRows):
        pairs = zip(rows.inputs, inputs, strict=True)
        return rows.holding([_text_of(rows, old, new, column) for old, new in pairs])
    if not rows.kind.has_columns:
        assert isinstance(rows, ArrayRows)
        return rows.holding(np.array([_shaped(each, rows.data.shape[1:]) for each in inputs]))
    if column is not None:
        cells = {_position(rows, column): inputs}
    else:
        lines = [_cells_of(each, _stored(rows).names) for each in inputs]
        cells = dict(enumerate(map(list, zip(*lines, strict=True))))
    # Only what has changed is named, so that the columns that depend on it are computed anew.
    return rows.replace(dict(_changed_columns(rows, cells))) if cells else rows


def _changed_columns(rows: Rows, cells: Mapping[int, list[Any]]) -> Iterator[tuple[int, Array]]:
    is_first = True
    for at, given in cells.items():
        old, new = rows.column(at), pd.Series(list(map(plain, given)), dtype=object)
        # `replace` needs a column, so the last one is named if no other has changed.
        if (is_first and at == max(cells)) or not _are_equal(old.astype(object), new):
            amounts = None if numbers_in(old) is None else numbers_in(new)
            yield at, new.to_numpy() if amounts is None else amounts
            is_first = False


def _text_of(rows: TextRows, old: Any, new: Any, column: Name | None) -> Any:
    if rows.layout.is_several and column is None:
        return tuple(_cells_of(new, rows.layout.names))
    if isinstance(rows.layout.part(old, column), str) and not isinstance(new, str):
        raise InputError(f"returned a {type(new).__name__} for a text. Return a string.")
    return rows.layout.with_part(old, column, new)


def _shaped(changed: Any, shape: tuple[int, ...]) -> Array:
    array = as_array(changed)
    if array.shape != shape or array.dtype.kind not in "iufb":
        raise InputError(
            f"returned shape {array.shape} of {array.dtype}. It must return numbers in the shape "
            f"that it gets, {shape}."
        )
    if not np.isfinite(array).all():
        raise InputError("returned NaN or an infinity. It must return finite numbers.")
    return array


def _cells_of(row: Any, names: Sequence[Name]) -> list[Any]:
    if isinstance(row, pd.DataFrame) and len(row) == 1:
        row = row.astype(object).iloc[0]
    if isinstance(row, pd.Series | Mapping):
        if wrong := set(row.keys()) ^ set(names):
            raise InputError(
                f"added or removed {listing(sorted(wrong, key=str))}. It must return a row with "
                "the columns that it gets."
            )
        return [row[name] for name in names]
    cells = list(row) if isinstance(row, list | tuple) else np.ravel(as_array(row)).tolist()
    if len(cells) != len(names):
        raise InputError(f"returned {len(cells)} values for {len(names)}. Return the whole row.")
    return cells
