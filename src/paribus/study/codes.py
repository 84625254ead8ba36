"""A booster that takes a category by its labels, beside an export that takes only their codes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.aliases import Level
from paribus.ir.adapter import Adapter

Levels = tuple[Level, ...]
_MISSING_CODE = -1
"""pandas' code for a missing level."""


@dataclass(frozen=True)
class Recoding:
    """In the shared `column`, the `model` at that place gets each value as `words` has it."""

    model: int
    column: int
    words: Mapping[Level, Level]


def recodings(
    adapters: Sequence[Adapter],
    places: Sequence[Sequence[int]],
    known: Sequence[Mapping[int, Levels]],
    seen: Mapping[int, Levels],
) -> Iterator[Recoding]:
    """`known` has each model's levels, and `seen` those of the rows, by the shared columns. The
    rows may hold the labels or the codes."""
    for column, values in seen.items():
        sources = [at for at, each in enumerate(known) if each.get(column)]
        if len(sources) != 1:
            continue
        source, levels = sources[0], known[sources[0]][column]
        exports = [
            at
            for at, own in enumerate(places)
            if at != source
            and column in own
            and adapters[at].takes_codes(own.index(column), levels)
        ]
        if not exports or levels == tuple(range(len(levels))):
            continue
        codes: dict[Level, Level] = dict(enumerate(levels))
        if not {*values} <= {*levels} and {*values} <= {*codes, _MISSING_CODE}:
            if _MISSING_CODE in values:
                codes[_MISSING_CODE] = np.nan
            yield Recoding(source, column, codes)
        else:  # A booster takes a level that it never saw for a missing one.
            words: dict[Level, Level] = dict.fromkeys(values, np.nan)
            words |= {level: code for code, level in codes.items()}
            yield from (Recoding(at, column, words) for at in exports)
