"""Which columns LightGBM's stored levels belong to.

It keeps the levels of a frame's categories in their order, without names. An ordered category is a
number to it, so the model alone does not tell where that one is.
"""

from collections.abc import Iterable, Sequence

import pandas as pd

from paribus.core.aliases import Level
from paribus.models.categories import MISSING_CODE


def columns_for(
    stored: Sequence[Sequence[Level]], infos: Sequence[str], frame: pd.DataFrame
) -> list[int] | None:
    """For a frame that holds labels or codes, in any dtype. `infos` has, for each column, the
    numbers that the model was trained on. None if they fit nowhere, or if a choice would matter."""
    seen = [set(frame.iloc[:, at].dropna().unique()) for at in range(len(infos))]
    options = [_options(levels, infos, seen) for levels in stored]
    first = _rising(options)
    mirrored = _rising([-at for at in own] for own in reversed(options))
    if first is None or mirrored is None:
        return None
    # Codes that are turned into words come back as the same codes, in whichever column.
    for levels, early, late in zip(stored, first, reversed(mirrored), strict=True):
        if early != -late and not _are_words(levels):
            return None
    return first


def _options(
    levels: Sequence[Level], infos: Sequence[str], seen: Sequence[set[Level]]
) -> list[int]:
    codes = {MISSING_CODE, *range(len(levels))}
    fitting = [
        at
        for at, info in enumerate(infos)
        if _numbers(info) <= codes and (seen[at] <= codes or seen[at] <= set(levels))
    ]
    filled = [at for at in fitting if len(levels) - 1 in _numbers(infos[at])]
    return filled if filled and _are_words(levels) else fitting


def _numbers(info: str) -> set[float]:
    """The ends of a range, as in "[0:2]", or a category's codes, as in "-1:0:2"."""
    return set() if info == "none" else set(map(float, info.strip("[]").split(":")))


def _are_words(levels: Sequence[Level]) -> bool:
    return all(isinstance(level, str) for level in levels)


def _rising(options: Iterable[Sequence[int]]) -> list[int] | None:
    """The least of each list that is above the one before."""
    chosen: list[int] = []
    for own in options:
        later = [at for at in own if not chosen or at > chosen[-1]]
        if not later:
            return None
        chosen.append(min(later))
    return chosen
