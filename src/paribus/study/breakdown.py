"""A result's counts, added up by group. Every `by=` goes through this.

A verb says what it counts for each row. Counts only add up, so the breakdowns of partitions merge
into that of the whole table, and a saved result can keep one without anybody's own labels.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, Record
from paribus.core.arrays import Array
from paribus.core.errors import Argument, InputError, unknown
from paribus.report.page import Picture, Section
from paribus.report.text import called, joined, number, rate
from paribus.study.groups import Grouping, text_of
from paribus.study.intervals import ratio_of_shares, wilson

_GROUPS, _SUMS = "by groups", "by sums"
_APPROVALS = (
    "A row is approved if it gets what is wanted. The ratio is a group's rate over that of {}. "
    "Brackets hold 95% intervals, which take the rows as a random sample of those to come. A gap "
    "between groups does not say what causes it."
)


@dataclass(frozen=True)
class Breakdown:
    """`groups` is as in `Grouping`, with each group's `place` in their order.

    `sums` has a line for each `place`, or for each place and `item`, such as a feature. Its other
    columns are totals, or maxima if their names begin with "max_".
    """

    columns: Sequence[str]
    is_cut: Sequence[bool]
    groups: pd.DataFrame
    sums: pd.DataFrame
    reference: str | None = None

    @classmethod
    def of(cls, grouping: Grouping, counts: pd.DataFrame) -> Self:
        """Each line of `counts` is about one `row` of X."""
        places = grouping.places[counts["row"].to_numpy()]
        sums = _added(counts.drop(columns="row").assign(place=places))
        used = np.unique(places)
        groups = grouping.groups.iloc[used].assign(place=used).reset_index(drop=True)
        return cls(grouping.columns, grouping.is_cut, groups, sums, grouping.reference)

    @classmethod
    def whole(cls, counts: pd.DataFrame) -> Self:
        """With all rows as one group."""
        return cls.of(Grouping.whole(), counts.assign(row=0))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        groups = pd.concat([each.groups for each in parts]).drop_duplicates("place")
        sums = _added(pd.concat([each.sums for each in parts]))
        return dataclasses.replace(
            parts[0], groups=groups.sort_values("place", ignore_index=True), sums=sums
        )

    @classmethod
    def stored_in(cls, tables: Mapping[str, pd.DataFrame], provenance: Record) -> Self | None:
        if _SUMS not in tables:
            return None
        return cls(groups=tables[_GROUPS], sums=tables[_SUMS], **provenance["by"])

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {_GROUPS: self.groups, _SUMS: self.sums}

    @property
    def provenance(self) -> dict[str, Any]:
        about = {"columns": list(self.columns), "is_cut": list(self.is_cut)}
        return {"by": about | {"reference": self.reference}}

    def against(self, reference: Level | tuple[Level, ...] | None) -> Self:
        """With the group that others are compared with. None leaves it as it is."""
        if reference is None:
            return self
        if not self.columns:
            raise InputError("A reference is one of the groups. Give ", Argument("by"), " too.")
        return dataclasses.replace(self, reference=reference_among(reference, self.groups))

    def totals(self) -> pd.DataFrame:
        """The sums of each group, over all its items."""
        return _added(self.sums.drop(columns="item", errors="ignore"))

    def keys(self, places: pd.Series) -> pd.DataFrame:
        """The first columns of a summary: `group`, and of several columns the value in each."""
        groups = self.groups.set_index("place").loc[places].set_axis(places.index)
        if len(self.columns) < 2:
            return groups[["group"]]
        own = {name: groups[f"by {at}"].infer_objects() for at, name in enumerate(self.columns)}
        return pd.DataFrame({"group": groups["group"]} | {f"by_{k}": v for k, v in own.items()})

    def reference_line(self, totals: pd.DataFrame) -> int:
        """By default the largest group, whose rate is the surest."""
        if self.reference is None:
            return int(totals["rows"].argmax())
        return int((self.keys(totals["place"])["group"] == self.reference).argmax())

    def approvals(self, totals: pd.DataFrame, counted: str = "approved") -> pd.DataFrame:
        """From the `rows` of each group, and how many of them are approved."""
        rows, approved = totals["rows"].to_numpy(), totals[counted].to_numpy()
        at = self.reference_line(totals)
        ratios = np.array(ratio_of_shares(approved, rows, approved[at], rows[at]))
        ratios[:, at] = 1.0 if approved[at] else np.nan
        low, high = wilson(approved, rows)
        columns = {
            "approved": approved,
            "approval_rate": approved / rows,
            "approval_low": low,
            "approval_high": high,
            "reference": np.arange(len(rows)) == at,
            **dict(zip(("ratio", "ratio_low", "ratio_high"), ratios, strict=True)),
        }
        return pd.DataFrame(columns, totals.index)

    @property
    def phrase(self) -> str:
        return f"by {joined([called(name) for name in self.columns])}"

    @property
    def title(self) -> str:
        return f"B{self.phrase[1:]}"

    @property
    def meaning(self) -> str:
        parts = [
            f"{'within one range' if is_cut else 'with one value'} of {called(name)}"
            for name, is_cut in zip(self.columns, self.is_cut, strict=True)
        ]
        return f"Each group is the rows {joined(parts)}."

    def approvals_section(self, summary: pd.DataFrame, full: bool) -> Section:
        """For a summary that has the columns of `approvals`."""
        shown = summary[["group", "rows"]].assign(
            approved=rates(summary, "approved", "rows", "approval"), ratio=ratios(summary)
        )
        reference = summary["group"][summary["reference"]].iloc[0]
        why = ", the largest group" if self.reference is None else ""
        told = [self.meaning, _APPROVALS.format(f"'{reference}'{why}")]
        pictures = [_approvals_picture(summary)] if full else []
        return Section(self.title, told, shown, pictures)


def reference_among(reference: Level | tuple[Level, ...], groups: pd.DataFrame) -> str:
    """The name of the group that is meant. Of several columns, a tuple has the value in each."""
    values = reference if isinstance(reference, tuple | list) else [reference]
    text, names = ", ".join(map(text_of, values)), list(map(text_of, groups["group"]))
    alike = [name for name in names if name.replace(", ", ",") == text.replace(", ", ",")]
    if text not in names and len(alike) != 1:
        raise unknown("reference group", reference, names)
    return text if text in names else alike[0]


def _added(lines: pd.DataFrame) -> pd.DataFrame:
    """In the order of the places, and within each in the order in which items first come."""
    keys = [name for name in ("place", "item") if name in lines]
    ways = {name: "max" if name.startswith("max_") else "sum" for name in lines.drop(columns=keys)}
    # Grouping by the items themselves would turn the features 0 and 1 into floats, beside a None.
    codes = [pd.factorize(lines[name])[0] for name in keys]
    grouped = lines.reset_index(drop=True).groupby(codes, sort=False)
    firsts = grouped.head(1)[keys].reset_index(drop=True)
    sums = pd.concat([firsts, grouped.agg(ways).reset_index(drop=True)], axis=1)
    return sums.sort_values("place", kind="stable", ignore_index=True)


def shares(name: str, hits: Array | pd.Series, count: Array | pd.Series) -> dict[str, Array]:
    """The columns `share_NAME`, `NAME_low` and `NAME_high` of a summary."""
    hits, count = np.asarray(hits), np.asarray(count)
    low, high = wilson(hits, count)
    share = hits / np.where(count > 0, count, np.nan)
    return {f"share_{name}": share, f"{name}_low": low, f"{name}_high": high}


def rates(summary: pd.DataFrame, hits: str, count: str, interval: str) -> list[str]:
    """For a page: each share, with its count and its interval."""
    columns = summary[[hits, count, f"{interval}_low", f"{interval}_high"]]
    return [rate(*line) for line in columns.itertuples(index=False)]


def ratios(summary: pd.DataFrame) -> list[str]:
    columns = summary[["reference", "ratio", "ratio_low", "ratio_high"]]
    return [
        "the reference" if is_reference else estimate(*numbers)
        for is_reference, *numbers in columns.itertuples(index=False)
    ]


def estimate(value: float, low: float, high: float) -> str:
    """A number, with its interval in brackets if it has one."""
    if np.isnan(low):
        return number(value, 3)
    return f"{number(value, 3)} ({number(low, 3)} to {number(high, 3)})"


def _approvals_picture(summary: pd.DataFrame) -> Picture:
    def draw() -> Any:
        from paribus.report.charts import by_group

        percentages = 100 * summary[["approval_rate", "approval_low", "approval_high"]]
        return by_group(summary, percentages, "% approved")

    return Picture(draw, "The approval rate of each group, with its 95% interval.")
