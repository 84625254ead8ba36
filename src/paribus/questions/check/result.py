"""The result of `check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import pandas as pd

from paribus.core.aliases import FilePath, Provenance
from paribus.core.errors import InputError, ParibusError
from paribus.core.pickling import public
from paribus.data.neighbourhoods import position_of
from paribus.files import ownership
from paribus.questions.check import tallies, wording
from paribus.questions.check.rules import Rule
from paribus.questions.check.tallies import WorstCase
from paribus.report.curves import restored
from paribus.report.page import Page
from paribus.streaming.streamable import Streamable
from paribus.study.result import Tables
from paribus.study.witness import Witness


@public
class CheckError(ParibusError, AssertionError):
    """Some rules did not pass. It is an `AssertionError`, so a test runner reports a failure.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> rule = paribus.Rule("Age", "never-increases", name="age never hurts")
    >>> report = paribus.check(lambda X: X["Age"] / 100, X, [rule])
    >>> try:
    ...     report.raise_for_failures()
    ... except paribus.CheckError as error:
    ...     print(error)
    FAILED: age never hurts. ...
    """


class CheckReport(Streamable):
    """What `check` returns: one line per rule.

    Notes
    -----
    The columns of `to_frame()`:

    - `rule`, `feature`, `scope`, `output`: the rule's name, and what it is about.
    - `status`: "passed", "failed" or "undecided".
    - `rows`, `violations`, `skipped`: the rows that were tested, that break the rule, and whose
      value is missing or can't move.
    - `worst`, `bound`: the largest violation that was found, and one that none exceeds. `bound`
      is missing where the model could only be sampled.
    - `guarantee`: "exact", "bounded" or "sampled".
    - `unproved`, `within_rounding`: the rows on which queries saw no violation, which is no proof,
      and those on which the model's rounding hides the answer.
    - `flips`: the rows whose decision at the rule's `cutoff` flips against the rule.
    - `low`, `high`: the least and the greatest value tested.
    - `witness_row`, `witness_id`, `witness_from`, `witness_to`, `output_from`, `output_to`,
      `in_bulk`: the worst violation, as in `Witness`.
    - `differences`, `remark`: with the scope "all", in how many other features the witness differs
      from `witness_row`; and in words those features, or what the claim leaves out, or why it is
      undecided. No rows are counted then: `violations` or `unproved` is 1 unless the rule passed.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> rule = paribus.Rule("Age", "never-increases", name="age never hurts")
    >>> report = paribus.check(lambda X: X["Age"] / 100, X, [rule])
    >>> report.to_frame()["status"].tolist()
    ['failed']
    """

    _kind = "check"

    @property
    def passed(self) -> bool:
        """Whether every rule passed.

        Returns
        -------
        bool
            False if any rule failed or is undecided.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> rule = paribus.Rule("Age", "never-increases", name="age never hurts")
        >>> report = paribus.check(lambda X: X["Age"] / 100, X, [rule])
        >>> report.passed
        False
        """
        return bool((self._tables["main"]["status"] == "passed").all())

    def raise_for_failures(self) -> None:
        """Fail a test unless every rule passed.

        Raises
        ------
        CheckError
            An `AssertionError` that explains each rule that failed or is undecided.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> rule = paribus.Rule("Age", "never-increases", name="age never hurts")
        >>> report = paribus.check(lambda X: -X["Age"], X, [rule])
        >>> report.raise_for_failures()
        """
        __tracebackhide__ = True
        if not self.passed:
            outcomes = wording.outcomes(self._tables["main"], self._provenance)
            raise CheckError("\n".join(str(e.shown) for e in outcomes if e.status != "passed"))

    def witness(self, rule: str) -> Witness:
        """The worst violation of one rule.

        Parameters
        ----------
        rule : str
            The rule's name, as in the `rule` column.

        Returns
        -------
        Witness
            The two inputs that break it most, and the model's outputs for them. For a limit it
            has one input, and its `outputs` are the limit and the model's answer.

        Raises
        ------
        InputError
            If there is no such rule, no row breaks it, or the report was loaded from a file.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> rule = paribus.Rule("Age", "never-increases", name="age never hurts")
        >>> report = paribus.check(lambda X: X["Age"] / 100, X, [rule])
        >>> report.witness("age never hurts").change > 0
        True
        """
        at = position_of(rule, self._tables["main"]["rule"].tolist(), "rule")
        worst: WorstCase | None = self._with_model("A witness's inputs")[at]
        if worst is None:
            raise InputError(f"No row breaks {rule!r}, so it has no witness. Choose another rule.")
        return worst.witness

    def junit(self, path: FilePath) -> None:
        """Write JUnit XML, with a failure for each failed rule and an error for each undecided.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> rule = paribus.Rule("Age", "never-increases", name="age never hurts")
        >>> report = paribus.check(lambda X: X["Age"] / 100, X, [rule])
        >>> report.junit("rules.xml")
        """
        outcomes = wording.outcomes(self._tables["main"], self._provenance)
        ownership.JUNIT.write(Path(path), wording.junit(outcomes))

    def _digest(self) -> Tables:
        return {"summary": self._tables["main"], "curves": self._tables["curves"]}

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: Provenance) -> Self:
        rules = [Rule(**rule) for rule in provenance["settings"]["rules"]]
        tables = {"main": tallies.merged([each["summary"] for each in digests], rules)}
        if "curves" in digests[0]:
            curves = pd.concat([each["curves"] for each in digests], ignore_index=True)
            worst_first = curves.sort_values(["rule", "worst"], ascending=[True, False])
            tables["curves"] = worst_first.drop_duplicates("rule").reset_index(drop=True)
        return cls(tables, provenance)

    @classmethod
    def _joined(cls, parts: Sequence[Tables], provenance: Provenance) -> Self:
        return cls._merged(parts, provenance)

    def _page(self, full: bool) -> Page:
        curves = restored(self._tables.get("curves")) if full else []
        return wording.page(self._tables["main"], self._provenance, curves)
