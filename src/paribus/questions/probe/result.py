"""The result of `probe`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Self, get_args

import pandas as pd

from paribus.core.aliases import Provenance, Record
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, one_of
from paribus.data.neighbourhoods import FeatureLike, position_of
from paribus.questions.probe import by_group, levels, pages, plots, tallies
from paribus.questions.probe.curves import curve_frame, curve_of
from paribus.report.curves import stored
from paribus.report.page import Page
from paribus.streaming.streamable import Streamable, listed
from paribus.study import cells
from paribus.study.groups import Groups
from paribus.study.result import Result, Tables
from paribus.study.solver import LineSolver
from paribus.study.witness import Witness, witness_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WitnessKind = Literal["range", "rise", "fall"]


class Findings(Streamable):
    """What `probe` returns: one line per row and feature.

    Curves and witnesses are computed when asked for. They need the model, so findings that were
    loaded from a file have none.

    Notes
    -----
    The columns of `to_frame()`:

    - `row`, `id`: the position in X, and its index label.
    - `feature`, and its `value` if it is a number or its `level` if it is a category.
    - `output`, `prediction`: the number under study in words, and its value for the row.
    - `left`, `right`: the ends of the neighbourhood.
    - `lowest`, `highest`: the least and the greatest output there.
    - `rise`, `fall`: the most that the output goes up, and down, from one value to a larger one.
    - `trend`: the mean output above the value, minus the mean below it.
    - `verdict`: "flat", "increasing", "decreasing" or "mixed", by which of `rise` and `fall` exceed
      the tolerance. A category is "flat" or "varies". It is "missing" if the number is, and
      "untested" if there is no other value to take.
    - `guarantee`: "exact", "bounded" (to within `error_bound`) or "sampled".
    - `edited`, for texts: the words of the alternative that moves the output most, in brackets.
    - `new_class`, for a classifier of texts or images: another class that comes out on top, or
      None. Every alternative of an edit is tried, and a path at its ends and its extremes.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
    >>> findings.to_frame()[["lowest", "highest", "verdict"]].head(1)
       lowest  highest     verdict
    0     7.5      8.5  increasing
    """

    _kind = "findings"
    _group_sections = staticmethod(by_group.sections)

    @property
    def tolerance(self) -> float:
        """The change of the output that counted as none.

        Returns
        -------
        float
            The tolerance that was given, or else 1% of the output's span.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> paribus.probe(lambda X: X["Age"], X, features="Age", tolerance=0.5).tolerance
        0.5
        """
        return float(self._settings["tolerance"])

    @shared_parameters
    def summary(self, by: "Groups | None" = None) -> pd.DataFrame:
        """Count the verdicts of each feature.

        Parameters
        ----------
        {by}

        Returns
        -------
        DataFrame
            One line per `feature`: its `rows`, a count for each verdict, `mean_range` and
            `max_range` of the output (highest minus lowest), and the weakest `guarantee`. With
            `by`, one line per `group` and feature, which also counts the rows whose output it
            `moved`, with `share_moved` and its 95% interval (`moved_low`, `moved_high`).

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.summary()[["feature", "flat", "increasing"]]
          feature  flat  increasing
        0  Amount     0         100
        """
        if by is None:
            return tallies.summarise(self._tables["main"])
        return by_group.summary(self._breakdown(by))

    def _counts(self) -> pd.DataFrame:
        return by_group.counts(self._tables["main"])

    def levels(self, feature: FeatureLike | None = None) -> pd.DataFrame:
        """Give every row each level of a category, an edit or a change, and compare the means.

        Parameters
        ----------
        feature : str, int, edit or Change, default=None
            One of those that were probed. By default all, but for categories of over 100 levels.

        Returns
        -------
        DataFrame
            One line per `feature` and `level`: the `rows` that can take it; their `mean` output
            there; its mean `change` from the rows as they are; and `flips`, the share whose
            decision changes, or NaN for a regressor. Each has a 95% interval, as `mean_low` to
            `mean_high`. Texts that an edit does not touch are left out.

        Raises
        ------
        InputError
            If the feature has no levels, or a loaded result does not hold them.

        Examples
        --------
        >>> import paribus
        >>> def score(texts):
        ...     return [0.7 if "John" in text else 0.5 for text in texts]
        >>> name = paribus.Swap("name", ["John", "Jamal"])
        >>> findings = paribus.probe(score, ["John is here.", "Ask John."], features=name)
        >>> findings.levels()[["level", "rows", "mean", "change"]]
           level  rows  mean  change
        0   John     2   0.7     0.0
        1  Jamal     2   0.5    -0.2
        """
        sums = self._level_sums()
        if feature is not None:
            names = self.summary()["feature"].tolist()
            at = position_of(feature, names)
            sums = sums[sums["feature"] == names[at]].reset_index(drop=True)
            if sums.empty:
                sums = levels.sums_of(self._with_model(f"The levels of {names[at]!r}"), [at])
        return levels.table_of(sums, self._provenance["scale"])

    def _level_sums(self) -> pd.DataFrame:
        """Those of a table are left until they are wanted, since they cost further queries."""
        if "levels" not in self._tables:
            solver = self._with_model("The table of levels")
            sums = levels.sums_of(solver, levels.usual_axes(solver))
            vars(self)["_lazy_tables"] = {**self._tables, "levels": sums}
        return self._tables["levels"]

    def curve(self, row: int, feature: FeatureLike) -> pd.DataFrame:
        """One row's output along one feature.

        Parameters
        ----------
        row : int
            A position in X, and not an index label.
        feature : str, int, Patch, Overlay or Noise
            One of the features that were probed.

        Returns
        -------
        DataFrame
            The `prediction` at each `value` or `level` that matters: both ends of each step, each
            corner of a network, or each point that was asked.

        Raises
        ------
        InputError
            If the row or the feature is unknown, the value is missing, or the result was loaded.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.curve(0, "Amount")["prediction"].iloc[[0, -1]].tolist()
        [7.5, 8.5]
        """
        return curve_frame(self._with_model("A curve or a witness"), row, feature)

    def witness(self, row: int, feature: FeatureLike, kind: WitnessKind = "range") -> Witness:
        """The two inputs that show a finding, replayed through the model.

        Parameters
        ----------
        row : int
            A position in X, and not an index label.
        feature : str, int, Patch, Overlay or Noise
            One of the features that were probed.
        kind : {"range", "rise", "fall"}, default="range"
            Whether to show the whole range of the output, its largest rise or its largest fall.

        Returns
        -------
        Witness
            Both inputs, and the model's outputs for them.

        Raises
        ------
        InputError
            If the row or the feature is unknown, the value is missing, or the result was loaded.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.witness(0, "Amount", kind="rise").values
        (750, 850)
        """
        one_of("kind", kind, get_args(WitnessKind))
        solver: LineSolver = self._with_model("A curve or a witness")
        return witness_of(curve_of(solver, row, feature), solver.study.oracle, kind)

    def plot(self, row: int | None = None, feature: FeatureLike | None = None) -> "Figure":
        """Draw the verdicts of all rows, or response curves.

        Parameters
        ----------
        row : int, default=None
            Draw this row's curves. For an image, draw the image, its direct map and its strongest
            witness, and for a sequence the same over time.
        feature : str, int, Patch, Overlay or Noise, default=None
            Draw this feature's curves: for `row`, or else for up to six rows that range from the
            least to the most affected. With neither argument, the verdicts are drawn.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which pyplot does not hold.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.plot(0, "Amount").savefig("curve.png")
        """
        from paribus.report import charts

        if row is None and feature is None:
            return charts.verdicts(self.summary())
        solver: LineSolver = self._with_model("A response curve")
        table = self._tables["main"]
        if feature is None and not solver.study.table.kind.has_columns:
            assert row is not None
            return plots.image_figure(solver, table, row, {})
        names = [axis.name for axis in solver.neighbourhoods.axes]
        names = names if feature is None else [names[position_of(feature, names)]]
        if row is None:
            lines = plots.representative_rows(table[table["feature"] == names[0]], 6)
        else:
            cells.local_row(row, solver.study.table.positions)
            lines = table[(table["row"] == row) & table["feature"].isin(names)]
        return charts.responses([plots.response(solver, line) for line in _records(lines)])

    def _stored(self) -> Tables:
        solver: LineSolver | None = self._context
        if solver is None or not solver.study.table.kind.is_table:
            return self._tables
        curves = stored(plots.examples(solver, self._tables["main"]))
        examples = {"curves": curves, **self._reversal(self._tallies())}
        return {"levels": self._level_sums(), **self._tables, **examples}

    def _reversal(self, tallied: Tables) -> Tables:
        solver: LineSolver | None = self._context
        if solver is None or not solver.study.table.kind.is_table:
            return {}
        return {"reversal": plots.largest_reversal(solver, self._tables["main"], tallied)}

    def _tallies(self) -> Tables:
        return {"summary": self.summary(), "moves": tallies.moves(self._tables["main"])}

    def _page(self, full: bool) -> Page:
        tables = self._stored() if full else self._tables
        digest = {**tables, **self._tallies(), "lines": tables["main"]}
        page = pages.page(digest, self._provenance, full)
        if full and self._context is not None and not self._context.study.table.kind.has_columns:
            images = plots.images(self._context, tables["main"])
            return Page(page.title, page.lead, [page.sections[0], images, *page.sections[1:]])
        return page

    def _digest(self) -> Tables:
        is_first = self._tables["main"]["row"].iloc[0] == 0
        digest = {**self._tallies(), "levels": self._level_sums()}
        digest |= self._reversal(digest)
        return digest | ({"curves": self._stored()["curves"]} if is_first else {})

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: Provenance) -> Result:
        summary = tallies.merged([each["summary"] for each in digests])
        whole = {"main": summary, "summary": summary, "lines": listed(digests)}
        whole["moves"] = tallies.largest([each["moves"] for each in digests])
        return _Digest({**digests[0], **whole, **_merged_details(digests)}, provenance)

    @classmethod
    def _joined(cls, parts: Sequence[Tables], provenance: Provenance) -> Self:
        curves = {name: table for name, table in parts[0].items() if name == "curves"}
        return cls({"main": listed(parts), **curves, **_merged_details(parts)}, provenance)


class _Digest(Result):
    _group_sections = staticmethod(by_group.sections)

    def _page(self, full: bool) -> Page:
        return pages.page(self._tables, self._provenance, full)


def _merged_details(parts: Sequence[Tables]) -> Tables:
    """Release 0.2 kept none of them."""
    details = {}
    if all("levels" in part for part in parts):
        details["levels"] = levels.merged([part["levels"] for part in parts])
    if all("reversal" in part for part in parts):
        details["reversal"] = listed(parts, "reversal")
    return details


def _records(lines: pd.DataFrame) -> list[Record]:
    lines = lines[lines["verdict"] != "missing"]
    if lines.empty:
        raise InputError(
            "There is nothing to draw, since the value is missing. Choose another row."
        )
    return list(lines.to_dict("records"))
