"""Finding the columns of zeros and ones that stand for the levels of one variable."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.learning.columns import Column

_SEPARATORS = r"_=.:\[ "
_NO_VARIABLES = {"", "is", "has", "had", "flag", "x", "f", "v", "col", "column", "feature", "var"}
"""How the names of unrelated flags begin."""
_NAMED, _ADJACENT, _APART = 7.0, 12.0, 30.0
"""How many rows unrelated flags would have shared, for sharing none to count. The chance of that is
below e to the minus so many. It takes more where neither names nor places suggest a group."""
_MEMBER = 5.0
"""The same, for a column whose name does not say that it belongs."""
_FEWEST_ROWS = 8
_MOST_APART = 64
_EXCEPTIONS = 0.02
"""The share of rows with two levels, up to which those are taken for mistakes."""


@dataclass(frozen=True, eq=False)
class Indicators:
    """`broken` are the positions of the rows that have no one level."""

    columns: tuple[Name, ...]
    has_other: bool
    """Whether all are 0 in some row."""
    broken: Array
    holds: bool


@dataclass(frozen=True, eq=False)
class _Flag:
    place: int
    name: Name
    values: Array
    ones: Array
    missing: Array
    count: int


def find_groups(columns: Sequence[Column]) -> list[Indicators]:
    """Names are tried first, and then places."""
    flags = [_flag(each) for each in columns if _is_flag(each.values)]
    groups: list[list[_Flag]] = []
    for search in (_by_name, _by_place, _anywhere):
        taken = {each for group in groups for each in group}
        groups += search([each for each in flags if each not in taken])
    return [_described(group) for group in sorted(groups, key=lambda group: group[0].place)]


def _is_flag(values: Array) -> bool:
    return all(((part == 0) | (part == 1) | np.isnan(part)).all() for part in (values[:20], values))


def _flag(column: Column) -> _Flag:
    ones = column.values == 1
    return _Flag(
        column.place, column.name, column.values, ones, np.isnan(column.values), int(ones.sum())
    )


def shared_prefix(names: Sequence[Name]) -> str:
    """What all begin with, up to and with a separator."""
    if not all(isinstance(each, str) for each in names):
        return ""
    letters = zip(*(str(each)[:-1] for each in names), strict=False)
    common = "".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, letters))
    return re.sub(rf"[^{_SEPARATORS}]*$", "", common)


def level_names(columns: Sequence[Name]) -> list[Name]:
    """Each column's name, without the prefix that all share."""
    prefix = shared_prefix(columns)
    return [str(each).removeprefix(prefix) if prefix else each for each in columns]


def _stems(name: Name) -> list[str]:
    """From the shortest up. A pipeline's step, as in "onehot__Job_fixed", is no variable."""
    text = str(name)
    start = text.find("__") + 2 if "__" in text else 0
    ends = (each.end() for each in re.finditer(rf"[{_SEPARATORS}]+", text) if each.end() > start)
    stems = (text[:end] for end in ends if end < len(text))
    return [each for each in stems if each[start:-1].casefold() not in _NO_VARIABLES]


def _by_name(flags: list[_Flag], depth: int = 0) -> Iterator[list[_Flag]]:
    """Those with one stem, or if that is too many, as for "loan_type_" and "loan_use_", with a
    longer one."""
    families: dict[str, list[_Flag]] = {}
    for flag in flags:
        if len(stems := _stems(flag.name)) > depth:
            families.setdefault(stems[depth], []).append(flag)
    for family in (each for each in families.values() if len(each) > 1):
        clashes = (_levels_per_row(family) > 1).sum()
        if not clashes and _is_unlikely(family, _NAMED):
            yield family
        elif clashes and (parts := list(_by_name(family, depth + 1))):
            yield from parts
        elif 0 < clashes <= min(_EXCEPTIONS * len(family[0].ones), _overlap(family) / 10):
            yield family


def _by_place(flags: list[_Flag]) -> Iterator[list[_Flag]]:
    """Runs of neighbouring columns, as an encoder writes them."""
    start = 0
    while start < len(flags):
        end, taken = start + 1, flags[start].ones.copy()
        while (
            end < len(flags)
            and flags[end].place == flags[end - 1].place + 1
            and not (taken & flags[end].ones).any()
        ):
            taken |= flags[end].ones
            end += 1
        run = _without_weak_ends(flags[start:end])
        if _is_unlikely(run, _ADJACENT):
            yield run
            start = flags.index(run[-1], start) + 1
        else:
            start = max(start + 1, end - 1)


def _anywhere(flags: list[_Flag]) -> Iterator[list[_Flag]]:
    """Among many flags, such as words or pixels, some exclude each other without being levels."""
    left = [each for each in flags if each.count] if len(flags) <= _MOST_APART else []
    while left:
        group, taken = [left[0]], left[0].ones.copy()
        for flag in left[1:]:
            if flag.count * taken.mean() >= _MEMBER and not (taken & flag.ones).any():
                group.append(flag)
                taken |= flag.ones
        is_group = _overlap(group) >= _APART
        if is_group:
            yield group
        left = [each for each in left[1:] if not (is_group and each in group)]


def _without_weak_ends(run: list[_Flag]) -> list[_Flag]:
    """A rare flag beside a group may miss it by chance."""
    rows, total = len(run[0].ones), sum(each.count for each in run)
    is_complete = total + run[0].missing.sum() == rows
    strong = [
        at
        for at, each in enumerate(run)
        if each.count * (total - each.count) / rows >= _MEMBER or (is_complete and each.count)
    ]
    return run[strong[0] : strong[-1] + 1] if strong else []


def _levels_per_row(flags: list[_Flag]) -> Array:
    counts = np.zeros(len(flags[0].ones), np.int32)
    for each in flags:
        counts += each.ones
    return counts


def _overlap(flags: list[_Flag]) -> float:
    """How often two of them would be 1 together, if they were unrelated."""
    counts = np.array([each.count for each in flags], dtype=np.float64)
    return float((counts.sum() ** 2 - np.square(counts).sum()) / 2 / len(flags[0].ones))


def _is_unlikely(flags: list[_Flag], needed: float) -> bool:
    """Whether flags that never meet do so by no chance: they are common, or one is always 1."""
    if len(flags) < 2:
        return False
    counts, rows = np.array([each.count for each in flags]), len(flags[0].ones)
    if counts.sum() + flags[0].missing.sum() == rows and rows >= _FEWEST_ROWS:
        shares = counts[counts > 0] / rows
        # The chance that each row has just its one level, if each flag were drawn on its own.
        surprise = -(rows * (shares * np.log(shares) + (1 - shares) * np.log1p(1e-12 - shares)))
        return bool(surprise.sum() / 2 >= needed)
    return _overlap(flags) >= needed


def without_one_level(columns: Sequence[Array]) -> Array:
    """The positions of the rows that have two levels, or are missing in only some columns."""
    ones, zeros, missing = np.zeros((3, len(columns[0])), np.int32)
    for each in columns:
        ones += each == 1
        zeros += each == 0
        missing += np.isnan(each)
    sound = ((ones <= 1) & (ones + zeros == len(columns))) | (missing == len(columns))
    return np.flatnonzero(~sound)


def _described(flags: list[_Flag]) -> Indicators:
    broken = without_one_level([each.values for each in flags])
    has_other = bool(((_levels_per_row(flags) == 0) & ~flags[0].missing).any())
    return Indicators(tuple(each.name for each in flags), has_other, broken, not len(broken))
