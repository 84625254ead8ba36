"""Refusals and their reasons, counted for all rows or group by group."""

from typing import Any

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.questions.reasons.ranking import GUARANTEES
from paribus.report.page import Section
from paribus.report.text import called, share
from paribus.study.breakdown import Breakdown, rates, shares
from paribus.study.intervals import cluster_terms, clustered
from paribus.study.result import Tables

_GIVEN = (
    "A given reason can't flip if no value of it alone changes the decision. Left out counts the "
    "refused rows with a feature that can and was not given."
)


def counts(tables: Tables, start: int) -> pd.DataFrame:
    """A line for each row, from the one at `start` in X. Its `item` is its first reason."""
    rows, lines = tables["rows"], tables["main"]
    first, first_reason = lines[lines["rank"] == 1], np.full(len(rows), None, object)
    first_reason[first["row"] - start] = first["feature"]
    columns = {
        "row": start + np.arange(len(rows)),
        "item": pd.Series(first_reason, dtype=object),
        "rows": 1,
        "refused": rows["refused"],
        "no_single": rows["refused"] & (rows["can_flip"] == 0),
        "max_guarantee": GUARANTEES.get_indexer(rows["guarantee"]),
        **{name: rows[name] > 0 for name in ("against_sense", "narrow") if name in rows},
    }
    return pd.DataFrame(columns | _of_given(tables, start))


def _of_given(tables: Tables, start: int) -> dict[str, Any]:
    if "given" not in tables:
        return {}
    rows, given = tables["rows"], tables["given"]

    def each_row(lines: pd.DataFrame) -> np.ndarray:
        return np.bincount(lines["row"] - start, minlength=len(rows))

    none_given = each_row(given[given["flips"]]) == 0
    return {
        "tested": rows["tested"],
        "missing": each_row(given[given["missing"]]),
        "left_out": each_row(tables["left_out"]) > 0,
        "all_left_out": rows["tested"] & (rows["can_flip"] > 0) & none_given,
        **cluster_terms("useless", each_row(given[~given["flips"]]), each_row(given)),
    }


def summary(breakdown: Breakdown) -> pd.DataFrame:
    sums = breakdown.totals()
    lines = breakdown.keys(sums["place"]).assign(**sums[["rows", "refused", "no_single"]])
    if "tested" in sums:
        given, useless = sums["useless counts"], sums["useless hits"]
        low, high = clustered("useless", sums)
        lines = lines.assign(
            tested=sums["tested"],
            given=given,
            cannot_flip=useless,
            share_cannot_flip=useless / given.replace(0, np.nan),
            cannot_flip_low=low,
            cannot_flip_high=high,
            **sums[["missing", "left_out"]],
            **shares("left_out", sums["left_out"], sums["tested"]),
            all_left_out=sums["all_left_out"],
        )
    return lines.assign(
        guarantee=GUARANTEES.take(sums["max_guarantee"]),
        **shares("no_single", sums["no_single"], sums["refused"]),
        **sums.filter(["against_sense", "narrow"]),
        **breakdown.approvals(sums.assign(approved=sums["rows"] - sums["refused"])),
    )


def total(digest: Tables) -> pd.Series:
    """The summary of all rows."""
    return summary(Breakdown.whole(digest["sums"])).iloc[0]


def sections(breakdown: Breakdown, provenance: Record, full: bool) -> list[Section]:
    return [breakdown.approvals_section(summary(breakdown), full), reasons_section(breakdown)]


def reasons_section(breakdown: Breakdown) -> Section:
    lines, told = summary(breakdown), []
    shown = lines[["group"]].assign(
        commonest_first_reason=_commonest(breakdown),
        no_single_feature=rates(lines, "no_single", "refused", "no_single"),
    )
    if "given" in lines:
        shown["can't flip"] = rates(lines, "cannot_flip", "given", "cannot_flip")
        shown["left out"] = rates(lines, "left_out", "tested", "left_out")
        told.append(_GIVEN)
    return Section(f"Reasons {breakdown.phrase}", told, shown)


def _commonest(breakdown: Breakdown) -> list[str]:
    texts = []
    for _, own in breakdown.sums.groupby("place"):
        named, refused = own[own["item"].notna()], own["refused"].sum()
        if named.empty:
            texts.append("")
            continue
        name, count = named.loc[named["rows"].idxmax(), ["item", "rows"]]
        texts.append(f"{called(name)}, {count:,} of {refused:,}: {share(count, refused)}")
    return texts
