"""What a review took the columns to mean: in a finding, and as a table."""

from collections.abc import Iterator, Sequence

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.errors import listing
from paribus.questions.recourse.wording import limits_of
from paribus.questions.review.parts import COLUMNS, Finding
from paribus.report.page import INFERRED_FROM_X, Section
from paribus.report.text import called, counted, joined, number, position

_NAMED = 4
_MEANING = (
    "The schema says which values each column can take, and what an applicant can change. Every "
    "answer holds within it, so correct whatever is wrong here and review again. A span is the "
    "width of a column's usual values, and a frozen column is one that no plan may change."
)


def findings(provenance: Record) -> Iterator[Finding]:
    if "inputs" in provenance:
        return
    entries, learnt = provenance["schema"], provenance.get("learnt", ())
    sources = {
        "Paribus learned from the data that": [e for e in entries if str(e["name"]) in learnt],
        "The schema states that": [e for e in entries if str(e["name"]) not in learnt],
    }
    told = [f"{who} {'; '.join(f)}." for who, own in sources.items() if (f := _facts(own))]
    origin = "these rows" if INFERRED_FROM_X in provenance["notes"] else "the schema"
    which = "any other column" if told else "each column"
    told.append(f"It is assumed that {which} can change alone, within its range in {origin}.")
    yield Finding("columns", "note", " ".join(told), (COLUMNS,))
    if doubted := provenance.get("doubted"):
        text = (
            f"The data suggest a formula, a group or a code in {listing(doubted, _NAMED, called)} "
            "that is not settled. Nothing is proved by moving those columns until the schema says."
        )
        yield Finding("columns", "warning", text, (COLUMNS,))


def _facts(entries: Sequence[Record]) -> list[str]:
    def having(key: str) -> list[Record]:
        return [each for each in entries if each.get(key)]

    def named(own: list[Record]) -> str:
        names = [called(each["name"]) for each in own]
        return listing(names, _NAMED, str) if names[_NAMED:] else joined(names)

    def values(own: Sequence[object]) -> str:
        return listing(own, _NAMED, position)

    facts = []
    if own := having("derived"):
        facts.append(f"{named(own)} {'are' if own[1:] else 'is'} computed from other columns")
    if own := having("columns"):
        facts.append(f"the indicator columns of {named(own)} move together")
    if own := having("special"):
        codes = [f"{values(each['special'])} in {called(each['name'])}" for each in own]
        are = (
            "are codes, not amounts"
            if own[1:] or own[0]["special"][1:]
            else "is a code, not an amount"
        )
        facts.append(f"{listing(codes, _NAMED, str)} {are}")
    if own := having("values"):
        only = f"the values {joined(list(map(position, own[0]['values'][:_NAMED])))}"
        is_short = len(own) == 1 and len(own[0]["values"]) <= _NAMED
        takes = "take" if own[1:] else "takes"
        facts.append(f"{named(own)} {takes} only {only if is_short else 'a few values'}")
    if own := [each for each in entries if each["kind"] == "fixed"]:
        facts.append(f"{counted(len(own), 'column')} ({named(own)}) can't be moved")
    return facts


def section(provenance: Record) -> Section:
    lines = pd.DataFrame(
        {
            "column": str(entry["name"]),
            "label": entry.get("label"),
            "kind": entry["kind"],
            "values and limits": _values(entry, provenance),
        }
        for entry in provenance["schema"]
    )
    required = [f"Required: {each}." for each in provenance.get("requirements", ())]
    table = lines.dropna(axis="columns", how="all").fillna("")
    return Section(COLUMNS, [_MEANING, *required], table, is_part=True)


def _values(entry: Record, provenance: Record) -> str:
    if entry.get("derived") or entry["kind"] in ("fixed", "offset"):
        return str(entry.get("derived", "held as it is"))
    thawed = {key: each for key, each in entry.items() if key != "frozen"}
    told = [limits_of(entry["name"], {**provenance, "schema": [thawed]})]
    if entry.get("values"):
        told.append(f"only {' or '.join(map(position, entry['values']))}")
    if entry.get("special"):
        told.append(f"{joined(list(map(position, entry['special'])))} as a code")
    if "span" in entry:
        told.append(f"span {number(entry['span'])}")
    if entry.get("frozen"):
        told.append("frozen")
    return ", ".join(told)
