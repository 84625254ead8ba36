"""The result of `recourse`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Name
from paribus.core.errors import InputError, amount, count
from paribus.data.neighbourhoods import position_of
from paribus.data.rows import Rows
from paribus.questions.recourse import wording
from paribus.report.page import Page
from paribus.streaming.streamable import Streamable
from paribus.study import cells
from paribus.study.result import Result, Tables

STATUSES = ("found", "already", "impossible", "not_found", "missing")
_EXAMPLE_ROWS = 5
_OUTCOMES = ["already", "found", "impossible", "not_found", "missing"]


class Recourse(Streamable):
    """One line per row and feature. Every suggestion has been replayed through the model."""

    _kind = "recourse"

    def best(self, n: int = 1, weights: Mapping[Name, float] | None = None) -> pd.DataFrame:
        """Each row's `n` cheapest suggestions, with their `rank`.

        The cost is the shift in the feature's percentile, from 0 to 1, and 1 for another level.
        `weights` multiplies the cost of the features that it names.
        """
        table = self._tables["main"]
        names = table["feature"].unique().tolist()
        factors = np.ones(len(names))
        for name, weight in (weights or {}).items():
            factors[position_of(name, names)] = amount(f"The weight of {name!r}", weight, zero=True)
        found = table[table["status"] == "found"]
        found = found.assign(cost=found["cost"] * factors[found["option"]])
        found = found.sort_values(["row", "cost"], kind="stable")
        found = found.assign(rank=found.groupby("row").cumcount() + 1)
        return found[found["rank"] <= count("n", n)].reset_index(drop=True)

    def summary(self, by: Any = None) -> pd.DataFrame:
        """How many rows have what is wanted `already`, have a suggestion (`found`), provably have
        none (`impossible`), have none that was seen (`not_found`), or have none unless a missing value is
        filled in, which is not tried (`missing`).

        `share_without` is the share of the last three among the rows that need a change. `by` is a
        column of X, or one label per row.
        """
        table = self._tables["main"]
        frozen = [name for name, feature in self.schema.items() if feature.frozen]
        if by is None:
            return outcomes(table, frozen, None)
        if np.ndim(by) == 0:
            given: Rows = self._with_model("A column of X")
            by = given.column(position_of(by, given.names))
        if len(by) != self._provenance["rows"]:
            raise InputError(f"by has {len(by)} labels. Give one for each row of X.")
        return outcomes(table, frozen, pd.Series(by).to_numpy(dtype=object))

    def explain(self, row: int) -> str:
        """One row's options, in plain sentences."""
        table = self._tables["main"]
        cells.local_row(row, table["row"].to_numpy())
        return "\n".join(wording.sentences(table[table["row"] == row], self._provenance))

    def _page(self, full: bool, by: Any = None) -> Page:
        table = self._tables["main"]
        return wording.page(
            self.summary(),
            None if by is None else self.summary(by),
            by_feature(table),
            table,
            self._provenance,
            full,
            by,
        )

    def _digest(self, by: str | None) -> Tables:
        table = self._tables["main"]
        needing = table.loc[table["status"] != "already", "row"].unique()[:_EXAMPLE_ROWS]
        return {
            "summary": self.summary(),
            "features": by_feature(table),
            "examples": table[table["row"].isin([table["row"].iloc[0], *needing])],
            **({"groups": self.summary(by)} if by else {}),
        }

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: dict[str, Any]) -> Result:
        whole = {name: pd.concat([each[name] for each in digests]) for name in digests[0]}
        whole |= {name: totals(whole[name]) for name in ("summary", "groups") if name in whole}
        whole["features"] = whole["features"].groupby("feature", sort=False).sum().reset_index()
        return _Digest(whole | {"main": whole["summary"]}, provenance)


class _Digest(Result):
    def _page(self, full: bool, by: Any = None) -> Page:
        main, features, examples = (self._tables[key] for key in ("main", "features", "examples"))
        groups = self._tables.get("groups")
        return wording.page(main, groups, features, examples, self._provenance, full, by)


def outcomes(table: pd.DataFrame, frozen: list[Name], groups: Any) -> pd.DataFrame:
    status = pd.Index(_OUTCOMES).get_indexer(table["status"]).reshape(table["row"].nunique(), -1)
    movable = ~table["feature"][: status.shape[1]].isin(frozen).to_numpy()
    order = [_OUTCOMES.index(name) for name in ("already", "found", "not_found", "missing")]
    cases = [(status == order[0]).any(axis=1)]
    cases += [(status[:, movable] == each).any(axis=1) for each in order[1:]]
    outcome = np.select(cases, order, _OUTCOMES.index("impossible"))
    counts = pd.DataFrame(np.eye(len(_OUTCOMES), dtype=np.int64)[outcome], columns=_OUTCOMES)
    return totals(counts.assign(group="all" if groups is None else groups))


def totals(counts: pd.DataFrame) -> pd.DataFrame:
    """Add up the lines of each group. Summaries of partitions merge the same way."""
    summary = counts.groupby("group", dropna=False)[_OUTCOMES].sum().reset_index()
    summary.insert(1, "rows", summary[_OUTCOMES].sum(axis=1))
    without = summary["impossible"] + summary["not_found"] + summary["missing"]
    return summary.assign(share_without=without / (without + summary["found"]))


def by_feature(table: pd.DataFrame) -> pd.DataFrame:
    counts = pd.DataFrame({name: table["status"] == name for name in STATUSES if name != "already"})
    return counts.groupby(table["feature"], sort=False).sum().reset_index()
