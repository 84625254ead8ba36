"""The result of `reasons`."""

from collections.abc import Hashable, Sequence
from typing import Self

import pandas as pd

from paribus.core.aliases import Provenance
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import Argument, InputError
from paribus.questions.reasons import by_group, pages, tallies
from paribus.report.page import Page
from paribus.report.text import beside, printable, who
from paribus.streaming.streamable import Streamable, listed, unproved
from paribus.study import cells
from paribus.study.breakdown import Breakdown
from paribus.study.groups import Groups
from paribus.study.result import Reference, Result, Tables

_COUNTED = ("unsound", "knock-outs")
"""Tables with a line for each feature or knock-out, which add up over partitions."""


class Reasons(Streamable):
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
    - `new_value` or `new_level`: the nearest that changes it in the way that `helps` ("up" or
      "down"), and lasts over the margin. If there is none, it is the nearest that changes it at
      all, and the line is marked as `against_sense` or as `narrow`.
    - `actionable`: whether the schema lets the applicant make that change, or, if it does not flip,
      any change of it that helps.
    - `guarantee`: "exact", "bounded" or "sampled". Only an exact `flips` of False is a proof.
    - `sentence`: all that in words, with the feature's `label`.
    - `prediction`: the row's output.
    - `knock_out`: whether the line is about a policy's rule, whose name is then its `feature`.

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
    _per_row = ("rows", "given", "left_out")

    def _counts(self) -> pd.DataFrame:
        return by_group.counts(self._tables, self._provenance.get("first_row", 0))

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
            feature changes that, those that some feature changes only `against_sense` or in a
            `narrow` range, and the weakest `guarantee`. It has the approval rates of
            `Recourse.summary`.

            With `given=`, it counts the refused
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
        digest = {**self._tables, **self._digest(), "lines": self._tables["main"]}
        return pages.page(digest, self._provenance, full)

    def _digest(self) -> Tables:
        tables = self._tables
        digest = {"sums": self._breakdown(None).totals().drop(columns="place")}
        digest["unproved"] = unproved(tables["main"])
        digest["features"] = tallies.by_feature(tables["main"])
        digest |= {name: tallies.added([tables[name]]) for name in _COUNTED if name in tables}
        if "given" in tables:
            digest["given features"] = tallies.given_by_feature(tables)
        return digest

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: Provenance) -> Result:
        names = digests[0].keys() & {"features", "given features", *_COUNTED}
        whole = {name: tallies.added([each[name] for each in digests]) for name in names}
        whole |= {
            name: pd.concat([each[name] for each in digests]) for name in ("sums", "unproved")
        }
        whole["main"] = by_group.summary(Breakdown.whole(whole["sums"]))
        whole |= {name: listed(digests, name) for name in cls._per_row if name in digests[0]}
        return _Digest(whole | {"lines": listed(digests)}, provenance)

    @classmethod
    def _joined(cls, parts: Sequence[Tables], provenance: Provenance) -> Self:
        whole = {name: listed(parts, name) for name in ("main", *cls._per_row) if name in parts[0]}
        for name in parts[0].keys() & _COUNTED:
            whole[name] = tallies.added([each[name] for each in parts])
        return cls(whole, provenance)


class _Digest(Result):
    _group_sections = staticmethod(by_group.sections)

    def _page(self, full: bool) -> Page:
        return pages.page(self._tables, self._provenance, full)
