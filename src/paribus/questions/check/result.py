"""The result of `check`."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import pandas as pd

from paribus.core.aliases import FilePath, Provenance, Record
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, ParibusError
from paribus.core.pickling import public
from paribus.data.neighbourhoods import position_of
from paribus.files import ownership
from paribus.questions.check import by_group, near_pages, pages, tallies, wording
from paribus.questions.check.rules import Rule
from paribus.questions.check.tallies import WorstCase
from paribus.report.page import Page
from paribus.streaming.streamable import Streamable
from paribus.study.groups import Groups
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
      With a tolerance such as "5%", both are shares of the output.
    - `guarantee`: "exact", "bounded" or "sampled"; or "" if nothing was tested.
    - `unproved`, `within_rounding`: the rows on which queries saw no violation, which is no proof
      (with the scope "near", the open rows), and those on which the model's rounding hides
      the answer.
    - `flips`: the rows whose decision at the rule's `cutoff` flips against the rule.
    - `low`, `high`: the least and the greatest value tested.
    - `witness_row`, `witness_id`, `witness_from`, `witness_to`, `output_from`, `output_to`,
      `in_bulk`: the worst violation, as in `Witness`. Near the rows, a rule without a feature has
      pairs of a name and a value there.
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
    _per_row = ("violations", "near")
    _group_sections = staticmethod(by_group.sections)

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

    def witness(self, rule: str | Rule, row: int | None = None) -> Witness:
        """The worst violation of one rule.

        Parameters
        ----------
        rule : str or Rule
            The rule, or its name as in the `rule` column.
        row : int, optional
            With the scope "near": the position in X of any broken row, for its own witness.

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
        worst: WorstCase | None = self._with_model("A witness's inputs")[self._place(rule)]
        if worst is None:
            raise InputError(f"No row breaks {rule!r}, so it has no witness. Choose another rule.")
        cutoff = self._settings["rules"][self._place(rule)]["cutoff"]
        cut_offs = () if cutoff is None else (cutoff,)
        if row is None:
            return dataclasses.replace(worst.witness, cut_offs=cut_offs)
        if worst.of_row is None:
            raise InputError("Only the scope 'near' has a witness for each row. See `violations`.")
        if (witness := worst.of_row(row)) is None:
            raise InputError(
                f"Row {row!r} does not break {rule!r}. Choose one of its `violations`."
            )
        return dataclasses.replace(witness, cut_offs=cut_offs)

    def _place(self, rule: str | Rule) -> int:
        """Rules may share a name. Then it is the one most like the given rule, since `check` may
        have changed the scope of them all."""
        names = self._tables["main"]["rule"].tolist()
        first = position_of(rule.name if isinstance(rule, Rule) else rule, names, "rule")
        namesakes = [at for at, name in enumerate(names) if name == names[first]]
        if not isinstance(rule, Rule) or len(namesakes) == 1:
            return first
        return min(namesakes, key=lambda at: _differences(rule, self._settings["rules"][at]))

    def violations(self, rule: str | Rule) -> pd.DataFrame:
        """Each row of X that breaks one rule, with the two values that break it most.

        Parameters
        ----------
        rule : str or Rule
            The rule, or its name as in the `rule` column.

        Returns
        -------
        DataFrame
            One line per `row`, with its `id`. As the feature goes from `value_from` to `value_to`,
            the model's own output goes from `output_from` to `output_to`, which is a `change`.
            `flips` tells whether the decision differs between the two: at the rule's `cutoff`, or
            else by the model's own `predict`. It is missing where there is no decision. For a list
            of features the values are tuples. A limit has none, and is the `output_from`.

            With the scope "near", `others` maps the other features that differ from the row to
            their values. If the rule has no feature, the two values are such mappings.

        Raises
        ------
        InputError
            If there is no such rule, or the report was saved by a release that listed no rows.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> rule = paribus.Rule("Age", "never-increases", delta=1, name="age never hurts")
        >>> report = paribus.check(lambda X: X["Age"] / 100, X, [rule])
        >>> report.violations(rule)[["row", "value_from", "value_to", "change"]].head(2)
           row  value_from  value_to  change
        0    0          29        31    0.02
        1    1          57        59    0.02
        """
        at = self._place(rule)
        if "violations" not in self._tables:
            raise InputError("This report was saved without its rows. Check the model again.")
        lines = self._tables["violations"]
        lines = lines[lines["rule"] == at].drop(columns="rule")
        own = self._settings["rules"][at]
        if own.get("scope") != "near" or own["feature"] is None:
            lines = lines.drop(columns="others", errors="ignore")
        return lines.reset_index(drop=True).infer_objects()

    def near(self, rule: str | Rule) -> pd.DataFrame:
        """The verdict on each tested row, for a rule with the scope "near".

        Parameters
        ----------
        rule : str or Rule
            The rule, or its name as in the `rule` column.

        Returns
        -------
        DataFrame
            One line per `row`, with its `id`. Its `status` is "proved", "broken" or "open". `worst`
            is the largest violation found near it, and none is above `bound`, which is missing
            where the model could only be sampled. For a rule without a feature, `safe_around` is
            the largest `around` at which the row is proved, among ten sizes for each power of ten.

        Raises
        ------
        InputError
            If there is no such rule, or it has another scope.

        Examples
        --------
        >>> import pandas as pd, paribus
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X = pd.DataFrame({"Age": range(18, 119)})
        >>> model = DecisionTreeClassifier().fit(X, X["Age"] > 20)
        >>> rule = paribus.Rule(expect="flat", scope="near", scale="decision")
        >>> paribus.check(model, X, rule).near(rule)[["row", "status", "safe_around"]].head(3)
           row  status  safe_around
        0    0  proved         0.03
        1    1  proved         0.02
        2    2  broken         0.01
        """
        if self._tables["main"]["scope"].iloc[at := self._place(rule)] != "near":
            raise InputError(f"{rule!r} does not have the scope 'near'. See its `violations`.")
        lines = self._tables["near"]
        return lines[lines["rule"] == at].drop(columns="rule").reset_index(drop=True)

    @shared_parameters
    def summary(self, by: "Groups | None" = None) -> pd.DataFrame:
        """Count the rows that break each rule, for all rows or by group.

        Parameters
        ----------
        {by}

        Returns
        -------
        DataFrame
            One line per `rule` and `group`: the `rows` that were tested, their `violations`, and
            `share_violations` with its 95% interval (`violations_low`, `violations_high`). Of
            those, `flips` counts the ones whose decision flips, and `max_change` is the largest.
            With the scope "near", `open` counts the rows that are neither proved nor broken.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> rule = paribus.Rule("Age", "flat")
        >>> report = paribus.check(lambda X: X["Age"] * (X["Records"] == "yes"), X, [rule])
        >>> report.summary(by="Records")[["group", "share_violations"]]
          group  share_violations
        0    no               0.0
        1   yes               1.0
        """
        return by_group.summary(self._breakdown(by), self._provenance)

    def _counts(self) -> pd.DataFrame:
        if "tested" not in self._tables:
            raise InputError("This report was saved without its rows. Check the model again.")
        return by_group.counts(self._tables)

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
        details = {k: v for k, v in self._tables.items() if k not in ("main", *self._per_row)}
        if "violations" in self._tables:
            details["flips"] = tallies.flips(self._tables)
        if "near" in self._tables:
            details |= near_pages.counts(self._tables)
        return {"summary": self._tables["main"], **details}

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: Provenance) -> Self:
        rules = [Rule(**rule) for rule in provenance["settings"]["rules"]]
        main = tallies.merged([each["summary"] for each in digests], rules)
        return cls({"main": main, **tallies.merged_details(digests)}, provenance)

    @classmethod
    def _joined(cls, parts: Sequence[Tables], provenance: Provenance) -> Self:
        return cls._merged(parts, provenance)

    def _page(self, full: bool) -> Page:
        return pages.page(self._tables, self._provenance, full)


def _differences(rule: Rule, recorded: Record) -> int:
    """In how many keys. They are compared as JSON, which is how a saved report holds them."""
    return sum(
        json.dumps(value, default=str) != json.dumps(recorded.get(key), default=str)
        for key, value in rule.recorded().items()
    )
