"""Who is approved, who has no recourse, and what it costs the others, group by group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Name
from paribus.questions.recourse.tables import STATUSES, plans_of
from paribus.report.page import Section
from paribus.study.breakdown import Breakdown, estimate, rates, shares
from paribus.study.intervals import mean, mean_terms

_TERMS = (
    "Without recourse are the refused rows for which no plan was found. The next column says for "
    "how many it is proved that there is none within the limits, and with any margin and other "
    "models that were asked for. The cost is the mean for the rows' cheapest plans."
)


def counts(lines: pd.DataFrame, frozen: Sequence[Name]) -> pd.DataFrame:
    cheapest = plans_of(lines, frozen).drop_duplicates("row")
    cost = cheapest["cost"].where(cheapest["status"] == "found").to_numpy(np.float64)
    marks = {status: cheapest["status"] == status for status in STATUSES}
    return pd.DataFrame({"row": cheapest["row"], "rows": 1, **marks, **mean_terms("cost", cost)})


def summary(breakdown: Breakdown) -> pd.DataFrame:
    sums = breakdown.totals()
    refused = sums["rows"] - sums["already"]
    without = refused - sums["found"]
    cost, low, high = mean("cost", sums)
    return breakdown.keys(sums["place"]).assign(
        **sums[["rows", *STATUSES]],
        **shares("without", without, refused),
        without=without,
        refused=refused,
        mean_cost=cost,
        cost_low=np.maximum(low, 0),
        cost_high=high,
        **breakdown.approvals(sums, "already"),
    )


def sections(breakdown: Breakdown, provenance: Record, full: bool) -> list[Section]:
    return [breakdown.approvals_section(summary(breakdown), full), recourse_section(breakdown)]


def recourse_section(breakdown: Breakdown) -> Section:
    lines = summary(breakdown)
    costs = lines[["mean_cost", "cost_low", "cost_high"]].itertuples(index=False)
    shown = lines[["group"]].assign(
        without_recourse=rates(lines, "without", "refused", "without"),
        proved=lines["impossible"],
        plans=lines["found"],
        mean_cost=[estimate(*each) for each in costs],
    )
    return Section(f"Recourse {breakdown.phrase}", [_TERMS], shown)
