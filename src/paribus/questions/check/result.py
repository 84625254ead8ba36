"""The result of `check`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

from paribus.core.errors import InputError, ParibusError
from paribus.data.neighbourhoods import position_of
from paribus.files import atomic
from paribus.questions.check import tallies, wording
from paribus.questions.check.rules import Rule
from paribus.report.page import Page, Response
from paribus.streaming.streamable import Streamable
from paribus.study.result import Tables
from paribus.study.witness import Witness


class CheckError(ParibusError, AssertionError):
    """Some rules did not pass. It is an `AssertionError`, so a test runner reports a failure."""


class WorstCase(NamedTuple):
    witness: Witness
    response: Response


class CheckReport(Streamable):
    """One line per rule."""

    _kind = "check"

    @property
    def passed(self) -> bool:
        """Whether every rule passed. An undecided rule has not."""
        return bool((self._tables["main"]["status"] == "passed").all())

    def raise_for_failures(self) -> None:
        """Raise an AssertionError that explains each rule that failed or is undecided."""
        __tracebackhide__ = True
        if not self.passed:
            outcomes = wording.outcomes(self._tables["main"], self._provenance)
            raise CheckError("\n".join(str(each) for each in outcomes if each.status != "passed"))

    def witness(self, rule: str) -> Witness:
        """The worst violation of the rule with this name."""
        at = position_of(rule, self._tables["main"]["rule"].tolist(), "rule")
        worst: WorstCase | None = self._with_model("A witness's inputs")[at]
        if worst is None:
            raise InputError(f"No row breaks {rule!r}, so it has no witness. Choose another rule.")
        return worst.witness

    def junit(self, path: str | PathLike[str]) -> None:
        """Write JUnit XML, with a failure for each failed rule and an error for each undecided."""
        outcomes = wording.outcomes(self._tables["main"], self._provenance)
        atomic.write_text(Path(path), wording.junit(outcomes))

    def _digest(self, by: str | None) -> Tables:
        return {"summary": self._tables["main"]}

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: dict[str, Any]) -> Self:
        rules = [Rule(**rule) for rule in provenance["settings"]["rules"]]
        return cls(
            {"main": tallies.merged([each["summary"] for each in digests], rules)}, provenance
        )

    @classmethod
    def _joined(cls, parts: Sequence[Tables], provenance: dict[str, Any]) -> Self:
        return cls._merged(parts, provenance)

    def _page(self, full: bool) -> Page:
        curves = [worst.response for worst in self._live or () if worst and full]
        return wording.page(self._tables["main"], self._provenance, curves)
