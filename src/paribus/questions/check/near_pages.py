"""The sections of a check's page for a rule about the inputs near each row."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from paribus.core.aliases import Record
from paribus.report.page import Picture, Section
from paribus.report.text import called, counted, joined, share
from paribus.study.result import Tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_MOST_FEATURES = 5
_MEANING = (
    "For each size of error, the rows for which it is proved that no errors of that size, in all "
    "amounts at once, break the rule. Other rows may be safe too, without proof."
)
_CAPTION = "The share of the rows that are proved safe, by the size of the errors in their data."


def counts(tables: Tables) -> Tables:
    """For each rule, how many rows are "safe" up to each share, and how many witnesses have "moved"
    each feature. A streamed table has these for each partition, since its rows may be too many."""
    if "safe" in tables:
        return {name: tables[name] for name in ("safe", "moved")}
    safe = tables["near"].groupby(["rule", "safe_around"], dropna=False).size()
    broken = zip(tables["violations"]["rule"], tables["violations"]["value_to"], strict=True)
    moved = Counter((at, name) for at, each in broken if isinstance(each, dict) for name in each)
    lines = [(*key, count) for key, count in moved.items()]
    return {
        "safe": safe.rename("rows").reset_index(),
        "moved": pd.DataFrame(lines, columns=["rule", "feature", "rows"]),
    }


def sections(
    name: str, own: Tables, rule: Record, schema: list[Record], full: bool
) -> list[Section]:
    """`own` has the lines of one rule in each table. Only a rule without a feature has any."""
    if rule["feature"] is not None:
        return []
    found = counts(own)
    safe = found["safe"].sort_values("safe_around", na_position="first")
    rows, arounds = safe["rows"], safe["safe_around"]
    told, table, pictures = _moved_most(found["moved"], schema), None, []
    if (arounds > 0).any():
        sizes, total = sorted({*_SHOWN_SHARES, rule["around"]}), int(rows.sum())
        labels, proved = list(map(percent, sizes)), [int(rows[arounds >= e].sum()) for e in sizes]
        table = pd.DataFrame({"errors, of each span": labels, "rows proved safe": proved})
        table["share"] = [share(each, total) for each in proved]
        if (half := arounds[2 * rows.cumsum() > total].iloc[0]) > 0:
            told.insert(0, f"At least half of the rows are proved safe up to {percent(half)}.")
        told.append(_MEANING)
        if full:
            draw = partial(_bars, labels, [100 * each / total for each in proved], name)
            pictures = [Picture(draw, _CAPTION)]
    return (
        [Section(f"How far from each row it holds: {name}", told, table, pictures)] if told else []
    )


def percent(around: float) -> str:
    return f"{100 * around:g}%"


def _moved_most(moved: pd.DataFrame, schema: list[Record]) -> list[str]:
    """Derived columns only follow, and would crowd out the amounts that can be in error."""
    moved = moved[~moved["feature"].isin([e["name"] for e in schema if e.get("derived")])]
    rows = moved.groupby("feature")["rows"].sum().sort_values(ascending=False, kind="stable")
    most = [
        f"{called(name)} ({counted(n, 'row')})" for name, n in rows.head(_MOST_FEATURES).items()
    ]
    return [f"The counterexamples most often move {joined(most)}."] if most else []


def _bars(labels: list[str], percentages: list[float], title: str) -> "Figure":
    from paribus.report.charts import shares_of_rows

    return shares_of_rows(labels, percentages, title, are_good=True)
