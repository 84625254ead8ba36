"""What is kept of each partition's result, and how those merge into the whole table's."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from paribus.questions.check import verb as check_verb
from paribus.questions.check.result import CheckReport
from paribus.questions.check.rules import Rule
from paribus.questions.probe import result as probe_result
from paribus.questions.probe import wording as probe_wording
from paribus.questions.recourse import result as recourse_result
from paribus.questions.recourse import wording as recourse_wording
from paribus.questions.recourse.result import Recourse
from paribus.report.page import Page
from paribus.study.result import Result, Tables

_EXAMPLE_ROWS = 5


def digest(result: Result, by: str | None = None) -> dict[str, pd.DataFrame]:
    """Tables whose size does not grow with the rows."""
    table = result._tables["main"]
    if isinstance(result, probe_result.Findings):
        return {"summary": result.summary()}
    if not isinstance(result, Recourse):
        return {"summary": table}
    needing = table.loc[table["status"] != "already", "row"].unique()[:_EXAMPLE_ROWS]
    return {
        "summary": result.summary(),
        "features": recourse_result.by_feature(table),
        "examples": table[table["row"].isin([table["row"].iloc[0], *needing])],
        **({"groups": result.summary(by)} if by else {}),
    }


def merged(kind: str, digests: Sequence[Tables], provenance: dict[str, Any]) -> Result:
    summaries = [each["summary"] for each in digests]
    if kind == CheckReport._kind:
        rules = [Rule(**rule) for rule in provenance["settings"]["rules"]]
        return CheckReport({"main": check_verb.merged(summaries, rules)}, provenance)
    if kind == probe_result.Findings._kind:
        return FindingsDigest({"main": probe_result.merged(summaries)}, provenance)
    whole = {name: pd.concat([each[name] for each in digests]) for name in digests[0]}
    whole |= {
        name: recourse_result.totals(whole[name]) for name in ("summary", "groups") if name in whole
    }
    whole["features"] = whole["features"].groupby("feature", sort=False).sum().reset_index()
    return RecourseDigest(whole | {"main": whole["summary"]}, provenance)


class FindingsDigest(Result):
    def _page(self, full: bool) -> Page:
        return probe_wording.page(self._tables["main"], self._provenance, full)


class RecourseDigest(Result):
    def _page(self, full: bool, by: Any = None) -> Page:
        main, features, examples = (self._tables[key] for key in ("main", "features", "examples"))
        groups = self._tables.get("groups")
        return recourse_wording.page(main, groups, features, examples, self._provenance, full, by)
