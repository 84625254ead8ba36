"""A review by group: who is approved, or else the mean output, and how the other answers differ."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.questions.reasons import by_group as reasons
from paribus.questions.recourse import by_group as recourse
from paribus.questions.recourse.pages import has_limits
from paribus.questions.review.parts import GROUPS, Finding, Parts
from paribus.report.page import Section
from paribus.report.text import number, share
from paribus.study import intervals
from paribus.study.breakdown import Breakdown, estimate

_TITLES = {"check": "Rules", "compare": "The change of model", "probe": "Effects"}


def grouped_verbs(verbs: list[str]) -> list[str]:
    """Without decisions to count, the groups' outputs come from `probe`."""
    counting = ["recourse", "reasons"] if "reasons" in verbs else ["probe"]
    return [verb for verb in ("check", "compare", *counting) if verb in verbs]


def _kept(parts: Parts, verb: str) -> Breakdown | None:
    return parts[verb]._kept if verb in parts else None


def findings(parts: Parts, provenance: Record) -> Iterator[Finding]:
    if breakdown := _kept(parts, "reasons"):
        yield from _approvals(breakdown)
    elif (breakdown := _kept(parts, "probe")) and len(breakdown.groups) > 1:
        lines = _means(breakdown).sort_values("mean").iloc[[0, -1]].to_dict("records")
        low, high = (
            f"{number(each['mean'], 3)} for '{each['group']}' (n={each['rows']:,})"
            for each in lines
        )
        text = f"The mean {provenance['output']}, {breakdown.phrase}, runs from {low} to {high}."
        yield Finding("groups", "note", text, (GROUPS,))


def _approvals(breakdown: Breakdown) -> Iterator[Finding]:
    """The group whose approval rate lies furthest from the reference's, by its interval."""
    lines = reasons.summary(breakdown)
    reference, others = lines[lines["reference"]].iloc[0], lines[~lines["reference"]]
    if others.empty or not reference["approved"]:
        return
    surely = np.minimum(others["ratio_high"], 1 / others["ratio_low"])
    line = others.loc[surely.idxmin()]
    rates = [
        f"{each['approved']:,} of {each['rows']:,} ({share(each['approved'], each['rows'])}) "
        f"for '{each['group']}'"
        for each in (line, reference)
    ]
    text = f"Approvals {breakdown.phrase}: {rates[0]}, against {rates[1]}. The first are approved "
    text += f"{number(line['ratio'], 3)} times as often"
    if surely.min() < 1:
        yield Finding("groups", "warning", f"{text}, too large a gap to be chance.", (GROUPS,))
    else:
        yield Finding("groups", "note", f"{text}, and every gap may be chance.", (GROUPS,))


def _means(breakdown: Breakdown) -> pd.DataFrame:
    sums = breakdown.sums.drop_duplicates("place", ignore_index=True)  # Each feature has them.
    mean, low, high = intervals.mean("output", sums)
    return breakdown.keys(sums["place"]).assign(rows=sums["rows"], mean=mean, low=low, high=high)


def sections(parts: Parts, provenance: Record) -> list[Section]:
    made = []
    if breakdown := _kept(parts, "reasons"):
        made.append(breakdown.approvals_section(reasons.summary(breakdown), full=True))
        if has_limits(parts["recourse"]._provenance):
            made.append(recourse.recourse_section(parts["recourse"]._kept))
        made.append(reasons.reasons_section(breakdown))
    elif breakdown := _kept(parts, "probe"):
        lines = _means(breakdown)
        means = [estimate(*each) for each in lines[["mean", "low", "high"]].to_numpy()]
        shown = lines[["group", "rows"]].assign(**{f"mean {provenance['output']}": means})
        told = f"{breakdown.meaning} Brackets hold 95% intervals."
        made.append(Section(breakdown.title, [told], shown))
    for verb, title in _TITLES.items():
        if breakdown := _kept(parts, verb):
            (own,) = parts[verb]._group_sections(breakdown, parts[verb]._provenance, True)
            made.append(dataclasses.replace(own, title=f"{title} {breakdown.phrase}", pictures=()))
    return made
