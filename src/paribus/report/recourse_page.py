"""Recourse in plain sentences."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from paribus.report.page import Page, Section
from paribus.report.text import counted, number, position, printable, share

_EXAMPLES = 5


def page(
    summary: pd.DataFrame,
    groups: pd.DataFrame | None,
    features: pd.DataFrame,
    table: pd.DataFrame,
    provenance: Mapping[str, Any],
    full: bool,
) -> Page:
    """`table` holds some or all of the lines, and supplies the examples."""
    if provenance["rows"] == 1:
        return Page("Recourse", sentences(table, provenance))
    total = summary.iloc[0]
    needing = total["rows"] - total["already"]
    lead = [
        f"Wanted: {provenance['settings']['want']}. Of {counted(total['rows'], 'row')}, "
        f"{total['already']:,} have that already, and {needing:,} do not."
    ]
    outcomes = {
        "found": "can get there by changing one feature",
        "impossible": "provably can't, whichever single feature changes",
        "not_found": "showed no way in the queries made, which proves nothing",
    }
    lead += [
        f"{total[key]:,} of those ({share(total[key], needing)}) {words}."
        for key, words in outcomes.items()
        if total[key]
    ]
    sections = []
    if groups is not None:
        named = groups.assign(group=groups["group"].astype(object).fillna("(blank)"))
        sections.append(Section("By group", table=named))
    sections.append(Section("Each feature, among the rows that need a change", table=features))
    for row in table.loc[table["status"] != "already", "row"].unique()[: _EXAMPLES * full]:
        sections.append(
            Section(f"Example: row {row}", sentences(table[table["row"] == row], provenance))
        )
    return Page(
        "The smallest change that gets what is wanted" if full else "Recourse", lead, sections
    )


def sentences(lines: pd.DataFrame, provenance: Mapping[str, Any]) -> list[str]:
    first, settings = lines.iloc[0], provenance["settings"]
    who = f"Row {first['row']}" + (
        "" if str(first["id"]) == str(first["row"]) else f" ({first['id']})"
    )
    told = [
        f"{who}: the {provenance['output']} is {number(first['prediction'], 3)}. "
        f"Wanted: {settings['want']}."
    ]
    if first["status"] == "already":
        return [printable(told[0] + " It has that already.")]
    found = lines[lines["status"] == "found"].sort_values("cost", kind="stable")
    told += map(_suggestion, found.to_dict("records"))
    others = {
        "impossible": "No allowed value of any one of these gets there",
        "not_found": f"No way was seen in {settings['queries']} queries for",
        "missing": "Blank, so not tried",
    }
    for status, words in others.items():
        if names := lines.loc[lines["status"] == status, "feature"].tolist():
            told.append(f"{words}: {', '.join(map(str, names))}.")
    return list(map(printable, told))


def _suggestion(line: Mapping[str, Any]) -> str:
    result = f"which gives {number(line['new_prediction'], 3)}"
    if line["new_level"] is not None:
        old, new = position(line["level"]), position(line["new_level"])
        return f"Change {line['feature']} from {old} to {new}, {result}."
    verb = "Raise" if line["new_value"] > line["value"] else "Lower"
    # The exact value is printed, since a rounded one may fall on the wrong side of a threshold.
    new, until = (f"{line[key]:,}".removesuffix(".0") for key in ("new_value", "holds_until"))
    holds = "That holds at this value only" if new == until else f"That holds until {until}"
    seen = "" if line["guarantee"] == "exact" else ", as far as the queries saw"
    move = f"{verb} {line['feature']} from {position(line['value'])} to {new}"
    return f"{move}, {result}. {holds}{seen}."
