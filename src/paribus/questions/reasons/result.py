"""The result of `reasons`."""

from collections.abc import Hashable

import pandas as pd

from paribus.core.docstrings import shared_parameters
from paribus.core.errors import Argument, InputError
from paribus.questions.reasons import by_group, pages
from paribus.report.page import Page
from paribus.report.text import beside, printable, who
from paribus.study import cells
from paribus.study.groups import Groups
from paribus.study.result import Reference, Result


class Reasons(Result):
    """What `reasons` returns: one line for each refused row and reason.

    Notes
    -----
    The columns of `to_frame()`:

    - `row`, `id`: the position in X, and its index label.
    - `rank`: from 1, the principal reason first.
    - `feature`, its `value` if it is a number or its `level` if it is a category, and the reason
      `code` that the schema gives it. A row for which nothing helps has one line, with no feature.
    - `effect`: how much the feature improves the output, by the `method`.
    - `flips`: whether this feature alone, within its bounds, can change the decision.
    - `actionable`: whether the schema lets the applicant make that change, or, if it does not flip,
      any change of it that helps.
    - `guarantee`: "exact", "bounded" or "sampled". Only an exact `flips` of False is a proof.
    - `sentence`: all that in words, with the feature's `label`.
    - `prediction`: the row's output.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
    >>> found = paribus.reasons(lambda X: X["Age"], X, want=paribus.Above(40))
    >>> found.to_frame()["sentence"][0]
    'Age is 30. At 40, the decision would change.'
    """

    _kind = "reasons"
    _group_sections = staticmethod(by_group.sections)

    def _counts(self) -> pd.DataFrame:
        return by_group.counts(self._tables)

    @shared_parameters
    def summary(self, by: "Groups | None" = None, reference: Reference = None) -> pd.DataFrame:
        """Count the refusals, and say how well the given reasons stand up.

        Parameters
        ----------
        {by, reference}

        Returns
        -------
        DataFrame
            One line per `group`: its `rows`, how many are `refused`, those for which `no_single`
            feature changes that, and the weakest `guarantee`. With `given=`, it counts the refused
            rows whose reasons were `tested`, those `given` reasons, the ones that are `missing`
            values, and the ones that `cannot_flip` the decision, with `share_cannot_flip` and its
            95% interval (`cannot_flip_low`, `cannot_flip_high`). It counts the tested rows in which
            a feature that can was `left_out`, with `share_left_out`, `left_out_low` and
            `left_out_high`, and in `all_left_out` those in which every such feature was.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> sent = [["Records", "Age"]] * 100
        >>> found = paribus.reasons(lambda X: X["Age"], X, want=paribus.Above(40), given=sent)
        >>> found.summary()[["share_cannot_flip", "left_out"]]
           share_cannot_flip  left_out
        0                0.5         0
        """
        return by_group.summary(self._breakdown(by, reference))

    def given(self) -> pd.DataFrame:
        """Each given reason, and each feature that was left out although it can flip the decision.

        Returns
        -------
        DataFrame
            `row`, `id`, `feature`, whether it was `given`, its `rank` if so, whether it `flips` the
            decision alone, and whether a given one is `missing`.

        Raises
        ------
        InputError
            If no reasons were given.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> sent = [["Records"]] * 100
        >>> found = paribus.reasons(lambda X: X["Age"], X, want=paribus.Above(40), given=sent)
        >>> found.given()[["row", "feature", "given", "flips"]].head(2)
           row  feature  given  flips
        0    0  Records   True  False
        1    0      Age  False   True
        """
        if "given" not in self._tables:
            raise InputError("No reasons were given. Ask again with ", Argument("given"), ".")
        given, rest = self._tables["given"], self._tables["left_out"]
        both = [given.assign(given=True), rest.assign(given=False, flips=True)]
        lines = pd.concat(both).sort_values("row", kind="stable", ignore_index=True)
        lines["id"] = self._tables["rows"]["id"].array.take(lines["row"].to_numpy())
        lines = lines.astype({"rank": "Int64", "missing": "boolean"})
        return lines[["row", "id", "feature", "given", "rank", "flips", "missing"]]

    def explain(self, row: int | None = None, *, id: Hashable = None) -> str:
        """One row's reasons, in plain sentences.

        Parameters
        ----------
        row : int, optional
            A position in X.
        id : optional
            An index label of X, instead of a position.

        Returns
        -------
        str
            The row's prediction, then its reasons, one a line.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
        >>> print(paribus.reasons(lambda X: X["Age"], X, want=paribus.Above(40)).explain(0))
        For row 0, the prediction is 30. Wanted: a prediction of at least 40.
        1. Age is 30. At 40, the decision would change.
        """
        rows, lines = self._tables["rows"], self._tables["main"]
        row = cells.row_named(row, id, rows.assign(row=rows.index))
        name, own = who(row, rows["id"].iloc[row]), lines[lines["row"] == row].to_dict("records")
        wanted = f"Wanted: {self._settings['want']}."
        if not own:
            return printable(f"{wanted} There is no refusal to explain for {name}.")
        output = beside(own[0]["prediction"], self._settings["cut_offs"])
        opening = f"For {name}, the {self.output} is {output}. {wanted}"
        return "\n".join(map(printable, [opening, *pages.sentences(own)]))

    def _page(self, full: bool) -> Page:
        return pages.page(self._tables, self.summary().iloc[0], self._provenance, full)
