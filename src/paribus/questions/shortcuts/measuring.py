"""Measuring the picked places, on inputs that had no part in picking them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.data.places import packed, record_of
from paribus.data.rows import Rows
from paribus.data.texts import TextRows
from paribus.questions.shortcuts.trials import Half, P, TrialPairs, Trials, strength
from paribus.report.progress import track
from paribus.study import intervals
from paribus.study.result import Tables

COLUMNS = (
    *("label", "place", "lost", "lost_low", "lost_high", "gained", "gained_low", "gained_high"),
    *("members", "others", "verdict"),
)
SUSPECT, NEEDED, UNCLEAR, WEAK = "suspect", "needed", "unclear", "weak"
_MOST = 0.5
_MOST_TRIALS = 1_000
"""Of one line. They tell a share to within about 0.05."""
_MISS = 0.05
_LINES_SHOWN = 6
_SHOWN_SIDE = 112
"""The pixels of a side that are kept of an example."""


@dataclass(frozen=True)
class _Measured(Generic[P]):
    """The class that each trial ended in, when the place was removed and when it was pasted."""

    place: P
    pairs: TrialPairs
    removed: Array
    pasted: Array

    @property
    def lost(self) -> Array:
        return np.asarray(self.removed != self.pairs.label)

    @property
    def gained(self) -> Array:
        return np.asarray(self.pasted == self.pairs.label)


def measured(trials: Trials[Any], picked: list[tuple[int, Any]], half: Half, budget: int) -> Tables:
    """The tables of the result. No input of the larger side, members or others, is used twice."""
    most, found = min(_MOST_TRIALS, budget // max(2 * len(picked), 1)), []
    for label, place in track(picked, len(picked), "Measuring", trials.study.progress):
        count = max(len(half.members(label)), len(half.others(label)))
        pairs = half.pairs(label, min(count, most), trials.rng)
        after = trials.after_removing(place, pairs), trials.after_pasting(place, pairs)
        found.append(_Measured(place, pairs, *after))

    def rank(each: _Measured[Any]) -> tuple[float, ...]:
        """Of two classes, one's gain is the other's loss. The one that bears the mark is first."""
        ties = trials.spread(each.place, each.pairs), len(half.members(each.pairs.label))
        return -strength(float(each.gained.mean()), float(each.lost.mean())), *ties

    found.sort(key=rank)
    labels = np.array([*trials.study.output.classes, None], dtype=object)
    # The lines are sorted by what is measured here, so their intervals must hold all at once.
    level = 1 - _MISS / max(len(found), 1) / 2
    main = pd.DataFrame([_line(trials, each, level) for each in found], columns=COLUMNS)
    functions = (trials.function_of(each.place, each.pairs, each.gained) for each in found)
    examples = [
        {"line": at, **example}
        for at, each in enumerate(found[:_LINES_SHOWN])
        for example in _examples(trials, each)
    ]
    tables = {
        "main": main,
        "places": pd.DataFrame(list(map(record_of, functions))),
        "maps": trials.maps,
        "examples": pd.DataFrame(examples),
    }
    for table in tables.values():
        for name in {"label", "class_before", "class_after"} & set(table):
            table[name] = pd.Series(labels[table[name].to_numpy(int)], dtype=object).infer_objects()
    return tables


def _line(trials: Trials[P], found: _Measured[P], level: float) -> Record:
    members, others = (np.unique(side, return_inverse=True)[1] for side in found.pairs[1:])
    # The trials of an input that is used several times are alike.
    fewer = members if members.max() < others.max() else others
    line: dict[str, Any] = {"label": found.pairs.label, "place": trials.name_of(found.place)}
    for name, hits, changed in (("lost", found.lost, members), ("gained", found.gained, others)):
        clusters = fewer if trials.has_donors else changed
        terms = intervals.cluster_terms(name, np.bincount(clusters, hits), np.bincount(clusters))
        low, high = intervals.clustered(name, pd.DataFrame(terms).sum().to_frame().T, level)
        line |= {name: hits.mean(), f"{name}_low": low.item(), f"{name}_high": high.item()}
    return line | {
        "members": members.max() + 1,
        "others": others.max() + 1,
        "verdict": _verdict(line),
    }


def _verdict(line: Record) -> str:
    if line["gained_low"] > _MOST:
        return SUSPECT
    if line["lost_low"] > _MOST:
        return NEEDED
    return UNCLEAR if line["gained_high"] > _MOST else WEAK


def _examples(trials: Trials[P], found: _Measured[P]) -> Iterator[Record]:
    """The first trial in which the class was gained, and the first in which it was lost."""
    study, pairs = trials.study, found.pairs
    ways = (
        ("gained", found.gained, pairs.others, trials.pasted, found.pasted),
        ("lost", found.lost, pairs.members, trials.removed, found.removed),
    )
    for way, hits, rows, change, classes in ways:
        if hits.any():
            at = np.flatnonzero(hits)[:1]
            yield {
                "way": way,
                "row": int(rows[at[0]]),
                "before": _shown(study.table.rows.take(rows[at])),
                "after": _shown(change(found.place, pairs.part(at))),
                "class_before": trials.half.classes[rows[at[0]]],
                "class_after": classes[at[0]],
            }


def _shown(row: Rows) -> str:
    if isinstance(row, TextRows):
        (one,) = row.inputs
        return one if isinstance(one, str) else " | ".join(map(str, one))
    one = row.data[0]
    if row.kind.is_pictured:
        step = -(-max(one.shape) // _SHOWN_SIDE)
        one = one[tuple(slice(None, None, step if side > 4 else 1) for side in one.shape)]
    return packed(one.astype(np.float32))
