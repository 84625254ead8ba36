"""The result of `recourse`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, Provenance
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, amount, count
from paribus.data.neighbourhoods import position_of
from paribus.data.rows import Rows
from paribus.questions.recourse import wording
from paribus.report.page import Page
from paribus.streaming.streamable import Streamable
from paribus.study import cells
from paribus.study.result import Result, Tables

STATUSES = ("already", "found", "impossible", "not_found", "missing")
Groups: TypeAlias = "Name | Sequence[Level] | Array | pd.Series"
_EXAMPLE_ROWS = 5


class Recourse(Streamable):
    """What `recourse` returns: one line per row and feature.

    Notes
    -----
    The columns of `to_frame()`:

    - `row`, `id`: the position in X, and its index label.
    - `option`: lines that share it and `row` are one suggestion.
    - `feature`, its `value` or `level`, and the row's `prediction`.
    - `status`: "already" (no change is needed), "found" (and replayed through the model),
      "impossible" (no allowed value of this feature alone will do), "not_found" (queries saw none,
      which proves nothing) or "missing" (the number is, and filling it in is not tried).
    - `new_value` or `new_level`, and the `new_prediction` that it gives. Ties go upward.
    - `holds_until`: the last value that still gets what is wanted, going on that way.
    - `cost`: the shift in the feature's percentile, from 0 to 1, and 1 for another level.
    - `guarantee`: "exact", "bounded" or "sampled".

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
    >>> result.to_frame()["status"].head(2).tolist()
    ['found', 'already']
    """

    _kind = "recourse"

    def best(self, n: int = 1, weights: Mapping[Name, float] | None = None) -> pd.DataFrame:
        """Each row's cheapest suggestions.

        Parameters
        ----------
        n : int, default=1
            The most suggestions for one row.
        weights : dict, default=None
            For the features that it names, a factor on their `cost`.

        Returns
        -------
        DataFrame
            Those lines of `to_frame()`, with the weighted `cost` and a `rank` from 1. A row with no
            suggestion has no line.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
        >>> result.best()[["row", "feature", "new_value", "rank"]].head(1)
           row feature  new_value  rank
        0    0     Age       40.0     1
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

    def summary(self, by: "Groups | None" = None) -> pd.DataFrame:
        """Count the rows that have recourse, and those that have none.

        Parameters
        ----------
        by : str, int or array-like, default=None
            Count within groups: a column of X, or one label per row.

        Returns
        -------
        DataFrame
            One line per `group`. Of its `rows`, how many have what is wanted `already`, have a
            suggestion (`found`), provably have none (`impossible`), have none that was seen
            (`not_found`), or have none unless a value is filled in, which is not tried (`missing`).
            `share_without` is the share of the last three among the rows that need a change.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
        >>> result.summary(by="Records")[["group", "share_without"]]
          group  share_without
        0    no            0.0
        1   yes            0.0
        """
        table = self._tables["main"]
        frozen = [name for name, feature in self.schema.items() if feature.frozen]
        if by is None:
            return outcomes(table, frozen, None)
        labels: Any = by
        if np.ndim(labels) == 0:
            given: Rows = self._with_model("A column of X")
            labels = given.column(position_of(labels, given.names))
        if len(labels) != self._provenance["rows"]:
            raise InputError(f"by has {len(labels)} labels. Give one for each row of X.")
        return outcomes(table, frozen, pd.Series(labels).to_numpy(dtype=object))

    def explain(self, row: int) -> str:
        """One row's options, in plain sentences.

        Parameters
        ----------
        row : int
            A position in X, and not an index label.

        Returns
        -------
        str
            The row's prediction, then its suggestions from the cheapest, one a line.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
        >>> print(result.explain(0))
        Row 0: the prediction is 30. Wanted: a prediction of at least 40.
        Raise Age from 30 to 40, which gives 40. That holds until 68.
        """
        table = self._tables["main"]
        cells.local_row(row, table["row"].to_numpy())
        return "\n".join(wording.sentences(table[table["row"] == row], self._provenance))

    def _page(self, full: bool, by: str | None = None) -> Page:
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
    def _merged(cls, digests: Sequence[Tables], provenance: Provenance) -> Result:
        whole = {name: pd.concat([each[name] for each in digests]) for name in digests[0]}
        whole |= {name: totals(whole[name]) for name in ("summary", "groups") if name in whole}
        whole["features"] = whole["features"].groupby("feature", sort=False).sum().reset_index()
        return _Digest(whole | {"main": whole["summary"]}, provenance)


class _Digest(Result):
    def _page(self, full: bool, by: str | None = None) -> Page:
        main, features, examples = (self._tables[key] for key in ("main", "features", "examples"))
        groups = self._tables.get("groups")
        return wording.page(main, groups, features, examples, self._provenance, full, by)


def outcomes(table: pd.DataFrame, frozen: list[Name], groups: Array | None) -> pd.DataFrame:
    status = pd.Index(STATUSES).get_indexer(table["status"]).reshape(table["row"].nunique(), -1)
    movable = ~table["feature"][: status.shape[1]].isin(frozen).to_numpy()
    order = [STATUSES.index(name) for name in ("already", "found", "not_found", "missing")]
    cases = [(status == order[0]).any(axis=1)]
    cases += [(status[:, movable] == each).any(axis=1) for each in order[1:]]
    outcome = np.select(cases, order, STATUSES.index("impossible"))
    counts = pd.DataFrame(np.eye(len(STATUSES), dtype=np.int64)[outcome], columns=STATUSES)
    return totals(counts.assign(group="all" if groups is None else groups))


def totals(counts: pd.DataFrame) -> pd.DataFrame:
    """Add up the lines of each group. Summaries of partitions merge the same way."""
    summary = counts.groupby("group", dropna=False)[list(STATUSES)].sum().reset_index()
    summary.insert(1, "rows", summary[list(STATUSES)].sum(axis=1))
    without = summary["impossible"] + summary["not_found"] + summary["missing"]
    return summary.assign(share_without=without / (without + summary["found"]))


def by_feature(table: pd.DataFrame) -> pd.DataFrame:
    counts = pd.DataFrame({name: table["status"] == name for name in STATUSES if name != "already"})
    return counts.groupby(table["feature"], sort=False).sum().reset_index()
