"""The result of `review`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from paribus.core.aliases import FilePath, Provenance
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError
from paribus.core.pickling import PublicName
from paribus.questions.audit.result import Audit
from paribus.questions.check.result import CheckReport
from paribus.questions.compare.result import Comparison
from paribus.questions.probe.result import Findings
from paribus.questions.reasons.result import Reasons
from paribus.questions.recourse.result import Recourse
from paribus.questions.review import document, files, findings, groups
from paribus.questions.shortcuts.result import Shortcuts
from paribus.report.labels import labelled
from paribus.report.page import Page
from paribus.study.groups import Groups
from paribus.study.result import Reference, Result, Tables

_CLASSES: dict[str, type[Result]] = {
    "check": CheckReport,
    "compare": Comparison,
    "probe": Findings,
    "recourse": Recourse,
    "reasons": Reasons,
    "audit": Audit,
    "stability": CheckReport,
    "shortcuts": Shortcuts,
}


class Review(Result):
    """What `review` returns: one line for each finding, failures first.

    Notes
    -----
    The columns of `to_frame()`:

    - `topic`: "rules", "knock-outs", "groups", "stability", "previous model", "outcomes",
      "recourse", "reasons", "effects", "SHAP", "shortcuts", "proof" or "columns".
    - `status`: "failed", "undecided", "warning", "passed" or "note". Only rules pass or fail.
    - `finding`: in plain sentences.

    Examples
    --------
    >>> import paribus
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(100)
    >>> model = DecisionTreeRegressor().fit(X, X["Age"] > 40)
    >>> paribus.review(model, X, want=paribus.Above(0.5)).to_frame().columns.tolist()
    ['topic', 'status', 'finding']
    """

    _kind = "review"

    @classmethod
    def _of(cls, parts: Mapping[str, Result], provenance: Provenance) -> Self:
        own = {"results": {verb: part._provenance for verb, part in parts.items()}}
        with labelled(provenance["schema"]):
            return cls({"main": findings.table(parts, provenance)}, provenance | own, parts)

    def _grouped(self, by: "Groups | None", reference: Reference = None) -> Self:
        """Each verb's result keeps its own counts of the groups, and nobody's own label."""
        if by is None and reference is None:
            return self
        parts = self.results
        verbs = groups.grouped_verbs(list(parts))
        if "check" in parts and "tested" not in parts["check"]._tables:  # Release 0.2 kept no rows.
            verbs.remove("check")
        if not verbs:
            raise InputError("Only rules and a previous model have groups here. Leave out by=.")
        parts |= {verb: Result._grouped(parts[verb], by, reference) for verb in verbs}
        return self._of(parts, self._provenance)

    def _stored(self) -> Tables:
        """Each verb's tables are under its name, as in "probe/main"."""
        return dict(self._tables) | {
            f"{verb}/{name}": table
            for verb, part in (self._context or {}).items()
            for name, table in part._stored().items()
        }

    def __reduce__(self) -> tuple[PublicName, tuple[Any, ...]]:
        return PublicName(type(self).__name__), (self._stored(), self._provenance)

    @property
    def results(self) -> dict[str, Any]:
        """What each verb returned.

        Returns
        -------
        dict
            Under "check" if there were rules, and "compare" if there was a previous model. For a
            table also "probe" and "audit", and with a `want` "recourse", "reasons" and "stability",
            which is a `CheckReport`. For images and texts, "shortcuts".

        Examples
        --------
        >>> import paribus
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(100)
        >>> model = DecisionTreeRegressor().fit(X, X["Age"] > 40)
        >>> list(paribus.review(model, X, want=paribus.Above(0.5)).results)
        ['probe', 'recourse', 'reasons', 'audit', 'stability']
        """
        if self._context is not None:
            return dict(self._context)
        return {verb: self._stored_result(verb) for verb in self._provenance["results"]}

    def _stored_result(self, verb: str) -> Result:
        names = [name.partition("/") for name in self._tables]
        tables = {own: self._tables[f"{verb}/{own}"] for of, _, own in names if of == verb}
        return _CLASSES[verb](tables, self._provenance["results"][verb])

    @property
    def passed(self) -> bool:
        """Whether no rule failed or is undecided.

        Returns
        -------
        bool
            True also if there were no rules. The other findings are for a person to judge.

        Examples
        --------
        >>> import paribus
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(100)
        >>> model, rule = DecisionTreeRegressor().fit(X, X["Age"] > 40), paribus.Rule("Age", "flat")
        >>> paribus.review(model, X, want=paribus.Above(0.5), rules=rule).passed
        False
        """
        return not self._tables["main"]["status"].isin(["failed", "undecided"]).any()

    @shared_parameters
    def report(
        self, path: FilePath, by: "Groups | None" = None, reference: Reference = None
    ) -> None:
        """Write the document, and beside it the saved result of each verb.

        It is one HTML file that needs no network and no scripts, and prints to A4. Without `by`, it
        has the groups that `review` was given.

        Parameters
        ----------
        path : str or path-like
            The file to write, ending in .html. Beside "review.html" go "review.probe.parquet" and
            so on, which `paribus.load` opens. The document has their hashes.
        {by, reference}

        Raises
        ------
        InputError
            If one of those names is taken by a file that is no part of an earlier review, or a file
            can't be written. Nothing is changed then.

        Examples
        --------
        >>> import paribus
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(100)
        >>> model = DecisionTreeRegressor().fit(X, X["Age"] > 40)
        >>> paribus.review(model, X, want=paribus.Above(0.5)).report("review.html")
        >>> len(paribus.load("review.probe.parquet").to_frame())
        200
        """
        if by is None and "groups" in self._tables:  # Release 0.2 kept each row's label.
            by = self._tables["groups"]["group"].rename(self._settings["by"])
        review = self._grouped(by, reference)
        files.write(Path(path), review.results, review._document)

    def _document(self, hashes: Mapping[str, str]) -> str:
        from paribus.report import html

        with self._labelled():
            return html.document(document.page(self._provenance, self.results, hashes))

    def _page(self, full: bool) -> Page:
        if full:
            return document.page(self._provenance, self.results, {})
        return document.summary(self._tables, self._provenance, self.results)
