"""The changes of a comparison, added up by group."""

import pandas as pd
from scipy import special

from paribus.study.intervals import wilson


def summarise(table: pd.DataFrame, groups: pd.Series | None, cutoff: float | None) -> pd.DataFrame:
    """`groups` has a label for each line of the table."""
    groups = pd.Series(["all"] * len(table)) if groups is None else groups
    labels = groups.set_axis(table.index).rename("group")
    by = table.assign(size=table["change"].abs()).groupby(labels, dropna=False, observed=True)
    rows, change = by.size(), by["change"].mean()
    margin = special.stdtrit(rows - 1, 0.975) * by["change"].sem()
    summary = pd.DataFrame(
        {
            "rows": rows,
            "mean_old": by["old"].mean(),
            "mean_new": by["new"].mean(),
            "mean_change": change,
            "change_low": change - margin,
            "change_high": change + margin,
            "max_change": by["size"].max(),
        }
    )
    if cutoff is not None:
        marks = {"reached_old": table["old"] >= cutoff, "reached_new": table["new"] >= cutoff}
        marks |= {f"swap_{way}": table["swap"] == way for way in ("in", "out")}
        counts = pd.DataFrame(marks).groupby(labels, dropna=False, observed=True).sum()
        summary = summary.assign(**{name: counts[name].to_numpy() for name in counts})
        swapped = (summary["swap_in"] + summary["swap_out"]).to_numpy()
        low, high = wilson(swapped, rows.to_numpy())
        summary = summary.assign(share_swapped=swapped / rows, share_low=low, share_high=high)
    return summary.reset_index().astype({"group": str})
