"""The result of `compare`."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from paribus.core.aliases import FilePath
from paribus.core.errors import Argument, InputError
from paribus.questions.compare import pages, tallies
from paribus.report.page import Page
from paribus.study import groups
from paribus.study.result import Result, write_report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison(Result):
    """What `compare` returns: one line per row, and the largest difference with its witness.

    Notes
    -----
    The columns of `to_frame()`:

    - `row`, `id`: the position in X, and its index label.
    - `old`, `new`: each model's own output, and `change`, the new one minus the old.
    - `swap`, with a cut-off: "in" for a row that newly reaches it (old below, new at or above),
      "out" for one that no longer does, and "" for any other.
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

    @property
    def worst(self) -> float:
        """The largest absolute difference that was found, by the models' own outputs.

        Returns
        -------
        float
            Among the rows, or with `scope="all"` among all inputs. `witness` has the input.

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
        """A difference that no input exceeds, of all that the schema allows.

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
        """Whether it is proved that no input that the schema allows parts the two models.

        Returns
        -------
        bool
            True only if `bound` is within `tolerance`, so never with `scope="rows"`. The models
            are known to differ only where `worst` is above it.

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
            those of X that do. There may be other such inputs, outside these regions.

        Raises
        ------
        InputError
            If the comparison had no cut-off, or not `scope="all"`.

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
        if self._settings["cutoff"] is None or self._settings["scope"] != "all":
            start = "Regions are sought at a cut-off, among all inputs. Compare again with "
            raise InputError(start, Argument("cutoff"), " and ", Argument("scope"), '"all".')
        empty = pd.DataFrame(columns=["swap", "conditions", "rows"])
        return self._tables.get("regions", empty).copy()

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
            "weaker" or "same". Of its `rows`, `reversed` counts those in which the two models go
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

    def summary(self, by: "groups.Groups | None" = None) -> pd.DataFrame:
        """Add up the changes, for all rows or by group.

        Parameters
        ----------
        by : str, int or array-like, default=None
            A column of X, or one label per row. Numbers with more than 12 values are cut into five
            ranges. By default the `by` of `compare`, or else one group of all rows.

        Returns
        -------
        DataFrame
            One line per `group`: its `rows`, `mean_old`, `mean_new`, `mean_change` with its 95%
            interval (`change_low`, `change_high`), and the largest absolute change, `max_change`.
            With a cut-off, the counts `reached_old`, `reached_new`, `swap_in` and `swap_out`, and
            `share_swapped` with its 95% Wilson interval (`share_low`, `share_high`).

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
        return tallies.summarise(self._tables["main"], self._groups(by), self._settings["cutoff"])

    def _groups(self, by: "groups.Groups | None") -> pd.Series | None:
        lines = self._tables["main"]
        if by is None or (groups.is_name(by) and str(by) == self._settings["by"]):
            return lines.get("group")
        given = self._with_model("A column of X") if groups.is_name(by) else None
        return groups.groups_of(by, given, len(lines))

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

        return plots.outputs(self._tables["main"], self._settings["cutoff"], self.output)

    def report(self, path: FilePath, by: "groups.Groups | None" = None) -> None:
        """Write one HTML page that needs no network and no scripts.

        Parameters
        ----------
        path : str or path-like
            The file to write, ending in .html.
        by : str, int or array-like, default=None
            The groups to show, as for `summary`.

        Raises
        ------
        InputError
            If the name has another ending, or the file can't be written.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> old, new = lambda X: X["Age"], lambda X: X["Age"] + 5 * (X["Records"] == "yes")
        >>> paribus.compare(old, new, X, cutoff=40).report("comparison.html", by="Age")
        """
        write_report(Path(path), self._page(True, by), self._provenance)

    def _page(self, full: bool, by: "groups.Groups | None" = None) -> Page:
        name = self._settings["by"] if by is None else groups.name_of(by)
        summary = None if name is None else (name, self.summary(by))
        return pages.page(self._tables, self._provenance, summary, full)
