"""A comparison's groups, for its page."""

import pandas as pd

from paribus.core.aliases import Provenance
from paribus.questions.compare import tallies, wording
from paribus.questions.compare.pages import drawn
from paribus.report.page import Picture, Section
from paribus.report.text import interval
from paribus.study.breakdown import Breakdown, estimate, rates, ratios


def sections(breakdown: Breakdown, provenance: Provenance, full: bool) -> list[Section]:
    summary = tallies.summarise(breakdown)
    shown, told = summary[["group", "rows"]], [f"{breakdown.meaning} Brackets hold 95% intervals."]
    by_want = provenance["settings"].get("want") is not None or "swap_in" not in summary
    if by_want and "gains" in summary:
        shown = shown.assign(gain=summary["gains"], lose=summary["loses"])
        for role in ("old", "new"):
            own = _of_model(summary, role)
            shown[f"{role} approves"] = rates(own, "approved", "rows", "approval")
            if full:
                shown[f"{role} ratio"] = ratios(own)
        reference = summary["group"][summary["reference"]].iloc[0]
        if full:
            told.append(f"A ratio is a group's approval rate over that of '{reference}'.")
    else:
        changes = summary[["mean_change", "change_low", "change_high"]].itertuples(index=False)
        shown = shown.assign(**{"mean change": [estimate(*each) for each in changes]})
    if not by_want:
        shares = summary[["share_swapped", "share_low", "share_high"]].itertuples(index=False)
        shown = shown.assign(**{way: summary[f"swap_{way}"] for way in ("in", "out")})
        shown["swapped"] = [interval(*each) for each in shares]
    if "percent_change" in summary:
        shown["change of the total"] = summary["percent_change"].map(wording.percent)
    caption = "The mean change in each group, with its 95% interval."
    pictures = [Picture(drawn("groups", summary), caption)] if full else []
    return [Section(breakdown.title, told, shown, pictures)]


def _of_model(summary: pd.DataFrame, role: str) -> pd.DataFrame:
    return summary.rename(columns=lambda name: name.removesuffix(f"_{role}"))
