"""Recourse in plain sentences."""

import decimal
import math

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Name
from paribus.core.guarantee import Guarantee
from paribus.report.page import INFERRED_FROM_X, Page, Section
from paribus.report.text import called, counted, number, position, printable, share

_EXAMPLES = 5


def page(
    summary: pd.DataFrame,
    groups: pd.DataFrame | None,
    features: pd.DataFrame,
    table: pd.DataFrame,
    provenance: Record,
    full: bool,
    by: str | None,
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
        "impossible": "provably can't, by any one of the features below within its range",
        "not_found": "showed no way in the queries made, which proves nothing",
        "missing": (
            "can't by the values that they have, but filling in a missing value was not tried"
        ),
    }
    lead += [
        f"{total[key]:,} of those ({share(total[key], needing)}) {words}."
        for key, words in outcomes.items()
        if total[key]
    ]
    if total["impossible"] and INFERRED_FROM_X in provenance["notes"]:
        lead.append("The ranges are those of these rows. A schema can allow more.")
    sections = []
    if groups is not None:
        named = groups.assign(group=groups["group"].astype(object).fillna("(missing)"))
        sections.append(Section(f"By {by}", table=named))
    features = features.copy()
    features.insert(1, "range", [_range(name, provenance) for name in features["feature"]])
    sections.append(Section("Each feature, among the rows that need a change", table=features))
    for row in table.loc[table["status"] != "already", "row"].unique()[: _EXAMPLES * full]:
        sections.append(
            Section(f"Example: row {row}", sentences(table[table["row"] == row], provenance))
        )
    return Page(
        "The smallest change that gets what is wanted" if full else "Recourse", lead, sections
    )


def sentences(lines: pd.DataFrame, provenance: Record) -> list[str]:
    first, settings = lines.iloc[0], provenance["settings"]
    who = f"Row {first['row']}" + (
        "" if str(first["id"]) == str(first["row"]) else f" ({first['id']})"
    )
    parts = [
        f"{who}: the {provenance['output']} is {number(first['prediction'], 3)}. "
        f"Wanted: {settings['want']}."
    ]
    if first["status"] == "already":
        return [printable(parts[0] + " It has that already.")]
    found = lines[lines["status"] == "found"].sort_values("cost", kind="stable")
    parts += map(_suggestion, found.to_dict("records"))
    others = {
        "impossible": "No allowed value of any one of these gets there",
        "not_found": f"No way was seen in {settings['queries']} queries for",
        "missing": "Missing, so not tried",
    }
    for status, words in others.items():
        if names := lines.loc[lines["status"] == status, "feature"].tolist():
            if status != "missing":
                names = [f"{name} ({_range(name, provenance)})" for name in names]
            parts.append(f"{words}: {', '.join(map(str, names))}.")
    return list(map(printable, parts))


def _range(name: Name, provenance: Record) -> str:
    """What the schema allows a feature. A path is not in it."""
    entry = next((each for each in provenance["schema"] if each["name"] == name), None)
    if entry is None or entry.get("frozen"):
        return "its path" if entry is None else "frozen"
    if entry["kind"] == "categorical":
        return counted(len(entry.get("levels", ())), "level")
    if entry["kind"] == "date":
        return f"{entry.get('low', 'any date')} to {entry.get('high', 'any date')}"
    low, high = position(float(entry.get("low", "-inf"))), position(float(entry.get("high", "inf")))
    return f"{low} to {high}" + (f", {entry['direction']} only" if "direction" in entry else "")


def _rounded_inward(value: float, inward: float) -> float:
    """Six digits, rounded toward `inward`, since every value on that side holds."""
    if math.isinf(value):
        return value
    rounding = decimal.ROUND_CEILING if inward > value else decimal.ROUND_FLOOR
    digits = max(6, len(str(int(abs(value)))))
    short = float(decimal.Context(digits, rounding).create_decimal(repr(value)))
    return short if min(value, inward) <= short <= max(value, inward) else value


def _suggestion(line: Record) -> str:
    result = f"which gives {number(line['new_prediction'], 3)}"
    if line["new_level"] is not None:
        old, new = position(line["level"]), position(line["new_level"])
        return f"Change {called(line['feature'])} from {old} to {new}, {result}."
    verb = "Raise" if line["new_value"] > line["value"] else "Lower"
    first, last = float(line["new_value"]), float(line["holds_until"])
    seen = ", as far as the queries saw"
    if line["guarantee"] == Guarantee.EXACT:
        first, seen = _rounded_inward(first, last), ""
        last = _rounded_inward(last, first)
    new, until = (f"{each:,}".removesuffix(".0") for each in (first, last))
    holds = "That holds at this value only" if new == until else f"That holds until {until}"
    holds = "That holds from there on" if math.isinf(last) else holds
    move = f"{verb} {called(line['feature'])} from {position(line['value'])} to {new}"
    return f"{move}, {result}. {holds}{seen}."
