"""Findings in plain sentences."""

from typing import TYPE_CHECKING

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.guarantee import Guarantee
from paribus.report.page import Page, Picture, Section
from paribus.report.text import called, counted, number, share

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DIRECTIONS = {"decreasing": "lowers it", "increasing": "raises it", "mixed": "moves it both ways"}
_TERMS = (
    "Each count is a number of rows. Increasing and decreasing mean that the output moves one way "
    "only as the feature grows, mixed that it moves both ways, and varies that a category matters. "
    "The range is the highest minus the lowest output in the neighbourhood."
)


def page(summary: pd.DataFrame, provenance: Record, full: bool) -> Page:
    settings = provenance["settings"]
    leading = summary.sort_values("mean_range", ascending=False, kind="stable").head(
        5 if full else 3
    )
    reach = f"Each number moves by up to {100 * settings['radius']:g}% of its span"
    if not set(summary["feature"]) <= {entry["name"] for entry in provenance["schema"]}:
        reach = "The pixels move along each named path"
    elif settings["delta"]:
        reach = "Each number moves within its neighbourhood"
    lead = [
        f"The model was asked what happens to the {provenance['output']} when one feature changes "
        f"and all else stays equal, for {counted(provenance['rows'], 'row')}. "
        f"{reach}; changes of up to {number(settings['tolerance'], 2)} count as none.",
        *(sentence(line, settings["queries"]) for line in leading.to_dict("records")),
        certainty(summary, settings["queries"]),
    ]
    used = [
        name
        for name in summary
        if summary[name].dtype.kind != "i" or name == "feature" or summary[name].any()
    ]
    table = summary[used].drop(columns="rows")
    if not full:
        return Page("Findings", lead, [Section("", table=table)])

    def draw() -> "Figure":
        from paribus.report.charts import verdicts

        return verdicts(summary)

    picture = Picture(draw, "The verdicts of each feature, with the most influential at the top.")
    return Page(
        "What the model does when one thing changes",
        lead,
        [Section("Each feature", [_TERMS], table, [picture])],
    )


def sentence(line: Record, queries: int) -> str:
    name, tested = called(line["feature"]), line["rows"] - line["missing"] - line["untested"]
    rows = "of rows" if not line["missing"] else "of the rows with a value"
    if not tested:
        return f"{name} could not be moved in any row."
    proved = line["guarantee"] == Guarantee.EXACT
    flat = "changes nothing" if proved else f"shows no change in {queries} queries"
    if line["flat"] == tested:
        return (
            f"{name} has no effect beyond that tolerance on any row."
            if proved
            else f"{name}: no change seen in {queries} queries a row."
        )
    if line["varies"]:
        moved, most = share(line["varies"], tested), number(line["max_range"], 2)
        return f"Changing {name} moves it for {moved} {rows}, by up to {most}."
    phrases = sorted({**_DIRECTIONS, "flat": flat}.items(), key=lambda pair: -line[pair[0]])
    parts = [
        f"{phrase} for {share(line[verdict], tested)}"
        for verdict, phrase in phrases
        if line[verdict]
    ]
    parts[0] += f" {rows}"
    return f"More {name} " + ", ".join(parts[:-1]) + " and " * (len(parts) > 1) + parts[-1] + "."


def certainty(summary: pd.DataFrame, queries: int) -> str:
    kinds = summary["guarantee"].value_counts()
    if set(kinds.index) == {Guarantee.EXACT}:
        return "Every answer is exact: all of each neighbourhood was accounted for."
    meanings = {
        Guarantee.EXACT: "exact",
        Guarantee.BOUNDED: "bounded by the Lipschitz constant that was given",
        Guarantee.SAMPLED: (
            f"sampled (what was seen is real, but more may hide between {queries} queries)"
        ),
    }
    parts = [
        f"{meaning} for {counted(kinds[kind], 'feature')}"
        for kind, meaning in meanings.items()
        if kind in kinds
    ]
    return "The answers are " + " and ".join(parts) + "."
