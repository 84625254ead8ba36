"""What is added up from the lines of findings, for a whole table or from its partitions."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.core.guarantee import Guarantee
from paribus.study import cells

VERDICTS = ("flat", "increasing", "decreasing", "mixed", "varies", "missing", "untested")
WAYS = {"rise": ("increasing", "mixed"), "fall": ("decreasing", "mixed")}
"""The verdicts under which the output goes each way by more than the tolerance."""
_NAMED = 5


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    names = pd.Index(table["feature"].iloc[: _width(table)])
    codes = np.tile(np.arange(len(names)), len(table) // len(names))
    groups = (table["highest"] - table["lowest"]).groupby(
        pd.Categorical.from_codes(codes, range(len(names))), observed=False
    )
    summary = pd.DataFrame(_counts(codes, len(names), table["verdict"], VERDICTS), columns=VERDICTS)
    summary.insert(0, "feature", names)
    summary.insert(1, "rows", np.bincount(codes, minlength=len(names)))
    kinds = [each.value for each in Guarantee]
    present = _counts(codes, len(names), table["guarantee"], kinds) > 0
    weakest = (present * np.arange(len(kinds))).max(axis=1)
    return summary.assign(
        mean_range=groups.mean().to_numpy(),
        max_range=groups.max().to_numpy(),
        guarantee=pd.Index(kinds).take(weakest),
    )


def _width(table: pd.DataFrame) -> int:
    """Each row has a line for each feature, in the same order."""
    rows = table["row"].to_numpy()
    return int(np.count_nonzero(rows == rows[0]))


def _counts(groups: Array, count: int, labels: pd.Series, known: Sequence[str]) -> Array:
    """Of each known label in each group."""
    codes, seen = pd.factorize(labels)
    places = groups * len(known) + pd.Index(known).get_indexer(seen)[codes]
    return np.bincount(places, minlength=count * len(known)).reshape(count, len(known))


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
    one, other = ((table["verdict"] == each).to_numpy(bool) for each in WAYS[way])
    return np.where(one | other, table[way], 0.0).reshape(-1, _width(table))


def moves(table: pd.DataFrame) -> pd.DataFrame:
    """For each feature and `way`, the rows with the largest `size`. The first also holds the
    `total` of all rows, so that the totals of partitions add up."""
    parts = []
    for way in WAYS:
        size = sizes(table, way)
        rest = max(len(size) - _NAMED, 0)
        least = np.sort(size.T)[:, rest]
        at = np.flatnonzero((size >= least) & (size > 0))
        lines = table[["feature", "row", "id"]].iloc[at].assign(way=way, size=size.ravel()[at])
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
    lines, by_way = [], defaultdict[tuple[object, str], list[Record]](list)
    for move in moves.to_dict("records"):
        by_way[move["feature"], move["way"]].append(move)
    for line in summary.to_dict("records"):
        own = {way: by_way[line["feature"], way] for way in sorted(WAYS)}
        if all(own.values()):
            _, way = min((sum(each["total"] for each in own[way]), way) for way in own)
            rows, size = sum(line[each] for each in WAYS[way]), max(m["size"] for m in own[way])
            lines.append(
                (line["feature"], way, rows, size, [(m["row"], m["id"]) for m in own[way]])
            )
    table = pd.DataFrame(lines, columns=["feature", "way", "rows", "size", "worst"])
    return table.sort_values("size", ascending=False, kind="stable")
