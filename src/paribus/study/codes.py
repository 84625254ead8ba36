"""A booster that takes a category by its labels, beside an export that takes only their codes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.aliases import Level
from paribus.data.rows import Rows
from paribus.ir.adapter import Adapter
from paribus.models.categories import MISSING_CODE

Levels = tuple[Level, ...]


@dataclass(frozen=True)
class Recoding:
    """In the shared `column`, the `model` at that place gets each value as `words` has it."""

    model: int
    column: int
    words: Mapping[Level, Level]


def beside_exports(
    adapters: Sequence[Adapter], places: Sequence[Sequence[int]], rows: Rows
) -> Iterator[Adapter]:
    """Each model, with the levels of its ordered categories too if another takes their codes."""
    for source, (adapter, own) in enumerate(zip(adapters, places, strict=True)):
        placed = adapter.with_levels_placed(rows.select(own).native) if rows.named else adapter
        levels = {} if placed is adapter else placed.levels(True)
        if any(_exports(adapters, places, source, own[at], each) for at, each in levels.items()):
            yield placed
        else:
            yield adapter


def _exports(
    adapters: Sequence[Adapter],
    places: Sequence[Sequence[int]],
    source: int,
    column: int,
    levels: Levels,
) -> list[int]:
    is_ordered = places[source].index(column) not in adapters[source].levels(True)
    return [
        at
        for at, own in enumerate(places)
        if at != source
        and column in own
        and adapters[at].takes_codes(own.index(column), levels, is_ordered)
    ]


def recodings(
    adapters: Sequence[Adapter],
    places: Sequence[Sequence[int]],
    known: Sequence[Mapping[int, Levels]],
    seen: Mapping[int, Levels],
) -> Iterator[Recoding]:
    """`known` has each model's levels, and `seen` those of the rows, by the shared columns. The
    rows may hold the labels or the codes. The `adapters` are as before `beside_exports`."""
    for column, values in seen.items():
        sources = [at for at, each in enumerate(known) if each.get(column)]
        if len(sources) != 1:
            continue
        source, levels = sources[0], known[sources[0]][column]
        exports = _exports(adapters, places, source, column, levels)
        if not exports or (levels == tuple(range(len(levels))) and MISSING_CODE not in values):
            continue
        codes: dict[Level, Level] = dict(enumerate(levels))
        if not {*values} <= {*levels} and {*values} <= {*codes, MISSING_CODE}:
            if MISSING_CODE in values:
                codes[MISSING_CODE] = np.nan
                yield from (Recoding(at, column, {MISSING_CODE: np.nan}) for at in exports)
            yield Recoding(source, column, codes)
        else:  # A booster takes a level that it never saw for a missing one.
            words: dict[Level, Level] = dict.fromkeys(values, np.nan)
            words |= {level: code for code, level in codes.items()}
            yield from (Recoding(at, column, words) for at in exports)
