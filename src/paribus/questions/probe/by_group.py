"""Findings, group by group."""

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.guarantee import Guarantee
from paribus.questions.probe.tallies import VERDICTS
from paribus.report.page import Section
from paribus.study.breakdown import Breakdown, rates, shares
from paribus.study.intervals import mean_terms

_MOVING = ["increasing", "decreasing", "mixed", "varies"]
_GUARANTEES = pd.Index([each.value for each in Guarantee])
_TERMS = (
    "A feature moves the output of a row if it changes it by more than the tolerance. Rows in "
    "which it is missing or can't move are not counted. Brackets hold 95% intervals."
)


def counts(lines: pd.DataFrame) -> pd.DataFrame:
    size = lines["highest"] - lines["lowest"]
    columns = {
        "row": lines["row"],
        "item": lines["feature"],
        "rows": 1,
        **{verdict: lines["verdict"] == verdict for verdict in VERDICTS},
        "ranges": size.notna(),
        "total_range": size.fillna(0),
        "max_range": size,
        "max_guarantee": _GUARANTEES.get_indexer(lines["guarantee"]),
        **mean_terms("output", lines["prediction"].to_numpy(np.float64)),
    }
    return pd.DataFrame(columns)


def summary(breakdown: Breakdown) -> pd.DataFrame:
    sums = breakdown.sums
    moved = sums[_MOVING].sum(axis=1)
    return breakdown.keys(sums["place"]).assign(
        feature=sums["item"],
        **sums[["rows", *VERDICTS]],
        mean_range=sums["total_range"] / sums["ranges"].replace(0, np.nan),
        max_range=sums["max_range"],
        guarantee=_GUARANTEES.take(sums["max_guarantee"]),
        moved=moved,
        **shares("moved", moved, moved + sums["flat"]),
    )


def sections(breakdown: Breakdown, provenance: Record, full: bool) -> list[Section]:
    """The features that matter most come first, each with all its groups."""
    lines = summary(breakdown)
    size = breakdown.sums.groupby("item", sort=False)["total_range"].transform("sum")
    lines = lines.iloc[np.lexsort((pd.factorize(lines["feature"])[0], -size.round(9)))]
    lines = lines.assign(tested=lines["moved"] + lines["flat"])
    shown = lines[["feature", "group", "rows"]].assign(
        moves_the_output=rates(lines, "moved", "tested", "moved"), mean_range=lines["mean_range"]
    )
    return [Section(breakdown.title, [breakdown.meaning, _TERMS], shown)]
