"""A comparison's lines, added up. All of it can be merged from partitions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from paribus.core.aliases import Provenance, Record
from paribus.core.arrays import Array
from paribus.study.breakdown import Breakdown
from paribus.study.intervals import wilson
from paribus.study.near import BROKEN, OPEN
from paribus.study.result import Tables

EDGES = (-50, -20, -10, -5, -1, 1, 5, 10, 20, 50)
"""Of the bands of percentage changes. A change on an edge belongs to the band nearer to none."""
_LARGEST = 25
_SIZE_DIGITS = 3
"""The sizes of changes are counted by so many digits, which is what is printed of their median."""


def counts(lines: pd.DataFrame, provenance: Provenance) -> pd.DataFrame:
    """What is summed for each row."""
    settings, old, new, change = provenance["settings"], lines["old"], lines["new"], lines["change"]
    columns = {"row": lines["row"], "rows": 1, "old": old, "new": new, "change": change}
    columns |= {"squares": change**2, "max_change": change.abs()}
    columns |= {"rises": change > settings["tolerance"], "falls": -change > settings["tolerance"]}
    if "swap" in lines:
        columns |= {f"reached_{role}": lines[role] >= settings["cutoff"] for role in ("old", "new")}
        columns |= {f"swap_{way}": lines["swap"] == way for way in ("in", "out")}
    if "decision" in lines:
        columns |= {name: lines[name] for name in ("approved_old", "approved_new")}
        columns |= {way: lines["decision"] == way for way in ("gains", "loses")}
    if "near_status" in lines:
        columns |= {f"near_{each}": lines["near_status"] == each for each in (BROKEN, OPEN)}
    if provenance.get("is_price"):
        weight = lines.get("weight", 1.0)
        columns |= {"weight": weight, "total_old": weight * old, "total_new": weight * new}
    return pd.DataFrame(columns)


def digest(lines: pd.DataFrame, provenance: Provenance) -> Tables:
    """What a page shows of the lines."""
    sizes = pd.Series(_rounded(lines["change"].abs().to_numpy())).value_counts()
    tables = {
        "totals": Breakdown.whole(counts(lines, provenance)).totals(),
        "sizes": sizes.rename_axis("size").rename("rows").reset_index(),
        "largest": _largest(lines, provenance),
    }
    return tables | ({"bands": bands(lines)} if provenance.get("is_price") else {})


def merged(digests: Sequence[Tables], provenance: Provenance) -> Tables:
    every = {
        name: pd.concat([each[name] for each in digests], ignore_index=True)
        for name in ("totals", "sizes", "largest", "bands")
        if name in digests[0]
    }
    tables = {
        "totals": Breakdown.whole(every["totals"].drop(columns="place")).totals(),
        "sizes": every["sizes"].groupby("size", as_index=False).sum(),
        "largest": _largest(every["largest"], provenance),
    }
    if "bands" in every:
        tables["bands"] = every["bands"].groupby(["low", "high"], as_index=False).sum()
    return tables


def _rounded(sizes: Array) -> Array:
    unit = 10.0 ** (np.floor(np.log10(np.maximum(sizes, 1e-300))) + 1 - _SIZE_DIGITS)
    return np.asarray(np.rint(sizes / unit) * unit)


def median_size(sizes: pd.DataFrame) -> float:
    ordered = sizes.sort_values("size")
    return float(ordered["size"][2 * ordered["rows"].cumsum() >= ordered["rows"].sum()].iloc[0])


def shown_way(lines: pd.DataFrame, provenance: Record) -> str | None:
    """The one column by which a page tells who changes sides."""
    by_want = provenance["settings"].get("want") is not None or "swap" not in lines
    if not by_want:
        return "swap"
    return "decision" if "decision" in lines else None


def _largest(lines: pd.DataFrame, provenance: Provenance) -> pd.DataFrame:
    way = shown_way(lines, provenance)
    stays = np.zeros(len(lines), bool) if way is None else lines[way] == ""
    chosen = np.lexsort((-lines["change"].abs(), stays))[:_LARGEST]
    return lines.iloc[chosen][["row", "id", "old", "new", "change", *filter(None, [way])]]


def percentages(old: Array, new: Array) -> Array:
    """NaN where there was no price. They are rounded, since 1.05 * 100 is above 105."""
    return np.asarray(np.round(100 * (new - old) / np.where(old > 0, old, np.nan), 9))


def bands(lines: pd.DataFrame) -> pd.DataFrame:
    change = percentages(lines["old"].to_numpy(), lines["new"].to_numpy())
    weight, known = np.broadcast_to(lines.get("weight", 1.0), len(lines)), ~np.isnan(change)
    band = np.where(
        change > 0, np.searchsorted(EDGES, change), np.searchsorted(EDGES, change, "right")
    )
    ends = np.array([-np.inf, *EDGES, np.inf])
    return pd.DataFrame(
        {
            "low": ends[:-1],
            "high": ends[1:],
            "rows": np.bincount(band[known], minlength=len(ends) - 1),
            "weight": np.bincount(band[known], weight[known], len(ends) - 1),
        }
    )


def summarise(breakdown: Breakdown) -> pd.DataFrame:
    sums = breakdown.totals()
    rows = sums["rows"]
    change, freedom = sums["change"] / rows, (rows - 1).where(rows > 1)
    variance = (sums["squares"] - rows * change**2).clip(lower=0) / freedom
    margin = special.stdtrit(freedom, 0.975) * np.sqrt(variance / rows)
    summary = breakdown.keys(sums["place"]).assign(
        rows=rows,
        mean_old=sums["old"] / rows,
        mean_new=sums["new"] / rows,
        mean_change=change,
        change_low=change - margin,
        change_high=change + margin,
        max_change=sums["max_change"],
    )
    if "swap_in" in sums:
        swapped = (sums["swap_in"] + sums["swap_out"]).to_numpy()
        low, high = wilson(swapped, rows.to_numpy())
        summary = summary.join(sums[["reached_old", "reached_new", "swap_in", "swap_out"]])
        summary = summary.assign(share_swapped=swapped / rows, share_low=low, share_high=high)
    if "gains" in sums:
        summary = summary.join(sums[["gains", "loses"]])
        for role in ("old", "new"):
            own = breakdown.approvals(sums, f"approved_{role}")
            summary = summary.join(own.drop(columns="reference").add_suffix(f"_{role}"))
        summary = summary.assign(reference=own["reference"])
    summary = summary.join(sums.filter(["near_broken", "near_open"]))
    if "weight" in sums:
        change = percentages(sums["total_old"].to_numpy(), sums["total_new"].to_numpy())
        summary = summary.assign(weight=sums["weight"], percent_change=change)
    return summary
