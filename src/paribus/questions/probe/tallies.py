"""What is added up from the lines of findings, for a whole table or from its partitions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from paribus.study import cells

VERDICTS = ("flat", "increasing", "decreasing", "mixed", "varies", "missing", "untested")
WAYS = {"rise": ("increasing", "mixed"), "fall": ("decreasing", "mixed")}
"""The verdicts under which the output goes each way by more than the tolerance."""
_NAMED = 5


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    codes, names = pd.factorize(table["feature"])
    groups = (table["highest"] - table["lowest"]).groupby(codes)
    verdict = pd.Index(VERDICTS).get_indexer(table["verdict"])
    counts = np.bincount(codes * len(VERDICTS) + verdict, minlength=len(names) * len(VERDICTS))
    summary = pd.DataFrame(counts.reshape(len(names), -1), columns=VERDICTS)
    summary.insert(0, "feature", names)
    summary.insert(1, "rows", groups.size())
    guarantee = table["guarantee"].groupby(codes).agg(cells.weakest)
    return summary.assign(mean_range=groups.mean(), max_range=groups.max(), guarantee=guarantee)


def merged(summaries: Sequence[pd.DataFrame]) -> pd.DataFrame:
    parts = pd.concat(summaries, ignore_index=True)
    parts["mean_range"] *= parts["rows"] - parts["missing"]
    sums = dict.fromkeys(["rows", *VERDICTS, "mean_range"], "sum")
    whole = parts.groupby("feature", sort=False).agg(
        sums | {"max_range": "max", "guarantee": cells.weakest}
    )
    whole["mean_range"] /= whole["rows"] - whole["missing"]
    return whole.reset_index()


def sizes(table: pd.DataFrame, way: str) -> np.ndarray:
    """Each `rise` or `fall` that exceeds the tolerance, and else 0, of shape (rows, features)."""
    counted = np.where(table["verdict"].isin(WAYS[way]), table[way], 0.0)
    return counted.reshape(table["row"].nunique(), -1)


def moves(table: pd.DataFrame) -> pd.DataFrame:
    """For each feature and `way`, the rows with the largest `size`. The first also holds the
    `total` of all rows, so that the totals of partitions add up."""
    parts = []
    for way in WAYS:
        size = sizes(table, way)
        rest = max(len(size) - _NAMED, 0)
        least = np.partition(size, rest, axis=0)[rest]
        at = np.flatnonzero((size >= least) & (size > 0))
        lines = table.iloc[at][["feature", "row", "id"]].assign(way=way, size=size.ravel()[at])
        total = size.sum(axis=0)[at % size.shape[1]] * ~lines["feature"].duplicated()
        parts.append(lines.assign(total=total))
    return largest(parts)


def largest(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    lines = pd.concat(parts, ignore_index=True).sort_values(
        ["size", "row"], ascending=[False, True]
    )
    by = lines.groupby(["feature", "way"], sort=False)
    lines["total"] = by["total"].transform("sum") * (by.cumcount() == 0)
    return lines[by.cumcount() < _NAMED].reset_index(drop=True)


def reversals(summary: pd.DataFrame, moves: pd.DataFrame) -> pd.DataFrame:
    """The features that move the output both ways, with the way that adds up to less."""
    lines = []
    for line in summary.to_dict("records"):
        own = moves[moves["feature"] == line["feature"]]
        totals = own.groupby("way")["total"].sum()
        if len(totals) == len(WAYS):
            against = own[own["way"] == (way := totals.idxmin())]
            rows, worst = sum(line[each] for each in WAYS[way]), against[["row", "id"]]
            named = list(worst.itertuples(index=False, name=None))
            lines.append((line["feature"], way, rows, against["size"].max(), named))
    table = pd.DataFrame(lines, columns=["feature", "way", "rows", "size", "worst"])
    return table.sort_values("size", ascending=False, kind="stable")
