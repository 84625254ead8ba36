"""The result of `compare`."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import pandas as pd

from paribus.core.aliases import Provenance
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import Argument, InputError
from paribus.questions.compare import affected, by_group, merging, outcomes, pages, tallies
from paribus.questions.compare.wording import is_but_for_rounding
from paribus.report.page import Page
from paribus.streaming.streamable import Streamable, listed
from paribus.study.breakdown import Breakdown
from paribus.study.groups import Grouping, Groups
from paribus.study.result import Reference, Result, Tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison(Streamable):
    """What `compare` returns: one line per row, and the largest difference with its witness.

    Notes
    -----
    The columns of `to_frame()`:

    - `row`, `id`: the position in X, and its index label.
    - `old`, `new`: each model's own output, and `change`, the new one minus the old.
    - `decision`, for classifiers or with `want`: "gains" if only the new model gives what is
      wanted, "loses" if only the old one does, and else "".
    - `approved_old`, `approved_new`, beside it: whether each model gives what is wanted.
    - `y` and `weight`, if given. For a classifier, `y` is 1 for the class that is compared.
    - `swap`, with a cut-off: "in" for a row that newly reaches it (old below, new at or above),
      "out" for one that no longer does, and "" for any other.
    - `near_status`, with the scope "near": "broken" if the models differ by more than the tolerance
      near the row, "proved" if they can't, and else "open". `near_worst` is the largest difference
      found there, and none is above `near_bound`.
    - `group`, with `by`.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
    >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
    >>> paribus.compare(old, new, X, cutoff=40).to_frame().columns.tolist()
    ['row', 'id', 'old', 'new', 'change', 'swap']
    """

    _kind = "comparison"
    _group_sections = staticmethod(by_group.sections)

    @property
    def worst(self) -> float:
        """The largest absolute difference that was found, by the models' own outputs.

        Returns
        -------
        float
            Among the inputs of the comparison's scope. `witness` has the input.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X).worst
        5.0
        """
        return float(self._provenance["difference"]["worst"])

    @property
    def bound(self) -> float:
        """A difference that no input exceeds, of all in the comparison's scope.

        It has an allowance for the models' rounding. A search that ends meets `worst` within that.

        Returns
        -------
        float
            Infinite where nothing is proved: with `scope="rows"`, or if a model can't be read.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X, scope="all").bound
        inf
        """
        return float(self._provenance["difference"]["bound"])

    @property
    def equivalent(self) -> bool:
        """Whether it is proved that no input in the comparison's scope parts the two models.

        Returns
        -------
        bool
            True only if `bound` is within `tolerance` and the models decide alike, so never with
            `scope="rows"`.

        Examples
        --------
        >>> import paribus
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(100)
        >>> old, new = (DecisionTreeRegressor(max_depth=n).fit(X, X["Age"] > 40) for n in (1, 3))
        >>> paribus.compare(old, new, X, scope="all").equivalent
        True
        """
        return bool(self._provenance["difference"]["status"] == "equivalent")

    @property
    def equivalent_but_for_rounding(self) -> bool:
        """Whether it is proved that the models agree everywhere except within rounding of
        thresholds, as a faithful export in float32 does with its source.

        Returns
        -------
        bool
            Also True if they are `equivalent`. The given rows that are affected are those whose
            `change` exceeds the `tolerance`, and the printed result counts them.

        Examples
        --------
        >>> import paribus
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(100)
        >>> old, new = (DecisionTreeRegressor().fit(X, X["Age"] > age) for age in (40, 50))
        >>> paribus.compare(old, new, X, scope="all").equivalent_but_for_rounding
        False
        """
        return self.equivalent or is_but_for_rounding(self._provenance)

    @property
    def tolerance(self) -> float:
        """The difference that counted as none.

        Returns
        -------
        float
            The tolerance that was given, or else the default.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X, tolerance=0.5).tolerance
        0.5
        """
        return float(self._settings["tolerance"])

    def witness(self) -> pd.DataFrame:
        """The input on which the models differ by `worst`, as their own `predict` confirmed.

        It keeps as much of a real row as it can. The printed result says which, and what differs.
        Where the outputs agree and only the decisions differ, it is an input that shows that.

        Returns
        -------
        DataFrame
            One row, with the columns of X that either model needs.

        Raises
        ------
        InputError
            If the rows are images, which have no columns.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X, scope="all").witness()["Records"].item()
        'yes'
        """
        if self._tables["witness"].empty:
            row = self._provenance["difference"]["near"]
            raise InputError(f"The witness is row {row} of X, which has no columns. Take it there.")
        return self._tables["witness"].copy()

    def regions(self) -> pd.DataFrame:
        """A few regions of inputs in which the two models decide differently.

        Returns
        -------
        DataFrame
            One line per region. Its `conditions` are in plain words, and leave any other feature
            free. Every input that meets them is swapped the way that `swap` says. `rows` counts
            those of X that do. There may be other such inputs, outside these regions. With
            `want` in place of a cut-off, the lines are those of `affected`.

        Raises
        ------
        InputError
            If the comparison had no `want`, and no cut-off or not `scope="all"`.

        Examples
        --------
        >>> import paribus
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(200)
        >>> old, new = (DecisionTreeRegressor().fit(X, X["Age"] > age) for age in (40, 30))
        >>> paribus.compare(old, new, X, cutoff=0.5, scope="all").regions()[["swap", "conditions"]]
          swap            conditions
        0   in  Age is from 31 to 40
        """
        if self._settings["cutoff"] is None and self._settings.get("want") is not None:
            return self.affected()
        if self._settings["cutoff"] is None or self._settings["scope"] != "all":
            start = "Regions are sought at a cut-off, among all inputs. Compare again with "
            raise InputError(start, Argument("cutoff"), " and ", Argument("scope"), '"all".')
        empty = pd.DataFrame(columns=["swap", "conditions", "rows"])
        return self._tables.get("regions", empty).copy()

    def affected(self) -> pd.DataFrame:
        """Who is affected, in a few descriptions of at most three conditions each.

        They are chosen to cover many of the affected rows and few others, and prove nothing.
        Where the features describe under half, a range of the old model's score is given too.

        Returns
        -------
        DataFrame
            One line per description. Its `way` is "gains" or "loses"; with only a cut-off "in" or
            "out"; and with no decision "rises" or "falls". Of the `covered` rows that meet its
            `conditions`, so many `rows` are affected that way, out of a `total` in X.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X).affected()[["way", "conditions"]]
             way        conditions
        0  rises  Records is 'yes'
        """
        return self._tables.get("affected", pd.DataFrame(columns=affected.COLUMNS)).copy()

    def performance(self) -> pd.DataFrame:
        """How well each model predicts `y`, by the rows whose outcome is known.

        Returns
        -------
        DataFrame
            One line per `measure`: its value for the `old` and the `new` model, and their `change`
            with its paired 95% interval (`change_low`, `change_high`). An outcome of two values
            gets the AUC and the binomial deviance. Positive amounts get the gamma deviance, those
            with zeros the Poisson deviance, and any others the squared error. A deviance is a mean.

        Raises
        ------
        InputError
            If the comparison had no `y`.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X, y=X["Age"] > 40).performance()[["measure", "old"]]
          measure  old
        0     AUC  1.0
        """
        return self._from_y("performance")

    def outcomes(self) -> pd.DataFrame:
        """What happened to those who gain and lose, beside those whom both models treat alike.

        Returns
        -------
        DataFrame
            A line for each `decision`: "gains", "loses", "both" (approve) and "neither".
            Of its `rows` with a known outcome, the `mean` one and its 95% interval (`mean_low`,
            `mean_high`). For classifiers that is the share of the class that is compared.

        Raises
        ------
        InputError
            If the comparison had no `y`, or no decisions.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> comparison = paribus.compare(old, new, X, want=paribus.Above(40), y=X["Age"] > 38)
        >>> comparison.outcomes()["decision"].tolist()
        ['gains', 'loses', 'both', 'neither']
        """
        return self._from_y("outcomes")

    def _from_y(self, name: str) -> pd.DataFrame:
        if name in self._figures:
            return self._figures[name].copy()
        lacking = "want" if "y" in self._tables["main"] else "y"
        raise InputError(f"For the {name}, compare again with ", Argument(lacking), ".")

    def percent_changes(self) -> pd.DataFrame:
        """The distribution of the percentage changes of a price.

        Returns
        -------
        DataFrame
            One line per band, from `low` to `high` per cent: its `rows`, their `weight`, and its
            `share` of all weight. A change on an edge is in the band nearer to none. A row whose
            old price is 0 is in no band.

        Raises
        ------
        InputError
            If the outputs are no prices: the models are classifiers, or give negative values.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> bands = paribus.compare(old, new, X).percent_changes()
        >>> bands.loc[bands["share"].idxmax(), ["low", "high"]].tolist()
        [-1.0, 1.0]
        """
        if "bands" not in self._figures:
            raise InputError("Only positive amounts have percentage changes. See to_frame().")
        bands = self._figures["bands"]
        return bands.assign(share=bands["weight"] / bands["weight"].sum())

    def effects(self) -> pd.DataFrame:
        """Each feature's effect in both models, with those that changed first.

        The feature moves as in `probe`, by a tenth of its span or to any level, in up to 1,000 of
        the rows.

        Returns
        -------
        DataFrame
            One line per `feature`. `old_effect` and `new_effect` are the mean range of the output.
            `old_direction` and `new_direction` are "increasing", "decreasing", "mixed", "flat", or
            for a category "varies". `change` is "reversed", "added", "removed", "stronger",
            "weaker" or "same". A feature that only one model uses is "added" or "removed", however
            small its effect. Of its `rows`, `reversed` counts those in which the two models go
            opposite ways. `guarantee` is "exact" or "sampled".

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X).effects()[["feature", "change", "new_effect"]].head(1)
           feature change  new_effect
        0  Records  added         5.0
        """
        return self._tables["effects"].copy()

    @shared_parameters
    def summary(self, by: "Groups | None" = None, reference: Reference = None) -> pd.DataFrame:
        """Add up the changes, for all rows or by group. By default the groups are `compare`'s.

        Parameters
        ----------
        {by, reference}

        Returns
        -------
        DataFrame
            One line per `group`: its `rows`, `mean_old`, `mean_new`, `mean_change` with its 95%
            interval (`change_low`, `change_high`), and the largest absolute change, `max_change`.
            With a cut-off, the counts `reached_old`, `reached_new`, `swap_in` and `swap_out`, and
            `share_swapped` with its 95% Wilson interval (`share_low`, `share_high`). With
            decisions, the counts `gains` and `loses`, and for each model `approved`,
            `approval_rate` and its `ratio` to that of the `reference` group, with their intervals,
            as in `approval_rate_new` and `ratio_low_old`. For a price, the group's `weight` and the
            `percent_change` of its weighted total.

        Raises
        ------
        InputError
            If the column is unknown, or the result was loaded and has other groups.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X).summary(by="Records")[["group", "mean_change"]]
          group  mean_change
        0    no          0.0
        1   yes          5.0
        """
        breakdown = self._kept if by is None else None
        breakdown = breakdown.against(reference) if breakdown else self._breakdown(by, reference)
        return tallies.summarise(breakdown)

    def plot(self) -> "Figure":
        """Draw each row's new output against its old one.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which pyplot does not hold.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X, cutoff=40).plot().savefig("comparison.png")
        """
        from paribus.questions.compare import plots

        return plots.outputs(self._tables["main"], self._provenance)

    def _counts(self) -> pd.DataFrame:
        return tallies.counts(self._tables["main"], self._provenance)

    @property
    def _kept(self) -> Breakdown | None:
        """A result of release 0.2 has its groups only as a column."""
        lines, kept = self._tables["main"], super()._kept
        if kept is not None or "group" not in lines:
            return kept
        labels = pd.DataFrame({self._settings["by"]: lines["group"]})
        return Breakdown.of(Grouping.of(labels), self._counts())

    def _grouped(self, by: "Groups | None", reference: Reference = None) -> Self:
        """With each row's group as a column too, where X is at hand."""
        if by is None or self._given is None:
            return super()._grouped(by, reference)
        grouping = Grouping.of(self._labels(by))
        breakdown = Breakdown.of(grouping, self._counts()).against(reference)
        return self._naming(grouping)._keeping(breakdown)

    def _naming(self, grouping: Grouping) -> Self:
        lines = self._tables["main"]
        lines = lines.assign(group=grouping.of_rows().array[lines["row"].to_numpy()])
        provenance = self._provenance | {
            "settings": {**self._settings, "by": ", ".join(grouping.columns)}
        }
        return type(self)({**self._tables, "main": lines}, provenance, given=self._given)

    @cached_property
    def _figures(self) -> Tables:
        lines = self._tables["main"]
        return {**tallies.digest(lines, self._provenance), **outcomes.tables(lines)}

    def _page(self, full: bool) -> Page:
        return pages.page({**self._tables, **self._figures}, self._provenance, full)

    def _digest(self) -> Tables:
        own = {name: table for name, table in self._tables.items() if name != "main"}
        verdict = pd.DataFrame([self._provenance["difference"]], dtype=object)
        return {**own, **tallies.digest(self._tables["main"], self._provenance), "verdict": verdict}

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: Provenance) -> Result:
        tables, provenance = merging.merged(digests, provenance)
        tables |= tallies.merged(digests, provenance)
        lines = listed(digests)
        summary = tallies.summarise(Breakdown.whole(tables["totals"].drop(columns="place")))
        tables |= {**outcomes.tables(lines), "lines": lines, "main": summary}
        return _Digest(tables, provenance)

    @classmethod
    def _joined(cls, parts: Sequence[Tables], provenance: Provenance) -> Self:
        tables, provenance = merging.merged(parts, provenance)
        return cls({"main": listed(parts), **tables}, provenance)


class _Digest(Result):
    _group_sections = staticmethod(by_group.sections)

    def _page(self, full: bool) -> Page:
        return pages.page({**self._tables, "main": self._tables["lines"]}, self._provenance, full)
