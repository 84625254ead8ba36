"""The result of `recourse`."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from paribus.core.aliases import Provenance, TableLike
from paribus.core.arrays import Name
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import amount, count
from paribus.data.neighbourhoods import position_of
from paribus.questions.recourse import by_group, pages, tables, wording
from paribus.questions.recourse.applying import applied
from paribus.report.page import Page
from paribus.streaming.streamable import Streamable, listed, unproved
from paribus.study import cells
from paribus.study.groups import Groups
from paribus.study.result import Reference, Result, Tables


class Recourse(Streamable):
    """What `recourse` returns: one line for each change of each plan.

    If `max_changes` and `options` are both 1, it has one line for each row and feature instead.

    Notes
    -----
    The columns of `to_frame()`:

    - `row`, `id`: the position in X, and its index label.
    - `option`: lines that share it and `row` are one plan.
    - `feature`, its `value` or `level`, and the row's `prediction`. A row without a plan has one
      line, with no feature.
    - `status`: "already" (no change is needed), "found" (and replayed through the model),
      "impossible" (proved, within the limits), "not_found" (none was seen, which proves nothing) or
      "missing" (none without filling in a number, which the schema does not allow).
    - `new_value` or `new_level`, and the `new_prediction` that the whole plan gives.
    - `holds_until`: the far end of an amount's range. The plan works wherever each amount lies
      from its `new_value` to this, in any combination. Unless the plan is "sampled", that is
      proved.
    - `cost`: this change's share of the plan's cost.
    - `guarantee`: "exact" (no plan is cheaper), "bounded" (none is below `lower_bound`) or
      "sampled".
    - `lower_bound`: in plans, a cost that none of the row's is below.
    - `least_cost`: for one feature alone, the cost of its cheapest change. By percentiles, that may
      be a farther one than `new_value`, the other way.
    - `like_accepted`: whether the changed row lies as near to an accepted row of the data as 95% of
      those lie to another.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
    >>> result.to_frame()["status"].head(2).tolist()
    ['found', 'already']
    """

    _kind = "recourse"
    _group_sections = staticmethod(by_group.sections)

    @property
    def _frozen(self) -> list[Name]:
        return tables.frozen_in(self._provenance)

    def plans(self) -> pd.DataFrame:
        """One line for each plan, and one for each row that has none.

        Returns
        -------
        DataFrame
            `row`, `id`, `option`, `status`, the number of `changes`, their `cost`, its
            `lower_bound`, `new_prediction`, `guarantee` and `like_accepted`. A row's plans go from
            the cheapest, and it has at most `options` of them.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
        >>> result.plans()[["row", "status", "changes"]].head(2)
           row   status  changes
        0    0    found        1
        1    1  already        0
        """
        return tables.plans_of(self._tables["main"], self._frozen)

    def apply(self, X: TableLike) -> TableLike:
        """The rows as their plans would leave them.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix or tensor
            The rows that `recourse` was given. They are not changed.

        Returns
        -------
        DataFrame, array, sparse matrix or tensor
            One row for each line of `plans()` that is "found", in that order, with the columns,
            dtypes and index labels of X. Derived and indicator columns follow their features.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
        >>> result.apply(X)[["Age", "Home"]].head(1)
           Age  Home
        0   40  rent
        """
        lines = tables.as_plans(self._tables["main"], self._frozen)
        return applied(X, lines[lines["status"] == "found"], self.schema, self._provenance["rows"])

    def best(self, n: int = 1, weights: Mapping[Name, float] | None = None) -> pd.DataFrame:
        """The lines of each row's cheapest plans.

        Parameters
        ----------
        n : int, default=1
            The most plans for one row.
        weights : dict, default=None
            For the features that it names, a factor on their `cost`. It ranks the plans that were
            found. To search with it, give the schema a `weight`.

        Returns
        -------
        DataFrame
            Those lines of `to_frame()`, with the weighted `cost` and the plan's `rank` from 1. A
            row with no plan has no line.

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
        names = self._settings.get("features") or table["feature"].unique().tolist()
        factors = np.ones(len(names))
        for name, weight in (weights or {}).items():
            factors[position_of(name, names)] = amount(f"The weight of {name!r}", weight, zero=True)
        found = table[table["status"] == "found"]
        at = pd.Index(names, dtype=object).get_indexer(found["feature"])
        found = found.assign(cost=found["cost"] * factors[at])
        total = found.groupby(["row", "option"])["cost"].transform("sum")
        found = found.iloc[np.lexsort((found["option"], total, found["row"]))]
        rank = (~found.duplicated(["row", "option"])).groupby(found["row"].to_numpy()).cumsum()
        return found.assign(rank=rank)[rank <= count("n", n)].reset_index(drop=True)

    @shared_parameters
    def summary(self, by: "Groups | None" = None, reference: Reference = None) -> pd.DataFrame:
        """Count the rows that are approved, that have recourse, and that have none.

        Parameters
        ----------
        {by, reference}

        Returns
        -------
        DataFrame
            One line per `group`. Of its `rows`, how many have what is wanted `already`, have a
            plan (`found`), provably have none (`impossible`), have none that was seen
            (`not_found`), or have none unless a value is filled in, which is not tried (`missing`).

            The last three are `without` recourse, and `share_without` is their share of the rows
            that are `refused`. `mean_cost` is that of the cheapest plans. `approval_rate` is the
            share that is `approved`, and `ratio` is that over the rate of the `reference` group.
            Their 95% intervals are in `without_low` and `without_high`, and likewise for `cost`,
            `approval` and `ratio`.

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
        breakdown = self._breakdown(by, reference)
        lines = by_group.summary(breakdown)
        if len(breakdown.columns) == 1:  # The labels stay as they are, and don't become text.
            lines["group"] = breakdown.groups["by 0"].infer_objects()
        return lines

    def _counts(self) -> pd.DataFrame:
        return by_group.counts(self._tables["main"], self._frozen)

    def explain(self, row: int | None = None, *, id: Hashable = None) -> str:
        """One row's plans, in plain sentences.

        Parameters
        ----------
        row : int, optional
            A position in X.
        id : optional
            An index label of X, instead of a position.

        Returns
        -------
        str
            The row's prediction, then its plans from the cheapest, one a line.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
        >>> print(result.explain(0))
        Row 0: the prediction is 30. Wanted: a prediction of at least 40.
        Raise Age to between 40 and 68 (now 30). The smallest such change gives 40. The changed ...
        """
        table = self._tables["main"]
        row = cells.row_named(row, id, table)
        lines = table[table["row"] == row].to_dict("records")
        return "\n".join(wording.sentences(lines, self._provenance))

    def _page(self, full: bool) -> Page:
        return pages.page({**self._digest(), "lines": self._tables["main"]}, self._provenance, full)

    def _digest(self) -> Tables:
        table = self._tables["main"]
        return {
            "summary": self.summary()[["group", "rows", *tables.STATUSES, "share_without"]],
            "features": tables.by_feature(table),
            "unproved": unproved(table),
            **({"sizes": tables.by_size(table)} if tables.holds_plans(table) else {}),
        }

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: Provenance) -> Result:
        names = digests[0].keys() & {"summary", "features", "unproved", "sizes"}
        whole = {name: pd.concat([each[name] for each in digests]) for name in names}
        whole["summary"] = tables.totals(whole["summary"])
        whole["features"] = whole["features"].groupby("feature", sort=False).sum().reset_index()
        if "sizes" in whole:
            whole["sizes"] = whole["sizes"].groupby("changes").sum().reset_index()
        return _Digest(whole | {"main": whole["summary"], "lines": listed(digests)}, provenance)


class _Digest(Result):
    _group_sections = staticmethod(by_group.sections)

    def _page(self, full: bool) -> Page:
        return pages.page(self._tables, self._provenance, full)
