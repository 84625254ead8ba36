"""Findings in plain sentences."""

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.guarantee import Guarantee
from paribus.report.text import (
    called,
    counted,
    is_decision,
    joined,
    leading_to,
    noun,
    number,
    share,
    who,
)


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
    output = provenance["output"]
    if not is_decision(output):
        reach += f"; changes of up to {number(settings['tolerance'], 2)} count as none"
    return [
        strongest(summary, output),
        *(
            of_an_edit(line)
            if "edits" in settings and "between" not in changes.get(line["feature"], ())
            else sentence(line, settings["queries"], output)
            for line in leading.to_dict("records")
        ),
        *(reversal(line, output) for line in reversals.head(1).to_dict("records")),
        f"The model was asked what happens to the {noun(output)} when one feature changes and all "
        f"else stays equal, for {counted(provenance['rows'], 'row')}. {reach}. "
        + certainty(summary, settings["queries"]),
    ]


def strongest(summary: pd.DataFrame, output: str) -> str:
    names = summary["feature"][summary["mean_range"] > 0].head(3).map(called).tolist()
    if not names:
        return f"No change was seen to move the {noun(output)}."
    return f"The {noun(output)} responds most to {joined(names)}."


def _directions(output: str) -> dict[str, str]:
    if not is_decision(output):
        return {"decreasing": "lowers it", "increasing": "raises it", "mixed": "moves it both ways"}
    away, towards = (f"leads to {leading_to(output, each)}" for each in (0, 1))
    return {"decreasing": away, "increasing": towards, "mixed": "can lead to either decision"}


def reversal(line: Record, output: str) -> str:
    verdicts = ("decreasing", "increasing")[:: 1 if line["way"] == "rise" else -1]
    usual, other = map(_directions(output).get, verdicts)
    name, rows = called(line["feature"]), counted(line["rows"], "row")
    if is_decision(output):
        return (
            f"Where it matters, more {name} usually {usual}, but for {rows} some increase near "
            f"their own value {other}."
        )
    return (
        f"The largest reversal: more {name} usually {usual}, but {other} by "
        f"{number(line['size'], 2)} for {who(*line['worst'][0])}. That feature has a reversal in "
        f"{rows}."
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


def sentence(line: Record, queries: int, output: str) -> str:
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
        if is_decision(output):
            return f"Changing {name} changes the decision for {moved} {rows}."
        return f"Changing {name} moves it for {moved} {rows}, by up to {most}."
    phrases = sorted({**_directions(output), "flat": flat}.items(), key=lambda pair: -line[pair[0]])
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
