"""All that a table shows of its columns, and how to say it.

A pattern that `holds` is acted on. One that only nearly holds is a doubt: see `Study.doubts`.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from paribus.core.arrays import Array, Name
from paribus.core.errors import listing
from paribus.data.columns import plain
from paribus.data.learning import amounts
from paribus.data.learning.columns import Column
from paribus.data.learning.formulas import Formula, Match, find_formulas
from paribus.data.learning.groups import Indicators, find_groups


@dataclass(frozen=True)
class Codes:
    """Numbers that stand apart from a column's amounts. It holds if they are customary codes."""

    column: Name
    codes: tuple[float, ...]
    holds: bool

    @property
    def columns(self) -> tuple[Name, ...]:
        return (self.column,)


@dataclass(frozen=True)
class Values:
    """The only amounts that a column takes."""

    column: Name
    values: tuple[float, ...]
    holds = True

    @property
    def columns(self) -> tuple[Name, ...]:
        return (self.column,)


Pattern = Formula | Indicators | Codes | Values


@dataclass(frozen=True)
class Given:
    """What the model or the user has said already."""

    inputs: Mapping[Name, Collection[Name]] = field(default_factory=dict)
    """Of each column whose formula is stated."""
    codes: Mapping[Name, tuple[float, ...]] = field(default_factory=dict)
    categories: Collection[Name] = ()
    grouped: Collection[Name] = ()
    spare: Collection[Name] = ()
    """Columns that the model does not take."""


def find_patterns(columns: Sequence[Column], given: Given) -> list[Pattern]:
    free = [each for each in columns if each.name not in given.grouped]
    free = [each for each in free if each.name not in given.inputs]
    groups = find_groups(free)
    grouped = {name for group in groups for name in group.columns}
    formulas = find_formulas(columns, given.inputs, {*given.grouped, *grouped}, given.spare)
    explained = {*grouped, *given.categories, *(each.column for each in formulas if each.holds)}
    relations: list[Formula | Indicators] = [*formulas, *groups]
    found = [broken_in(each, columns[0], each.broken) for each in relations]
    for column in free:
        if column.name not in explained and amounts.is_worth_a_tally(column.values):
            found += _in_one_column(column, given.codes.get(column.name, ()))
    return found


def broken_in(pattern: Formula | Indicators, column: Column, positions: Array) -> Pattern:
    """From here on those rows go by their ids, which hold for a sample of a table too."""
    holds = pattern.holds and not len(positions)
    return replace(pattern, broken=column.ids[positions].to_numpy(), holds=holds)


def _in_one_column(column: Column, known: tuple[float, ...]) -> Iterator[Pattern]:
    tally = amounts.ValueCounts.of(column.values).without(tuple(map(column.stored, known)))
    if codes := amounts.codes_in(tally):
        yield Codes(column.name, column.written(codes), holds=True)
        tally = tally.without(codes)
    if odd := amounts.odd_codes_in(tally):
        yield Codes(column.name, column.written(odd), holds=False)
    if values := amounts.only_values(tally):
        yield Values(column.name, column.written(values))


def statement(patterns: Sequence[Pattern], names: Mapping[Name, Name]) -> list[str]:
    """A note for each kind of pattern that is acted on. `names` has each indicator's group."""
    formulas, groups, codes, values = [], [], [], []
    for each in patterns:
        match each:
            case Formula():
                formulas.append(f"{each.column!r} is {each.text}")
            case Indicators():
                groups.append(f"{listing(each.columns, 6)} are {names[each.columns[0]]!r}")
            case Codes():
                codes.append(f"{listing(each.codes)} in {each.column!r}")
            case Values():
                values.append(f"{each.column!r} is {_either(each.values)}")
    kinds = {
        "Formulas found in the rows, and recomputed when their inputs move": formulas,
        "Indicator columns found in the rows, and moved as one feature": groups,
        "Codes found in the rows, which stand for no amount and count as missing": codes,
        "Columns found to take only a few values": values,
    }
    return [f"{kind}: {_clauses(each)}." for kind, each in kinds.items() if each]


_MOST_CLAUSES = 20
"""A note is for reading. The result's `schema` has them all."""


def _clauses(clauses: Sequence[str]) -> str:
    more = len(clauses) - _MOST_CLAUSES
    return "; ".join(clauses[:_MOST_CLAUSES]) + (f"; and {more:,} more" if more > 0 else "")


def _either(values: Sequence[float]) -> str:
    return f"{listing(values[:-1], amounts.MOST_VALUES)} or {values[-1]!r}"


def doubt(pattern: Formula | Indicators | Codes, codes: tuple[float, ...] = ()) -> str:
    """Why a move may lead to a row that can't exist, and the remedy. `codes` are those stated."""
    name = repr(pattern.columns[0])
    denial = f"If not, say edit({name}, independent=True)."
    if isinstance(pattern, Codes):
        return (
            f"{name} holds {listing(pattern.codes)}, far from its other values, which looks like "
            "a code for 'unknown' or 'none'. If it is one, say so in the schema: "
            f"edit({name}, special={sorted({*codes, *pattern.codes})}). {denial}"
        )
    if isinstance(pattern, Formula) and pattern.match is Match.UNWRITTEN:
        return (
            f"{name} is a function of {listing(pattern.inputs)} in the rows, and would stand still "
            f"while its inputs move. If it is derived, say how: edit({name}, derived=FORMULA), or "
            f"compute it inside the model's pipeline. {denial}"
        )
    but = f" in all but {_rows(pattern)}" if len(pattern.broken) else ""
    correct = "correct those rows, and " if but else ""
    if isinstance(pattern, Formula):
        return (
            f"{name} equals {pattern.text}{but}, and would stand still while its inputs move. If "
            f"it is derived, {correct}say so in the schema: "
            f"edit({name}, derived={pattern.text!r}). {denial}"
        )
    return (
        f"{listing(pattern.columns)} look like the indicator columns of one variable{but}, and "
        f"moving one alone makes rows that can't exist. If they are, {correct}say so in the "
        "schema: group(NAME, columns=[...]). If not, give each of them independent=True."
    )


def _rows(pattern: Formula | Indicators) -> str:
    first, count = repr(plain(pattern.broken[0])), len(pattern.broken)
    return f"row {first}" if count == 1 else f"{count:,} rows, such as row {first}"
