"""Where a file's table begins, and which of its columns the model means."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from paribus.core.aliases import Level
from paribus.core.arrays import Name
from paribus.core.errors import InputError, listing, suggestion
from paribus.data.spelling import key
from paribus.files.tables.cells import MISSING

Record = tuple[int, list[str]]
"""The line on which a record ends, and its cells."""
_VALUE = re.compile(r"[+-]?[.,]?\d([\d.,]|[ ']\d{3})*(e[+-]?\d+)?|\d{4}-\d\d-\d\d.*|true|false")
_UNNAMED = re.compile(r"|Unnamed: \d+")


@dataclass(frozen=True)
class Expected:
    """What a model says of its columns, by position. For those `in_schema`, only a schema does.

    The cells of those that are `verbatim` are left as they are written.
    """

    names: Sequence[Name] | None = None
    width: int | None = None
    numeric: frozenset[int] = frozenset()
    levels: Mapping[int, tuple[Level, ...]] = field(default_factory=dict)
    in_schema: frozenset[int] = frozenset()
    verbatim: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Options:
    """The flags that settle what a file leaves open. If `lenient`, their columns may be absent.

    Of the columns to `drop`, those that are `held_back` are read, though the model takes none.
    """

    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    no_header: bool = False
    sheet: str | None = None
    encoding: str = "utf-8-sig"
    id_column: str | None = None
    drop: Sequence[str] = ()
    missing: Sequence[str] = ()
    lenient: bool = False
    held_back: Sequence[str] = ()


@dataclass(frozen=True)
class Header:
    """The body starts after `line`, unless line `unclear` is a row. The higher `fit` is meant."""

    line: int
    cells: list[str]
    fit: tuple[int, float, float, int]
    absent: bool
    unclear: int | None


def find_header(records: Sequence[Record], expected: Expected, options: Options) -> Header | None:
    """The record with most of the model's names; without those, the first that is full."""
    lines = {at: list(map(key, cells)) for at, cells in records if "".join(cells).strip()}
    if not lines:
        return None
    width, agreeing = Counter(map(len, reversed(lines.values()))).most_common(1)[0]
    wanted, given = set(map(key, expected.names or ())), options.header_line
    hits = {at: len(wanted & {*cells, cells[0].lstrip("# ")}) for at, cells in lines.items()}
    full = {at: sum(map(bool, cells)) for at, cells in lines.items()}
    most, at = min(width, max(full.values())), max(hits, key=hits.__getitem__)
    no_header = options.no_header and not options.lenient
    if given is not None or no_header:
        at = next((line for line in lines if line >= (given or 0)), at)
    elif not hits[at]:
        fitting = (line for line in lines if len(lines[line]) <= width)
        at = next(line for line in [*fitting, at] if full[line] >= max(most - 1, min(most, 2)))
    body = [cells for line, cells in lines.items() if line > at and len(cells) == width]
    cells, missing = list(dict(records)[at]), {*MISSING, *map(key, options.missing)}
    if key(cells[0]) not in wanted and key(cells[0].lstrip("# ")) in wanted:
        cells[0] = cells[0].lstrip("# ")  # numpy.savetxt writes its header as a comment.
    if width == len(cells) + 1 and not no_header and all(row[-1] for row in body[-3:]):
        cells.insert(0, "")  # R writes no name above its row names.
    is_row = False if hits[at] or given else _is_row(list(map(key, cells)), body, missing)
    absent = no_header or bool(options.no_header if is_row is None else is_row)
    # A title is told from a row by its shape, or by the header that follows it.
    above = (line for line in lines if line < at and not lines[line][0].startswith("#"))
    lost = [line for line in above if len(lines[line]) == width or _is_row(lines[line], body, {""})]
    lost = [n for n in lost if absent or (full[n] > 1 and _is_row(lines[n], body, missing))]
    if is_row is None and not absent:
        lost.append(at)
    unclear = lost[0] if lost and not given else None
    values = sum(bool(_VALUE.fullmatch(cell)) for cell in lines[max(lines)]) / width
    fit = hits[at], (width > 1) * round(agreeing / len(lines), 1), values, width
    cells = list(map(str, range(len(cells)))) if absent else cells
    return Header(at - absent, cells, fit, absent, unclear)


def _is_row(cells: list[str], body: list[list[str]], missing: set[str]) -> bool | None:
    """Whether the cells are like those below them, and so no header. None if it is unclear."""
    below = [{*column} - missing for column in zip(*body, strict=True)] + [set()] * len(cells)
    pairs = [pair for pair in zip(cells, below, strict=False) if pair[0] not in missing]
    alike = [cell in column or bool(_VALUE.fullmatch(cell)) for cell, column in pairs]
    whole = [cell for cell, _ in pairs if cell.isdigit()]
    if whole and len(set(whole)) == len(pairs):  # pandas numbers its columns, and people use years.
        odd = [bool(column) and not any(map(str.isdigit, column)) for _, column in pairs]
        if whole == list(map(str, range(len(whole)))):
            return False if any(odd) else None
        return None if all(odd) else True
    if any(alike) or not pairs:
        return all(alike) or None
    marks = sum(cell in missing for cell in cells if cell)
    return False if marks < len({cell for cell, _ in pairs}) > len(pairs) / 2 else None


@dataclass
class Columns:
    """`names` has each kept column's name, by its place in the file; `used` its place among the
    model's columns. `ids` is the place of the column that identifies the rows."""

    names: dict[int, Name]
    used: dict[int, int]
    ids: int | None


def match_columns(header: Header, expected: Expected, options: Options, what: str) -> Columns:
    cells, trimmed = header.cells, enumerate(map(str.strip, header.cells))
    names: dict[int, Name] = {at: cell for at, cell in trimmed if not _UNNAMED.fullmatch(cell)}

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
                f"meant, or give the layout with --header-line, --no-header or --separator.{hint}"
            )
        return found[0]

    def places(given: Sequence[str], flag: str) -> list[int]:
        there = [name for name in given if not options.lenient or key(name) in map(key, cells)]
        return [place(name, f"{flag} names") for name in there]

    ids = next(iter(places([options.id_column] if options.id_column else [], "--id-column")), None)
    ids = 0 if ids is None and 0 not in names else ids
    dropped = places(options.drop, "--drop")
    if expected.names is not None and not (header.absent and options.no_header):
        used = {place(name, "the model needs"): at for at, name in enumerate(expected.names)}
    else:
        kept = [at for at in names if at != ids and at not in dropped]
        used = {place(cells[at], "is in its header"): position for position, at in enumerate(kept)}
    if (width := len(expected.names or ()) or expected.width) not in (None, len(used)):
        raise InputError(
            f"{what} has {len(used)} columns ({listing(names[at] for at in used)}), and the model "
            f"takes {width}, which can't be matched by name. Keep them in their training order, "
            "and leave the others out with --drop NAME or --id-column NAME."
        )
    names |= {at: expected.names[position] for at, position in used.items() if expected.names}
    unread = set(dropped) - set(places(options.held_back, "--by"))
    others = {names[at]: at for at in names if at not in (*used, *unread, ids)}
    extra = [at for name, at in others.items() if name not in (expected.names or ())]
    return Columns({at: names[at] for at in sorted([*used, *extra])}, used, ids)
