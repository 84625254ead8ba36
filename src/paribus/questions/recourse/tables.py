"""What is worked out from a result's lines: plans, outcomes and counts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Array, Name
from paribus.core.guarantee import Guarantee
from paribus.study.planning import SAME_COST

STATUSES = ("already", "found", "impossible", "not_found", "missing")
_GUARANTEES = pd.Index([each.value for each in Guarantee])


def holds_plans(table: pd.DataFrame) -> bool:
    """Whether it has a line for each change of a plan, and not for each row and feature."""
    return "lower_bound" in table


def frozen_in(provenance: Record) -> list[Name]:
    return [entry["name"] for entry in provenance["schema"] if entry.get("frozen")]


def _starts(table: pd.DataFrame, *keys: str) -> Array:
    values = table[list(keys)].to_numpy()
    return np.flatnonzero(np.append(len(table) > 0, (values[1:] != values[:-1]).any(axis=1)))


def outcome_of_rows(table: pd.DataFrame, frozen: Sequence[Name]) -> Array:
    """Each row's status, by its position in `STATUSES`."""
    status = pd.Index(STATUSES).get_indexer(table["status"])
    if holds_plans(table):
        return np.asarray(status[_starts(table, "row")])
    status = status.reshape(table["row"].nunique(), -1)
    movable = ~table["feature"][: status.shape[1]].isin(frozen).to_numpy()
    order = [STATUSES.index(name) for name in ("already", "found", "not_found", "missing")]
    cases = [(status == order[0]).any(axis=1)]
    cases += [(status[:, movable] == each).any(axis=1) for each in order[1:]]
    return np.select(cases, order, STATUSES.index("impossible"))


def totals(summaries: pd.DataFrame) -> pd.DataFrame:
    """Add up the summaries of partitions."""
    summary = summaries.groupby("group")[["rows", *STATUSES]].sum().reset_index()
    refused = summary["rows"] - summary["already"]
    return summary.assign(share_without=(refused - summary["found"]) / refused)


def by_feature(table: pd.DataFrame) -> pd.DataFrame:
    if holds_plans(table):
        table = table[(table["status"] == "found") & (table["option"] == 0)]
        change = (table["new_value"] - table["value"]).where(table["value"].notna())
        flags = {"plans": table["option"] == 0, "raised": change > 0, "lowered": change < 0}
    else:
        flags = {name: table["status"] == name for name in STATUSES if name != "already"}
    return pd.DataFrame(flags).groupby(table["feature"], sort=False).sum().reset_index()


def by_size(table: pd.DataFrame) -> pd.DataFrame:
    """How many cheapest plans have each number of changes, and how many of them are proved."""
    plans = plans_of(table, []).query("status == 'found' and option == 0")
    flags = {"plans": plans["option"] == 0, "proved_cheapest": plans["guarantee"] == "exact"}
    return pd.DataFrame(flags).groupby(plans["changes"]).sum().reset_index()


def as_plans(table: pd.DataFrame, frozen: Sequence[Name]) -> pd.DataFrame:
    """Lines for each row and feature become one for each row, with its cheapest change."""
    if holds_plans(table):
        return table
    count = table["row"].nunique()
    outcome = pd.Index(STATUSES).take(outcome_of_rows(table, frozen))
    cost = table["cost"].fillna(np.inf).to_numpy().reshape(count, -1)
    codes = _GUARANTEES.get_indexer(table["guarantee"]).reshape(count, -1)
    asked = ~table["status"].isin(["missing", "already"]) & ~table["feature"].isin(frozen)
    weakest = np.where(asked.to_numpy().reshape(count, -1), codes, 0).max(axis=1)
    lines = table.iloc[np.arange(count) * cost.shape[1] + cost.argmin(axis=1)]
    least = table.get("least_cost", table["cost"]).fillna(np.inf).to_numpy().reshape(count, -1)
    lower = np.where((weakest == 0) & (outcome != "already"), least.min(axis=1), np.nan)
    weakest = np.where(lower < cost.min(axis=1) - SAME_COST, 1, weakest)
    return lines.assign(status=outcome, guarantee=_GUARANTEES.take(weakest), lower_bound=lower)


def plans_of(table: pd.DataFrame, frozen: Sequence[Name]) -> pd.DataFrame:
    lines = as_plans(table, frozen)
    starts = _starts(lines, "row", "option")
    plans = lines.iloc[starts].reset_index(drop=True)
    plans["changes"] = np.diff(np.append(starts, len(lines))) * (plans["status"] == "found")
    plans["cost"] = np.add.reduceat(lines["cost"].to_numpy(), starts)
    plans["lower_bound"] = plans["lower_bound"].mask(
        (plans["guarantee"] == "exact") & (plans["status"] == "found"), plans["cost"]
    )
    names = "row id option status changes cost lower_bound new_prediction guarantee like_accepted"
    return plans[[name for name in names.split() if name in plans]]
