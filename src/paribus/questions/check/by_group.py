"""Who is touched by each rule, group by group."""

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import ragged_range
from paribus.questions.check.wording import titled
from paribus.report.page import Section
from paribus.study.breakdown import Breakdown, rates, shares
from paribus.study.near import OPEN
from paribus.study.result import Tables

_TERMS = "Only the rows on which a rule was tested are counted. Brackets hold 95% intervals."
_FLIPS = (
    "A row flips if the two values that break the rule most lie on either side of the rule's "
    "cut-off, or without one, if the model's own decision differs between them."
)


def counts(tables: Tables) -> pd.DataFrame:
    """A line for each rule and each row that it tested. Its `item` is the rule's position."""
    runs, keys = tables["tested"], ["rule", "row"]
    run, place = ragged_range((runs["last"] - runs["first"] + 1).to_numpy())
    lines = pd.DataFrame(
        {"rule": runs["rule"].to_numpy()[run], "row": runs["first"].to_numpy()[run] + place}
    )
    lines = lines.merge(tables["violations"][[*keys, "change", "flips"]], "left", keys)
    columns = {
        "row": lines["row"],
        "item": lines["rule"],
        "rows": 1,
        "violations": lines["change"].notna(),
        "flips": lines["flips"].fillna(False).astype(bool),
        "max_change": lines["change"].abs(),
    }
    if "near" in tables:
        columns["open"] = (
            lines.merge(tables["near"][[*keys, "status"]], "left", keys)["status"] == OPEN
        )
    return pd.DataFrame(columns)


def summary(breakdown: Breakdown, provenance: Record) -> pd.DataFrame:
    sums = breakdown.sums.sort_values("item", kind="stable", ignore_index=True)
    names = np.array([rule["name"] for rule in provenance["settings"]["rules"]], dtype=object)
    return breakdown.keys(sums["place"]).assign(
        rule=names[sums["item"].to_numpy(np.int64)],
        **sums[["rows", "violations"]],
        **shares("violations", sums["violations"], sums["rows"]),
        **sums.filter(["flips", "max_change", "open"]),
    )


def sections(breakdown: Breakdown, provenance: Record, full: bool) -> list[Section]:
    lines = summary(breakdown, provenance)
    broken = {"break it": rates(lines, "violations", "rows", "violations")}
    shown = lines[["rule", "group"]].assign(rule=lines["rule"].map(titled), **broken)
    # The page counts these rules' crossings over all moves, and groups keep only the worst one.
    rules = provenance["settings"]["rules"]
    others = [e["name"] for e in rules if e["cutoff"] is not None and e.get("scope") != "near"]
    flips, told = lines["flips"].mask(lines["rule"].isin(others)), [breakdown.meaning, _TERMS]
    if flips.any():
        shown["flips"] = ["" if pd.isna(each) else f"{each:,.0f}" for each in flips]
        told.append(_FLIPS)
    return [Section(breakdown.title, told, shown.assign(**lines.filter(["open"])))]
