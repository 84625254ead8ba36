"""Who is affected: descriptions of the rows that gain and lose, and how many each covers."""

import decimal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core import draws
from paribus.core.arrays import Array
from paribus.ir.decisions import DECISION
from paribus.ir.output import Output, predict_scores
from paribus.questions.compare.describing import Description, DescriptionSearch, meets
from paribus.questions.compare.pair import scoring_output
from paribus.report.text import exactly
from paribus.study.study import Study

COLUMNS = ("way", "conditions", "rows", "covered", "total")
EVERY_ROW = "any row"
_MOST_CELLS = 400_000
"""The search looks at a sample of this size. The counts are of all rows."""
_BAND = 0.05, 0.95
"""The quantiles of the affected rows' scores that a band runs between."""
_LEAST_LIFT = 2
"""A band says something if its rows are affected so many times as often as all rows."""


@dataclass(frozen=True)
class Band:
    """The old model's score from `low` to `high`.

    After a mere retraining, those who change sides have little in common but that.
    """

    output: Output
    low: float
    high: float

    def holds(self, study: Study) -> Array:
        scores = _scores(study, self.output)
        return np.asarray((self.low <= scores) & (scores <= self.high))

    @property
    def words(self) -> str:
        return f"the old {self.output.words()} is from {exactly(self.low)} to {exactly(self.high)}"


Described = tuple[str, Description | Band]


def describe(study: Study, ways: Mapping[str, Array]) -> list[Described]:
    """`study` is the old model's. `ways` tells for each way which rows are affected so."""
    count = max(2_000, _MOST_CELLS // max(len(study.table.columns), 20))
    chosen, found = draws.sample(len(study.table), count, study.seed), list[Described]()
    sample = study.table.take(chosen)
    for way, affected in ways.items():
        search = DescriptionSearch(sample, affected[chosen])
        found += [(way, each) for each in search.run()]
        if 2 * search.left.sum() > search.affected.sum() and (band := _band(study, affected)):
            found.append((way, band))
    return found


def _scores(study: Study, output: Output) -> Array:
    if output == study.output:
        return study.predictions
    scores = predict_scores(study.adapter, study.table.rows, output.scale)
    return output.pick(scores, output.columns(scores))


def _band(study: Study, affected: Array) -> Band | None:
    output = scoring_output(study) if study.output.scale == DECISION else study.output
    if output.scale == DECISION:
        return None
    scores = _scores(study, output)
    ends = np.quantile(scores[affected], _BAND).tolist()
    low, high = (
        float(decimal.Context(3, outward).create_decimal(repr(end)))
        for end, outward in zip(ends, (decimal.ROUND_FLOOR, decimal.ROUND_CEILING), strict=True)
    )
    covered = (low <= scores) & (scores <= high)
    is_telling = affected[covered].sum() > _LEAST_LIFT * max(affected.mean() * covered.sum(), 1)
    return Band(output, low, high) if is_telling else None


def counted_in(
    study: Study, ways: Mapping[str, Array], descriptions: Sequence[Described]
) -> pd.DataFrame:
    """Of the rows that are `covered`, so many `rows` are affected that way, of a `total`."""
    lines, table = [], study.table
    for way, each in descriptions:
        if isinstance(each, Band):
            covered, words = each.holds(study), each.words
        else:
            covered, words = meets(each, table), "; ".join(own.words(table) for own in each)
        counts = (ways[way] & covered).sum(), covered.sum(), ways[way].sum()
        lines.append((way, words or EVERY_ROW, *counts))
    return pd.DataFrame(lines, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:], np.int64))
