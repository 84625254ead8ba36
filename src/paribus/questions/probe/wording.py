"""Findings in plain sentences."""

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.guarantee import Guarantee
from paribus.report.text import called, counted, joined, number, share, who

_DIRECTIONS = {"decreasing": "lowers it", "increasing": "raises it", "mixed": "moves it both ways"}


def lead(
    summary: pd.DataFrame, reversals: pd.DataFrame, provenance: Record, most: int
) -> list[str]:
    """For a summary that has the most influential features first."""
    settings, leading = provenance["settings"], summary.head(most)
    reach = f"Each number moves by up to {100 * settings['radius']:g}% of its span"
    changes = {change["feature"]: change for change in settings.get("changes", ())}
    others = set(summary["feature"]) - set(changes)
    if not others:
        reach = "Each change is tried at its values"
    elif "channels" in settings:
        reach = "The values in each window shift together"
    elif not others <= {entry["name"] for entry in provenance["schema"]}:
        reach = "The pixels move along each named path"
    elif "edits" in settings:
        reach = "Each edit is tried in all its alternatives"
    elif settings["delta"]:
        reach = "Each number moves within its neighbourhood"
    return [
        f"The model was asked what happens to the {provenance['output']} when one feature changes "
        f"and all else stays equal, for {counted(provenance['rows'], 'row')}. "
        f"{reach}; changes of up to {number(settings['tolerance'], 2)} count as none.",
        *(
            of_an_edit(line)
            if "edits" in settings and "between" not in changes.get(line["feature"], ())
            else sentence(line, settings["queries"])
            for line in leading.to_dict("records")
        ),
        *map(reversal, reversals.head(1).to_dict("records")),
        certainty(summary, settings["queries"]),
    ]


def reversal(line: Record) -> str:
    usual, other = ("lowers", "raises") if line["way"] == "rise" else ("raises", "lowers")
    return (
        f"The largest reversal: more {called(line['feature'])} usually {usual} it, but {other} it "
        f"by {number(line['size'], 2)} for {who(*line['worst'][0])}. That feature has a reversal "
        f"in {counted(line['rows'], 'row')}."
    )


def of_an_edit(line: Record) -> str:
    name, tested = line["feature"], line["rows"] - line["untested"]
    if not tested:
        return f"{name} touches no text."
    texts = f"the {counted(tested, 'text')} that it touches"
    skipped = ""
    if line["untested"]:
        skipped = f" It leaves {counted(line['untested'], 'text')} untouched."
    if not line["varies"]:
        return f"{name} has no effect beyond that tolerance on {texts}.{skipped}"
    most = number(line["max_range"], 2)
    return f"{name} moves it for {line['varies']:,} of {texts}, by up to {most}.{skipped}"


def new_classes(lines: pd.DataFrame) -> list[str]:
    """How often a change puts another class on top, with the strongest case."""
    if "new_class" not in lines:
        return []
    if (changed := lines[lines["new_class"].notna()]).empty:
        return ["No change was seen to put another class on top."]
    line = changed.loc[(changed["highest"] - changed["lowest"]).idxmax()]
    words = f": {line['edited']}" if "edited" in line else "."
    return [
        f"The top class changes in {counted(changed['row'].nunique(), 'row')}. In "
        f"{who(line['row'], line['id'])}, {line['feature']} makes it {line['new_class']!r}{words}"
    ]


def sentence(line: Record, queries: int) -> str:
    name, tested = called(line["feature"]), line["rows"] - line["missing"] - line["untested"]
    rows = "of rows" if not line["missing"] else "of the rows with a value"
    if not tested:
        return f"{name} could not be moved in any row."
    proved = line["guarantee"] == Guarantee.EXACT
    flat = "changes nothing" if proved else f"shows no change in {queries} queries"
    if line["guarantee"] == Guarantee.BOUNDED:
        flat = "changes nothing (to within its error bound)"
        if line["flat"] == tested:
            return f"{name} has no effect on any row, to within its error bound."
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
    return f"More {name} {joined(parts)}."


def certainty(summary: pd.DataFrame, queries: int) -> str:
    kinds = summary["guarantee"].value_counts()
    if set(kinds.index) == {Guarantee.EXACT}:
        return "Every answer is exact: all of each neighbourhood was accounted for."
    meanings = {
        Guarantee.EXACT: "exact",
        Guarantee.BOUNDED: "bounded (the truth is within each one's error bound)",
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
