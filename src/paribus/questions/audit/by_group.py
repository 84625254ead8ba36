"""How often each method is right, group by group."""

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.report.page import Section
from paribus.study.breakdown import Breakdown, rates
from paribus.study.intervals import cluster_terms, clustered

_TERMS = (
    "Each method gives one answer for each row and feature. Brackets hold 95% intervals, which "
    "allow for the answers of one row being alike."
)


def counts(name: str, rows: Array, is_right: Array) -> pd.DataFrame:
    """From the row of each answer that was scored."""
    distinct, place = np.unique(rows, return_inverse=True)
    terms = cluster_terms("right", np.bincount(place, is_right), np.bincount(place))
    return pd.DataFrame({"row": distinct, "item": name, **terms})


def sections(breakdown: Breakdown, provenance: Record, full: bool) -> list[Section]:
    sums = breakdown.sums.iloc[np.argsort(pd.factorize(breakdown.sums["item"])[0], kind="stable")]
    low, high = clustered("right", sums)
    lines = sums.assign(right_low=low, right_high=high)
    shown = pd.DataFrame(
        {
            "task, method and reading": sums["item"],
            "group": breakdown.keys(sums["place"])["group"],
            "rows": sums["right rows"],
            "right answers": rates(lines, "right hits", "right counts", "right"),
        }
    )
    return [Section(breakdown.title, [breakdown.meaning, _TERMS], shown)]
