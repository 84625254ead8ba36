"""Where a file's table begins, and which of its columns the model means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from paribus.core.arrays import Name
from paribus.core.errors import InputError, listing, suggestion

Record = tuple[int, list[str]]
"""The line on which a record ends, and its cells."""
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?\s*", re.IGNORECASE)
_UNNAMED = re.compile(r"|Unnamed: \d+")


@dataclass(frozen=True)
class Expected:
    """What a model or a schema says about its table. `numeric` and `levels` go by position.

    The levels of the columns `in_schema` are the schema's word alone.
    """

    names: Sequence[Name] | None = None
    width: int | None = None
    numeric: frozenset[int] = frozenset()
    levels: Mapping[int, tuple[Any, ...]] = field(default_factory=dict)
    in_schema: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Options:
    """The flags that settle what a file leaves open. If `lenient`, their columns may be absent."""

    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    encoding: str = "utf-8-sig"
    id_column: str | None = None
    drop: Sequence[str] = ()
    missing: Sequence[str] = ()
    lenient: bool = False


def key(text: object) -> str:
    """A name or a level, without the differences that typing it makes."""
    composed = unicodedata.normalize("NFKC", str(text))
    return re.sub(r"[\s_]+", " ", composed).strip(' "\u200b\ufeff').casefold()


@dataclass(frozen=True)
class Header:
    """The table's body starts after `line`. Of two headers, that with the higher `fit` is meant."""

    line: int
    cells: list[str]
    fit: tuple[int, float, int]


def find_header(records: Sequence[Record], expected: Expected, line: int | None) -> Header | None:
    """The record with most of the model's names; without those, the first that is full."""
    filled = [(at, cells) for at, cells in records if any(cell.strip() for cell in cells)]
    if not filled:
        return None
    width, agreeing = Counter(len(cells) for _, cells in filled[::-1]).most_common(1)[0]
    wanted = set(map(key, expected.names or ()))

    def hits(record: Record) -> int:
        return len(wanted & set(map(key, record[1])))

    def fullness(record: Record) -> int:
        return sum(bool(cell.strip()) for cell in record[1])

    most = max(map(fullness, filled))
    chosen = max(filled, key=hits)
    if line is not None:
        chosen = next((record for record in filled if record[0] >= line), chosen)
    elif not hits(chosen):
        chosen = next(
            record for record in filled if fullness(record) >= max(most - 1, min(most, 2))
        )
    at, cells = chosen
    fit = hits(chosen), (width > 1) * round(agreeing / len(filled), 1), width
    counting = [cell.strip() for cell in cells if cell.strip()]
    numbers = all(_NUMBER.fullmatch(cell) for cell in counting)
    if line is None and not fit[0] and numbers and counting != list(map(str, range(len(counting)))):
        return Header(at - 1, list(map(str, range(len(cells)))), fit)
    # R writes no name above its row names.
    row_names = width == len(cells) + 1 and all(c[-1].strip() for n, c in filled[-3:] if n > at)
    return Header(at, [""] * row_names + cells, fit)


@dataclass(frozen=True)
class Columns:
    """`names` has each kept column's name, by its place in the file; `used` its place among the
    model's columns. `ids` is the place of the column that identifies the rows."""

    names: dict[int, Name]
    used: dict[int, int]
    ids: int | None


def match_columns(cells: list[str], expected: Expected, options: Options, what: str) -> Columns:
    names: dict[int, Name] = {
        at: cell.strip() for at, cell in enumerate(cells) if not _UNNAMED.fullmatch(cell.strip())
    }

    def place(name: Name, why: str) -> int:
        exact = [at for at in names if cells[at] == str(name)]
        found = exact or [at for at in names if key(cells[at]) == key(name)]
        if len(found) > 1:
            raise InputError(f"{what} has more than one column named {name!r}. Keep just one.")
        if not found:
            spare = [each for each in names.values() if each not in (expected.names or ())]
            hint = f" {suggestion(name, spare)}" if spare else ""
            raise InputError(
                f"{what} has no column {name!r}, which {why}. Add it, rename the one that is "
                f"meant, or say where the header is with --header-line and --separator.{hint}"
            )
        return found[0]

    def places(given: Sequence[str], flag: str) -> list[int]:
        there = [name for name in given if not options.lenient or key(name) in map(key, cells)]
        return [place(name, f"{flag} names") for name in there]

    ids = next(iter(places([options.id_column] if options.id_column else [], "--id-column")), None)
    ids = 0 if ids is None and 0 not in names else ids
    dropped = places(options.drop, "--drop")
    if expected.names is not None:
        used = {place(name, "the model needs"): at for at, name in enumerate(expected.names)}
        names |= {at: expected.names[own] for at, own in used.items()}
    else:
        kept = [at for at in names if at != ids and at not in dropped]
        used = {place(cells[at], "is in its header"): own for own, at in enumerate(kept)}
    if expected.width not in (None, len(used)):
        raise InputError(
            f"{what} has {len(used)} columns ({listing(names[at] for at in used)}), and the model "
            f"takes {expected.width} without naming them. Keep them in their training order, and "
            "leave the others out with --drop NAME or --id-column NAME."
        )
    others = {names[at]: at for at in names if at not in (*used, *dropped, ids)}
    extra = [at for name, at in others.items() if name not in (expected.names or ())]
    return Columns({at: names[at] for at in sorted([*used, *extra])}, used, ids)
